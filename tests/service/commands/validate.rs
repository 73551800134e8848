use crate::support::*;

fn validate(text: impl AsRef<[u8]>) -> Ended {
    let folder = Folder::new(json!({}));
    folder.write(CONFIG_FILE, text);
    folder.run(&["validate", "--config", CONFIG_FILE])
}

#[test]
fn every_error_is_shown_at_once_with_its_key() {
    let text = "sampling: {sample_rate: 2, throtle: 5}\nrecords: {settle: 5}\nexporters: {otlp_http: {}}";
    let ended = validate(text).with_code(2);
    for part in
        [CONFIG_FILE, "sampling.sample_rate", "sampling.throtle", "throttle", "records.settle", "exporters.otlp_http"]
    {
        assert_contains(&ended.stderr, part);
    }
    assert_eq!(ended.stdout, "");
}

#[test]
fn a_valid_file_binds_nothing_and_writes_nothing() {
    let holder = Backend::start();
    let folder = Folder::new(json!({
        "admin": {"endpoint": holder.address},
        "sampling": {"sample_rate": {"shop": 0.5}},
        "storage": {"directory": "state"},
        "exporters": {"file": {"path": "spans.jsonl"}},
    }));
    let ended = folder.run(&["validate", "--config", CONFIG_FILE]).with_code(0);
    assert_eq!(ended.stdout, "evalsieve.yaml is valid\n");
    assert_contains(&ended.stderr, "warning: ");
    assert!(!folder.path("state").exists() && !folder.path("spans.jsonl").exists());
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    validate("\u{FEFF}sampling:\r\n\r\n  sample_rate: \"0.5\"\r\n").with_code(0);
    assert_contains(
        &validate("\u{FEFF}sampling:\r\n  sample_rate: 1.5\r\n").with_code(2).stderr,
        "sampling.sample_rate",
    );
}

#[test]
fn a_missing_file_or_argument_is_a_usage_error() {
    let folder = Folder::new(json!({}));
    assert_contains(&folder.run(&["validate", "--config", "absent.yaml"]).with_code(2).stderr, "absent.yaml");
    assert_contains(&folder.run(&["validate"]).with_code(2).stderr, "--config");
}

#[test]
fn a_file_spoilt_by_copying_is_told_how() {
    let cases = [
        ("", "the file is empty"),
        ("\u{FEFF}\r\n", "the file is empty"),
        ("```yaml\nsampling: {}\n```\n", "remove the ``` lines"),
        ("records:\n  settle:\u{a0}5s\n  idle: 1m\n", "no-break space"),
        ("records:\n\tsettle: 5s\n", "not tabs"),
    ];
    cases.iter().for_each(|(text, cause)| assert_contains(&validate(text).with_code(2).stderr, cause));
    validate("{}").with_code(0);
}

#[test]
fn an_exporter_that_points_at_the_service_itself_is_warned_of() {
    let cases = [
        ("exporters: {otlp_http: {endpoint: 'http://127.0.0.1:4318'}}", true),
        (
            "receivers: {otlp: {protocols: {grpc: {endpoint: ':9'}}}}\nexporters: {otlp: {endpoint: 'http://localhost:9'}}",
            true,
        ),
        ("exporters: {otlp: {endpoint: 'http://phoenix:4317'}}", false),
        ("exporters: {otlp: {endpoint: 'http://localhost:4319'}}", false),
    ];
    for (text, expected) in cases {
        assert_eq!(validate(text).with_code(0).stderr.contains("own receiver"), expected, "{text}");
    }
}
