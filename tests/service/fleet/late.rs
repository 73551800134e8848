//! A second look in a fleet: any replica takes the feedback, and each sends its part.

use super::*;
use crate::late::{keeping, thumbs_down};

/// Every replica has heard that these were skipped.
fn skipped(traces: Range<u64>, more: Value) -> Fleet {
    let mut fleet =
        Fleet::start(keeping(merged(json!({"exporters": {"otlp_http/judge": {"decisions": "none"}}}), more)));
    fleet.run(traces.clone());
    for (replica, trace) in fleet.replicas.iter().flat_map(|replica| traces.clone().map(move |it| (replica, it))) {
        wait_for("word of the decision", || replica.explain(&record_id(trace))["state"] == "decided");
    }
    assert!(fleet.judge.spans().is_empty());
    fleet
}

fn until_sampled(replica: &Sieve, trace: u64) {
    wait_for("the record to be chosen", || thumbs_down(replica, &record_id(trace))["sampled"] == true);
}

#[test]
#[ignore = "needs valkey-server"]
fn feedback_to_two_replicas_at_once_or_a_late_error_at_any_sends_each_record_once_and_whole() {
    let mut fleet = skipped(1..25, json!({"sampling": {"cost_estimate": 1, "cost_budget": 100}}));
    std::thread::scope(|scope| {
        for replica in &fleet.replicas[..2] {
            scope.spawn(move || (1..11).for_each(|trace| until_sampled(replica, trace)));
        }
    });
    fleet.scatter((11..21).map(|trace| record_span(trace, 5).failed()));
    let mut expected = Vec::from_iter(whole(1..21).chain((11..21).map(|trace| (trace, 5))));
    expected.sort();
    fleet.judge.wait_for_spans(expected.len());
    fleet.wait_for_figure("/budget/reserved_usd", 20.0);
    fleet.wait_until_delivered();
    assert_eq!((fleet.judge.numbers(), fleet.store.numbers()), (expected, Vec::from_iter(fleet.sent.clone())));
    let stamped = Vec::from_iter(fleet.judge.spans().into_iter().filter(|span| span.get("evalsieve.detail") == "late"));
    assert_eq!((stamped.len(), stamped.iter().all(|span| span.get("evalsieve.weight") == 0.0)), (20, true));

    let score = json!({"record_id": record_id(1), "metric": "quality", "score": 0.25});
    fleet.replicas[2].http().post_json("/v1/scores", score).ok();
    for replica in &fleet.replicas {
        wait_for("the score", || replica.explain(&record_id(1))["scores"]["quality"] == 0.25);
        assert_eq!(replica.status()["scores"], json!([]));
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn feedback_reaches_a_replica_that_was_killed_and_the_fleets_budget_holds() {
    let mut fleet = skipped(1..13, json!({"sampling": {"cost_estimate": 1, "cost_budget": 8}}));
    fleet.replicas[0].kill();
    std::thread::scope(|scope| {
        let replica = &fleet.replicas[1];
        (1..9).for_each(|trace| drop(scope.spawn(move || thumbs_down(replica, &record_id(trace)))));
    });
    fleet.replicas[0].restart();
    fleet.judge.wait_for_spans(whole(1..9).count());
    fleet.wait_for_figure("/budget/reserved_usd", 8.0);
    for (trace, replica) in (9..13).zip(fleet.replicas.iter().cycle()) {
        assert_eq!(thumbs_down(replica, &record_id(trace)), json!({"state": "decided", "sampled": false}));
        wait_for("the refusal", || replica.explain(&record_id(trace))["eval_decision_reason"] == "over_budget");
    }
    fleet.wait_until_delivered();
    assert_eq!(fleet.judge.numbers(), Vec::from_iter(whole(1..9)));
}
