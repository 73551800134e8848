//! Many requests in one trace, and a root that ends before its model call.

use serde_json::{Value, json};

use super::rig::{DECISIONS, JUDGE, Received, Rig, Sending, drawing, record_id, span};
use crate::config::MIB;
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report};
use crate::time::{MINUTE, Millis, SECOND};

const STORE: usize = 2;
const WITH_STORE: &str = "  debug/store: {records: all, decisions: none}\n";
const ERRORS: &str = "sampling: {sample_rate: 0, rules: [{name: errors, match: {error: true}, sample_rate: 1}]}";

/// Turn n of trace 1 runs from second 10 n for a second. Its root is span 10 n, and its call the next.
fn root(turn: u64) -> Sending {
    span(1, 10 * turn, 0).during(turn * 10 * SECOND, turn * 10 * SECOND + SECOND)
}

fn call(turn: u64) -> Sending {
    span(1, 10 * turn + 1, 10 * turn).during(turn * 10 * SECOND + 1, turn * 10 * SECOND + 900).llm()
}

fn further_id(turn: u64) -> String {
    format!("{}-{:016x}", record_id(1), 10 * turn)
}

fn run_turn(rig: &mut Rig, turn: u64, call: Sending) -> Received {
    rig.send([call]);
    rig.send([root(turn)]);
    rig.decision_at(rig.now + 5 * SECOND)
}

fn weights(spans: &[Received]) -> Vec<(u64, Value)> {
    spans.iter().filter(|span| !span.get("sampled").is_null()).map(|span| (span.id(), span.get("weight"))).collect()
}

#[test]
fn each_turn_has_its_own_id_rule_and_reservation() {
    let mut rig = Rig::new(&ERRORS.replace("{sample_rate: 0", "{cost_estimate: 1, cost_budget: 2, sample_rate: 0"));
    let calls = [call(1).failed(), call(2), call(3).failed(), call(4).failed()];
    let decisions = Vec::from_iter((1..).zip(calls).map(|(turn, call)| run_turn(&mut rig, turn, call)));
    let said = |key| json!(Vec::from_iter(decisions.iter().map(|span| span.get(key))));
    assert_eq!(said("record_id"), json!([record_id(1), further_id(2), further_id(3), further_id(4)]));
    assert_eq!(said("eval_decision_reason"), json!(["evaluated", "not_sampled", "evaluated", "over_budget"]));
    assert_eq!(rig.delivered_ids(JUDGE), [11, 10, 31, 30]);

    rig.send((1..=4).map(root));
    assert_eq!((rig.engine.open_records(), rig.delivered_ids(JUDGE)), (0, vec![]));
}

#[test]
fn hundreds_of_turns_in_one_request_are_each_decided() {
    let mut rig = Rig::new("sampling: {throttle: 7}");
    rig.send((1..=300).flat_map(|turn| [call(turn), root(turn)]));
    assert_eq!(rig.at(5 * SECOND).deliver(DECISIONS).len(), 300);
    let judged = rig.delivered_ids(JUDGE);
    assert!(judged.len() == 14 && judged.chunks(2).all(|turn| turn[0] == turn[1] + 1), "{judged:?}");
}

#[test]
fn a_service_that_is_called_twice_makes_one_record() {
    let mut rig = Rig::new("");
    let served = |id, parent| span(1, id, parent).during(10 * SECOND + id, 10 * SECOND + 99).under_remote_parent();
    rig.send([served(12, 11), served(13, 11), call(1), root(1)]);
    rig.decision_at(5 * SECOND);
    rig.send([served(14, 11)]);
    assert_eq!((rig.deliver(JUDGE).len(), rig.engine.open_records()), (5, 0));
}

#[test]
fn a_span_that_began_after_the_root_waits_for_idle_unless_it_is_the_roots_child() {
    let mut rig = Rig::new("");
    run_turn(&mut rig, 1, call(1));
    rig.deliver(JUDGE);
    rig.send([call(2), span(1, 12, 10).during(20 * SECOND, 21 * SECOND)]);
    assert_eq!(rig.at(5 * SECOND + 5 * MINUTE - 1).delivered_ids(JUDGE), [12]);
    assert_eq!(rig.at(5 * SECOND + 5 * MINUTE).delivered_ids(JUDGE), [21]);
    assert_eq!((rig.deliver(DECISIONS).len(), rig.open_bytes()), (0, 0));
}

