//! `docs/reference.md` leaves out nothing that the binary shows.

use regex::Regex;

use crate::support::*;

const REFERENCE: &str = include_str!("../../docs/reference.md");

fn found<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let all = Vec::from_iter(Regex::new(pattern).unwrap().captures_iter(text).map(|it| it.get(1).unwrap().as_str()));
    assert!(!all.is_empty(), "{pattern} is not in {text}");
    all
}

#[track_caller]
fn assert_documented(name: &str) {
    assert!(Regex::new(&format!("[`\\[ ]{name}[`\\] ]")).unwrap().is_match(REFERENCE), "{name} is not documented");
}

fn assert_keys_documented(value: &Value) {
    value.as_array().into_iter().flatten().for_each(assert_keys_documented);
    for (key, inner) in value.as_object().into_iter().flatten() {
        assert_documented(key);
        if key != "receivers" {
            assert_keys_documented(inner);
        }
    }
}

#[test]
fn every_command_flag_and_variable_is_there() {
    let folder = Folder::new(json!({}));
    let overview = folder.run(&["--help"]).stdout;
    for command in found(r"(?m)^  ([a-z]+)  ", &overview).into_iter().filter(|command| *command != "help") {
        assert_documented(command);
        found(r"(--[a-z-]+|EVALSIEVE_\w+)", &folder.run(&[command, "--help"]).stdout)
            .into_iter()
            .for_each(assert_documented);
    }
}

#[test]
fn every_metric_and_field_is_there() {
    avoid_midnight();
    let platform = Backend::start();
    let sieve = Sieve::start(merged(
        json!({"sampling": {"cost_budget": 1, "monthly_budget": 3100, "cost_estimate": 1}, "storage": {"directory": "state"}}),
        json!({"sources": {"mlflow": {"endpoint": platform.url()}}}),
    ));
    ["chosen", "over budget"].iter().for_each(|id| drop(sieve.decide("shop", id)));
    sieve.http().post_json("/v1/scores", json!({"record_id": "chosen", "metric": "relevance", "score": 1})).ok();
    assert_keys_documented(&json!([sieve.status(), sieve.explain("over budget")]));

    let metrics = sieve.admin().get("/metrics").text();
    let mut served = found(r"# TYPE (evalsieve_\w+)", &metrics);
    let mut documented = found(r"`(evalsieve_\w+)`", REFERENCE);
    // These have no points yet.
    served.extend(["evalsieve_ledger_up", "evalsieve_records_outside_total", "evalsieve_score_answered"]);
    served.sort_unstable();
    documented.sort_unstable();
    assert_eq!(served, documented);
}
