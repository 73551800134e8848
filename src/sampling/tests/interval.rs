//! The 95% interval, on surge days with an errors rule and pacing, where weights differ most.

use super::rules::with_errors_rule;
use super::simulation::{Judge, Simulation, assert_within};
use super::traffic::{SURGE, Traffic};
use crate::name::Name;
use crate::sampling::scores::Scores;

/// The share of days on which the interval held the mean score of all records. One record in twenty is judged.
fn covered(days: u32, records: u32, in_conversations: bool) -> f64 {
    let limits = format!("pacing: true, cost_budget: {}", records / 5000);
    let mut simulation = Simulation::new(&with_errors_rule(false, in_conversations, &limits), Judge::USUAL, 1);
    let traffic = Traffic { error_share: 0.01, in_conversations, ..Traffic::new(records, SURGE) };
    let (mut covered, mut width) = (0.0, 0.0);
    for _ in 0..days {
        let truth = simulation.day(&traffic).true_mean(|record| record.score);
        let estimate = simulation.gate.book.scores.estimates().remove(0);
        covered += f64::from((estimate.low..=estimate.high).contains(&truth)) / f64::from(days);
        width += (estimate.high - estimate.low) / f64::from(days);
    }
    let unit = if in_conversations { "conversation" } else { "record" };
    println!("\n{records} records, by {unit}: covered {:.1}% of {days} days, {width:.3} wide", 100.0 * covered);
    covered
}

#[test]
#[ignore = "slow: 4 million decisions"]
fn the_interval_covers_the_truth_on_nine_in_ten_of_400_days() {
    assert_within(covered(400, 10_000, false), 0.9, 0.99);
}

#[test]
#[ignore = "slow: 16 million decisions"]
fn the_interval_covers_the_truth_on_nine_in_ten_of_400_days_of_conversations() {
    assert_within(covered(400, 40_000, true), 0.9, 0.99);
}

/// A known limit: the surge hour, a third of the traffic, often has no ordinary conversation chosen at all.
#[test]
#[ignore = "slow: 4 million decisions"]
fn the_interval_is_too_narrow_when_few_conversations_are_chosen() {
    assert_within(covered(400, 10_000, true), 0.75, 0.95);
}

#[test]
fn the_turns_of_a_conversation_count_as_one_observation() {
    let estimate = |turns| {
        let mut scores = Scores::default();
        for (cluster, value) in (0..10).zip([0.0, 1.0].into_iter().cycle()) {
            (0..turns).for_each(|_| {
                scores.add((Name::new("app"), Name::new("quality")), value, 4.0, cluster, Default::default())
            });
        }
        scores.estimates().remove(0)
    };
    for turns in [1, 5] {
        let estimate = estimate(turns);
        assert_eq!((estimate.count, estimate.mean), (10 * turns, 0.5));
        // Student's t for nine degrees of freedom is 2.262, and the standard error is 1/6.
        assert_within((estimate.high - estimate.low) / 2.0, 0.375, 0.379);
    }
}