#[test]
fn the_next_turns_call_is_not_taken_for_this_ones_in_any_order() {
    let parts = [call(1).failed(), root(1), call(2)];
    for order in [[0, 1, 2], [0, 2, 1], [2, 0, 1], [2, 1, 0], [1, 2, 0]] {
        for is_one_request in [false, true] {
            let mut rig = Rig::new(&format!("{WITH_STORE}{ERRORS}"));
            let parts = order.map(|place| parts[place].clone());
            parts.chunks(if is_one_request { 3 } else { 1 }).for_each(|request| rig.send(request.to_vec()));
            rig.decision_at(5 * SECOND);
            rig.send([root(2)]);
            assert_eq!(rig.decision_at(10 * SECOND).get("sampled"), false);
            assert_eq!(rig.delivered_ids(JUDGE), [11, 10], "{order:?}");
        }
    }
}

#[test]
fn a_turn_does_not_take_on_what_the_last_ones_root_says() {
    let mut rig = Rig::new(
        "records: {match: {generation: true}}
sampling: {sample_rate: 0, rules: [{name: gold, match: {attributes: {tier: gold}}, sample_rate: 1}]}",
    );
    rig.send([call(1), root(1).with("tier", "gold"), call(2)]);
    rig.send([root(2)]);
    assert_eq!((rig.at(5 * SECOND).deliver(DECISIONS).len(), rig.delivered_ids(JUDGE)), (2, vec![11, 10]));
}

#[test]
fn a_record_is_decided_once_when_waiting_spans_give_up_in_the_same_moment() {
    let mut rig = Rig::new("");
    run_turn(&mut rig, 1, call(1));
    rig.send([span(1, 99, 98).during(50 * SECOND, 51 * SECOND)]);
    rig.send([call(2), root(2)]);
    assert_eq!(rig.at(10 * MINUTE).only_decision().get("record_id"), further_id(2));
    assert_eq!(rig.delivered_ids(JUDGE), [11, 10, 21, 20, 99]);
}

#[test]
fn a_cost_that_names_only_the_trace_goes_to_the_oldest_chosen_record_that_lacks_one() {
    let mut rig = Rig::new("sampling: {cost_estimate: 1}");
    (1..=3).for_each(|turn| _ = run_turn(&mut rig, turn, call(turn)));
    for (id, name, reserved) in [(1, further_id(2), 2.0), (2, record_id(1), 1.0), (3, record_id(1), 0.0)] {
        let content = Content::Cost { amount: Money::from_usd(1.0).unwrap(), source: CostSource::Posted };
        rig.engine.intake().report(Report::new(id, Some(RecordId::of(&name)), content), rig.moment()).unwrap();
        assert_eq!(rig.status().budget.limits.reserved_usd, reserved);
    }
}

fn scored(span: Sending, score: f64) -> Sending {
    span.with("gen_ai.evaluation.name", "helpful").with("gen_ai.evaluation.score.value", score)
}

/// The count of scores, their mean, and how many were of skipped records.
fn scores(rig: &mut Rig) -> Value {
    let status = json!(rig.at(rig.now + MINUTE).status());
    json!([status["score_reports"]["counted"], status["scores"][0]["mean"], status["score_reports"]["unweighted"]])
}

#[test]
fn a_score_that_comes_on_each_turns_call_counts_for_that_turn() {
    let pauses: [Millis; 2] = [0, 10 * SECOND];
    for pause in pauses {
        let mut rig = Rig::new(ERRORS);
        for (turn, score) in [(1, 1.0), (2, 0.0), (3, 0.5), (4, 0.0)] {
            let root = if score > 0.0 { root(turn).failed() } else { root(turn) };
            rig.send([scored(call(turn), score)]);
            rig.send([root]);
            rig.at(rig.now + pause);
        }
        assert_eq!(scores(&mut rig), json!([2, 0.75, 2]), "{pause}");
    }
}

