//! Pacing by the learned shape of the day, on usual days and on days that break the habit.

use super::simulation::{Judge, Outcome, Simulation, assert_within};
use super::traffic::{FLAT, NIGHTLY, OFFICE, Record, Shape, Traffic};
use crate::time::{DAY, HOUR, MINUTE};

/// 500 evaluations a day.
const PACED: &str = "cost_budget: 2, cost_estimate: 0.004, pacing: true";
const AFFORDABLE: f64 = 500.0;
const RECORDS: u32 = 8000;

/// All of the day's work, in two minutes.
const SPIKE: Shape = |hour| if (2.0..2.03).contains(&hour) { 1e4 } else { 1.0 };

fn used_to(sampling: &str, shape: Shape) -> Simulation {
    let mut simulation = Simulation::new(sampling, Judge::FIXED_PRICE, 1).with_storage();
    (0..2).for_each(|_| _ = simulation.day(&Traffic::new(RECORDS, shape)));
    simulation
}

fn mean_rate(outcome: &Outcome) -> f64 {
    outcome.chosen.len() as f64 / outcome.weighted_count()
}

#[test]
fn spend_follows_the_traffic_once_a_day_is_learned() {
    for (name, shape, first_at_most, least) in
        [("office", OFFICE, 0.7, 0.9), ("nightly", NIGHTLY, 0.3, 0.8), ("spike", SPIKE, 0.1, 0.6)]
    {
        let mut simulation = Simulation::new(PACED, Judge::FIXED_PRICE, 1);
        let worth = [(); 3].map(|()| simulation.day(&Traffic::new(RECORDS, shape)).worth(AFFORDABLE));
        assert!(worth[0] < first_at_most && worth[2] > least, "{name}: {worth:?}");
    }
}

#[test]
fn an_apps_own_budget_follows_its_own_shape() {
    let sampling = "cost_estimate: 0.004, pacing: true, per_app: {'*': {cost_budget: 2}}";
    let mut simulation = Simulation::new(sampling, Judge::FIXED_PRICE, 1);
    let [.., day] =
        [(); 3].map(|()| simulation.day_of_apps(&[NIGHTLY, OFFICE].map(|shape| Traffic::new(RECORDS, shape))));
    for app in [0, 1] {
        assert_within(day.only(|record| record.app == app).worth(AFFORDABLE), 0.8, 1.0);
    }
}

#[test]
fn what_was_learned_survives_a_restart_and_a_change_of_zone() {
    for from_checkpoint in [false, true] {
        let mut simulation = used_to(PACED, NIGHTLY);
        // Its day has the same batch in it, three hours later by the clock.
        simulation.restart(&format!("{PACED}, time_zone: Africa/Nairobi"), from_checkpoint);
        simulation.day(&Traffic::new(RECORDS, NIGHTLY));
        assert_within(simulation.day(&Traffic::new(RECORDS, NIGHTLY)).worth(AFFORDABLE), 0.8, 1.0);

        let mut simulation = used_to(PACED, NIGHTLY);
        simulation.restart(PACED, from_checkpoint);
        assert_within(simulation.day(&Traffic::new(RECORDS, NIGHTLY)).worth(AFFORDABLE), 0.8, 1.0);
    }
}

#[test]
fn hours_in_which_the_service_was_down_are_not_taken_for_quiet() {
    let mut simulation = Simulation::new(PACED, Judge::FIXED_PRICE, 1).with_storage();
    let records = Traffic::new(RECORDS, FLAT).day(&mut simulation.rng);
    let (morning, later): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.at < 6 * HOUR);
    simulation.play(morning);
    simulation.advance(6 * HOUR + MINUTE);
    simulation.restart(PACED, false);
    simulation.whole_day(later.into_iter().filter(|record| record.at > 22 * HOUR).collect());
    assert_within(simulation.day(&Traffic::new(RECORDS, FLAT)).worth(AFFORDABLE), 0.9, 1.0);
}

#[test]
fn a_short_burst_is_not_paced_as_if_it_would_last() {
    let burst: Shape = |hour| if (6.0..6.1).contains(&hour) { 40.0 } else { 1.0 };
    let in_burst = |record: &Record| (6 * HOUR + MINUTE..6 * HOUR + 6 * MINUTE).contains(&record.at);
    let usual = AFFORDABLE / f64::from(RECORDS);
    let rates = [Simulation::new(PACED, Judge::FIXED_PRICE, 1), used_to(PACED, FLAT)].map(|mut simulation| {
        let day = simulation.day(&Traffic::new(RECORDS * 116 / 100, burst)).only(in_burst);
        day.chosen.len() as f64 / day.records.len() as f64 / usual
    });
    assert!(rates[0] < 0.1 && rates[1] > 0.4, "{rates:?}");
}

