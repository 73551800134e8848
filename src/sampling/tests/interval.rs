//! The 95% interval, on surge days with an errors rule and pacing, where weights differ most.

use super::rules::with_errors_rule;
use super::simulation::{Judge, Simulation, assert_within};
use super::traffic::{SURGE, Traffic};

/// The share of days on which the interval held the mean score of all records.
fn covered(days: u32, in_conversations: bool) -> f64 {
    let sampling = with_errors_rule(false, in_conversations, "pacing: true, cost_budget: 2");
    let mut simulation = Simulation::new(&sampling, Judge::USUAL, 1);
    let traffic = Traffic { error_share: 0.01, in_conversations, ..Traffic::new(10_000, SURGE) };
    let (mut covered, mut width) = (0.0, 0.0);
    for _ in 0..days {
        let truth = simulation.day(&traffic).true_mean(|record| record.score);
        let estimate = simulation.gate.book.scores.estimates().remove(0);
        covered += f64::from((estimate.low..=estimate.high).contains(&truth)) / f64::from(days);
        width += (estimate.high - estimate.low) / f64::from(days);
    }
    println!("\nby conversation: {in_conversations}; covered {:.1}% of {days} days, {width:.3} wide", 100.0 * covered);
    assert_within(width, 0.02, 0.12);
    covered
}

#[test]
#[ignore = "slow: 4 million decisions"]
fn the_interval_covers_the_truth_on_nine_in_ten_of_400_days() {
    assert_within(covered(400, false), 0.9, 0.99);
}

#[test]
#[ignore = "slow: 4 million decisions"]
fn the_interval_covers_the_truth_on_nine_in_ten_of_400_days_of_conversations() {
    assert_within(covered(400, true), 0.9, 0.99);
}

#[test]
fn the_interval_covers_the_truth_on_most_of_twenty_days() {
    assert!(covered(20, false) >= 0.79);
}