#[test]
fn a_later_score_goes_to_the_turn_of_the_span_that_it_names() {
    let mut rig = Rig::new(ERRORS);
    let calls = [call(1), call(2).failed(), call(3), call(4).failed()];
    (1..).zip(calls).for_each(|(turn, call)| _ = run_turn(&mut rig, turn, call));
    for (judged, score) in [(10, 0.0), (31, 0.0), (41, 1.0), (41, 0.0)] {
        rig.send([scored(span(1, 100 + judged, judged), score)]);
    }
    assert_eq!(scores(&mut rig), json!([1, 1.0, 2]));
}

#[test]
fn a_root_that_ends_before_its_model_call_is_decided_with_it_and_stores_do_not_wait() {
    let mut rig = Rig::new(&format!("{WITH_STORE}records: {{match: {{generation: true}}, idle: 10s}}"));
    rig.send([root(1)]);
    assert_eq!(weights(&rig.at(5 * SECOND).deliver(STORE)), []);
    assert_eq!(rig.status().exporters[STORE].sent_spans, 1);
    rig.at(MINUTE - 1).send([call(1)]);
    assert_eq!(rig.decision_at(MINUTE - 1 + 5 * SECOND).get("closed_by"), "root");
    let (judged, stored) = (rig.deliver(JUDGE), rig.deliver(STORE));
    assert_eq!((judged.len(), weights(&judged)), (2, vec![(10, json!(1.0))]));
    assert_eq!((stored.len(), weights(&stored)), (1, vec![(11, json!(1.0))]));
}

#[test]
fn traces_with_no_model_call_are_counted_and_a_hundred_in_a_row_are_warned_of_until_a_record_comes() {
    let mut rig = Rig::new("records: {match: {llm: true}}");
    let seen = |rig: &Rig| (rig.status().records.outside, rig.status().warnings.len());
    rig.send((2..=100).map(|trace| span(trace, 1, 0)));
    assert_eq!(seen(rig.at(MINUTE - 1)), (0, 0));
    assert_eq!(seen(rig.at(MINUTE)), (99, 0));
    rig.send([span(101, 1, 0), span(102, 1, 0).from("probe")]);
    assert_eq!(seen(rig.at(2 * MINUTE)), (101, 1));
    assert_eq!(json!(rig.status().records.outside_by_app), json!({"probe": 1, "shop": 100}));
    run_turn(&mut rig, 1, call(1));
    assert_eq!(seen(&rig), (101, 0));
}

#[test]
fn short_of_memory_traces_that_only_wait_for_a_model_call_go_first() {
    let mut rig = Rig::new("memory_limit_mib: 64\nrecords: {match: {llm: true}}");
    rig.send([span(1000, 2, 1).llm().weighing(MIB)]);
    for trace in 1..=100 {
        rig.send([span(trace, 1, 0).weighing(MIB / 2)]);
        rig.at(trace * SECOND / 2);
    }
    assert!(rig.status().records.outside > 0);
    assert!(rig.deliver(DECISIONS).is_empty());
}

#[test]
fn a_root_that_comes_after_a_stand_in_has_no_weight() {
    let mut rig = Rig::new(&format!("{WITH_STORE}sampling: {{sample_rate: 0.25}}"));
    let trace = drawing(0.0..0.25).next().unwrap();
    rig.send([span(trace, 2, 1)]);
    rig.at(5 * MINUTE).send([span(trace, 1, 0)]);
    for place in [JUDGE, STORE] {
        let weights = weights(&rig.deliver(place));
        assert_eq!((weights.len(), &weights[0].1, &weights[1]), (2, &json!(4.0), &(1, json!(0.0))));
    }
}

#[test]
fn a_longer_span_of_another_turn_does_not_stand_in_for_a_root_that_has_come() {
    let mut rig = Rig::new("");
    let served =
        |turn: u64| span(1, 10 * turn, 9).during(turn * 10 * SECOND, turn * 10 * SECOND + 5).under_remote_parent();
    rig.send([call(1), served(2)]);
    assert_eq!(rig.decision_at(5 * MINUTE).parent(), 20);
    rig.send([served(3)]);
    assert_eq!(rig.decision_at(5 * MINUTE + 30 * SECOND).get("record_id"), further_id(3));
}