const SURGE_FROM_TEN: Shape = |hour| OFFICE(hour) * if hour >= 10.0 { 10.0 } else { 1.0 };
const NO_PEAK: Shape = |hour| if (9.0..18.0).contains(&hour) { OFFICE(0.0) } else { OFFICE(hour) };
/// Each with its number of records.
const ODD_DAYS: [(&str, Shape, u32); 4] = [
    ("surge", SURGE_FROM_TEN, 9 * RECORDS),
    ("no peak", NO_PEAK, RECORDS / 4),
    ("holiday", OFFICE, RECORDS / 4),
    ("dead", FLAT, 0),
];

#[test]
fn every_hour_has_evaluations_on_a_day_that_breaks_the_habit_and_on_the_next() {
    for (name, shape, records) in ODD_DAYS {
        // At the floor, an hour has eight evaluations.
        let mut simulation = used_to("cost_budget: 4, cost_estimate: 0.004, pacing: true", OFFICE);
        for traffic in [Traffic::new(records, shape), Traffic::new(RECORDS, OFFICE)] {
            let day = simulation.day(&traffic);
            assert_eq!(day.hours_with_evaluations(), day.hours_with_records(), "{name}");
            assert_within(day.cost(), if traffic.records > 0 { 3.7 } else { 0.0 }, 4.0);
        }
    }
}

#[test]
#[ignore = "slow: 3 million decisions"]
fn weights_count_the_records_over_many_days_that_break_the_habit() {
    let mut simulation = used_to("cost_budget: 4, cost_estimate: 0.004, pacing: true", OFFICE);
    for (name, shape, records) in ODD_DAYS {
        let (mut error, mut days) = (0.0, 0.0);
        for _ in 0..25 {
            for traffic in [Traffic::new(records, shape), Traffic::new(RECORDS, OFFICE)] {
                let day = simulation.day(&traffic);
                if !day.records.is_empty() {
                    (error, days) = (error + day.count_error(), days + 1.0);
                }
            }
        }
        println!("{name}: the weighted count is off by {:+.2}%", 100.0 * error / days);
        assert_within(error / days, -0.01, 0.01);
    }
}

#[test]
fn a_day_that_fits_the_budget_is_not_paced_at_its_peak() {
    let mut simulation = used_to("cost_budget: 48, cost_estimate: 0.004, pacing: true", OFFICE);
    assert_within(mean_rate(&simulation.day(&Traffic::new(RECORDS, OFFICE))), 0.99, 1.0);
}

/// Plays a day of each app until 06:00, when little of an office's day has come.
fn at_dawn(sampling: &str, apps: usize) -> Simulation {
    let mut simulation = Simulation::new(sampling, Judge::FIXED_PRICE, 1).on("2027-04-01");
    let traffic = vec![Traffic::new(5000, OFFICE); apps];
    (0..2).for_each(|_| _ = simulation.day_of_apps(&traffic));
    let records = simulation.records_of_apps(&traffic);
    simulation.play(records.into_iter().filter(|record| record.at < DAY / 4).collect());
    simulation
}

#[test]
fn the_forecast_follows_the_shape_and_the_month() {
    let figures = at_dawn("cost_estimate: 0.004", 1).figures(None);
    assert_within(figures.forecast.usd(), 18.0, 23.0);
    assert_within(figures.month_forecast.usd(), 570.0, 630.0);

    let figures = at_dawn("cost_estimate: 0.004, monthly_budget: 150, pacing: true", 1).figures(None);
    assert_within(figures.forecast.usd() / figures.limit.unwrap().usd(), 0.98, 1.0);
    assert_within(figures.month_forecast.usd(), 149.0, 150.0);
    assert_eq!(figures.runs_out, None);

    let figures = at_dawn("cost_estimate: 0.004, cost_budget: 5", 1).figures(None);
    // A quarter of the day's traffic has come by 11:00.
    assert_within((figures.runs_out.unwrap().0 % DAY) as f64 / HOUR as f64, 10.5, 11.5);
    assert_within(figures.forecast.usd(), 18.0, 23.0);
    assert_within(figures.month_forecast.usd(), 149.0, 150.0);
}

#[test]
fn the_forecast_stops_each_app_at_its_own_limits() {
    let simulation = at_dawn("cost_estimate: 0.004, per_app: {noisy: {cost_budget: 3}}", 2);
    assert_within(simulation.figures(Some(0)).forecast.usd(), 2.99, 3.0);
    assert_within(simulation.figures(None).forecast.usd(), 21.0, 26.0);
    assert_within(simulation.figures(None).month_forecast.usd(), 660.0, 720.0);
}
