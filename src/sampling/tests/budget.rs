//! The budget at its edges: bursts, midnight, wild reports and a clock that is set back.

use super::simulation::{Judge, Outcome, PRICE, Simulation, assert_within};
use super::traffic::{FLAT, Record, Shape, Traffic};
use crate::sampling::EvalDecisionReason::{self, Evaluated, OverBudget, Throttled};
use crate::time::{DAY, HOUR, MINUTE, Millis, SECOND};

/// A quarter of what [`SMALL_DAY`] asks for.
const PACED: &str = "sample_rate: 0.2, cost_budget: 4, pacing: true";
const SMALL_DAY: Traffic = Traffic::new(20_000, FLAT);

fn reason(simulation: &mut Simulation, at: Millis) -> EvalDecisionReason {
    simulation.offer(&Record { at, ..Record::default() }).0.reason
}

#[test]
fn ten_thousand_records_at_once_cannot_pass_the_budget() {
    for pacing in [false, true] {
        let sampling = format!("cost_budget: 20, cost_estimate: 0.004, pacing: {pacing}");
        let mut simulation = Simulation::new(&sampling, Judge::FIXED_PRICE, 1);
        // A draw of 0 passes any rate, so only the reservations hold these back.
        let outcome = simulation.play(vec![Record { at: 12 * HOUR, ..Record::default() }; 10_000]);
        assert_eq!((outcome.chosen.len(), simulation.spend()), (5000, (0.0, 20.0)));
        simulation.advance(13 * HOUR);
        assert_eq!(simulation.spend(), (20.0, 0.0));
    }
}

#[test]
fn an_unpriced_judge_is_charged_the_estimate_and_a_cheap_one_gets_the_rest_back() {
    let free = Judge { price: |_| 0.0, ..Judge::USUAL };
    let cheap = Judge { price: |_| 0.25, ..Judge::FIXED_PRICE };
    for (judge, reported, settled, unpriced) in [(free, (0.0, 1.0), 1.0, 1), (cheap, (0.25, 0.75), 0.25, 0)] {
        let mut simulation = Simulation::new("cost_budget: 5, cost_estimate: 1", judge, 1);
        assert_eq!(reason(&mut simulation, HOUR), Evaluated);
        simulation.advance(HOUR + 11 * MINUTE - 1);
        assert_eq!(simulation.spend(), reported);
        simulation.advance(HOUR + 11 * MINUTE);
        assert_eq!((simulation.spend(), simulation.gate.book.unpriced), ((settled, 0.0), unpriced));
    }
}

#[test]
fn a_report_after_midnight_counts_on_the_day_of_its_decision() {
    let mut simulation = Simulation::new("cost_budget: 0.004, cost_estimate: 0.004", Judge::FIXED_PRICE, 1);
    assert_eq!([DAY - 2, DAY - 1].map(|at| reason(&mut simulation, at)), [Evaluated, OverBudget]);
    for at in [DAY, DAY + MINUTE, DAY + HOUR] {
        simulation.advance(at);
        assert_eq!(simulation.spend(), (0.0, 0.0));
    }
    assert!(simulation.gate.book.cost_was_reported);
    assert_eq!(reason(&mut simulation, DAY + HOUR), Evaluated);
}

#[test]
fn one_absurd_report_does_not_stop_the_next_day() {
    let absurd = Judge { price: |_| 1e300, ..Judge::USUAL };
    // As the first report ever, in mid-day, settled after midnight, and reported after midnight.
    let moments = [0, 12 * HOUR, DAY - 5 * MINUTE, DAY - 30 * SECOND];
    for (estimate, at) in ["0.004", "null"].into_iter().flat_map(|estimate| moments.map(|at| (estimate, at))) {
        let mut simulation = Simulation::new(&format!("{PACED}, cost_estimate: {estimate}"), Judge::USUAL, 1);
        // Light traffic leaves room in the budget at every moment.
        let (before, after) =
            Traffic::new(500, FLAT).day(&mut simulation.rng).into_iter().partition(|record| record.at < at);
        simulation.play(before);
        simulation.judge = absurd;
        assert_eq!(reason(&mut simulation, at), Evaluated);
        simulation.judge = Judge::USUAL;
        let rest = simulation.whole_day(after);
        assert!(rest.chosen.iter().all(|chosen| chosen.record.at < at + MINUTE), "it does stop its own day");

        let next = simulation.day(&SMALL_DAY);
        assert_eq!(next.hours_with_evaluations(), 24, "estimate {estimate}, at {at}");
        assert_within(next.cost(), 3.88, 4.04);
    }
}

