//! What an app spends past its own budget stops that app, and no other.

use super::simulation::{Judge, Simulation};
use crate::name::Name;
use crate::sampling::account::CostSource;
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report, Subject};
use crate::time::{DAY, HOUR, MINUTE};

const NOISY: usize = 0;
const QUIET: usize = 1;
const OWN: &str = "per_app: {noisy: {cost_budget: 5}}";

/// The noisy app's one record is reported to cost this much.
fn after_a_mistake(sampling: &str, usd: fn(u64) -> f64, at: u64) -> Simulation {
    let mut simulation =
        Simulation::new(sampling, Judge { price: usd, ..Judge::DOLLAR }, 1).on("2027-04-01").with_storage();
    assert_eq!(simulation.rush(at, NOISY, 1), 1);
    simulation.judge = Judge::DOLLAR;
    simulation.advance(at + MINUTE);
    simulation
}

#[test]
fn a_mistaken_report_stops_its_own_app_and_shows_as_overrun() {
    let sampling = format!("cost_budget: 20, cost_estimate: 1, {OWN}");
    let mut simulation = after_a_mistake(&sampling, |_| 4000.0, 0);
    for scope in [None, Some(NOISY)] {
        let spend = simulation.figures(scope).spend;
        assert_eq!((spend.billed().usd(), spend.overrun.usd()), (4000.0, 3995.0));
    }
    simulation.restart(&sampling, false);
    assert_eq!([NOISY, QUIET].map(|app| simulation.rush(HOUR, app, 50)), [0, 15]);
}

#[test]
fn the_overall_budget_still_holds_beside_an_overrun_too_large_to_count() {
    let mut simulation = after_a_mistake(&format!("cost_budget: 20, cost_estimate: 1, {OWN}"), |_| 1e300, 0);
    assert_eq!([HOUR, 2 * HOUR].map(|at| simulation.rush(at, QUIET, 50)), [15, 0]);
}

#[test]
fn the_overall_month_ignores_an_overrun_even_if_it_is_reported_after_midnight() {
    for at in [0, DAY - 1] {
        let mut simulation = after_a_mistake(&format!("monthly_budget: 100, cost_estimate: 1, {OWN}"), |_| 4000.0, at);
        assert_eq!(simulation.rush(DAY + HOUR, QUIET, 200), 95);
    }
}

#[test]
fn a_mistaken_report_is_not_the_price_that_other_apps_reserve() {
    let mut simulation = after_a_mistake(&format!("cost_budget: 20, {OWN}"), |_| 4000.0, 0);
    assert_eq!(simulation.rush(HOUR, QUIET, 3), 3);
}

#[test]
fn lowering_an_apps_budget_gives_the_others_nothing_that_it_has_spent() {
    // While its records are still reserved for, and once they are paid.
    for at in [1, HOUR] {
        let mut simulation = Simulation::new("cost_budget: 20, cost_estimate: 1", Judge::DOLLAR, 1).with_storage();
        assert_eq!(simulation.rush(0, NOISY, 15), 15);
        simulation.advance(at);
        simulation.restart(&format!("cost_budget: 20, cost_estimate: 1, {OWN}"), false);
        assert_eq!(simulation.rush(2 * HOUR, QUIET, 50), 5);
    }
}

#[test]
fn cost_that_names_no_record_belongs_to_its_sender_if_that_has_had_a_record_today() {
    for (record_at, overrun, chosen) in [(DAY, 46.0, 15), (0, 0.0, 0)] {
        let mut simulation = Simulation::new(&format!("cost_budget: 20, cost_estimate: 1, {OWN}"), Judge::DOLLAR, 1);
        assert_eq!(simulation.rush(record_at, NOISY, 1), 1);
        simulation.advance(DAY + HOUR);
        for id in 1000..1050 {
            let content =
                Content::Cost { amount: Money::from_usd(1.0).unwrap(), source: CostSource::EvaluationRoot(id) };
            simulation.gate.report(Report::new(id, None, content), Subject::App(Name::new("noisy")), true);
        }
        assert_eq!(simulation.figures(None).spend.overrun.usd(), overrun);
        assert_eq!(simulation.rush(DAY + 2 * HOUR, QUIET, 50), chosen);
    }
}
