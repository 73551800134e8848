//! Shapes of real traffic that were once misread, through the real binary, and across a kill.

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;

use crate::support::*;

const SESSION_SPAN: u64 = 9999;

pub fn errors_only() -> Value {
    json!({"sample_rate": 0, "rules": [{"name": "errors", "match": {"error": true}, "sample_rate": 1}]})
}

/// Turn n of a chat in trace 1 runs from second 10 n for a second. Its root is span 10 n.
pub fn turn_root(turn: u64) -> Span {
    span(1, 10 * turn).under_remote(SESSION_SPAN).during(turn * 10_000, turn * 10_000 + 1000)
}

pub fn turn_call(turn: u64) -> Span {
    span(1, 10 * turn + 1).under(10 * turn).during(turn * 10_000 + 1, turn * 10_000 + 900).llm()
}

pub fn turn_id(turn: u64) -> String {
    if turn == 1 { trace_hex(1) } else { format!("{}-{:016x}", trace_hex(1), 10 * turn) }
}

/// A request of logs as JSON, with the span's prompt. It names its event in an attribute, as older SDKs do.
pub fn prompt_of(span: &Span) -> Value {
    let content = json!({"key": "content", "value": {"stringValue": format!("prompt-{}.", span.numbers().1)}});
    let event = json!({
        "traceId": hex::encode(&span.trace_id),
        "spanId": hex::encode(&span.span_id),
        "timeUnixNano": span.start_time_unix_nano.to_string(),
        "attributes": [{"key": "event.name", "value": {"stringValue": "gen_ai.user.message"}}],
        "body": {"kvlistValue": {"values": [content]}},
    });
    json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [event]}]}]})
}

/// The spans whose prompts it has, by any signal.
pub fn prompts_at(backend: &Backend) -> Vec<u64> {
    let received = backend.received();
    (1..100).filter(|span| received.iter().any(|request| request.holds(&format!("prompt-{span}.")))).collect()
}

pub fn total_weight(backend: &Backend) -> f64 {
    let mut spans = backend.spans();
    spans.sort_by_key(Span::numbers);
    spans.dedup();
    spans.iter().filter(|span| !span.is_decision()).filter_map(|span| span.get(WEIGHT).as_f64()).sum()
}

