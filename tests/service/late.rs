//! `POST /v1/feedback` and `records.keep_skipped`, in one process.

use crate::support::*;

/// Nothing is chosen at first.
pub fn keeping(more: Value) -> Value {
    let rules = json!([
        {"name": "errors", "match": {"error": true}, "sample_rate": 1},
        {"name": "complaints", "match": {"attributes": {"user.feedback": "down"}}, "sample_rate": 1},
    ]);
    let config = json!({
        "storage": {"directory": "data"},
        "records": {"keep_skipped": "1h"},
        "sampling": {"sample_rate": 0, "rules": rules},
    });
    merged(config, more)
}

#[track_caller]
pub fn thumbs_down(sieve: &Sieve, record_id: &str) -> Value {
    let attributes = json!({"user.feedback": "down", "user.comment": "write to ann@example.com"});
    sieve.http().post_json("/v1/feedback", json!({"record_id": record_id, "attributes": attributes})).ok().json()
}

#[test]
fn feedback_across_kills_sends_the_record_once_whole_and_redacted() {
    let redacting = json!({"exporters": {"otlp_grpc/evaluator": {"redact": {"values": ["email"]}}}});
    let mut rig = Rig::start(keeping(merged(redacting, json!({"sampling": {"cost_estimate": 1}}))));
    rig.send([span(1, 2).under(1).llm().with("input.value", "I am bob@example.com"), span(1, 1)]);
    rig.wait_for_decisions(1);
    rig.wait_until_delivered();
    let chosen = json!({"state": "decided", "sampled": true});
    assert_eq!(thumbs_down(&rig, &trace_hex(2)), json!({"state": "unknown", "sampled": false}));

    rig.evaluator.set(Mode::Down);
    for _ in 0..2 {
        rig.restart();
        assert_eq!(
            [thumbs_down(&rig, &trace_hex(1)), thumbs_down(&rig, &trace_hex(1))],
            [chosen.clone(), chosen.clone()]
        );
    }
    rig.evaluator.set(Mode::Accept);
    rig.wait_until_delivered();
    let [call, root] = rig.evaluator.spans().try_into().unwrap();
    let stamp = ["evalsieve.detail", "evalsieve.weight", "user.comment"].map(|key| root.get(key));
    assert_eq!(json!([call.get("input.value"), stamp]), json!(["I am [email]", ["late", 0.0, "write to [email]"]]));
    assert_eq!((rig.store.numbers(), rig.audit.decisions().len()), (vec![(1, 1), (1, 2)], 1));

    rig.report_cost(json!({"usd": 3, "record_id": trace_hex(1)}));
    let score = json!({"record_id": trace_hex(1), "metric": "quality", "score": 0.25});
    assert_eq!(rig.http().post_json("/v1/scores", score).json()["outcome"], "unweighted");
    assert_contains(&rig.admin().get("/metrics").text(), r#"evalsieve_feedback_total{outcome="already_chosen"} 2"#);
    rig.restart();
    assert_eq!((rig.figure("/budget/spent_usd"), &rig.status()["scores"]), (3.0, &json!([])));
    let told = rig.folder.run(&["explain", &trace_hex(1), "--admin", &rig.admin_url()]).stdout;
    ["chosen late", "(rule complaints)", "At first, not sampled", "quality 0.25"]
        .iter()
        .for_each(|part| assert_contains(&told, part));
}

#[test]
fn feedback_on_an_open_record_needs_no_storage_and_bad_feedback_is_refused_with_its_cause() {
    let mut rig = Rig::start(holding(json!({"sampling": keeping(json!({}))["sampling"]})));
    rig.send([span(1, 1)]);
    assert_eq!(thumbs_down(&rig, &trace_hex(1)), json!({"state": "open", "sampled": false}));
    rig.settle();
    assert_eq!(rig.evaluator.wait_for_spans(1)[0].get("user.feedback"), "down");

    let deep = (0..120).fold(json!(1), |inner, _| json!([inner]));
    let bodies = [
        (json!({"attributes": {}}), "record_id is missing"),
        (json!({"record_id": "a"}), "attributes must be an object"),
        (json!({"record_id": "a", "attributes": "down"}), "attributes must be an object"),
        (json!({"record_id": "a", "feedback": "down"}), "unknown key"),
        (json!({"record_id": "a", "attributes": {"a": deep}}), "nested too deeply"),
        (json!({"record_id": "a", "attributes": {"a": "x".repeat(20_000)}}), "larger than"),
    ];
    for (body, cause) in &bodies {
        let reply = rig.http().post_json("/v1/feedback", body.clone());
        assert_eq!(reply.status, 400);
        assert_contains(&reply.text(), cause);
    }
    assert_eq!(rig.figure("/late/feedback/invalid"), bodies.len() as f64);
}

#[test]
fn prompts_in_logs_leave_with_their_record_whether_they_came_before_its_decision_or_after() {
    let rig = Rig::start(keeping(
        json!({"exporters": {"otlp_grpc/evaluator": {"signals": ["traces", "logs"], "compression": "none"}}}),
    ));
    let log = |text: &str| {
        let (trace, span, body) = (trace_hex(1), format!("{:016x}", 1), json!({"stringValue": text}));
        let record = json!({"traceId": trace, "spanId": span, "eventName": "gen_ai.choice", "body": body});
        rig.http().post_json("/v1/logs", json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]})).ok();
    };
    log("an early prompt");
    rig.send([span(1, 1).llm()]);
    rig.wait_for_decisions(1);
    ["a late answer"; 2].into_iter().for_each(log);
    rig.wait_until_delivered();
    assert!(rig.evaluator.received().is_empty());

    thumbs_down(&rig, &trace_hex(1));
    for text in ["an early prompt", "a late answer"] {
        wait_for(text, || rig.evaluator.received().iter().any(|request| request.holds(text)));
    }
}

