//! The file and debug destinations.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::{line, retryable_cause, send};
use crate::config::{Destination, Rotation, Signal};
use crate::export::destination::{Accepted, Sender, debug, rotation};
use crate::otlp::json::to_protobuf;

fn file_sender(path: &Path, rotation: Option<Rotation>) -> Sender {
    Sender::new(&Destination::File { path: path.into(), rotation }).unwrap()
}

fn names(folder: &TempDir) -> Vec<String> {
    let entries = fs::read_dir(folder.path()).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[tokio::test]
async fn lines_are_appended_to_a_private_file() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("new/folder/spans.json");
    for name in ["a", "b"] {
        assert_eq!(send(&file_sender(&path, None), name).await, Ok(Accepted::default()));
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), line("a") + &line("b"));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn a_torn_line_does_not_spoil_the_next() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("spans.json");
    fs::write(&path, "{\"resourceSp").unwrap();
    send(&file_sender(&path, None), "a").await.unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), format!("{{\"resourceSp\n{}", line("a")));
}

#[tokio::test]
async fn a_failed_write_is_retryable_and_a_removed_file_comes_back() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("spans.json");
    let sender = file_sender(&path, None);
    fs::remove_file(&path).unwrap();
    fs::create_dir(&path).unwrap();
    assert!(retryable_cause(send(&sender, "a").await).contains("spans.json: Is a directory"));
    let error = Sender::new(&Destination::File { path: path.clone(), rotation: None }).err().unwrap();
    assert!(error.to_string().contains("spans.json: Is a directory"), "{error}");

    fs::remove_dir(&path).unwrap();
    send(&sender, "a").await.unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), line("a"));
}

#[tokio::test]
async fn a_pipe_is_written_and_never_rotated() {
    let (reader, writer) = std::io::pipe().unwrap();
    let path = format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&writer));
    let sender = file_sender(Path::new(&path), Some(Rotation { max_size: 1, max_backups: None, max_age: None }));
    send(&sender, "a").await.unwrap();
    send(&sender, "b").await.unwrap();
    drop((sender, writer));
    assert_eq!(std::io::read_to_string(reader).unwrap(), line("a") + &line("b"));
}

#[tokio::test]
async fn rotation_keeps_the_newest_lines_whole_and_in_order() {
    let folder = TempDir::new().unwrap();
    let rotation = Rotation { max_size: 2 * line("0").len() as u64, max_backups: Some(2), max_age: None };
    let sender = file_sender(&folder.path().join("spans.json"), Some(rotation));
    for number in 0..9 {
        send(&sender, &number.to_string()).await.unwrap();
    }
    let contents: Vec<_> =
        names(&folder).iter().map(|name| fs::read_to_string(folder.path().join(name)).unwrap()).collect();
    assert_eq!(contents, [line("4") + &line("5"), line("6") + &line("7"), line("8")]);
}

#[test]
fn backups_are_named_as_the_collectors_and_only_they_expire() {
    let folder = TempDir::new().unwrap();
    let strangers = ["spans-2026-12-01T00-00-00.000.txt", "spans-old.json", "spanz-2026-12-01T00-00-00.000.json"];
    let (expired, recent) = ("spans-2026-12-24T11-59-59.999.json", "spans-2026-12-24T12-00-01.000.json");
    for name in strangers.iter().chain([&expired, &recent]) {
        fs::write(folder.path().join(name), "").unwrap();
    }
    let path = folder.path().join("spans.json");
    let settings = Rotation { max_size: 1, max_backups: None, max_age: Some(Duration::from_secs(24 * 3600)) };
    for _ in 0..2 {
        fs::write(&path, "").unwrap();
        rotation::rotate(&path, &settings, "2026-12-25T12:00:00.0704Z".parse().unwrap()).unwrap();
    }
    let (first, second) = ("spans-2026-12-25T12-00-00.070.json", "spans-2026-12-25T12-00-00.071.json");
    assert_eq!(names(&folder), [strangers[0], recent, first, second, strangers[1], strangers[2]]);
}

#[test]
fn debug_prints_decisions_and_counts_but_no_prompt() {
    let text = |key: &str, value: &str| json!({"key": key, "value": {"stringValue": value}});
    let decision = json!({"attributes": [
        text("ai.observability.span_type", "eval_decision"),
        text("ai.observability.record_id", "r-1"),
        text("ai.observability.app_name", "my shop\n\u{1b}[2J"),
        text("ai.observability.eval_decision.eval_decision_reason", "not_sampled"),
        {"key": "ai.observability.eval_decision.sample_rate", "value": {"doubleValue": 0.25}},
        text("evalsieve.closed_by", "root"),
        text("evalsieve.detail", "paced"),
    ]});
    let other = json!({"name": "PROMPT", "attributes": [text("gen_ai.prompt", "PROMPT")]});
    let describe = |signal, request: serde_json::Value| {
        debug::describe(signal, &to_protobuf(signal, request.to_string().as_bytes(), usize::MAX).unwrap()).unwrap()
    };
    assert_eq!(
        describe(Signal::Traces, json!({"resourceSpans": [{"scopeSpans": [{"spans": [other, decision, other]}]}]})),
        "decision record=r-1 app=\"my shop\\n\\u{1b}[2J\" reason=not_sampled sample_rate=0.25 detail=paced closed_by=root\n\
         traces spans=2\n"
    );
    let logs = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": {"stringValue": "PROMPT"}}]}]}]});
    assert_eq!(describe(Signal::Logs, logs), "logs records=1\n");
}
