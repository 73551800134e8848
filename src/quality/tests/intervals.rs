//! How often the 95% interval holds the mean that judging every record would have given.

use rand::RngExt;

use super::{Dice, Judge, Rig, dice, size, version};
use crate::config::Metric;
use crate::quality::interval::Scale;
use crate::quality::sums::{Cluster, Sample, Sums};

#[derive(Debug, Clone, Copy)]
struct Design {
    /// The share of records that are errors, which score 0.2 and are all judged.
    errors: f64,
    /// Whether a third of the traffic comes in a surge, which scores lower and is paced to a tenth of the rate.
    paced: bool,
    by_conversation: bool,
}

const RATE: f64 = 0.1;
const PLAIN: Design = Design { errors: 0.0, paced: false, by_conversation: false };
const DESIGNS: [Design; 5] = [
    PLAIN,
    Design { errors: 0.05, ..PLAIN },
    Design { paced: true, ..PLAIN },
    Design { by_conversation: true, ..PLAIN },
    Design { errors: 0.05, paced: true, by_conversation: true },
];

/// Decides records until there are this many scores. Returns them with the truth.
fn sample(design: Design, judge: Judge, quality: f64, scores: i64, dice: &mut Dice) -> (Sample, f64) {
    let (mut sample, mut total) = (Sample::default(), 0.0);
    // With an errors rule the rest are sampled thinly, so that errors give most of the scores.
    let usual_rate = if design.errors > 0.0 { RATE / 5.0 } else { RATE };
    while sample.sums.count < scores {
        let in_surge = design.paced && dice.random_bool(1.0 / 3.0);
        let (mut rate, quality) = if in_surge { (usual_rate / 10.0, quality - 0.2) } else { (usual_rate, quality) };
        let (draw, mut cluster, mut last) = (dice.random::<f64>(), Cluster::default(), None);
        for _ in 0..if design.by_conversation { dice.random_range(1..=7) } else { 1 } {
            let is_error = design.errors > 0.0 && dice.random_bool(design.errors);
            // Most turns score as the one before did.
            let usual = last.filter(|_| dice.random_bool(0.7)).unwrap_or_else(|| judge.score(quality, dice));
            let value = if is_error { judge.score(0.2, dice) } else { usual };
            (last, rate, total) = (Some(usual), if is_error { 1.0 } else { rate }, total + value);
            sample.traffic.requests += 1.0;
            sample.traffic.squared_weights += 1.0 / (rate * rate);
            if draw < rate {
                sample.sums += Sums::of(value, 1.0 / rate, cluster);
                cluster = Cluster { total: cluster.total + value / rate, weight: cluster.weight + 1.0 / rate };
            }
        }
    }
    (sample, total / sample.traffic.requests)
}

#[test]
fn the_interval_holds_the_truth_from_twenty_scores() {
    let (runs, sizes) = size((300, vec![20, 50]), (4000, vec![20, 50, 200, 1000]));
    let judges = [(Judge::PassFail, 0.5), (Judge::PassFail, 0.9), (Judge::PassFail, 0.99), (Judge::Graded, 0.8)];
    let (scale, mut worst) = (Scale::of(Metric::DEFAULT, (0.0, 1.0)), 1.0_f64);
    for (seed, design) in (0..).zip(DESIGNS) {
        for (judge, quality) in judges {
            for &scores in &sizes {
                let (mut dice, mut held, mut width) = (dice(seed), 0, 0.0);
                for _ in 0..runs {
                    let (sample, truth) = sample(design, judge, quality, scores, &mut dice);
                    let (low, high) = scale.interval(sample);
                    assert!(0.0 <= low && low < high && high <= 1.0, "{low} to {high}");
                    (held, width) = (held + u32::from((low..=high).contains(&truth)), width + high - low);
                }
                let (held, width) = (f64::from(held) / f64::from(runs), width / f64::from(runs));
                println!("{design:?}, {scores} {judge:?} scores at {quality}: held {held:.3}, {width:.3} wide");
                worst = worst.min(held);
            }
        }
    }
    println!("the worst: {worst:.3}");
    assert!(worst >= 0.93);
}

#[test]
fn a_large_sample_gets_the_textbook_width() {
    let mut rig = Rig::new();
    (0..2500).for_each(|number| _ = rig.judge(&version("v1"), f64::from(number % 2)));
    let row = rig.rows("").remove(0);
    assert!((row.high - row.low - 2.0 * 1.96 * 0.01).abs() < 1e-4, "{row:?}");
}

#[test]
fn a_run_of_passes_claims_no_certainty() {
    let mut rig = Rig::new();
    (0..20).for_each(|_| _ = rig.judge(&version("v1"), 1.0));
    let row = rig.rows("").remove(0);
    assert_eq!((row.mean, row.high), (1.0, 1.0));
    assert!((0.8..0.85).contains(&row.low), "{row:?}");
}

#[test]
fn a_sample_of_errors_alone_says_next_to_nothing() {
    let mut rig = Rig::new();
    for _ in 0..30 {
        rig.judge(&version("v1"), 0.0);
        for _ in 0..20 {
            rig.decide_as(&version("v1"), |record| (record.rate, record.lot) = (0.001, super::Lot::NotSampled));
        }
    }
    let row = rig.rows("").remove(0);
    assert!(row.low == 0.0 && row.high > 0.95, "{row:?}");
}

#[test]
fn the_turns_of_a_conversation_are_one_observation_even_across_hours() {
    let width = |turns: u64| {
        let mut rig = Rig::new();
        for _ in 0..turns {
            for conversation in 0..40 {
                let record = rig.decide_as(&version("v1"), |record| record.cluster = conversation);
                rig.take(record, "quality", (conversation % 2) as f64);
            }
            rig.now += crate::time::HOUR;
        }
        let row = rig.rows("").remove(0);
        assert_eq!((row.count, row.mean), (40 * turns, 0.5));
        row.high - row.low
    };
    super::assert_near(width(5), width(1));
}
