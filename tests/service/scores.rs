//! Scores: each way in, the history, and the commands that read it.

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link};

use crate::support::*;

const RESULT: &str = "gen_ai.evaluation.result";
const NAME: &str = "gen_ai.evaluation.name";
const VALUE: &str = "gen_ai.evaluation.score.value";
const HOUR_MS: u64 = 3_600_000;

/// Returns the outcome.
#[track_caller]
pub fn post(sieve: &Sieve, record_id: &str, metric: &str, score: impl Into<Value>) -> Value {
    let score = json!({"record_id": record_id, "metric": metric, "score": score.into()});
    sieve.http().post_json("/v1/scores", score).ok().json()["outcome"].take()
}

/// These fields of each row.
#[track_caller]
pub fn rows(sieve: &Sieve, query: &str, fields: &[&str]) -> Value {
    let answer = sieve.admin().get(&format!("/v1/scores?{query}")).ok().json();
    let pick = |row: &Value| Value::from_iter(fields.iter().map(|field| row.get(field).unwrap().clone()));
    answer["scores"].as_array().unwrap().iter().map(pick).collect()
}

/// The outcomes that some score had.
fn reports(sieve: &Sieve) -> Value {
    let all = sieve.status()["score_reports"].take();
    all.as_object().unwrap().clone().into_iter().filter(|(_, count)| *count != 0).collect()
}

fn trulens(trace: u64, record_id: &str, score: f64) -> Span {
    let named = eval_root(trace, record_id, 0.01).with("ai.observability.eval_root.metric_name", "quality");
    named.with("ai.observability.eval_root.score", score)
}

fn with_result(span: Span, attributes: &[(&str, Value)]) -> Span {
    let attributes = attributes.iter().map(|(key, value)| key_value(key, value.clone())).collect();
    span.change(|span| span.events.push(Event { name: RESULT.into(), attributes, ..Event::default() }))
}

fn linked(span: Span, to: &Span) -> Span {
    let link = Link { trace_id: to.trace_id.clone(), span_id: to.span_id.clone(), ..Link::default() };
    span.change(|span| span.links.push(link))
}

fn decide(sieve: &Sieve, spans: impl IntoIterator<Item = Span>) {
    let (before, spans) = (sieve.decided(), Vec::from_iter(spans));
    let roots = spans.iter().filter(|span| span.parent_span_id.is_empty()).count();
    sieve.send(spans);
    sieve.wait_for_decisions(before + roots as u64);
}

#[test]
fn every_way_in_passes_through_one_door() {
    let rig = Rig::start(json!({"scores": {"metrics": {"toxic": {"labels": {"very": 1, "not": 0}}}}}));
    let root = span(1, 1).llm();
    decide(&rig, [root.clone()]);
    let judge = |id| span(1, id).under(1);
    let evaluator = span(20, 1).with("openinference.span.kind", "EVALUATOR");
    rig.send([
        with_result(judge(2), &[(NAME, json!("event")), (VALUE, json!(0.25))]),
        with_result(judge(3), &[(NAME, json!("toxic")), ("gen_ai.evaluation.score.label", json!("Very"))]),
        with_result(judge(4), &[(NAME, json!("broken")), ("error.type", json!("timeout"))]),
        with_result(judge(5), &[(VALUE, json!(1))]),
        linked(span(10, 1).with(NAME, "linked").with(VALUE, true), &root),
        linked(evaluator, &root)
            .with("evaluations.0.evaluation.name", "openinference")
            .with("evaluations.0.evaluation.score", 0.5)
            .with("evaluations.1.evaluation.name", "reviewed")
            .with("evaluations.1.evaluation.label", "pass")
            .with("evaluations.1.evaluation.annotator_kind", "HUMAN"),
        trulens(30, &trace_hex(1), 0.75),
    ]);
    let attributes = vec![key_value(NAME, "log"), key_value(VALUE, 0)];
    let log = LogRecord { event_name: RESULT.into(), trace_id: root.trace_id, attributes, ..LogRecord::default() };
    let scope_logs = vec![ScopeLogs { log_records: vec![log], ..Default::default() }];
    let logs = ExportLogsServiceRequest { resource_logs: vec![ResourceLogs { scope_logs, ..Default::default() }] };
    rig.http().post("/v1/logs", "application/x-protobuf", logs.encode_to_vec()).ok();
    assert_eq!(post(&rig, &format!("tr-{}", trace_hex(1)), "posted", "pass"), "counted");
    assert_eq!(post(&rig, &trace_hex(1), "event", 1), "repeated");
    assert_eq!(post(&rig, &trace_hex(2), "posted", 1), "unknown_record");

    let means = json!([
        ["event", 0.25],
        ["linked", 1.0],
        ["log", 0.0],
        ["openinference", 0.5],
        ["posted", 1.0],
        ["quality", 0.75],
        ["toxic", 1.0],
    ]);
    assert_eq!(rows(&rig, "", &["metric", "mean"]), means);
    let outcomes =
        json!({"counted": 7, "failed": 1, "invalid": 1, "repeated": 1, "unknown_record": 1, "unweighted": 1});
    assert_eq!(reports(&rig), outcomes);
    rig.wait_until_delivered();
    assert_eq!(Vec::from_iter(rig.evaluator.spans().iter().map(Span::numbers)), [(1, 1)]);
}