/// The lines of `replay --decisions`.
fn replayed(config: Value, requests: Vec<Vec<Span>>) -> Vec<Value> {
    let folder = Folder::new(config);
    folder.write("input", String::from_iter(requests.into_iter().map(|spans| format!("{}\n", json!(request(spans))))));
    let ended = folder.run(&["replay", "--config", CONFIG_FILE, "--decisions", "input"]);
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    ended.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_chat_in_one_trace_sends_the_judge_only_the_turns_that_the_budget_covers() {
    avoid_midnight();
    let mut rig = Rig::start(json!({
        "records": {"remote_settle": "0s"},
        "sampling": {"cost_budget": 0.02, "cost_estimate": 0.01},
    }));
    for turn in 1..=8 {
        rig.send([turn_call(turn)]);
        rig.send([turn_root(turn)]);
        rig.wait_for_decisions(turn);
    }
    assert_eq!(rig.explain(&turn_id(3))["eval_decision_reason"], "over_budget");
    rig.stop();
    assert_eq!(rig.evaluator.numbers(), [(1, 10), (1, 11), (1, 20), (1, 21)]);
    assert_eq!(rig.evaluator.spans()[3].get("evalsieve.record_id"), turn_id(2));
    assert_eq!(Vec::from_iter(rig.audit.decisions().into_keys()), Vec::from_iter((1..=8).map(turn_id)));
    assert_eq!((rig.store.spans().len(), total_weight(&rig.store)), (16, 2.0));
}

#[test]
fn turns_their_prompts_and_their_updates_are_told_apart_across_a_kill_at_each_step() {
    let (attaching, mut rig) = {
        let attaching = Backend::start();
        let exporters = json!({
            "otlp_grpc/evaluator": {"signals": ["traces", "logs"]},
            "otlp_http/attaching": attaching.exporter(json!({"attach_logs": true})),
        });
        let config = json!({"storage": {"directory": "data"}, "sampling": errors_only(), "exporters": exporters});
        (attaching, Rig::start(holding(config)))
    };
    for turn in 1..=3 {
        let call = turn_call(turn);
        rig.http().post_json("/v1/logs", prompt_of(&call)).ok();
        rig.send([call.clone().change(|span| span.end_time_unix_nano = 0)]);
        rig.restart();
        rig.send([if turn == 1 { call } else { call.failed() }.with("answer", "final")]);
        rig.restart();
        rig.send([turn_root(turn)]);
        rig.restart();
        rig.change(json!({"records": {"remote_settle": "0s"}}));
        rig.wait_until_delivered();
        rig.change(holding(json!({})));
    }
    rig.restart();
    rig.send((1..=3).map(turn_root));
    assert_eq!(rig.figure("/records/open"), 0.0);
    rig.stop();

    for judge in [&rig.evaluator, &attaching] {
        assert_eq!((prompts_at(judge), total_weight(judge)), (vec![21, 31], 2.0));
        let is_right = |span: &Span| [20, 30].contains(&span.numbers().1) || span.get("answer") == "final";
        assert!(judge.spans().iter().all(is_right));
    }
    let call = attaching.spans().into_iter().find(|span| span.numbers() == (1, 21)).unwrap();
    assert_eq!(call.events[0].name, "gen_ai.user.message");
    assert_eq!(attribute(&call.events[0].attributes, "content"), "prompt-21.");
    assert_eq!(total_weight(&rig.store), 2.0);
}

#[test]
fn a_root_waits_for_its_model_call_across_a_kill_and_the_store_gets_one_stamp() {
    let records = json!({"match": {"llm": true}, "settle": "0s", "llm_wait": "1h"});
    let mut rig = Rig::start(json!({"storage": {"directory": "data"}, "records": records}));
    rig.send([span(1, 1)]);
    rig.store.wait_for_spans(1);
    rig.restart();
    rig.send([span(1, 2).under(1).during(500, 9000).llm()]);
    rig.wait_for_decisions(1);
    rig.stop();
    assert_eq!(rig.evaluator.numbers(), [(1, 1), (1, 2)]);
    let stamped = rig.store.spans().into_iter().filter(|span| span.get(SAMPLED) == true);
    assert_eq!(Vec::from_iter(stamped.map(|span| (span.numbers(), span.get(WEIGHT)))), [((1, 2), json!(1.0))]);
}

#[test]
fn traces_that_all_fall_outside_are_counted_and_warned_of() {
    let sieve = Sieve::start(json!({"records": {"match": {"llm": true}, "settle": "0s", "llm_wait": "10ms"}}));
    sieve.send((1..=137).chain(1..=137).map(|trace| span(trace, 1).with("vendor.kind", "generation")));
    sieve.wait_for_figure("/records/outside", 137);
    assert_contains(&sieve.status()["warnings"].to_string(), "evalsieve inspect");
    assert_contains(&sieve.admin().get("/metrics").text(), "evalsieve_records_outside_total{app=\"shop\"} 137");
}

#[test]
fn other_log_records_pass_at_once_and_an_exporter_of_logs_alone_gets_all() {
    let logs_alone = Backend::start();
    let exporters = json!({
        "otlp_grpc/evaluator": {"signals": ["traces", "logs"]},
        "otlp_http/logs": logs_alone.exporter(json!({"signals": ["logs"]})),
    });
    let mut rig = Rig::start(json!({"sampling": errors_only(), "exporters": exporters}));
    let mut logs: ExportLogsServiceRequest = serde_json::from_str(&prompt_of(&span(1, 1)).to_string()).unwrap();
    let other = prompt_of(&span(1, 2)).to_string().replace("gen_ai.user.message", "checkout.started");
    logs.resource_logs.extend(serde_json::from_str::<ExportLogsServiceRequest>(&other).unwrap().resource_logs);
    rig.http().post("/v1/logs", PROTOBUF, logs.encode_to_vec()).ok();
    rig.send([span(1, 1)]);
    rig.stop();
    assert_eq!([prompts_at(&rig.evaluator), prompts_at(&logs_alone)], [vec![2], vec![1, 2]]);
}

#[test]
fn an_archive_of_a_chat_replays_to_its_turns_and_backfills_the_skipped_with_their_prompts() {
    let exporters = json!({
        "otlp_grpc/evaluator": {"attach_logs": true},
        "file": {"path": "archive", "records": "all", "signals": ["traces", "logs", "metrics"]},
    });
    let records = json!({"match": {"any": [{"generation": true}, {"llm": true, "error": true}]}});
    let mut rig = Rig::start(holding(json!({"records": records, "sampling": errors_only(), "exporters": exporters})));
    rig.http()
        .post("/v1/metrics", PROTOBUF, std::fs::read(crate::captures::captures().join("metrics-body.pb")).unwrap())
        .ok();
    for turn in 1..=4 {
        rig.http().post_json("/v1/logs", prompt_of(&turn_call(turn))).ok();
        rig.send([if turn == 2 { turn_call(turn).failed() } else { turn_call(turn) }]);
        rig.send([turn_root(turn)]);
    }
    rig.stop();
    let live = rig.audit.decisions();
    let replay = rig.folder.run(&["replay", "--config", CONFIG_FILE, "--decisions", "archive"]);
    assert_eq!((replay.code, replay.stdout.lines().count()), (Some(0), live.len()), "{}", replay.stderr);
    for line in replay.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        assert_eq!(line["sampled"], live[line["record_id"].as_str().unwrap()].get(SAMPLED));
    }
    assert_eq!(prompts_at(&rig.evaluator), [21]);
    let before = rig.evaluator.spans().len();
    assert_eq!(rig.folder.run(&["backfill", "--config", CONFIG_FILE, "--skipped", "archive"]).code, Some(0));
    let mut backfilled = Vec::from_iter(rig.evaluator.spans()[before..].iter().map(|span| span.numbers().1));
    backfilled.sort_unstable();
    assert_eq!((backfilled, prompts_at(&rig.evaluator)), (vec![10, 11, 30, 31, 40, 41], vec![11, 21, 31, 41]));
    assert_eq!(total_weight(&rig.evaluator), 1.0);
}

