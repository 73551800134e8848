//! Seeded days with feedback: what it does to the mean, the budget and ordinary records.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::late::RULES;
use super::rig::{DECISIONS, JUDGE, Rig, span};
use crate::engine::status::Status;
use crate::time::{HOUR, MINUTE};

const MINUTES: u64 = 24 * 60 - 2;
const GOOD_SHARE: f64 = 0.8;

#[derive(Default)]
struct Day {
    records: u64,
    good: u64,
    /// Of the records chosen at first.
    weight: f64,
    ordinary: [u64; 24],
    late: u64,
}

/// From midnight, with `at_night` records a minute and twice that at noon. A thumbs-down comes a minute after the decision.
fn play(at_night: u64, sampling: &str, rules: &str, [down_if_bad, down_if_good]: [f64; 2]) -> (Day, Status) {
    let mut rig = Rig::new(&format!(
        "storage: {{directory: unused}}\nrecords: {{keep_skipped: 10m}}\nsampling:\n  {rules}\n  cost_estimate: 1\n  {sampling}"
    ));
    let (mut dice, mut day, mut is_good) = (SmallRng::seed_from_u64(18), Day::default(), Vec::new());
    let mut decided = 0..0;
    for minute in 0..MINUTES {
        let traces = day.records
            ..day.records + at_night + (at_night * minute.min(MINUTES - minute) + 4 * dice.random_range(0..180)) / 720;
        is_good.extend(traces.clone().map(|_| dice.random_bool(GOOD_SHARE)));
        day.records = traces.end;
        rig.at(12 * HOUR + minute * MINUTE).send(traces.clone().map(|trace| span(trace + 1, 1, 0)));
        for trace in std::mem::replace(&mut decided, traces) {
            if dice.random_bool(if is_good[trace as usize] { down_if_good } else { down_if_bad }) {
                rig.thumb(trace + 1, "down");
            }
        }
        rig.at(rig.now + MINUTE / 2).deliver(DECISIONS);
        for root in rig.deliver(JUDGE) {
            rig.score(root.trace(), f64::from(is_good[root.trace() as usize - 1]));
            day.weight += root.get("weight").as_f64().unwrap();
            *(if root.get("detail") == "late" { &mut day.late } else { &mut day.ordinary[minute as usize / 60] }) += 1;
        }
    }
    day.good = is_good.iter().filter(|is_good| **is_good).count() as u64;
    (day, rig.status())
}

fn committed(status: &Status) -> f64 {
    status.budget.limits.spent_usd + status.budget.limits.reserved_usd
}

#[test]
fn feedback_that_favours_bad_answers_moves_neither_the_mean_nor_the_count() {
    let (day, status) = play(4, "sample_rate: 0.3\n  cost_budget: 1800\n  pacing: true", RULES, [0.6, 0.01]);
    let (row, ordinary) = (&status.scores[0], day.ordinary.iter().sum::<u64>());
    let truth = day.good as f64 / day.records as f64;
    assert!(day.late > 100, "too few to move a plain mean: {}", day.late);
    assert!(row.low < truth && truth < row.high && row.high - row.low < 0.05, "{truth} {row:?}");
    assert_eq!(row.count, ordinary);
    assert!((day.weight / day.records as f64 - 1.0).abs() < 0.07, "{} of {}", day.weight, day.records);
    assert_eq!(committed(&status), (ordinary + day.late) as f64);
    assert!((1700.0..=1800.0).contains(&committed(&status)), "{}", committed(&status));
}

#[test]
fn with_feedback_on_every_record_every_hour_still_has_ordinary_ones() {
    let unpaced = "rules: [{name: down, match: {attributes: {thumb: down}}, sample_rate: 1, paced: false}]";
    let limits = [
        ("cost_budget: 750\n  pacing: true", RULES),
        ("cost_budget: 750\n  pacing: true", unpaced),
        ("cost_budget: 750", RULES),
        ("throttle: 2", RULES),
    ];
    for (limit, rules) in limits {
        let (day, status) = play(2, &format!("sample_rate: 0.1\n  {limit}"), rules, [1.0; 2]);
        let figures = format!("{limit} {rules}: {:?} and {} late", day.ordinary, day.late);
        assert!(day.ordinary.iter().all(|count| *count > 0) && day.late > 150, "{figures}");
        assert!(limit.contains("throttle") || committed(&status) <= 750.0, "{figures}");
    }
}