#[test]
fn what_is_no_score_is_left_out_of_the_mean() {
    let sieve = Sieve::start(
        json!({"scores": {"metrics": {"stars": {"range": [1, 5]}}}, "sampling": {"sample_rate": {"shop": 1, "off": 0}}}),
    );
    decide(&sieve, (1..=3).map(|trace| span(trace, 1).llm()));
    sieve.decide("off", "skipped");
    let judged = [(1, -1.0), (2, 1e200), (3, 0.9), (3, 0.0), (3, 0.0)];
    (10..).zip(judged).for_each(|(trace, (record, score))| sieve.send([trulens(trace, &trace_hex(record), score)]));
    assert_eq!(
        [post(&sieve, &trace_hex(1), "stars", 0), post(&sieve, "skipped", "stars", 3)],
        ["invalid", "unweighted"]
    );
    let unknown_word = sieve.http().post_json("/v1/scores", json!({"record_id": "a", "metric": "m", "score": "good"}));
    assert_eq!(unknown_word.status, 400);
    assert_contains(&unknown_word.text(), "scores.metrics");

    assert_eq!(rows(&sieve, "", &["metric", "count", "mean"]), json!([["quality", 1, 0.9]]));
    assert_eq!(reports(&sieve), json!({"counted": 1, "failed": 1, "invalid": 3, "repeated": 2, "unweighted": 1}));
}

#[test]
fn a_score_that_comes_before_the_decision_waits_for_it_through_a_kill() {
    let mut rig = Rig::start(holding(json!({"storage": {"directory": "state"}})));
    let own_score = [(NAME, json!("inline")), (VALUE, json!(0.5))];
    rig.send([with_result(span(1, 2).under(1).llm(), &own_score), span(1, 1).with("service.version", "v1")]);
    assert_eq!(post(&rig, &trace_hex(1), "early", 1), "pending");
    rig.kill();
    rig.restart();
    rig.settle();
    wait_for("both scores", || reports(&rig) == json!({"counted": 2}));
    assert_eq!(
        rows(&rig, "by=version", &["metric", "version", "mean"]),
        json!([["early", "v1", 1.0], ["inline", "v1", 0.5]])
    );
}

#[test]
fn history_outlasts_a_kill_and_no_score_counts_twice() {
    let mut sieve = Sieve::start(json!({"storage": {"directory": "state"}}));
    decide(&sieve, (1..=2).map(|trace| span(trace, 1).llm().with("service.version", format!("v{trace}"))));
    assert_eq!(post(&sieve, &trace_hex(1), "tone", 0.5), "counted");
    for _ in 0..2 {
        sieve.kill();
        sieve.restart();
    }
    assert_eq!([1, 2].map(|trace| post(&sieve, &trace_hex(trace), "tone", 1)), ["repeated", "counted"]);
    let fields = ["version", "model", "count", "mean"];
    assert_eq!(rows(&sieve, "by=version,model", &fields), json!([["v1", "small", 1, 0.5], ["v2", "small", 1, 1.0]]));
}

