use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use tempfile::TempDir;

use super::*;
use crate::config::Signal;
use crate::otlp::json;

fn line(name: &str) -> String {
    format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{{"name":"{name}"}}]}}]}}]}}"#)
}

fn pretty(name: &str) -> String {
    serde_json::to_string_pretty(&serde_json::from_str::<serde_json::Value>(&line(name)).unwrap()).unwrap()
}

fn protobuf(name: &str) -> Vec<u8> {
    json::to_protobuf(Signal::Traces, line(name).as_bytes(), usize::MAX).unwrap()
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn folder<Bytes: AsRef<[u8]>>(files: &[(&str, Bytes)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

fn open(folder: &TempDir) -> Stored {
    Stored::open(&[folder.path().into()]).unwrap()
}

/// The span's name for each request, and the message for each error.
fn outcomes(stored: Stored, folder: &TempDir) -> Vec<String> {
    let outcome = |item: Result<StoredRequest, StoredError>| match item {
        Ok(request) => {
            let request = ExportTraceServiceRequest::decode(request.protobuf).unwrap();
            request.resource_spans[0].scope_spans[0].spans[0].name.clone()
        }
        Err(error) => error.to_string().replace(&format!("{}/", folder.path().display()), ""),
    };
    stored.map(outcome).collect()
}

fn read(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let folder = folder(&[("f", bytes)]);
    outcomes(open(&folder), &folder)
}

#[test]
fn every_way_of_saving_reads_the_same() {
    let (a, b) = (line("a"), line("b"));
    let unindented = |text: String| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let texts = [
        format!("{a}\n{b}\n"),
        format!("{a}\n{b}"),
        format!("\n\n  {a}\n \n{b}\n\n"),
        format!("\u{FEFF}{a}\r\n\r\n\u{FEFF}{b}\r\n"),
        format!("{}\n{}\n", pretty("a"), pretty("b")),
        format!("\u{FEFF}\r\n{}\r\n{b}", pretty("a").replace('\n', "\r\n\r\n")),
        format!("{}\n{}", unindented(pretty("a")), b.replace('[', "[\n")),
        format!("[{a},{b}]"),
        format!("\u{FEFF}\r\n[\r\n  {},\r\n  {b}\r\n]\r\n", pretty("a")),
        format!("[]\n[{a}]\n{b}"),
        format!("{a}\n[{b},]"),
    ];
    for text in texts {
        assert_eq!(read(&text), ["a", "b"], "{text}");
        assert_eq!(read(gzip(&text)), ["a", "b"], "{text}");
        assert_eq!(read(zstd::encode_all(text.as_bytes(), 1).unwrap()), ["a", "b"], "{text}");
    }
    assert_eq!(read([gzip(format!("{a}\n")), gzip(b)].concat()), ["a", "b"]);
    assert_eq!(read(""), [""; 0]);
}

#[test]
fn protobuf_is_never_taken_for_a_blank_line_and_json() {
    let names: Vec<_> = (1..140).map(|length| "x".repeat(length)).collect();
    assert!(names.iter().any(|name| protobuf(name).starts_with(b"\n{")));
    for name in names {
        assert_eq!(read(protobuf(&name)), [&*name]);
        assert_eq!(read(gzip(protobuf(&name))), [name]);
    }
}

#[test]
fn a_line_torn_anywhere_spoils_only_itself() {
    let torn = line("torn");
    for cut in 1..torn.len() {
        let outcomes = read(format!("{0}\n{1}\n{0}\n{2}\n", &torn[..cut], line("a"), line("b")));
        let error = |line| format!("f:{line}: invalid OTLP JSON at line {line}, column {cut}: it ends too soon");
        assert_eq!(outcomes, [error(1), "a".into(), error(3), "b".into()]);
    }
}

#[test]
fn an_error_in_a_long_request_names_the_line_of_the_file() {
    let outcomes = read(format!("{}\n{}\n{}", line("a"), pretty("x").replace(r#""x""#, "7"), line("b")));
    assert_eq!(outcomes, ["a", "f:2: invalid OTLP JSON at line 9, column 23: Span.name takes a string", "b"]);
}

#[test]
fn each_signal_and_other_json_are_told_apart() {
    let logs = r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"timeUnixNano":1}]}]}]}"#;
    let text = format!("[\n{{}}\n]\n{{\"resourceMetrics\":[{{}}]}}\n{{\n\"data\": [\n{{}}]\n}}\n{logs}\n{}", line("a"));
    let folder =
        folder(&[("1", text.into_bytes()), ("2", json::to_protobuf(Signal::Logs, logs.as_bytes(), 99).unwrap())]);
    let kind = |item: Result<StoredRequest, _>| match item {
        Ok(request) => request.signal.as_str(),
        Err(StoredError::NotOtlp { holds, .. }) => holds,
        Err(other) => panic!("{other}"),
    };
    let expected = ["nothing", "metrics", "Jaeger's own JSON; have it export OTLP", "logs", "traces", "logs"];
    assert_eq!(Vec::from_iter(open(&folder).map(kind)), expected);
    assert_eq!(open(&folder).part_logs().map(Iterator::count), [1, 5]);
}

