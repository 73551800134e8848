//! How seldom the alarm is false, and how soon it is true.

use std::f64::consts::TAU;

use rand::RngExt;

use super::{Dice, Judge, Rig, START, dice, labels, size, version};
use crate::config::Metric;
use crate::name::{Labels, Name};
use crate::quality::alarm::{Fall, Point, Timeline, WEEK};
use crate::quality::sums::{Cluster, Sample, Sums};
use crate::quality::{Alarm, Bucket};
use crate::time::{DAY, HOUR, MINUTE, Millis};

const TOLERANCE: f64 = Metric::DEFAULT.tolerance;
const MONTH: Millis = 30 * DAY;
/// The alarm looks this often here. The service looks every few seconds.
const LOOK: Millis = 15 * MINUTE;

#[derive(Debug, Clone, Copy)]
struct App {
    judge: Judge,
    scores_a_day: f64,
    /// Whether the rate swings tenfold through the day, and from day to day.
    changing_rates: bool,
    /// Whether 3% of the records are errors, which score 0.2 and are all judged.
    errors_rule: bool,
    /// Whether a third of the traffic comes from 2:00 to 4:00, and scores 0.1 lower.
    nightly_job: bool,
}

const STEADY: App =
    App { judge: Judge::PassFail, scores_a_day: 500.0, changing_rates: false, errors_rule: false, nightly_job: false };

impl App {
    /// The scores of one look.
    fn sample(&self, at: Millis, mut quality: f64, dice: &mut Dice) -> Sample {
        let (usual_rate, wave) = (0.02, |period: Millis| (TAU * (at % period) as f64 / period as f64).sin());
        let rate = usual_rate * if self.changing_rates { 2_f64.powf(wave(DAY) + 0.66 * wave(77 * HOUR)) } else { 1.0 };
        let mut requests = self.scores_a_day / usual_rate * LOOK as f64 / DAY as f64;
        if self.nightly_job && (2 * HOUR..4 * HOUR).contains(&(at % DAY)) {
            (requests, quality) = (requests * 5.5, quality - 0.1);
        }
        let errors = if self.errors_rule { 0.03 * requests } else { 0.0 };
        let mut sample = Sample::default();
        for (requests, rate, quality) in [(requests - errors, rate, quality), (errors, 1.0, 0.2)] {
            sample.traffic.requests += requests;
            sample.traffic.squared_weights += requests / (rate * rate);
            for _ in 0..(requests * rate + dice.random::<f64>()) as usize {
                sample.sums += Sums::of(self.judge.score(quality, dice), 1.0 / rate, Cluster::default());
            }
        }
        sample
    }

    /// Scores 0.9 for a week and part of an hour, then `fall` less. Returns how long after that an alarm rose.
    fn first_alarm(&self, fall: f64, seed: u64) -> Option<Millis> {
        let mut dice = dice(seed);
        let change = START + WEEK + dice.random_range(0..HOUR / LOOK) * LOOK;
        let looks = (START..change + MONTH).step_by(LOOK as usize);
        let (mut points, mut looked) = (Vec::<Point>::new(), Vec::new());
        for at in looks {
            let sample = self.sample(at, if at < change { 0.9 } else { 0.9 - fall }, &mut dice);
            if at % HOUR == 0 {
                points.push(Point { start: at, end: at + HOUR, sample: Sample::default() });
            }
            points.last_mut().unwrap().sample += sample;
            looked.push((at + LOOK, points.len(), *points.last().unwrap()));
            if (at + LOOK).is_multiple_of(2 * DAY) && at > change && fall > 0.0 && rises(&points).is_some() {
                break;
            }
        }
        // Whole hours show where to look closer.
        let hour_end = rises(&points)?.at;
        let is_up = |(_, count, partial): &&(Millis, usize, Point)| {
            rises(&[&points[..count - 1], &[*partial]].concat()).is_some()
        };
        let close = looked.iter().filter(|(at, ..)| (hour_end - HOUR + 1..=hour_end).contains(at)).find(is_up);
        Some(close.map_or(hour_end, |(at, ..)| *at).saturating_sub(change))
    }
}

