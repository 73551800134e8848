//! Clocks that step and zones that change, none of which may give money twice.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::simulation::{Judge, Simulation, assert_within};
use super::traffic::{FLAT, Traffic};
use crate::calendar::Month;
use crate::time::{DAY, HOUR, MINUTE, Millis};

const DAILY: &str = "cost_budget: 10, cost_estimate: 1";
/// Noon, with room to step back from.
const NOON: Millis = 1000 * DAY + 12 * HOUR;
const STEPS: [Millis; 6] = [HOUR, 13 * HOUR, DAY, 3 * DAY, 45 * DAY, 900 * DAY];

fn daily() -> Simulation {
    Simulation::new(DAILY, Judge::DOLLAR, 1)
}

#[test]
fn a_step_back_and_its_correction_share_the_days_budget() {
    for step in STEPS {
        let mut simulation = daily();
        let chosen = [(NOON, 4), (NOON - step, 4), (NOON, 50), (NOON - step, 50), (NOON, 50), (NOON + DAY, 50)];
        assert_eq!(chosen.map(|(at, records)| simulation.rush(at, 0, records)), [4, 4, 2, 0, 0, 10], "{step}");
    }
}

#[test]
fn a_clock_that_comes_back_a_day_at_a_time_opens_none_of_them() {
    let mut simulation = daily();
    assert_eq!([0, 3, 2, 1, 0].map(|back| simulation.rush(NOON - back * DAY, 0, 50)), [10, 0, 0, 0, 0]);
}

#[test]
fn a_step_forward_and_its_correction_leave_the_day_as_it_was() {
    for step in STEPS {
        let mut simulation = daily();
        assert_eq!(simulation.rush(NOON, 0, 4), 4);
        simulation.advance(NOON + step);
        assert_eq!(simulation.rush(NOON, 0, 50), 6, "{step}");
    }
}

#[test]
fn a_day_that_came_early_does_not_come_again() {
    let mut simulation = daily();
    let times = [NOON, NOON + 2 * DAY, NOON, NOON + DAY - HOUR, NOON + 2 * DAY, NOON + 3 * DAY];
    assert_eq!(times.map(|at| simulation.rush(at, 0, 50)), [10, 10, 0, 0, 0, 10]);
}

#[test]
fn a_visit_to_a_day_that_had_spent_everything_costs_today_nothing() {
    let mut simulation = daily();
    let chosen = [(NOON - 3 * DAY, 50), (NOON, 4), (NOON - 3 * DAY, 50), (NOON, 50)];
    assert_eq!(chosen.map(|(at, records)| simulation.rush(at, 0, records)), [10, 4, 0, 6]);
}

#[test]
fn days_go_on_after_a_clock_that_was_years_ahead_is_corrected() {
    let mut simulation = daily();
    let times = [NOON + 900 * DAY, NOON, NOON + 20 * HOUR, NOON + 2 * DAY];
    assert_eq!(times.map(|at| simulation.rush(at, 0, 50)), [10, 0, 10, 10]);
}

#[test]
fn a_step_into_another_month_gives_none_of_its_money() {
    let mut simulation = Simulation::new("monthly_budget: 30, cost_estimate: 1", Judge::DOLLAR, 1).on("2027-03-02");
    let (march, april) = (HOUR, 30 * DAY);
    let chosen = [(april, 10), (april + DAY, 10), (march, 50), (april + DAY, 50), (april + 2 * DAY, 50)];
    assert_eq!(chosen.map(|(at, records)| simulation.rush(at, 0, records)), [10, 10, 9, 1, 0]);
}

#[test]
fn a_start_with_a_stale_clock_continues_the_stored_day() {
    for from_checkpoint in [false, true] {
        let mut simulation = daily().with_storage();
        assert_eq!(simulation.rush(NOON, 0, 6), 6);
        for (at, chosen) in [(NOON - 3 * DAY, 3), (NOON, 1)] {
            simulation.restart(DAILY, from_checkpoint);
            assert_eq!(simulation.rush(at, 0, 3), chosen);
        }
    }
}

