//! Costs, scores and decisions that are asked for.

use crate::support::*;

fn money(sieve: &Sieve) -> [f64; 3] {
    ["spent", "reserved", "unbudgeted"].map(|kind| sieve.figure(&format!("/budget/{kind}_usd")))
}

fn reason(sieve: &Sieve, record_id: &str) -> Value {
    sieve.decide("shop", record_id)["eval_decision_reason"].clone()
}

#[test]
fn posted_costs_use_up_the_budget() {
    avoid_midnight();
    let sieve = Sieve::start(json!({"sampling": {"cost_budget": 1}}));
    assert_eq!(reason(&sieve, "a"), "evaluated");
    sieve.wait_for_log("the budget limits nothing");
    sieve.report_cost(json!({"usd": 0.25, "record_id": "a", "id": "first"}));
    sieve.report_cost(json!({"usd": 0.25, "record_id": "a", "id": "first"}));
    sieve.report_cost(json!({"usd": 7, "record_id": "never seen"}));
    assert_eq!(money(&sieve), [0.25, 0.0, 7.0]);
    assert_eq!(sieve.status()["warnings"], json!([]));
    sieve.report_cost(json!({"usd": 0.75}));
    assert_eq!(reason(&sieve, "b"), "over_budget");
    assert_eq!(sieve.status()["budget"]["cost_reports"], json!({"counted": 3, "repeated": 1, "invalid": 0}));
}

#[test]
fn a_burst_cannot_pass_the_budget_before_any_cost_is_reported() {
    avoid_midnight();
    let mut rig = Rig::start(json!({"sampling": {"cost_budget": 1, "cost_estimate": 0.01}}));
    rig.send((1..=2000).map(|trace| span(trace, 1)));
    rig.wait_for_decisions(2000);
    assert_eq!(money(&rig), [0.0, 1.0, 0.0]);
    rig.stop();
    assert_eq!(rig.evaluator.spans().len(), 100);
}

#[test]
fn a_record_costs_the_largest_of_the_ways_it_is_reported() {
    avoid_midnight();
    let mut rig = Rig::start(holding(json!({})));
    let call = |id, usd: f64| {
        let call = span(9, id).under(1).with("ai.observability.eval.eval_root_id", "evaluation-9");
        call.with(RECORD_ID, "r1").with("ai.observability.cost.cost", usd)
    };
    rig.send([record_root(1, "shop", "r1"), call(2, 0.25), call(3, 0.5)]);
    assert_eq!(money(&rig), [0.0; 3], "cost for an open record waits for its decision");
    rig.settle();
    rig.wait_for_figure("/budget/spent_usd", 0.75);
    rig.send([eval_root(9, "r1", 0.5), call(3, 0.5)]);
    rig.report_cost(json!({"usd": 0.5, "record_id": "r1"}));
    assert_eq!(money(&rig), [0.75, 0.0, 0.0]);
    rig.send([eval_root(10, "r1", 0.25)]);
    assert_eq!(money(&rig), [1.0, 0.0, 0.0]);
    rig.report_cost(json!({"usd": 1.5, "record_id": "r1"}));
    assert_eq!(money(&rig), [2.0, 0.0, 0.0]);
}

#[test]
fn a_trace_id_in_upper_case_names_the_same_record() {
    avoid_midnight();
    let (sieve, id) = (Sieve::start(json!({})), trace_hex(0xabc).to_uppercase());
    sieve.send([span(0xabc, 1)]);
    sieve.wait_for_decisions(1);
    sieve.report_cost(json!({"usd": 1, "record_id": id}));
    assert_eq!(money(&sieve), [1.0, 0.0, 0.0]);
}

#[test]
fn an_amount_that_is_not_usd_or_not_a_cost_is_never_added() {
    let sieve = Sieve::start(json!({}));
    assert_eq!(reason(&sieve, "r1"), "evaluated");
    sieve.send([eval_root(2, "r1", 1.0).with("ai.observability.cost.cost_currency", "EUR"), eval_root(3, "r1", -1.0)]);
    assert_eq!(sieve.http().post_json("/v1/costs", json!({"usd": -1})).status, 400);
    assert_eq!((money(&sieve), sieve.figure("/budget/cost_reports/invalid")), ([0.0; 3], 3.0));
    assert_contains(&sieve.log(), "a cost on an evaluation span is not counted");
}