#[test]
fn an_array_may_be_larger_than_a_request_and_a_torn_end_costs_only_the_last() {
    let name = format!(r#"\"],{}"#, "x".repeat(MIB / 2));
    let folder = folder(&[("f", format!("[{0},\n{0},\n{0},\n{1}", line(&name), &line("torn")[..30]))]);
    let outcomes = outcomes(Stored { limit: MIB, ..open(&folder) }, &folder);
    assert!(outcomes[..3].iter().all(|read| *read == name[1..]));
    assert_eq!(outcomes[3..], ["f:4: invalid OTLP JSON at line 4, column 30: it ends too soon"]);
}

#[test]
fn an_unreadable_file_gets_one_message_and_the_next_is_read() {
    let utf16 = |text: String, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let zipped = gzip(line("a"));
    let cases = [
        (utf16(format!("\u{FEFF}{}", line("a")), u16::to_le_bytes), "UTF-16"),
        (utf16(line("a"), u16::to_le_bytes), "UTF-16"),
        (utf16(line("a"), u16::to_be_bytes), "UTF-16"),
        (vec![0x28, 0xB5, 0x2F, 0xFD, 0], "incomplete frame"),
        ([vec![0, 0, 0, 9], protobuf("a")].concat(), "length-prefixed"),
        (b"\x89PNG\r\n\x1a\n".to_vec(), "neither OTLP JSON nor a protobuf request"),
        (b"# Notes\n\nSome text\nand more\n".to_vec(), "expected value"),
        (zipped[..zipped.len() / 2].to_vec(), "deflate stream"),
    ];
    for (bytes, cause) in cases {
        let folder = folder(&[("1", bytes), ("2", protobuf("next"))]);
        let outcomes = outcomes(open(&folder), &folder);
        assert!(outcomes[0].starts_with("1:") && outcomes[0].contains(cause), "{outcomes:?}");
        assert_eq!(outcomes[1..], ["next"]);
    }
}

#[test]
fn a_request_over_the_limit_is_skipped() {
    let big = "x".repeat(MIB);
    let many_lines = line("x").replace("[{\"name", &format!("[{}{{\"name", "{},\n".repeat(MIB / 4)));
    let text = [line(&big), line("a"), many_lines, line("b")].join("\n");
    let folder = folder(&[("1", gzip(text)), ("2", gzip(protobuf(&big)))]);
    let too_large = |place| format!("{place}: the request is larger than 1 MiB");
    let outcomes = outcomes(Stored { limit: MIB, ..open(&folder) }, &folder);
    assert_eq!(outcomes, [too_large("1:1"), "a".into(), too_large("1:3"), "b".into(), too_large("2")]);
}

#[test]
fn folders_are_read_in_order_without_hidden_files() {
    let visible = [
        "a/deep/x.json",
        "b-2026-12-24T10-00-00.000.json",
        "b-2026-12-25T10-00-00.000.json",
        "b.json",
        "c-2026-12-25T10-00-00.000",
        "c",
    ];
    let files: Vec<_> = visible.iter().chain(&[".hidden", ".git/x"]).rev().map(|&name| (name, line(name))).collect();
    let folder = folder(&files);
    std::os::unix::fs::symlink("gone", folder.path().join(".#lock")).unwrap();
    std::os::unix::fs::symlink("gone", folder.path().join("d")).unwrap();
    let outcomes = outcomes(open(&folder), &folder);
    assert_eq!(outcomes[1..], visible);
    assert_eq!(outcomes[0], "d: No such file or directory (os error 2)");
}

#[test]
fn a_missing_path_or_empty_folder_is_an_error() {
    let folder = TempDir::new().unwrap();
    assert!(matches!(Stored::open(&[folder.path().into()]), Err(StoredError::EmptyFolder { .. })));
    assert!(Stored::open(&[folder.path().join("gone")]).err().unwrap().to_string().contains("gone: No such file"));
}

#[test]
fn progress_ends_at_the_total_even_if_the_file_grows() {
    let text = format!("{}\n", line(&"x".repeat(1000))).repeat(500);
    let folder = folder(&[("f", &text)]);
    let mut stored = open(&folder);
    assert_eq!((stored.read_bytes(), stored.total_bytes()), (0, text.len() as u64));
    assert!(stored.next().unwrap().unwrap().place.ends_with("f:1"));
    assert!((1..stored.total_bytes() / 2).contains(&stored.read_bytes()));

    File::options().append(true).open(folder.path().join("f")).unwrap().write_all(text.as_bytes()).unwrap();
    assert_eq!(stored.by_ref().count(), 499);
    assert_eq!(stored.read_bytes(), stored.total_bytes());
}

#[test]
fn the_captures_give_the_spans_that_were_sent() {
    for name in ["node-json", "openinference", "trulens-rag"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/captures").join(name);
        let expected: serde_json::Value =
            serde_json::from_slice(&fs::read(path.join("expected.json")).unwrap()).unwrap();
        let (requests, errors): (Vec<_>, Vec<_>) = Stored::open(&[path]).unwrap().partition(Result::is_ok);
        assert!(matches!(errors[..], [Err(StoredError::NotOtlp { .. })]), "{errors:?}");
        let resources = requests
            .into_iter()
            .flat_map(|request| ExportTraceServiceRequest::decode(request.unwrap().protobuf).unwrap().resource_spans);
        let spans: usize = resources.flat_map(|resource| resource.scope_spans).map(|scope| scope.spans.len()).sum();
        assert_eq!(spans, expected["spans"], "{name}");
    }
}