#[test]
fn with_no_estimate_the_price_is_learned_and_the_budget_lasts() {
    let day = Simulation::new(PACED, Judge::USUAL, 1).day(&SMALL_DAY);
    assert_eq!(day.hours_with_evaluations(), 24);
    assert_within(day.cost(), 3.88, 4.04);
}

#[test]
fn a_start_in_mid_day_spreads_the_budget_over_what_is_left() {
    let mut simulation = Simulation::new(&format!("{PACED}, cost_estimate: 0.004"), Judge::USUAL, 1);
    let mut records = SMALL_DAY.day(&mut simulation.rng);
    records.retain(|record| record.at >= 12 * HOUR);
    let day = simulation.whole_day(records);
    assert_within(day.cost(), 3.88, 4.04);
    assert_within(day.only(|record| record.at < 13 * HOUR).cost(), 0.2, 0.47);
}

#[test]
fn a_clock_that_steps_back_over_midnight_gives_no_fresh_budget() {
    let mut simulation = Simulation::new("cost_budget: 0.004, cost_estimate: 0.004", Judge::FIXED_PRICE, 1);
    let times = [DAY - HOUR, DAY + SECOND, DAY - 30 * MINUTE, DAY + 2 * SECOND, 2 * DAY];
    assert_eq!(times.map(|at| reason(&mut simulation, at)), [Evaluated, Evaluated, OverBudget, OverBudget, Evaluated]);
}

#[test]
fn a_clock_that_steps_back_neither_frees_nor_freezes_the_throttle() {
    let mut simulation = Simulation::new("throttle: 1", Judge::USUAL, 1);
    let times = [12 * HOUR, 11 * HOUR, 11 * HOUR + MINUTE, 11 * HOUR + MINUTE + 1];
    assert_eq!(times.map(|at| reason(&mut simulation, at)), [Evaluated, Throttled, Throttled, Evaluated]);
}

#[test]
fn a_clock_that_steps_back_over_midnight_does_not_hurry_the_new_days_budget() {
    let mut simulation = Simulation::new(&format!("{PACED}, cost_estimate: {PRICE}"), Judge::USUAL, 1);
    simulation.advance(DAY + SECOND);
    let mut records = SMALL_DAY.day(&mut simulation.rng);
    records.retain(|record| record.at >= 22 * HOUR);
    // Two hours of the twenty-six that this budget must now last.
    assert_within(simulation.play(records).cost(), 0.2, 0.45);
}

#[test]
fn sparse_traffic_that_fits_a_small_budget_is_not_paced() {
    // 100 records a day, where 250 could be paid for.
    let mut simulation = Simulation::new("cost_budget: 1, cost_estimate: 0.004, pacing: true", Judge::USUAL, 1);
    let days = [(); 5].map(|()| simulation.day(&Traffic::new(100, FLAT)));
    let sum = |count: fn(&Outcome) -> usize| days.iter().map(count).sum::<usize>() as f64;
    assert_within(sum(|day| day.chosen.len()) / sum(|day| day.records.len()), 0.97, 1.0);
}

#[test]
fn a_small_budget_lasts_through_sparse_traffic_and_a_burst() {
    let mut simulation = Simulation::new("cost_budget: 1, cost_estimate: 0.004, pacing: true", Judge::USUAL, 1);
    let burst: Shape = |hour| if (6.0..6.1).contains(&hour) { 1000.0 } else { 1.0 };
    for traffic in [Traffic::new(1000, FLAT), Traffic::new(5000, burst)] {
        let day = simulation.day(&traffic);
        assert_eq!(day.hours_with_evaluations(), 24);
        assert_within(day.cost(), 0.95, 1.01);
        assert_within(day.only(|record| record.at < 12 * HOUR).cost(), 0.4, 0.8);
    }
}
