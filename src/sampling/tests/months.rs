//! The monthly budget: what each day may spend of it, and what a reload changes.

use rand::RngExt;

use super::simulation::{Judge, Simulation, assert_within};
use super::traffic::{FLAT, OFFICE, Traffic};
use crate::time::{DAY, HOUR, MINUTE};

/// April has 30 days, so an even share is 10 records.
const MONTHLY: &str = "monthly_budget: 300, cost_estimate: 1";

fn from_april(day: u8, sampling: &str) -> Simulation {
    Simulation::new(sampling, Judge::DOLLAR, 1).on(&format!("2027-04-{day:02}"))
}

#[test]
fn with_pacing_a_day_may_spend_the_remainder_over_the_days_left() {
    let mut simulation = from_april(1, &format!("{MONTHLY}, pacing: true"));
    assert_eq!(simulation.rush(HOUR, 0, 400), 10);
    (1..20).for_each(|day| simulation.advance(day * DAY));
    assert_eq!(simulation.rush(20 * DAY, 0, 400), 29, "$290 over ten days");
    let spent: usize = (21..30).map(|day| simulation.rush(day * DAY, 0, 400)).sum();
    assert_eq!(spent, 261);
    assert_eq!(simulation.rush(30 * DAY, 0, 400), 9, "May starts afresh, with 31 days");
}

#[test]
fn without_pacing_the_month_is_only_a_cap() {
    let mut simulation = from_april(1, MONTHLY);
    assert_eq!([0, DAY, 29 * DAY, 30 * DAY].map(|at| simulation.rush(at, 0, 200)), [200, 100, 0, 200]);
}

#[test]
fn the_daily_budget_still_caps_a_day() {
    for pacing in [false, true] {
        let mut simulation = from_april(1, &format!("{MONTHLY}, cost_budget: 7, pacing: {pacing}"));
        assert_eq!([0, DAY].map(|at| simulation.rush(at, 0, 50)), [7, 7]);
    }
}

#[test]
fn days_without_books_have_spent_an_even_share() {
    for (pacing, chosen) in [(false, 100), (true, 10)] {
        let mut simulation = from_april(21, &format!("{MONTHLY}, pacing: {pacing}"));
        assert_eq!(simulation.rush(HOUR, 0, 400), chosen);
        simulation.advance(2 * HOUR);
        let figures = simulation.figures(None);
        assert_eq!((figures.month_assumed.usd(), figures.month_spend.billed().usd()), (200.0, chosen as f64));
    }
}

#[test]
fn in_a_replay_a_day_with_no_record_has_spent_nothing() {
    let mut simulation = from_april(1, &format!("{MONTHLY}, pacing: true"));
    simulation.gate.is_unbroken = true;
    assert_eq!([0, 20 * DAY].map(|at| simulation.rush(at, 0, 400)), [10, 29]);
}

#[test]
fn an_app_has_a_month_of_its_own() {
    let mut simulation = from_april(1, &format!("{MONTHLY}, per_app: {{noisy: {{monthly_budget: 50}}}}"));
    assert_eq!(simulation.rush(0, 0, 40), 40);
    // Idle days make the book forget an app's price and slots, but not its money.
    (1..5).for_each(|day| simulation.advance(day * DAY));
    assert_eq!([0, 1].map(|app| simulation.rush(5 * DAY, app, 400)), [10, 250]);
}

#[test]
fn a_cost_that_comes_after_midnight_counts_in_the_month_of_its_decision() {
    let dear = Judge { price: |_| 30.0, ..Judge::DOLLAR };
    for (day, left) in [(1, 270), (30, 300)] {
        let mut simulation = from_april(day, MONTHLY);
        simulation.judge = dear;
        assert_eq!(simulation.rush(DAY - 1, 0, 1), 1);
        assert_eq!(simulation.rush(DAY + 2 * MINUTE, 1, 400), left);
    }
}

#[test]
fn a_budget_that_a_reload_changes_gives_only_the_difference() {
    let mut simulation = from_april(1, "cost_estimate: 1");
    assert_eq!([0, DAY].map(|at| simulation.rush(at, 0, 100)), [100, 100]);
    let budgets = ["monthly_budget: 250", "monthly_budget: 100", "monthly_budget: 250", "cost_budget: 160", MONTHLY];
    let chosen = budgets.map(|budget| {
        simulation.reload(&format!("{}, cost_estimate: 1", budget.trim_end_matches(", cost_estimate: 1")));
        simulation.rush(DAY + HOUR, 0, 400)
    });
    assert_eq!(chosen, [50, 0, 0, 10, 40]);
}

#[test]
fn an_erratic_month_spends_nearly_all_and_no_more_through_restarts() {
    let sampling = "monthly_budget: 12, cost_estimate: 0.004, pacing: true";
    let mut simulation = Simulation::new(sampling, Judge::FIXED_PRICE, 1).on("2027-04-01").with_storage();
    let mut cost = 0.0;
    for day in 0..30 {
        let records = if day % 7 == 3 { 10 } else { simulation.rng.random_range(300..4000) };
        let shape = if simulation.rng.random_bool(0.7) { OFFICE } else { FLAT };
        cost += simulation.day(&Traffic::new(records, shape)).cost();
        simulation.restart(sampling, day % 2 == 0);
    }
    assert_within(cost, 0.96 * 12.0, 12.0 + 1e-9);
}
