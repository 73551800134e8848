//! Five kinds of day, each of 200,000 records at rate 0.1 with $20 to spend: a quarter of what that rate asks for.

use std::fmt;

use super::simulation::{Judge, Outcome, PRICE, Simulation, assert_within};
use super::traffic::{FLAT, PEAKED, QUIET_NIGHT, SURGE, Shape, Traffic};
use crate::time::HOUR;

const RECORDS: u32 = 200_000;
const BUDGET: f64 = 20.0;
const PLAIN: &str = "sample_rate: 0.1, cost_budget: 20";
const PACED: &str = "sample_rate: 0.1, cost_budget: 20, cost_estimate: 0.004, pacing: true";

const DEARER_AT_NOON: Judge = Judge { price: |at| if at < 12 * HOUR { PRICE } else { 2.0 * PRICE }, ..Judge::USUAL };
const KINDS: [(&str, Shape, Judge); 5] = [
    ("peak at 15:00", PEAKED, Judge::USUAL),
    ("flat", FLAT, Judge::USUAL),
    ("tenfold surge", SURGE, Judge::USUAL),
    ("quiet night", QUIET_NIGHT, Judge::USUAL),
    ("price doubles", PEAKED, DEARER_AT_NOON),
];

/// Errors are the mean of each day's absolute error, so that days cannot cancel each other.
struct Summary {
    /// The least and the most, as shares of the budget.
    spend: (f64, f64),
    fewest_hours: usize,
    score_error: f64,
    count_error: f64,
}

impl Summary {
    fn of(days: u32, mut day: impl FnMut() -> Outcome) -> Self {
        let mut summary = Self { spend: (f64::MAX, 0.0), fewest_hours: 24, score_error: 0.0, count_error: 0.0 };
        for outcome in (0..days).map(|_| day()) {
            let spend = outcome.cost() / BUDGET;
            let score_error = outcome.weighted_mean(|record| record.score) - outcome.true_mean(|record| record.score);
            summary.spend = (summary.spend.0.min(spend), summary.spend.1.max(spend));
            summary.fewest_hours = summary.fewest_hours.min(outcome.hours_with_evaluations());
            summary.score_error += score_error.abs() / f64::from(days);
            summary.count_error += outcome.count_error().abs() / f64::from(days);
        }
        summary
    }

    #[track_caller]
    fn assert_the_budget_held_and_lasted(&self) {
        assert!(self.spend.0 >= 0.97 && self.spend.1 <= 1.01 && self.fewest_hours == 24, "{self}");
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { spend: (least, most), fewest_hours, score_error, count_error } = self;
        let (least, most, count_error) = (100.0 * least, 100.0 * most, 100.0 * count_error);
        write!(f, "{least:.2}–{most:.2}% | {fewest_hours} | {score_error:.4} | {count_error:.1}%")
    }
}

/// One controller lives through all the days.
fn simulate(sampling: &str, shape: Shape, judge: Judge, days: u32) -> Summary {
    let mut simulation = Simulation::new(sampling, judge, 1);
    Summary::of(days, || simulation.day(&Traffic::new(RECORDS, shape)))
}

fn twenty_days((name, shape, judge): (&str, Shape, Judge)) {
    let paced = simulate(PACED, shape, judge, 20);
    let plain = simulate(PLAIN, shape, Judge { names_records: false, ..judge }, 20);
    println!("\n| day | pacing and reservations | spend | fewest hours | score error | count error |");
    println!("| {name} | on | {paced} |\n| {name} | off | {plain} |");
    paced.assert_the_budget_held_and_lasted();
    assert!(paced.score_error <= 0.01 && paced.count_error <= 0.025, "{paced}");
    assert!(plain.fewest_hours <= 12 && plain.score_error > 0.1, "the day should need pacing: {plain}");
}

#[test]
#[ignore = "slow: 8 million decisions"]
fn twenty_days_that_peak_in_the_afternoon() {
    twenty_days(KINDS[0]);
}

#[test]
#[ignore = "slow: 8 million decisions"]
fn twenty_flat_days() {
    twenty_days(KINDS[1]);
}

#[test]
#[ignore = "slow: 8 million decisions"]
fn twenty_days_with_a_tenfold_surge() {
    twenty_days(KINDS[2]);
}

#[test]
#[ignore = "slow: 8 million decisions"]
fn twenty_days_with_a_quiet_night() {
    twenty_days(KINDS[3]);
}

#[test]
#[ignore = "slow: 8 million decisions"]
fn twenty_days_on_which_the_price_doubles_at_noon() {
    twenty_days(KINDS[4]);
}

#[test]
fn the_budget_holds_and_lasts_on_each_kind_of_day() {
    for (name, shape, judge) in KINDS {
        let day = simulate(PACED, shape, judge, 1);
        day.assert_the_budget_held_and_lasted();
        // One day varies more than the mean of twenty.
        assert!(day.score_error <= 0.015 && day.count_error <= 0.06, "{name}: {day}");
    }
}

#[test]
fn the_budget_is_never_passed_when_no_record_costs_more_than_was_reserved() {
    for shape in [PEAKED, SURGE] {
        let day = simulate(PACED, shape, Judge::FIXED_PRICE, 1);
        assert_within(day.spend.1, 0.97, 1.0);
    }
}
