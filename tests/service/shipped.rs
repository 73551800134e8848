//! What the files in `config/` make of each platform's traffic.

use std::fs;
use std::path::Path;

use crate::support::*;

const VARIABLES: [&str; 4] = ["LANGFUSE_AUTH", "LANGSMITH_API_KEY", "BRAINTRUST_API_KEY", "BRAINTRUST_PARENT"];

fn files_of(platform: &str) -> Vec<String> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("config")).unwrap();
    let files = files.map(|file| file.unwrap()).filter(|file| file.file_name().to_string_lossy().starts_with(platform));
    let files: Vec<_> =
        files.map(|file| file.path().display().to_string()).filter(|path| path.ends_with(".yaml")).collect();
    assert!(files.len() >= 2);
    files
}

/// One field of each decision that `replay` makes of these spans.
fn decided(file: &str, spans: &[Span], field: &str) -> Vec<Value> {
    let folder = Folder::new(json!({}));
    for (place, span) in spans.iter().enumerate() {
        folder.write(&format!("in/{place:03}.pb"), request_from("unknown_service", [span.clone()]).encode_to_vec());
    }
    let mut command = folder.command();
    command.envs(VARIABLES.map(|name| (name, "unused"))).args(["replay", "--decisions", "--config", file, "in"]);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().lines().map(|line| line.parse::<Value>().unwrap()[field].take()).collect()
}

#[test]
fn answers_and_failed_calls_are_records_and_an_embedding_is_none() {
    let embedding = span(3, 1).with("gen_ai.operation.name", "embeddings");
    let spans = [span(1, 1).llm(), span(2, 1).llm().failed().during(0, 2000), embedding, span(4, 1).failed()];
    for file in files_of("") {
        assert_eq!(decided(&file, &spans, "record_id"), [trace_hex(1), trace_hex(2)], "{file}");
    }
}

#[test]
fn an_app_is_named_as_its_platforms_sdk_names_it() {
    for (platform, key) in [
        ("phoenix", "openinference.project.name"),
        ("langsmith", "langsmith.trace.session_name"),
        ("braintrust", "braintrust.parent"),
    ] {
        let spans = [span(1, 1).llm().with(key, "support"), span(2, 1).llm().during(0, 2000)];
        for file in files_of(platform) {
            assert_eq!(decided(&file, &spans, "app"), ["support", "unknown_service"], "{file}");
        }
    }
}

#[test]
fn a_record_with_no_root_is_decided_before_mlflows_cursor_passes_it() {
    let step = |trace, id: u64| span(trace, id + 2).under(1).llm().during(id * 30_000, (id + 1) * 30_000);
    let quiet_and_busy = Vec::from_iter([step(1, 0)].into_iter().chain((0..12).map(|id| step(2, id))));
    for file in files_of("mlflow") {
        let times = decided(&file, &quiet_and_busy, "at_ms");
        assert_eq!(times.len(), 2);
        assert!(times.iter().all(|at| at.as_u64().unwrap() < EPOCH_MS + 270_000), "{times:?}");
    }
}
