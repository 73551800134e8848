//! How history ages, and what gives way.

use super::{Rig, START, assert_near, version};
use crate::calendar::Calendar;
use crate::name::Name;
use crate::quality::Outcome;
use crate::time::{DAY, HOUR, MINUTE};

/// A score every six hours, with the upkeep done after each.
fn play(rig: &mut Rig, days: u64, versions: u64) {
    for _ in 0..4 * days {
        (0..versions).for_each(|number| _ = rig.judge(&version(&format!("v{number}")), 0.75));
        rig.now += 6 * HOUR;
        rig.tend();
    }
}

#[test]
fn a_score_counts_in_the_hour_of_the_decision_for_a_day() {
    let mut rig = Rig::new();
    rig.now += DAY - MINUTE;
    let [early, late] = [(); 2].map(|()| rig.choose(&version("v1")));
    rig.now += DAY;
    rig.tend();
    assert_eq!(rig.take(early, "quality", 1.0), Some(Outcome::Counted));
    assert_eq!(rig.counts("hour", ""), [("2024-10-04T23:00:00Z".into(), 1)].into());
    rig.now += 2 * HOUR;
    rig.tend();
    assert_eq!((rig.take(early, "quality", 1.0), rig.take(late, "quality", 1.0)), (None, None));
    assert_eq!(rig.rows("")[0].answered, Some(0.5));
}

#[test]
fn hours_become_days_after_eight_and_days_go_after_keep_days() {
    let mut rig = Rig::with(|settings| settings.scores.keep_days = 20, 1 << 24, 1);
    play(&mut rig, 30, 1);
    let rows = rig.rows("since=90d&by=hour");
    let days = rows.iter().take_while(|row| row.by["hour"].is_none() && row.count == 4).count();
    assert_eq!((days, rows.len() - days, rows[0].at_ms), (12, 8 * 4, Some(START + 10 * DAY)));
    assert_eq!(
        rig.quality.apps["shop"].series["quality"].within(&crate::quality::bucket::Window::ALL).count(),
        rows.len()
    );
    let all = rig.rows("since=90d").remove(0);
    assert_eq!((all.count, all.answered), (80, Some(1.0)));
    assert_near(all.mean, 0.75);
}

#[test]
fn days_are_those_of_the_time_zone() {
    // In Los Angeles 2024-11-03 has 25 hours, and India's hours start on UTC's half hours.
    for (zone, hours) in [("America/Los_Angeles", 25), ("Asia/Kolkata", 24)] {
        let mut rig = Rig::with(|settings| settings.sampling.calendar = Calendar::named(zone).unwrap(), 1 << 24, 1);
        rig.now += 28 * DAY;
        for _ in 0..4 * 48 {
            rig.judge(&version("v1"), 1.0);
            rig.now += 30 * MINUTE;
        }
        for _ in 0..2 {
            assert_eq!(
                rig.counts("day", "since=2024-11-03&until=2024-11-04"),
                [("2024-11-03".into(), 2 * hours)].into()
            );
            play(&mut rig, 10, 1);
        }
    }
}

#[test]
fn a_clock_that_is_far_ahead_for_a_while_erases_nothing() {
    let mut rig = Rig::new();
    play(&mut rig, 3, 1);
    let true_time = rig.now;
    rig.now += 400 * DAY;
    rig.judge(&version("v0"), 1.0);
    rig.tend();
    rig.now = true_time;
    play(&mut rig, 3, 1);
    assert_eq!(rig.rows("")[0].count, 24);
}

#[test]
fn short_of_room_the_largest_app_loses_its_hours_and_then_its_oldest_days() {
    let shed = |room| {
        let mut rig = Rig::with(|_| {}, room, 1);
        for _ in 0..30 {
            rig.app = Name::new("small");
            rig.judge(&version("v1"), 1.0);
            rig.app = Name::new("large");
            play(&mut rig, 1, 10);
        }
        assert_eq!(rig.rows("since=40d&app=small")[0].count, 30);
        let (summary, rows) = (rig.quality.digest(rig.now), rig.rows("since=40d&app=large&by=day"));
        assert!(rig.quality.sealed_bytes <= room && summary.warnings.len() == summary.holdings.shed.len());
        (summary.holdings.shed, rows.len())
    };
    assert_eq!(shed(200_000), (vec![], 30));
    assert_eq!(shed(70_000), (vec!["hours".into()], 30));
    let (kinds, days) = shed(45_000);
    assert!(kinds.contains(&"days".into()) && (5..30).contains(&days), "{kinds:?} {days}");
}

#[test]
fn a_flood_of_records_seals_its_own_apps_early_and_loses_no_score() {
    let mut rig = Rig::with(|_| {}, 200_000, 1);
    let quiet = rig.choose(&version("v1"));
    rig.app = Name::new("flood");
    let first = rig.judge(&version("v1"), 1.0);
    for number in 1..5000 {
        rig.now += number % 2;
        rig.judge(&version("v1"), 1.0);
        assert!(rig.quality.open_bytes <= 200_000);
    }
    assert_eq!((rig.take(quiet, "quality", 1.0), rig.take(first, "quality", 1.0)), (Some(Outcome::Counted), None));
    assert_eq!(rig.rows("app=flood")[0].count, 5000);
    assert_eq!(rig.quality.digest(rig.now).holdings.shed, ["records"]);
}

#[test]
fn apps_that_no_one_scores_take_bounded_room_and_leave_nothing_behind() {
    let mut rig = Rig::with(|_| {}, 200_000, 1);
    for pod in 0..5000 {
        rig.app = Name::new(&format!("pod-{pod}"));
        rig.choose(&version("v1"));
        assert!(rig.quality.bytes() <= 200_000);
    }
    rig.now += 2 * DAY;
    rig.tend();
    assert_eq!((rig.quality.bytes(), rig.quality.warnings(rig.now)), (0, vec![]));
}
