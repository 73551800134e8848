//! `validate --connect`.

use crate::support::*;

fn connect(config: Value) -> (Ended, Folder) {
    let folder = Folder::new(config);
    (folder.run(&["validate", "--connect", "--config", CONFIG_FILE]), folder)
}

#[test]
fn exporters_that_work_get_only_an_empty_request() {
    let (backend, strict) = (Backend::start(), Backend::answering(Answer::http(400, &[], "no spans found")));
    let (ended, folder) = connect(json!({"exporters": {
        "otlp_grpc": backend.exporter(json!({"signals": ["traces", "logs"]})),
        "otlp_http": backend.exporter(json!({"encoding": "proto"})),
        "otlp_http/strict": strict.exporter(json!({})),
        "file": {"path": "new/spans.jsonl"},
    }}));
    let shown = ended.with_code(0).stdout;
    ["otlp_grpc: ok\n", "otlp_http: ok\n", "file: ok\n", "strict: ok, but", "no spans found"]
        .iter()
        .for_each(|part| assert_contains(&shown, part));
    assert_eq!(Vec::from_iter(backend.received().iter().map(|request| request.body.len())), [0; 3]);
    assert!(!folder.path("new").exists());
}

#[test]
fn each_exporter_that_fails_is_told_what_to_mend() {
    let (locked, down) =
        (Backend::answering(Answer::http(401, &[], "HUSH-key-1 is revoked")), Backend::in_mode(Mode::Down));
    let moved = Backend::answering(Answer::http(308, &[("location", "https://eu.example.com/v1/traces")], ""));
    let (ended, _) = connect(json!({"exporters": {
        "otlp_http/locked": locked.exporter(json!({"headers": {"x-api-key": "HUSH-key-1"}})),
        "otlp_http/moved": moved.exporter(json!({})),
        "otlp_grpc/down": down.exporter(json!({})),
        "otlp_grpc/tls": {"endpoint": down.address, "tls": {"ca_file": "absent.pem"}},
        "file": {"path": format!("{CONFIG_FILE}/spans.jsonl")},
    }}));
    let shown = ended.with_code(1).stdout;
    for (name, words) in [
        ("locked", "401 Unauthorized; check the credentials in `headers`; the backend says \"[secret] is revoked\""),
        ("moved", "moved to https://eu.example.com/v1/traces"),
        ("down", "check that the port speaks gRPC"),
        ("tls", "cannot read absent.pem"),
        ("file", "is not a folder"),
    ] {
        assert_contains(shown.lines().find(|line| line.contains(&format!("{name}: fails: "))).expect(name), words);
    }
}