fn rises(points: &[Point]) -> Option<Fall> {
    let scored = points.iter().filter(|point| point.sample.sums.count > 0);
    Timeline::new(scored.copied().collect()).first_fall(0, TOLERANCE)
}

#[test]
fn a_quiet_month_seldom_has_an_alarm() {
    let (months, volumes) = size((20, vec![500.0]), (400, vec![50.0, 500.0, 1000.0, 2000.0, 5000.0]));
    let all_at_once = App { changing_rates: true, errors_rule: true, nightly_job: true, ..STEADY };
    let apps = [
        App { changing_rates: true, ..STEADY },
        App { errors_rule: true, ..STEADY },
        App { nightly_job: true, ..STEADY },
        all_at_once,
        App { judge: Judge::Graded, ..all_at_once },
    ];
    for app in apps.into_iter().flat_map(|app| volumes.iter().map(move |&scores_a_day| App { scores_a_day, ..app })) {
        let false_alarms = (0..months).filter(|seed| app.first_alarm(0.0, *seed).is_some()).count() as u64;
        println!("{app:?}: a false alarm in {false_alarms} of {months} months");
        assert!(20 * false_alarms <= months, "{app:?}");
    }
}

#[test]
fn a_fall_is_soon_noticed() {
    // Scores a day, the fall, and the longest median delay in hours.
    let cases = [(5000.0, 0.05, 30.0), (500.0, 0.05, 300.0), (5000.0, 0.15, 3.5), (500.0, 0.15, 28.75)];
    for judge in size(vec![Judge::PassFail], vec![Judge::PassFail, Judge::Graded]) {
        for (scores_a_day, fall, longest) in cases {
            let app = App { judge, scores_a_day, ..STEADY };
            let mut delays =
                Vec::from_iter((0..size(21, 401)).map(|seed| app.first_alarm(fall, seed).unwrap_or(MONTH)));
            delays.sort_unstable();
            let median = delays[delays.len() / 2] as f64 / HOUR as f64;
            println!("{scores_a_day} {judge:?} scores a day, a fall of {fall}: a median delay of {median:.2} hours");
            assert!(median <= longest);
        }
    }
}

/// Gives `each` scores an hour, and returns the alarms that rose.
fn play(rig: &mut Rig, hours: u64, each: u64, mut record: impl FnMut(u64) -> (Labels, f64)) -> Vec<Alarm> {
    let mut risen = Vec::new();
    for hour in 0..hours {
        for _ in 0..each {
            let (labels, value) = record(hour);
            rig.judge(&labels, value);
        }
        rig.now += HOUR - 1;
        risen.extend(rig.tend());
        rig.now += 1;
    }
    risen
}

/// Three days of a version whose scores are 0.9, with two models side by side.
fn settled(dice: &mut Dice) -> Rig {
    let mut rig = Rig::new();
    let quiet = play(&mut rig, 72, 20, |_| (served_by("v1", dice), Judge::PassFail.score(0.9, dice)));
    assert_eq!(quiet, []);
    rig
}

fn served_by(version: &str, dice: &mut Dice) -> Labels {
    labels(&[("version", version), ("model", if dice.random_bool(0.3) { "small" } else { "large" })])
}

/// Nine falls in ten must have this suspect. `record` gets the hours since the change, and gives labels and a mean.
fn assert_suspected(expected: Option<&str>, record: impl Fn(u64, &mut Dice) -> (Labels, f64)) {
    let is_named = |seed: &u64| {
        let mut dice = dice(*seed);
        let mut rig = settled(&mut dice);
        let first = (0..96).find_map(|hour| {
            let scored = |_| {
                let (labels, mean) = record(hour, &mut dice);
                (labels, Judge::PassFail.score(mean, &mut dice))
            };
            play(&mut rig, 1, 20, scored).pop()
        });
        first.is_some_and(|alarm| alarm.suspect.as_deref() == expected)
    };
    let falls = size(20, 400);
    let named = (0..falls).filter(is_named).count() as u64;
    println!("{expected:?} was the suspect in {named} of {falls} falls");
    assert!(10 * named >= 9 * falls);
}

