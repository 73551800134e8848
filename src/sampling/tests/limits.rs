//! Pacing for the throttle, and the limits of single apps.

use rand::RngExt;

use super::simulation::{Judge, Outcome, Simulation, assert_within};
use super::traffic::{FLAT, Record, SURGE, Traffic};
use crate::sampling::pacing::Pace;
use crate::time::{HOUR, MINUTE};

fn busiest_minute(outcome: &Outcome) -> usize {
    let times: Vec<_> = outcome.chosen.iter().map(|chosen| chosen.record.at).collect();
    times
        .iter()
        .enumerate()
        .map(|(first, at)| times[first..].partition_point(|later| *later <= at + MINUTE))
        .max()
        .unwrap()
}

#[test]
fn weights_stay_true_when_the_throttle_is_ten_times_below_the_sampled_traffic() {
    // 600 sampled records a minute for four hours, and 15 otherwise.
    let traffic = Traffic::new(162_000, |hour| if (12.0..16.0).contains(&hour) { 40.0 } else { 1.0 });
    let [paced, plain] = [true, false].map(|pacing| {
        let mut simulation = Simulation::new(&format!("throttle: 60, pacing: {pacing}"), Judge::USUAL, 1);
        simulation.day(&traffic)
    });
    assert!(busiest_minute(&paced) <= 60 && busiest_minute(&plain) == 60);
    assert_within(paced.count_error(), -0.03, 0.03);
    assert_within(plain.count_error(), -0.85, -0.75);
}

#[test]
fn pacing_follows_a_surge_within_two_minutes_and_never_raises_a_rate() {
    let sampling = "sample_rate: 0.1, cost_budget: 20, cost_estimate: 0.004, pacing: true";
    let mut simulation = Simulation::new(sampling, Judge::USUAL, 1);
    let day = simulation.day(&Traffic::new(50_000, SURGE));
    assert!(day.chosen.iter().all(|chosen| chosen.weight >= 10.0));
    let mean_weight = |from, to| {
        let part = day.only(|record| (15 * HOUR + from * MINUTE..15 * HOUR + to * MINUTE).contains(&record.at));
        part.weighted_count() / part.chosen.len() as f64
    };
    assert_within(mean_weight(2, 4) / mean_weight(10, 60), 0.8, 1.2);
}

/// The quiet app's 2,000 records would cost $2 at the configured rate, and the noisy one's 38,000 cost $38.
fn two_apps(limits: &str) -> [Outcome; 2] {
    let mut simulation =
        Simulation::new(&format!("sample_rate: 0.25, cost_estimate: 0.004, {limits}"), Judge::FIXED_PRICE, 1);
    let records = Traffic::new(40_000, FLAT).day(&mut simulation.rng);
    let mut assign = |record| Record { app: usize::from(simulation.rng.random_bool(0.05)), ..record };
    let records = records.into_iter().map(&mut assign).collect();
    let day = simulation.whole_day(records);
    [0, 1].map(|app| day.only(|record| record.app == app))
}

#[test]
fn a_budget_for_each_app_keeps_a_noisy_one_from_taking_everything() {
    let [_, quiet] = two_apps("cost_budget: 8");
    assert!(quiet.cost() < 0.6 && quiet.hours_with_evaluations() < 7);

    for pacing in [false, true] {
        let [noisy, quiet] =
            two_apps(&format!("cost_budget: 8, per_app: {{'*': {{cost_budget: 4}}}}, pacing: {pacing}"));
        assert_within(noisy.cost(), 3.88, 4.0);
        assert_within(quiet.cost(), 1.7, 2.3);
        assert_eq!((quiet.hours_with_evaluations(), noisy.hours_with_evaluations() == 24), (24, pacing));
        assert_within(quiet.count_error(), -0.12, 0.12);
    }
}

#[test]
fn the_overall_budget_binds_apps_whose_own_add_up_to_more() {
    let [noisy, quiet] = two_apps("cost_budget: 4, per_app: {'*': {cost_budget: 3}}, pacing: true");
    assert_within(noisy.cost() + quiet.cost(), 3.88, 4.0);
    assert!(noisy.cost() <= 3.0 && noisy.hours_with_evaluations() == 24 && quiet.hours_with_evaluations() >= 23);
}

#[test]
fn a_throttle_for_a_noisy_app_leaves_slots_for_the_others() {
    let [_, quiet] = two_apps("throttle: 4");
    assert!(quiet.count_error() < -0.3);

    let [noisy, quiet] = two_apps("throttle: 4, per_app: {noisy: {throttle: 1}}");
    assert_eq!(busiest_minute(&noisy), 1);
    assert_within(quiet.count_error(), -0.12, 0.12);
}

#[test]
fn a_pace_is_between_0_and_1_whatever_is_wanted() {
    let amounts = [0.0, 1e-300, 0.1, 7.0, 25.0, 1e19];
    for (allowance, paced, unpaced) in
        amounts.iter().flat_map(|a| amounts.iter().flat_map(move |b| amounts.map(|c| (*a, *b, c))))
    {
        let pace = Pace::fitting(allowance, [paced, unpaced]);
        assert!(pace.0.iter().all(|factor| (0.0..=1.0).contains(factor)), "{allowance} {paced} {unpaced}: {pace:?}");
    }
}