#[test]
fn validate_says_what_keeping_needs() {
    let said = |config: Value| {
        let ended = Folder::new(config).run(&["validate", "--config", CONFIG_FILE]);
        ended.stdout + &ended.stderr
    };
    assert_contains(&said(json!({"records": {"keep_skipped": "1h"}})), "records.keep_skipped: needs `storage`");
    let for_stores = keeping(json!({"exporters": {"debug": {"records": "all"}}}));
    assert_contains(&said(for_stores), "records.keep_skipped: does nothing, because no exporter has `records: chosen`");
    assert_contains(&said(keeping(json!({"sampling": {"rules": []}}))), "does nothing without a rule");
    assert!(!said(keeping(json!({"exporters": {"debug": {"records": "chosen"}}}))).contains("keep_skipped"));
}

#[test]
fn replay_chooses_a_record_whose_stream_fails_after_its_root() {
    let config = keeping(json!({"sampling": {"cost_estimate": 2}}));
    let folder = Folder::new(json!({"records": config["records"], "sampling": config["sampling"]}));
    folder.write("1.pb", request([span(1, 1).llm(), span(2, 1).llm()]).encode_to_vec());
    folder.write("2.pb", request([span(1, 2).under(1).during(900, 21_000).failed()]).encode_to_vec());
    let replay = |flag| folder.run(&["replay", "--config", CONFIG_FILE, flag, "1.pb", "2.pb"]).stdout;
    let lines = replay("--decisions");
    let decisions = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let decisions = Vec::from_iter(decisions.map(|line| json!([line["sampled"], line["late"]])));
    assert_eq!(json!(decisions), json!([[false, null], [false, null], [true, true]]));
    let summary: Value = serde_json::from_str(&replay("--json")).unwrap();
    let figures =
        ["records", "chosen_late", "spent_usd", "effective_samples"].map(|key| summary[key].as_f64().unwrap());
    assert_eq!(figures, [2.0, 1.0, 2.0, 0.0]);
}
