//! Files as people really type and save them.

use std::time::Duration;

use super::{assert_refused, errors_of};
use crate::config::*;
use crate::sampling::config::Rates;

const CLEAN: &str = "sampling:\n  sample_rate: 0.5\n  throttle: 60\n  pacing: true\nexporters:\n  debug: {}\n";

#[test]
fn the_same_file_saved_otherwise_reads_the_same() {
    for text in [
        CLEAN.replace('\n', "\r\n"),
        format!("\u{feff}{CLEAN}"),
        format!("\u{feff}# note\r\n---\r\n{CLEAN}...\n"),
        CLEAN.replace('\n', "  \n\n"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace("0.5", "'0.5'").replace("60", "\"60\"").replace("true", "\"true\""),
        CLEAN.replace("0.5", ".5").replace("60", "6e+01").replace("true", "True"),
        CLEAN.replace(" {}", ""),
        r#"{"sampling": {"sample_rate": 0.5, "throttle": 60, "pacing": true}}"#.to_owned(),
    ] {
        assert_eq!(from_yaml(&text), from_yaml(CLEAN), "{text:?}");
    }
}

#[test]
fn nothing_and_null_mean_the_defaults() {
    let nulls = "sampling: {sample_rate: , throttle: null, rules: ~}\nrecords: {match: }\nstorage:\nexporters:\n";
    for text in ["\n", "\u{feff}", "# all commented out\n", "---\n", "{}", nulls] {
        assert_eq!(from_yaml(text), from_yaml(""), "{text:?}");
    }
}

#[test]
fn text_that_looks_like_a_number_is_kept_as_typed() {
    let digits = "123456789012345678901234567890123456";
    let settings = from_yaml(&format!(
        "sampling: {{sample_rate: {{1.10: 0.5, 007: 1, true: 0}}}}\nadmin: {{bearer_tokens: [12e3, 0x1F, {digits}]}}"
    ));
    let rates = [("1.10".into(), 0.5), ("007".into(), 1.0), ("true".into(), 0.0)];
    assert_eq!(settings.sampling.rates, Rates::PerApp(rates.into()));
    assert_eq!(settings.admin.bearer_tokens, ["12e3", "0x1F", digits].map(Secret::new));
}

#[test]
fn anchors_and_merge_keys() {
    let merged = "exporters:
      otlp/a: &a {endpoint: 'a:1', timeout: &t 3s}
      otlp/b: &b {<<: *a, endpoint: 'b:1', records: all}
      otlp/c: {<<: [*b, *a], retry_on_failure: {max_interval: *t}}";
    let spelled_out = "exporters:
      otlp/a: {endpoint: 'a:1', timeout: 3s}
      otlp/b: {endpoint: 'b:1', timeout: 3s, records: all}
      otlp/c: {endpoint: 'b:1', timeout: 3s, records: all, retry_on_failure: {max_interval: 3s}}";
    assert_eq!(from_yaml(merged), from_yaml(spelled_out));
}

#[test]
fn durations() {
    for (written, millis) in
        [("1m30s", 90_000), ("500ms", 500), ("1.5s", 1500), ("0.5h", 1_800_000), ("0s", 0), ("0", 0)]
    {
        assert_eq!(from_yaml(&format!("records: {{settle: {written}}}")).records.settle, Duration::from_millis(millis));
    }
    for written in ["5", "-1s", "1M", "soon", "99999999999999999999h"] {
        assert_refused(&format!("records: {{settle: {written}}}"), "records.settle", "such as 500ms");
    }
    assert_refused("records: {idle: 0s}", "records.idle", "from 1ms");
}

#[test]
fn a_key_written_twice_is_refused() {
    assert_refused("sampling:\n  throttle: 1\n  throttle: 2\n", "sampling.throttle", "twice");
    assert_refused("sampling: {sample_rate: {1: 0.5, '1': 1}}", "sampling.sample_rate.1", "twice");
    assert_refused("exporters:\n  debug:\n  debug:\n", "exporters.debug", "twice");
}

#[test]
fn broken_yaml_names_the_place_and_the_likely_cause() {
    for (text, words) in [
        ("sampling:\n\tthrottle: 1\n", ["line 2", "not tabs"]),
        ("\nadmin: {endpoint: ${env:ADMIN}}\n", ["line 2", "in quotes"]),
        ("sampling:\n  per_app:\n    *: {throttle: 1}\n", ["line 3", "\"*\" in quotes"]),
        ("ledger:\n  password: !secret\n", ["line 2", "needs quotes"]),
        ("records: {}\n---\nsampling: {}\n", ["not valid YAML", "more than one document"]),
        ("records: {<<: 1}", ["not valid YAML", "<< takes a map"]),
        (&"[".repeat(1000), ["my.yaml", "not valid YAML"]),
    ] {
        let errors = errors_of(text);
        assert!(words.iter().all(|word| errors.contains(word)), "{text}\n{errors}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("mine.yaml");
    assert!(load(Some(&file)).unwrap_err().to_string().contains("mine.yaml: cannot read the file"));
    std::fs::write(&file, b"\xff\xfes\0").unwrap();
    assert!(load(Some(&file)).unwrap_err().to_string().contains("UTF-8"));
    std::fs::write(&file, CLEAN).unwrap();
    assert_eq!(load(Some(&file)).unwrap().settings, from_yaml(CLEAN));
}