#[test]
fn a_made_up_parent_under_a_root_mark_is_not_waited_for() {
    let top = span(1, 1).under(7).with("langfuse.internal.as_root", true);
    let decisions = replayed(json!({"records": {"remote_settle": "30s"}}), vec![vec![span(1, 2).under(1).llm(), top]]);
    assert_eq!(decisions[0]["at_ms"], EPOCH_MS + 31_000);
}

#[test]
fn a_pause_is_told_from_a_failure_by_its_exception_event() {
    let raised = |trace, kind| {
        let attributes = vec![key_value("exception.type", kind)];
        let event = opentelemetry_proto::tonic::trace::v1::span::Event { attributes, ..Default::default() };
        vec![span(trace, 1).failed().change(|span| span.events.push(event))]
    };
    let mut sampling = errors_only();
    sampling["rules"][0]["match"]["not"] = json!({"attributes": {"exception.type": {"regex": "GraphInterrupt"}}});
    let requests = vec![raised(1, "langgraph.errors.GraphInterrupt"), raised(2, "TimeoutError")];
    let decisions = replayed(json!({"sampling": sampling}), requests);
    assert_eq!([&decisions[0]["sampled"], &decisions[1]["sampled"]], [false, true]);
}

#[test]
fn a_vendors_session_key_keeps_a_conversation_together() {
    for key in ["langsmith.metadata.thread_id", "langfuse.session.id", "spring.ai.chat.client.conversation.id"] {
        let spans = (0..160).map(|n| span(n + 1, 1).llm().with(key, format!("c{}", n / 4))).collect();
        let decisions = replayed(json!({"sampling": {"sample_rate": 0.3, "sample_by": "conversation"}}), vec![spans]);
        let expected = (0..160).map(|n| hash("conversation", &format!("c{}", n / 4)) < 0.3);
        assert_eq!(Vec::from_iter(decisions.iter().map(|it| it["sampled"] == true)), Vec::from_iter(expected), "{key}");
    }
}

#[test]
fn tokens_with_no_prefix_are_counted() {
    let call =
        |trace, input| span(trace, 1).with("gen_ai.system", "x").with("input_tokens", input).with("output_tokens", 500);
    let sampling =
        json!({"sample_rate": 0, "rules": [{"name": "long", "match": {"min_tokens": 50_000}, "sample_rate": 1}]});
    let decisions = replayed(json!({"sampling": sampling}), vec![vec![call(1, 49_499), call(2, 49_500)]]);
    assert_eq!([&decisions[0]["sampled"], &decisions[1]["sampled"]], [false, true]);
}