#[test]
fn the_day_turns_at_the_zones_midnight() {
    let mut simulation =
        Simulation::new(&format!("{DAILY}, time_zone: America/Los_Angeles"), Judge::DOLLAR, 1).on("2027-01-10");
    let times = [9 * HOUR, DAY + HOUR, DAY + 8 * HOUR - 1, DAY + 8 * HOUR];
    assert_eq!(times.map(|at| simulation.rush(at, 0, 50)), [10, 0, 0, 10]);
}

#[test]
fn a_paced_budget_lasts_through_days_of_23_and_25_hours() {
    let sampling = "cost_budget: 4, cost_estimate: 0.004, pacing: true, time_zone: Europe/Berlin";
    // Each with its first hour, counted from a UTC midnight.
    for (date, first, hours) in [("2024-03-29", 47, 23), ("2024-10-25", 46, 25)] {
        let mut simulation = Simulation::new(sampling, Judge::FIXED_PRICE, 1).on(date);
        let mut records = Vec::new();
        for day in 0..3 {
            records.extend(
                Traffic::new(8000, FLAT).day(&mut simulation.rng).into_iter().map(|record| record.after(day * DAY)),
            );
        }
        let day = simulation.play(records).only(|record| (first..first + hours).contains(&(record.at / HOUR)));
        assert_eq!(day.hours_with_evaluations(), hours as usize);
        assert_within(day.cost(), 3.92, 4.0);
        assert_within(day.only(|record| record.at / HOUR == first + hours - 1).cost(), 0.1, 0.25);
    }
}

#[test]
fn a_new_zone_gives_no_money_before_its_next_midnight() {
    // At 20:00 UTC it is tomorrow in Tokyo, and at 03:00 still yesterday in California.
    for (zone, hour, midnight) in [("Asia/Tokyo", 20, 39), ("America/Los_Angeles", 3, 32), ("Europe/Berlin", 12, 23)] {
        for by_restart in [false, true] {
            let mut simulation = daily().on("2027-01-10").with_storage();
            assert_eq!(simulation.rush(hour * HOUR, 0, 7), 7);
            let chosen = [zone, "UTC", zone].map(|zone| {
                let sampling = format!("{DAILY}, time_zone: {zone}");
                if by_restart {
                    simulation.restart(&sampling, false)
                } else {
                    simulation.reload(&sampling)
                }
                simulation.rush(hour * HOUR + MINUTE, 0, 50)
            });
            assert_eq!(chosen, [3, 0, 0], "{zone}");
            assert_eq!(simulation.rush(midnight * HOUR, 0, 50), 10, "{zone}");
        }
    }
}

#[test]
fn no_date_or_month_passes_its_limit_whatever_clocks_and_zones_do() {
    let zones = ["UTC", "Asia/Tokyo", "America/Los_Angeles", "Asia/Kathmandu"];
    for seed in 0..60 {
        let limits =
            format!("{DAILY}, monthly_budget: 60, pacing: {}, per_app: {{noisy: {{cost_budget: 4}}}}", seed % 2 == 0);
        let mut simulation = Simulation::new(&limits, Judge::DOLLAR, seed).on("2027-03-10").with_storage();
        let (mut at, mut chosen) = (15 * DAY, BTreeMap::<_, [usize; 2]>::new());
        for _ in 0..80 {
            let rng = &mut simulation.rng;
            let (sampling, app) =
                (format!("{limits}, time_zone: {}", zones.choose(rng).unwrap()), rng.random_range(0..2));
            let (span, checkpoint) = (rng.random_range(0..4 * DAY), rng.random());
            match rng.random_range(0..8) {
                0 => at = at.saturating_sub(span),
                1 => at = (at + span).min(35 * DAY),
                2 => simulation.reload(&sampling),
                3 => simulation.restart(&sampling, checkpoint),
                _ => at += span / 8,
            }
            let count = simulation.rush(at, app, 6);
            chosen.entry(simulation.gate.book.day()).or_default()[app] += count;
        }
        let mut months = BTreeMap::<_, usize>::new();
        for (day, [noisy, quiet]) in &chosen {
            assert!(*noisy <= 4 && noisy + quiet <= 10, "seed {seed}: {chosen:?}");
            *months.entry(Month::of(*day)).or_default() += noisy + quiet;
        }
        assert!(
            months.values().all(|spent| *spent <= 60) && months.values().sum::<usize>() >= 5,
            "seed {seed}: {months:?}"
        );
    }
}
