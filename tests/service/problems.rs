//! One list of problems, in the status, `evalsieve status` and the metrics.

use crate::support::*;

/// The `kind` and `subject` of each problem that the metric has at 1.
fn in_metrics(sieve: &Sieve) -> Vec<Value> {
    let line = regex::Regex::new(r#"(?m)^evalsieve_problems\{kind="(\w+)",subject="([^"]*)".*\} 1$"#).unwrap();
    line.captures_iter(&sieve.admin().get("/metrics").text()).map(|found| json!([found[1], found[2]])).collect()
}

#[track_caller]
fn wait_for_problem(sieve: &Sieve, kind: &str) -> String {
    wait_for_some(kind, || {
        let problem = sieve.status()["problems"].as_array()?.iter().find(|problem| problem["kind"] == kind)?.clone();
        Some(problem["message"].as_str()?.to_owned())
    })
}

#[test]
fn a_problem_shows_everywhere_and_goes_from_everywhere() {
    let rig = Rig::start(json!({}));
    let command = || rig.folder.run(&["status", "--admin", &rig.admin_url()]).stdout;
    rig.evaluator.set(Mode::Fail);
    rig.send([span(1, 1)]);
    assert_contains(&wait_for_problem(&rig, "exporter_failing"), "exporter otlp_grpc/evaluator is failing");
    assert_contains(&command(), "UTC: exporter otlp_grpc/evaluator is failing");
    assert_eq!(in_metrics(&rig), [json!(["exporter_failing", "otlp_grpc/evaluator"])]);

    rig.evaluator.set(Mode::Accept);
    wait_for("no problems", || rig.status()["problems"] == json!([]));
    assert_contains(&command(), "no problems");
    assert_eq!(in_metrics(&rig), Vec::<Value>::new());
}

#[test]
fn a_change_that_needs_a_restart_is_a_problem_until_it_is_undone() {
    let sieve = Sieve::start(json!({}));
    sieve.reload(json!({"memory_limit_mib": 300}));
    assert_contains(&wait_for_problem(&sieve, "restart_needed"), "restart to apply memory_limit_mib");
    sieve.reload(json!({}));
    assert_eq!(sieve.status()["problems"], json!([]));
}

#[test]
fn a_ledger_that_does_not_answer_is_a_problem() {
    let away = Backend::in_mode(Mode::Down);
    let sieve = Sieve::start(json!({"ledger": {"url": format!("redis://{}", away.address)}}));
    assert_contains(&wait_for_problem(&sieve, "ledger_failing"), "ledger.url");
}

#[test]
fn a_score_for_an_unknown_record_is_a_problem() {
    let sieve = Sieve::start(json!({}));
    sieve.http().post_json("/v1/scores", json!({"record_id": "nobody", "metric": "tone", "score": 1})).ok();
    assert_contains(&wait_for_problem(&sieve, "unknown_records"), "1 score came for unknown records");
}

#[test]
fn records_decided_early_and_senders_refused_for_lack_of_room_are_problems() {
    let rig = Rig::start(holding(json!({"memory_limit_mib": 64})));
    rig.store.set(Mode::Fail);
    fill(&rig);
    assert_contains(&wait_for_problem(&rig, "decided_early"), "raise memory_limit_mib");
    assert_contains(&wait_for_problem(&rig, "senders_refused"), "evalsieve is full");
}