#[test]
fn labels_are_those_of_the_best_attribute_and_the_last_model_call() {
    let sieve = Sieve::start(json!({"scores": {"by": {"prompt": "metadata#prompt"}}}));
    let call = |id, model: &str, end| {
        span(1, id).under(1).during(0, end).with("gen_ai.operation.name", "chat").with("gen_ai.request.model", model)
    };
    let embedding = span(1, 5).under(1).during(0, 900).with("gen_ai.operation.name", "embeddings");
    decide(
        &sieve,
        [
            call(2, "first", 100).with("ai.observability.app_version", "2.0"),
            call(3, "last", 800),
            call(4, "second", 300),
            embedding.with("gen_ai.request.model", "embedder"),
            span(1, 1).with("service.version", "build-7").with("metadata", r#"{"prompt": "terse"}"#),
        ],
    );
    // A caller may ask for the decision before any span has come.
    sieve.decide("shop", "asked");
    sieve.send([record_root(2, "shop", "asked").with("ai.observability.app_version", "3.0")]);
    sieve.wait_for_figure("/records/open", 0);
    [trace_hex(1), trace_hex(2)].iter().for_each(|id| assert_eq!(post(&sieve, id, "tone", 1), "counted"));
    let labels = rows(&sieve, "by=version,model,prompt", &["version", "model", "prompt"]);
    assert_eq!(labels, json!([["2.0", "last", "terse"], ["3.0", null, null]]));
}

#[test]
fn a_judge_that_seldom_answers_draws_a_warning() {
    avoid_midnight();
    let sieve = Sieve::start(json!({"sampling": {"cost_settle": "1ms"}}));
    decide(&sieve, (1..=20).map(|trace| span(trace, 1).llm()));
    (1..=2).for_each(|trace| drop(post(&sieve, &trace_hex(trace), "tone", 1)));
    sieve.wait_for_figure("/scores/0/answered", 0.1);
    assert_contains(&sieve.status()["warnings"].to_string(), "got no score");
}

#[test]
fn the_command_names_a_worse_version_and_writes_csv() {
    let sieve = Sieve::start(json!({}));
    let version = |trace| if trace <= 120 { "v1" } else { "=v2" };
    decide(&sieve, (1..=200).map(|trace| span(trace, 1).with("service.version", version(trace))));
    sieve.send((1..=200).map(|trace| trulens(1000 + trace, &trace_hex(trace), f64::from(trace <= 150))));
    let run = |arguments: &[&str]| sieve.folder.run(&[&["scores", "--admin", &sieve.admin_url()], arguments].concat());

    let table = run(&["--by", "version"]).stdout;
    assert_contains(table.lines().nth(1).unwrap(), "WORSE than v1 in the same hours");
    let csv = run(&["--by", "version", "--csv", "--app", "shop", "--since", "1h"]).stdout;
    assert!(csv.lines().nth(1).unwrap().starts_with(r#""shop","quality","'=v2",80,0.375,"#), "{csv}");
    assert_eq!(run(&["--json"]).stdout.parse::<Value>().unwrap()["scores"][0]["count"], 200);
    assert_contains(&run(&["--app", "other"]).stdout, "No scores match");

    let mistaken = run(&["--by", "region"]);
    assert_eq!(mistaken.code, Some(2));
    assert_contains(&mistaken.stderr, "hour, day, model, version");
    let metrics = sieve.admin().get("/metrics").text();
    assert_contains(&metrics, r#"evalsieve_score_weighted_sum_total{app="shop",metric="quality",version="=v2"} 30"#);
}

#[test]
fn replay_gives_the_scores_and_each_alarm_that_rose() {
    // Four days of ten records an hour, each judged a minute later. A bad version runs through the third day.
    let request_at = |trace: u64| {
        let (at, is_bad) = (trace * HOUR_MS / 10, (480..720).contains(&trace));
        let record = span(trace, 1).during(at, at + 1000).with("service.version", if is_bad { "bad" } else { "good" });
        let judged = trulens(10_000 + trace, &trace_hex(trace), if is_bad { 0.5 } else { 0.9 });
        [record, judged.during(at + 60_000, at + 61_000)].map(|span| json!(request([span])).to_string() + "\n").concat()
    };
    let folder = Folder::new(json!({}));
    folder.write("traffic.jsonl", String::from_iter((1..960).map(request_at)));
    let replay =
        |flags: &[&str]| folder.run(&[&["replay", "--config", CONFIG_FILE, "traffic.jsonl"], flags].concat()).stdout;
    let summary: Value = replay(&["--json"]).parse().unwrap();
    assert_eq!((&summary["scores"][0]["count"], &summary["score_reports"]["counted"]), (&json!(959), &json!(959)));
    let [alarm] = &summary["alarms"].as_array().unwrap()[..] else { panic!("{summary}") };
    assert_eq!((&alarm["suspect"], &alarm["since_ms"]), (&json!("version=bad"), &json!(EPOCH_MS + 48 * HOUR_MS)));
    assert_contains(&replay(&[]), "ALARM  shop quality went from 0.900 to 0.500 since 2026-01-03 00:00 UTC");
}