#[test]
fn a_bad_body_is_told_what_is_wrong() {
    let sieve = Sieve::start(json!({}));
    let cases = [
        ("/v1/costs", "", "not valid JSON"),
        ("/v1/costs", "[1]", "not an object"),
        ("/v1/costs", "{}", "usd must be a number"),
        ("/v1/costs", r#"{"usd": "1,50"}"#, "usd must be a number"),
        ("/v1/costs", r#"{"usd": 1, "recordId": "a"}"#, "the keys usd, record_id, id"),
        ("/v1/decide", r#"{"app_name": "shop"}"#, "record_id is missing"),
        ("/v1/decide", r#"{"record_id": ["a"]}"#, "record_id must be text"),
        ("/v1/scores", r#"{"record_id": "a", "score": 1}"#, "metric is missing"),
        ("/v1/scores", r#"{"record_id": "a", "metric": "m", "score": null}"#, "score must be a number"),
    ];
    for (path, body, cause) in cases {
        let reply = sieve.http().post(path, JSON, body);
        assert_eq!(reply.status, 400, "{path} {body}");
        assert_contains(reply.json()["message"].as_str().unwrap(), cause);
    }
    assert_eq!((money(&sieve), sieve.decided()), ([0.0; 3], 0));
    // As `curl -d` sends it, and as Windows saves it.
    sieve.http().post("/v1/costs", "application/x-www-form-urlencoded", r#"{"usd": 0}"#).ok();
    sieve.http().post("/v1/costs", JSON, "\u{FEFF}{\"usd\": 0}\r\n").ok();
}

#[test]
fn costs_are_taken_when_the_service_is_full() {
    avoid_midnight();
    let evaluator = Backend::in_mode(Mode::Down);
    let exporters = json!({"otlp_http": evaluator.exporter(json!({"compression": "none"}))});
    let sieve = Sieve::start(json!({"memory_limit_mib": 16, "exporters": exporters}));
    sieve.wait_for_decisions(fill(&sieve));
    sieve.report_cost(json!({"usd": 1, "record_id": trace_hex(1000)}));
    sieve.send([eval_root(1, &trace_hex(1001), 2.0).padded(200 << 10)]);
    let mixed = request([eval_root(2, &trace_hex(1002), 4.0), span(3, 1).padded(200 << 10)]);
    assert_eq!([sieve.http().export(&mixed).status, sieve.http().export(&mixed).status], [503; 2]);
    assert_eq!(money(&sieve), [7.0, 0.0, 0.0]);
}

#[test]
fn decide_follows_the_hash_and_answers_the_same_again() {
    let sieve = Sieve::start(json!({"sampling": {"sample_rate": {"shop": 0.5}, "throttle": 3}}));
    let mut slots = 0..3;
    let answers = Vec::from_iter((0..20).map(|number| {
        let id = format!("record-{number}");
        let reason = match hash("shop", &id) < 0.5 {
            true => slots.next().map_or("throttled", |_| "evaluated"),
            false => "not_sampled",
        };
        (id, json!({"sample_rate": 0.5, "eval_decision_reason": reason, "sampled": reason == "evaluated"}))
    }));
    for (id, answer) in answers.iter().chain(&answers) {
        assert_eq!(sieve.decide("shop", id), *answer);
    }
    assert_eq!(sieve.decided(), 20);
    let outside = json!({"sample_rate": 1.0, "eval_decision_reason": "not_configured", "sampled": true});
    assert_eq!(sieve.decide("other", "x"), outside);
}

#[test]
fn decide_applies_only_rules_on_the_app_alone() {
    let rules = json!([
        {"name": "calm", "match": {"app": "shop", "error": false}, "sample_rate": 0.75},
        {"name": "shop", "match": {"app": "shop"}, "sample_rate": 0.25},
    ]);
    let sieve = Sieve::start(json!({"sampling": {"rules": rules}}));
    assert_eq!(["shop", "other"].map(|app| sieve.decide(app, app)["sample_rate"].clone()), [0.25, 1.0]);
}

#[test]
fn spans_and_callers_share_one_decision_whichever_comes_first() {
    let mut rig = Rig::start(holding(json!({"sampling": {"throttle": 2}})));
    assert_eq!(reason(&rig, "asked"), "evaluated");
    rig.send([record_root(2, "shop", "open")]);
    assert_eq!([reason(&rig, "open"), reason(&rig, "refused")], ["evaluated", "throttled"]);
    rig.change(json!({"sampling": {"throttle": 3}}));
    rig.send([record_root(1, "shop", "asked"), record_root(3, "shop", "refused"), record_root(4, "shop", "sent")]);
    rig.settle();
    rig.wait_for_decisions(4);
    assert_eq!((reason(&rig, "sent"), rig.decided()), (json!("evaluated"), 4));
    rig.stop();
    assert_eq!(rig.evaluator.numbers(), [(1, 1), (2, 1), (4, 1)]);
    assert_eq!(rig.audit.decisions()["refused"].get(REASON), "throttled");
}

#[test]
fn scores_are_weighted_by_the_rate_of_their_record() {
    avoid_midnight();
    let rules = json!([{"name": "errors", "match": {"error": true}, "sample_rate": 1}]);
    let sieve = Sieve::start(json!({"sampling": {"sample_rate": 0.25, "rules": rules}}));
    let [common, skipped] = [true, false].map(|sampled| record_ids("shop", 0.25, sampled).next().unwrap());
    sieve.send([
        record_root(1, "shop", &common),
        record_root(2, "shop", "rare").failed(),
        record_root(3, "shop", &skipped),
    ]);
    sieve.wait_for_decisions(3);
    for id in [&common, &common, &skipped] {
        sieve.http().post_json("/v1/scores", json!({"record_id": id, "metric": "relevance", "score": 1})).ok();
    }
    let judged = eval_root(4, "rare", 0.0).with("ai.observability.eval_root.metric_name", "relevance");
    sieve.send([judged.with("ai.observability.eval_root.score", 0.0)]);
    let status = sieve.status();
    let [score] = &status["scores"].as_array().unwrap()[..] else { panic!("{status}") };
    assert_eq!(json!([score["app"], score["metric"], score["count"]]), json!(["shop", "relevance", 2]));
    let [low, mean, high] = ["low", "mean", "high"].map(|key| score[key].as_f64().unwrap());
    assert!((mean - 0.8).abs() < 1e-12 && low < mean && mean < high, "{score}");
    assert_contains(
        &sieve.admin().get("/metrics").text(),
        r#"evalsieve_score_samples{app="shop",metric="relevance"} 2"#,
    );
}

#[test]
fn mlflows_spelling_of_a_trace_id_names_that_trace_on_every_route() {
    avoid_midnight();
    let mut rig = Rig::start(json!({"sampling": {"cost_budget": 1, "cost_estimate": 0.25}}));
    let spelled = |trace| format!("tr-{}", trace_hex(trace));
    rig.send([span(1, 1)]);
    rig.wait_for_decisions(1);
    // The second is asked about before its spans come.
    assert_eq!([1, 2].map(|trace| reason(&rig, &spelled(trace))), ["evaluated"; 2]);
    rig.send([span(2, 1)]);
    [1, 2].into_iter().for_each(|trace| rig.report_cost(json!({"usd": 0.25, "record_id": spelled(trace)})));
    assert_eq!(rig.explain(&spelled(2))["state"], "decided");
    assert_eq!((rig.decided(), money(&rig)), (2, [0.5, 0.0, 0.0]));
    rig.stop();
    assert_eq!(rig.evaluator.spans().len(), 2);
}
