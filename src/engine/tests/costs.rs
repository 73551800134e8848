//! What an evaluation costs, and on whose account.

use super::rig::{JUDGE, Rig, Sending, record_id, span};
use crate::config::MIB;
use crate::route::queue::Loss;
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report};
use crate::time::{HOUR, MINUTE, SECOND};

/// With trace 1 decided at five seconds.
fn decided(sampling: &str) -> Rig {
    let mut rig = Rig::new(&format!("sampling: {{{sampling}}}"));
    rig.send([span(1, 1, 0)]);
    rig.decision_at(5 * SECOND);
    rig
}

/// A span of the evaluation in this trace, which judges trace 1. Span 1 is its root.
fn evaluation(trace: u64, id: u64, usd: f64) -> Sending {
    let sending = if id == 1 { span(trace, 1, 0).with("ao.span_type", "eval_root") } else { span(trace, id, 1) };
    let sending = sending.with("ao.eval.eval_root_id", format!("root-{trace}"));
    sending.with("ao.eval.target_record_id", record_id(1)).with("ao.cost.cost", usd)
}

fn post(rig: &Rig, id: u64, trace: Option<u64>, usd: f64) {
    let content = Content::Cost { amount: Money::from_usd(usd).unwrap(), source: CostSource::Posted };
    rig.engine
        .intake()
        .report(Report::new(id, trace.map(|trace| RecordId::of(&record_id(trace))), content), rig.moment())
        .unwrap();
}

/// Spent, reserved and unbudgeted.
fn money(rig: &Rig) -> [f64; 3] {
    let budget = rig.status().budget;
    [budget.limits.spent_usd, budget.limits.reserved_usd, budget.unbudgeted_usd]
}

#[test]
fn an_evaluation_costs_the_larger_of_its_root_and_its_parts_and_evaluations_add_up() {
    let rig = decided("");
    let steps = [(7, 2, 1.0, 1.0), (7, 1, 2.0, 2.0), (7, 3, 2.0, 3.0), (8, 1, 5.0, 8.0), (8, 2, 4.0, 8.0)];
    for (trace, id, usd, spent) in steps {
        rig.send([evaluation(trace, id, usd)]);
        assert_eq!(money(&rig), [spent, 0.0, 0.0]);
    }
}

#[test]
fn a_record_reported_by_both_routes_costs_the_larger_and_repeats_count_once() {
    let rig = decided("");
    for _ in 0..2 {
        rig.send([evaluation(7, 1, 3.0), evaluation(7, 1, 3.0)]);
        post(&rig, 1, Some(1), 2.0);
        assert_eq!(money(&rig), [3.0, 0.0, 0.0]);
    }
    post(&rig, 2, Some(1), 2.0);
    assert_eq!(money(&rig), [4.0, 0.0, 0.0]);
    assert_eq!(rig.status().budget.cost_reports["repeated"], 4);
}

#[test]
fn another_currency_or_an_impossible_amount_is_counted_and_never_added() {
    let rig = decided("");
    let priced = |id, currency| evaluation(7, id, 1.0).with("ao.cost.cost_currency", currency);
    let infinite = evaluation(7, 5, 0.0).with("ao.cost.cost", "inf");
    rig.send([priced(2, "Snowflake credits"), priced(3, "usd"), evaluation(7, 4, -1.0), infinite]);
    assert_eq!((money(&rig), rig.status().budget.cost_reports["invalid"]), ([1.0, 0.0, 0.0], 3));
}

#[test]
fn cost_for_an_open_record_waits_for_its_decision() {
    for (rate, after) in [(1, [2.0, 0.0, 0.0]), (0, [0.0, 0.0, 2.0])] {
        let mut rig = Rig::new(&format!("sampling: {{sample_rate: {rate}, cost_budget: 1, cost_estimate: 1}}"));
        rig.send([span(1, 1, 0), evaluation(7, 1, 2.0)]);
        assert_eq!(money(&rig), [0.0; 3]);
        assert_eq!(rig.decision_at(5 * SECOND).get("sampled"), rate == 1);
        assert_eq!(money(&rig), after);
    }
}

#[test]
fn cost_for_a_skipped_or_unknown_record_is_unbudgeted_and_cost_for_none_counts_today() {
    let mut rig = decided("sample_rate: 0");
    rig.send([evaluation(7, 1, 1.0), evaluation(7, 2, 1.0)]);
    post(&rig, 1, Some(99), 2.0);
    post(&rig, 2, None, 4.0);
    assert_eq!(money(&rig), [4.0, 0.0, 3.0]);
    assert_eq!(money(rig.at(12 * HOUR - 1)), [4.0, 0.0, 3.0]);
    assert_eq!(money(rig.at(12 * HOUR)), [0.0; 3]);
}

#[test]
fn an_app_out_of_scope_reserves_nothing_but_its_cost_is_spent() {
    let rig = decided("sample_rate: {other: 1}, cost_budget: 1, cost_estimate: 1");
    assert_eq!(money(&rig), [0.0; 3]);
    rig.send([evaluation(7, 1, 2.0)]);
    assert_eq!(money(&rig), [2.0, 0.0, 0.0]);
}

#[test]
fn a_reservation_waits_for_delivery_and_then_for_cost_settle_since_the_last_report() {
    let mut rig = decided("cost_estimate: 4");
    assert_eq!(money(rig.at(HOUR)), [0.0, 4.0, 0.0]);
    rig.deliver(JUDGE);
    rig.at(HOUR + 10 * MINUTE - 1).send([evaluation(7, 1, 1.0)]);
    assert_eq!(money(rig.at(HOUR + 20 * MINUTE - 2)), [1.0, 3.0, 0.0]);
    assert_eq!(money(rig.at(HOUR + 20 * MINUTE - 1)), [1.0, 0.0, 0.0]);
    assert_eq!(rig.status().budget.limits.expected_cost_usd, Some(1.0));
}

#[test]
fn a_record_that_the_evaluator_refuses_gives_back_its_reservation() {
    let mut rig = decided("cost_estimate: 4");
    let batch = rig.engine.queues()[JUDGE].take(usize::MAX);
    rig.engine.outlet(JUDGE).finish(
        &batch,
        &[false],
        Loss::ALL.map(|loss| u64::from(loss == Loss::Refused)),
        rig.moment(),
    );
    assert_eq!((money(&rig), money(rig.at(HOUR))), ([0.0; 3], [0.0; 3]));
}

#[test]
fn a_price_is_learned_for_each_app_and_clipped_to_ten_times_the_estimate() {
    let mut rig = decided("cost_estimate: 1");
    rig.deliver(JUDGE);
    post(&rig, 1, Some(1), 500.0);
    rig.at(HOUR).send([span(2, 1, 0), span(3, 1, 0).from("search")]);
    assert_eq!(money(rig.at(HOUR + 5 * SECOND)), [500.0, 11.0, 0.0]);
}

#[test]
fn a_full_service_still_takes_costs() {
    let mut rig = Rig::new("memory_limit_mib: 32");
    let is_refused = |rig: &Rig, trace| rig.try_send([span(trace, 1, 0).weighing(MIB)]).is_err();
    assert!((1..100).any(|trace| is_refused(rig.at(trace * 5 * SECOND), trace)));
    rig.send([evaluation(700, 1, 1.0).weighing(2 * MIB)]);
    assert!(rig.try_send([evaluation(800, 1, 2.0), span(200, 1, 0).weighing(2 * MIB)]).is_err());
    assert_eq!(money(&rig), [3.0, 0.0, 0.0]);
}
