//! Three replicas answer as one process would.

use super::*;

#[test]
#[ignore = "needs valkey-server"]
fn one_budget() {
    let mut fleet = Fleet::start(json!({"sampling": {"cost_budget": 1, "cost_estimate": 0.025}}));
    fleet.run(1..121);
    fleet.wait_for_figure("/budget/reserved_usd", 1.0);
    assert!(fleet.replicas.iter().all(|replica| replica.decided() > 0));
    assert_eq!(tally(&fleet.outcome(false)), [("evaluated", 40), ("over_budget", 80)]);
}

#[test]
#[ignore = "needs valkey-server"]
fn one_throttle() {
    let mut fleet = Fleet::start(json!({"sampling": {"throttle": 25}}));
    fleet.run(1..121);
    assert_eq!(tally(&fleet.outcome(false)), [("evaluated", 25), ("throttled", 95)]);
}

#[test]
#[ignore = "needs valkey-server"]
fn one_hash_for_spans_that_all_come_at_once() {
    let mut fleet = Fleet::start(json!({"sampling": {"sample_rate": 0.4}, "records": {"settle": "3s"}}));
    fleet.scatter(whole(1..121).map(|(trace, id)| record_span(trace, id)));
    for (trace, reason) in fleet.outcome(false) {
        let h = hash(if trace.is_multiple_of(2) { "shop" } else { "" }, &record_id(trace));
        assert_eq!(reason, if h < 0.4 { "evaluated" } else { "not_sampled" }, "trace {trace}");
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn rules_see_the_facts_of_every_replica() {
    let rule = |name, matching| json!({"name": name, "match": matching, "sample_rate": 1});
    let rules = [
        rule("errors", json!({"error": true})),
        rule("flagged", json!({"attributes": {"user.feedback": "bad"}})),
        rule("long", json!({"min_tokens": 100})),
    ];
    let mut fleet = Fleet::start(json!({"sampling": {"sample_rate": 0, "rules": rules}}));
    fleet.begin_with(1..11, Span::failed);
    fleet.begin_with(11..21, |span| span.with("user.feedback", "bad"));
    fleet.begin_with(21..31, |span| span.llm().with("gen_ai.usage.input_tokens", 100));
    fleet.begin(31..41);
    fleet.finish(1..41);
    for (trace, reason) in fleet.outcome(false) {
        assert_eq!(reason, if trace <= 30 { "evaluated" } else { "not_sampled" }, "trace {trace}");
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn any_replica_takes_questions_costs_and_scores() {
    let fleet = Fleet::start(json!({"sampling": {"cost_budget": 10, "cost_estimate": 1}}));
    let [a, b, c] = &fleet.replicas[..] else { unreachable!() };
    let answer = a.decide("shop", "asked");
    assert_eq!(answer["eval_decision_reason"], "evaluated");
    assert_eq!([b.decide("shop", "asked"), c.decide("shop", "asked")], [answer.clone(), answer]);
    b.send([record_root(1, "shop", "asked")]);
    c.send([record_root(2, "shop", "sent")]);
    fleet.judge.wait_for_spans(4);
    fleet.wait_for_figure("/budget/reserved_usd", 2.0);

    a.send([eval_root(3, "sent", 4.0)]);
    for replica in [b, c] {
        replica.report_cost(json!({"usd": 6, "record_id": "asked", "id": "sent twice"}));
    }
    b.report_cost(json!({"usd": 7, "record_id": "backfilled"}));
    for (replica, record_id, score) in [(c, "asked", 1.0), (b, "sent", 0.5)] {
        replica.http().post_json("/v1/scores", json!({"record_id": record_id, "metric": "tone", "score": score})).ok();
    }
    fleet.wait_for_figure("/budget/spent_usd", 10.0);
    fleet.wait_for_figure("/budget/unbudgeted_usd", 7.0);
    assert_eq!(b.decide("shop", "late")["eval_decision_reason"], "over_budget");

    for replica in &fleet.replicas {
        wait_for("both scores", || replica.status()["scores"][0]["count"] == 2);
        assert_eq!(replica.figure("/scores/0/mean"), 0.75);
        let explained = wait_for_some("word", || Some(replica.explain("late")).filter(|it| it["state"] == "decided"));
        assert_eq!((&explained["spent_usd"], &explained["limit_usd"]), (&json!(10.0), &json!(10.0)));
        assert_eq!(replica.explain("sent")["sampled"], true);
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn traffic_at_one_replica_paces_them_all() {
    let fleet = Fleet::start(json!({"sampling": {"throttle": 60, "pacing": true}}));
    fleet.replicas[0].send((1..=600).map(|trace| span(trace, 1)));
    wait_for("one factor", || {
        let factors = Vec::from_iter(fleet.replicas.iter().map(|replica| replica.figure("/budget/pacing_factor")));
        factors[0] < 0.1 && factors.iter().all(|factor| *factor == factors[0])
    });
    let answer = fleet.replicas[2].decide("shop", "the first here");
    assert!(answer["sample_rate"].as_f64().unwrap() < 0.5, "{answer}");
}
