//! Fair shares among apps and their versions.

use rand::RngExt;

use super::simulation::{Judge, Outcome, Simulation, assert_within};
use super::traffic::{FLAT, NIGHTLY, OFFICE, PEAKED, Record, Traffic};
use crate::time::{HOUR, MINUTE};

/// 2,000 evaluations a day.
const PACED: &str = "cost_budget: 8, cost_estimate: 0.004, pacing: true";

fn fair(more: &str) -> Simulation {
    Simulation::new(&format!("{PACED}, share: fair, {more}"), Judge::FIXED_PRICE, 1)
}

/// What the interval of the mean is proportional to.
fn width(outcome: &Outcome) -> f64 {
    outcome.rates.iter().map(|rate| 1.0 / rate).sum::<f64>().sqrt() / outcome.records.len() as f64
}

fn part_of_cost(outcome: &Outcome, keep: impl Fn(&Record) -> bool) -> f64 {
    outcome.only(keep).cost() / outcome.cost()
}

#[test]
fn small_apps_get_usable_intervals_at_little_cost_to_the_overall_one() {
    let shapes = [OFFICE, NIGHTLY, PEAKED, FLAT];
    let apps: [_; 8] =
        std::array::from_fn(|app| Traffic::new((30_000.0 / 1e3_f64.powf(app as f64 / 7.0)) as u32, shapes[app % 4]));
    let [by_traffic, fair] = ["traffic", "fair"].map(|share| {
        let mut simulation = Simulation::new(&format!("{PACED}, share: {share}"), Judge::FIXED_PRICE, 1);
        let [_, day] = [(); 2].map(|()| simulation.day_of_apps(&apps));
        assert_within(day.cost(), 7.85, 8.0);
        assert_within(day.count_error(), -0.08, 0.08);
        ((0..8).map(|app| width(&day.only(|record| record.app == app))).fold(0.0, f64::max), width(&day))
    });
    println!("worst interval × {:.2}, overall × {:.2}", fair.0 / by_traffic.0, fair.1 / by_traffic.1);
    assert!(fair.0 <= by_traffic.0 / 3.0 && fair.1 <= 1.3 * by_traffic.1, "{fair:?} against {by_traffic:?}");
}

#[test]
fn half_goes_by_traffic_and_half_equally_of_a_budget_and_of_a_throttle() {
    let throttled = Simulation::new("throttle: 12, pacing: true, share: fair", Judge::FIXED_PRICE, 1);
    for mut simulation in [fair(""), throttled] {
        let day = simulation.day_of_apps(&[45_000, 5000].map(|records| Traffic::new(records, FLAT)));
        assert_within(part_of_cost(&day, |record| record.app == 1), 0.26, 0.34);
    }
}

#[test]
fn no_rate_goes_above_the_configured_one_and_what_that_leaves_is_spent() {
    let day = fair("sample_rate: {noisy: 1, quiet: 0.1}")
        .day_of_apps(&[20_000, 1000].map(|records| Traffic::new(records, FLAT)));
    let quiet = day.only(|record| record.app == 1);
    assert!(quiet.rates.iter().all(|rate| *rate <= 0.1));
    assert_within(quiet.rates.iter().sum(), 90.0, 110.0);
    assert_within(day.worth(2000.0), 0.93, 1.0);
}

#[test]
fn an_apps_own_budget_caps_its_share() {
    let day = fair("per_app: {quiet: {cost_budget: 1}}")
        .day_of_apps(&[20_000, 5000].map(|records| Traffic::new(records, FLAT)));
    let [noisy, quiet] = [0, 1].map(|app| day.only(|record| record.app == app));
    assert_within(quiet.cost(), 0.95, 1.0);
    assert_within(noisy.worth(1750.0), 0.93, 1.0);
}

/// A day on which the first app's records have versions.
fn versioned(apps: &[u32], version: impl Fn(&Record, f64, u32) -> u32) -> Outcome {
    let mut simulation = fair("");
    let mut records =
        simulation.records_of_apps(&Vec::from_iter(apps.iter().map(|records| Traffic::new(*records, FLAT))));
    for (record, serial) in records.iter_mut().zip(100..).filter(|(record, _)| record.app == 0) {
        record.version = version(record, simulation.rng.random(), serial);
    }
    simulation.whole_day(records)
}

/// What a version is expected to get of the evaluations, between two minutes after noon.
fn part_after_noon(day: &Outcome, version: u32, minutes: std::ops::Range<u64>) -> f64 {
    let stretch = day.only(|record| record.at >= 12 * HOUR && minutes.contains(&((record.at - 12 * HOUR) / MINUTE)));
    stretch.only(|record| record.version == version).rates.iter().sum::<f64>() / stretch.rates.iter().sum::<f64>()
}

#[test]
fn a_canary_gets_its_share_within_minutes_and_keeps_it() {
    let day = versioned(&[100_000], |record, chance, _| u32::from(record.at >= 12 * HOUR && chance < 0.02));
    assert_within(part_after_noon(&day, 1, 3..10), 0.2, 0.7);
    // A quarter, and half of its 2%.
    assert_within(part_after_noon(&day, 1, 60..720), 0.23, 0.3);
}

#[test]
fn a_version_that_takes_over_at_once_does_not_run_off_with_the_money() {
    let day = versioned(&[50_000], |record, _, _| u32::from(record.at >= 12 * HOUR));
    assert_within(day.worth(2000.0), 0.93, 1.0);
}

#[test]
fn a_version_that_changes_with_every_request_takes_one_share() {
    let day = versioned(&[45_000, 5000], |record, _, serial| if record.at >= 12 * HOUR { serial } else { 0 });
    assert_within(part_of_cost(&day.only(|record| record.at >= 12 * HOUR), |record| record.app == 1), 0.25, 0.35);

    // Half of an app's traffic does so, beside an old version and a canary.
    let day = versioned(&[50_000], |_, chance, serial| if chance < 0.5 { serial } else { u32::from(chance < 0.52) });
    assert_within(part_after_noon(&day, 1, 0..720), 0.14, 0.21);
    assert_within(part_after_noon(&day, 0, 0..720), 0.37, 0.45);
}

#[test]
fn only_the_four_busiest_versions_have_shares_of_their_own() {
    // Four of 20% each, and ten of 2%.
    let day =
        versioned(&[50_000], |_, chance, _| if chance < 0.8 { (chance * 5.0) as u32 } else { (chance * 50.0) as u32 });
    assert_within(part_of_cost(&day, |record| record.version >= 4), 0.17, 0.23);
}
