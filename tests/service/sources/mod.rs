//! Scores and costs that are read back from stand-ins for the platforms. `checks/` runs the real ones.

pub mod mlflow;

mod langfuse;
mod phoenix;

use std::collections::BTreeMap;

use self::mlflow::{Mlflow, assessment};
use crate::scores::rows;
use crate::support::*;

pub fn source(backend: &Backend) -> Value {
    json!({"endpoint": backend.url(), "interval": "20ms"})
}

/// The metric, count and mean of each row.
pub fn means(sieve: &Sieve) -> Value {
    rows(sieve, "", &["metric", "count", "mean"])
}

#[track_caller]
pub fn wait_for_means(sieve: &Sieve, expected: Value) {
    wait_for(&format!("the scores {expected}"), || means(sieve) == expected);
}

/// Until whatever the source would count twice has been read again.
#[track_caller]
pub fn wait_for_more_readings(sieve: &Sieve) {
    let before = sieve.figure("/sources/0/requests");
    wait_for("more readings", || sieve.figure("/sources/0/requests") >= before + 3.0);
}

fn reply(body: Value) -> Answer {
    Answer::http(200, &[("content-type", JSON)], body.to_string())
}

/// The path, and each parameter's values.
fn parts(request: &Received) -> (&str, BTreeMap<String, Vec<String>>) {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let mut parameters = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in url::form_urlencoded::parse(query.as_bytes()).into_owned() {
        parameters.entry(key).or_default().push(value);
    }
    (path, parameters)
}

/// Five of the items, and the cursor of the rest.
fn page(items: Vec<Value>, parameters: &BTreeMap<String, Vec<String>>) -> (Vec<Value>, Option<String>) {
    let start: usize = parameters.get("cursor").map_or(0, |cursor| cursor[0].parse().unwrap());
    let next = (start + 5 < items.len()).then(|| (start + 5).to_string());
    (items.into_iter().skip(start).take(5).collect(), next)
}

#[test]
fn a_failing_source_says_why_touches_nothing_else_and_catches_up_after_a_reload() {
    let (locked, mlflow) = (Backend::answering(Answer::http(401, &[], "HUSH is revoked")), Mlflow::start());
    let headers = json!({"headers": {"authorization": "HUSH"}});
    let mut rig = Rig::start(json!({"sources": {"mlflow/judge": merged(source(&locked), headers)}}));
    wait_for("the fault, before any record", || rig.status()["sources"][0]["up"] == false);
    rig.send([span(1, 1)]);
    rig.evaluator.wait_for_spans(1);
    let status = rig.status()["sources"][0].take();
    assert_eq!(status["fault"], "HTTP 401 Unauthorized; check the credentials in `headers`");
    assert!(status["name"] == "mlflow/judge" && status["failing_since_ms"].is_u64(), "{status}");
    let problem = rig.status()["problems"][0].take();
    assert_eq!([&problem["kind"], &problem["subject"]], ["source_failing", "mlflow/judge"]);
    rig.wait_for_log("the source is failing");
    assert!(!rig.log().contains("HUSH"));

    mlflow.add(1, assessment("tone", "yes"));
    rig.change(json!({"sources": {"mlflow/judge": source(&mlflow.backend)}}));
    wait_for_means(&rig, json!([["tone", 1, 1.0]]));
    wait_for("the fault to go", || rig.status()["sources"][0]["up"] == true);
    assert_eq!(rig.status()["problems"], json!([]));
    assert_eq!(mlflow.backend.received()[0].headers["authorization"], "HUSH");
}

#[test]
fn a_record_that_the_platform_chokes_on_holds_up_no_other() {
    let mlflow = Mlflow::start();
    (1..=9).for_each(|trace| mlflow.add(trace, assessment("tone", true)));
    mlflow.add(4, json!("fails"));
    let sieve = Sieve::start(json!({"sources": {"mlflow": source(&mlflow.backend)}}));
    sieve.send((1..=9).map(|trace| span(trace, 1)));
    wait_for_means(&sieve, json!([["tone", 8, 1.0]]));
    wait_for("the failure to be counted", || sieve.figure("/sources/0/failures") > 0.0);
}

#[test]
fn a_connection_that_the_platform_closes_is_no_failure() {
    let (mlflow, mut hangs_up) = (Backend::start(), false);
    mlflow.script(move |_| {
        hangs_up = !hangs_up;
        if hangs_up { Answer::HangUp } else { reply(json!({})) }
    });
    let sieve = Sieve::start(json!({"sources": {"mlflow": source(&mlflow)}}));
    sieve.send([span(1, 1)]);
    wait_for_more_readings(&sieve);
    assert_eq!(sieve.figure("/sources/0/failures"), 0.0);
}

#[test]
fn validate_tries_each_source() {
    let (mlflow, missing) = (Mlflow::start(), Backend::in_mode(Mode::Status(404)));
    let web_app = Backend::answering(Answer::http(200, &[], "<!doctype html>"));
    let sources = json!({"mlflow": source(&mlflow.backend), "phoenix": source(&missing), "langfuse": source(&web_app)});
    let ended = Folder::new(json!({"sources": sources})).run(&["validate", "--connect", "--config", CONFIG_FILE]);
    let shown = ended.with_code(1).stdout;
    assert_contains(&shown, "sources.mlflow: ok\n");
    assert_contains(&shown, "sources.phoenix: fails: HTTP 404 Not Found for /v1/projects; check that the endpoint");
    assert_contains(&shown, "sources.langfuse: fails: the reply to /api/public/v3/scores is not JSON");
}

#[test]
fn a_mistake_in_a_source_is_named() {
    for (name, source, words) in [
        ("opik", json!({"endpoint": "http://localhost:1"}), "sources.opik: expected TYPE or TYPE/name"),
        ("mlflow", json!({"interval": "1s"}), "sources.mlflow.endpoint: is missing"),
        ("langfuse", json!({"endpoint": "http://localhost:1/api/public/otel"}), "leave off /api/public/otel"),
        ("phoenix", json!({"endpoint": "http://localhost:1", "tls": {"ca_file": "ca.pem"}}), "would not use TLS"),
    ] {
        let ended = Folder::new(json!({"sources": {name: source}})).run(&["validate", "--config", CONFIG_FILE]);
        assert_contains(&ended.with_code(2).stderr, words);
    }
}