#[test]
fn a_bad_version_that_takes_over_is_the_suspect() {
    let rolls_out = |hour: u64, dice: &mut Dice| match dice.random_range(0..12) <= hour {
        true => (served_by("v2", dice), 0.75),
        false => (served_by("v1", dice), 0.9),
    };
    assert_suspected(Some("version=v2"), rolls_out);
}

#[test]
fn one_model_that_gets_worse_is_the_suspect() {
    let small_is_worse = |_, dice: &mut Dice| {
        let labels = served_by("v1", dice);
        let mean = if labels.get("model") == Some(&Name::new("small")) { 0.4 } else { 0.9 };
        (labels, mean)
    };
    assert_suspected(Some("model=small"), small_is_worse);
}

#[test]
fn a_fall_in_everything_has_no_suspect_though_a_canary_is_new() {
    let all_worse = |_, dice: &mut Dice| (served_by(if dice.random_bool(0.1) { "v2" } else { "v1" }, dice), 0.75);
    assert_suspected(None, all_worse);
}

fn fallen(seed: u64) -> (Rig, Dice, Alarm) {
    let mut dice = dice(seed);
    let mut rig = settled(&mut dice);
    let [alarm] = &play(&mut rig, 24, 20, |_| (version("v2"), Judge::PassFail.score(0.6, &mut dice)))[..] else {
        panic!("one alarm should rise");
    };
    (rig, dice, alarm.clone())
}

#[test]
fn an_alarm_says_since_when_and_from_what_to_what() {
    let (rig, _, risen) = fallen(1);
    let [alarm] = &rig.quality.alarms(rig.now)[..] else { panic!("the alarm should still be up") };
    assert_eq!((&*alarm.app, &*alarm.metric, alarm.at_ms), ("shop", "quality", risen.at_ms));
    assert!(alarm.since_ms.abs_diff(START + 3 * DAY) <= HOUR, "{alarm:?}");
    assert!((alarm.baseline - 0.9).abs() < 0.03 && (alarm.mean - 0.6).abs() < 0.06, "{alarm:?}");
}

#[test]
fn an_alarm_ends_on_recovery_and_rises_again_for_another_fall() {
    let (mut rig, mut dice, _) = fallen(2);
    assert_eq!(play(&mut rig, 12, 20, |_| (version("v3"), Judge::PassFail.score(0.93, &mut dice))), []);
    assert_eq!(rig.quality.alarms(rig.now), []);
    let risen = play(&mut rig, 24, 20, |_| (version("v4"), Judge::PassFail.score(0.5, &mut dice)));
    assert_eq!(Vec::from_iter(risen.iter().map(|alarm| alarm.suspect.as_deref())), [Some("version=v4")]);
}

#[test]
fn an_alarm_ends_when_the_new_level_is_a_week_old() {
    let (mut rig, mut dice, alarm) = fallen(3);
    let mut low =
        |rig: &mut Rig, hours| play(rig, hours, 20, |_| (version("v2"), Judge::PassFail.score(0.6, &mut dice)));
    let hours_left = (alarm.since_ms + WEEK - rig.now) / HOUR;
    assert_eq!(low(&mut rig, hours_left - 1), []);
    assert_eq!(rig.quality.alarms(rig.now).len(), 1);
    assert_eq!(low(&mut rig, 72), []);
    assert_eq!(rig.quality.alarms(rig.now), []);
    assert!(rig.quality.apps["shop"].periods().any(|period| matches!(period, Bucket::Day(_))));
}

#[test]
fn where_lower_is_better_a_rise_is_the_fall() {
    let toxicity = Metric { range: Some((0.0, 10.0)), lower_is_better: true, ..Metric::DEFAULT.clone() };
    let after = |level: f64| {
        let metrics = [(Name::new("quality"), toxicity.clone())].into();
        let mut rig = Rig::with(|settings| settings.scores.metrics = metrics, 1 << 24, 1);
        play(&mut rig, 72, 20, |hour| (version("v1"), if hour < 48 { 3.0 } else { level }))
    };
    assert_eq!((after(1.0), after(3.1)), (vec![], vec![]));
    let alarm = after(5.0).remove(0);
    super::assert_near(alarm.baseline, 3.0);
    super::assert_near(alarm.mean, 5.0);
}
