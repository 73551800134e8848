//! Whether a metric has become worse than it was, and whether it has recovered.
//!
//! It is worked out from the history alone. So late scores take their place in time, and a restart or a new replica
//! comes to the same answer. Scores here run from 0 for the worst to 1 for the best.
//!
//! The test bets against the claim that the mean is no lower than a floor: the baseline less the tolerance. While the
//! claim is true no way of betting can expect to gain, so the chance of ever multiplying a stake by k is at most 1 / k.
//! A stake that has shrunk is thrown in, and a new one starts with the next period and a fresh baseline.

use super::interval::Estimate;
use super::sums::Sample;
use crate::time::{DAY, Millis};

pub(super) const WEEK: Millis = 7 * DAY;
/// A new stake may start each hour, and a month may have a false alarm one time in twenty.
const WINNING_ODDS: f64 = 30.0 * 24.0 / 0.05;
/// The bets gain fastest when the mean is this far under the floor.
const FALL_EXPECTED: f64 = 0.04;
/// A baseline of few scores may be too high by chance, so the floor is at least this many standard errors under it.
const BASELINE_DOUBT: f64 = 2.5;
/// A slight fall would sink into the baseline before it showed. So the week that ended this long ago is the baseline
/// where it was the better one.
const BASELINE_HELD: Millis = 3 * DAY;
/// Standard errors by which whole days must be under the baseline: a month has thirty chances for a low day.
const DAILY_PROOF: f64 = 3.4;
/// Standard errors. Recovery is looked for in every recent stretch, again and again, so this is high.
const RECOVERY_PROOF: f64 = 4.0;

/// One period of one metric.
#[derive(Debug, Clone, Copy)]
pub(super) struct Point {
    pub start: Millis,
    pub end: Millis,
    pub sample: Sample,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Fall {
    /// When it was noticed.
    pub at: Millis,
    pub since: Millis,
    pub baseline: f64,
}

/// Steps in time order, with running sums.
pub(super) struct Timeline {
    points: Vec<Point>,
    /// The sum of the points before each place.
    before: Vec<Sample>,
}

struct Stake {
    first: usize,
    baseline: f64,
    baseline_error: f64,
    floor: f64,
    /// The share of the stake that is bet on each unit by which a score misses the floor.
    bet: f64,
    log_gain: f64,
}

impl Stake {
    /// A period keeps only sums. Of all scores with its mean and variance, those that gain least are either the best
    /// score or one other, so this takes them to be that. For passes and fails of one weight it is exact.
    fn play(&mut self, sample: &Sample) {
        let (unit, sums) = (sample.unit(), &sample.sums);
        let size = sums.weight / unit;
        let (best, miss) = (self.floor - 1.0, (self.floor - sums.mean()).max(self.floor - 1.0));
        let square = (sums.squares_about(self.floor) / (unit * sums.weight)).max(miss * miss);
        let gain = |miss: f64| (self.bet * miss).ln_1p();
        self.log_gain += size
            * if miss - best < 1e-9 {
                gain(best)
            } else {
                let other = ((square - best * miss) / (miss - best)).max(miss);
                gain(best) + (gain(other) - gain(best)) * (miss - best) / (other - best)
            };
    }
}

impl Timeline {
    pub fn new(points: Vec<Point>) -> Self {
        let mut before = vec![Sample::default()];
        for point in &points {
            let mut sum = before[before.len() - 1];
            sum += point.sample;
            before.push(sum);
        }
        Self { points, before }
    }

    fn sum(&self, places: std::ops::Range<usize>) -> Sample {
        let mut sum = self.before[places.end];
        sum += -self.before[places.start.min(places.end)];
        sum
    }

    /// The first point that ends after this time.
    fn place_at(&self, time: Millis) -> usize {
        self.points.partition_point(|point| point.end <= time)
    }

    /// `None` until a whole day has been seen: the hours of a day may differ as a matter of course.
    fn week_before(&self, end: Millis) -> Option<Sample> {
        let places = self.place_at(end.saturating_sub(WEEK))..self.place_at(end);
        (!places.is_empty() && self.points[places.start].start + DAY <= end).then(|| self.sum(places))
    }

    /// A baseline that ends before `from` is not used.
    fn stake(&self, first: usize, from: Millis, tolerance: f64) -> Option<Stake> {
        let start = self.points[first].start;
        let latest = self.week_before(start)?;
        let earlier = start.checked_sub(BASELINE_HELD).filter(|end| *end >= from).and_then(|end| self.week_before(end));
        let floor_of =
            |week: &Sample| week.sums.mean().min(1.0) - tolerance.max(BASELINE_DOUBT * Estimate::of(week).error);
        let week = earlier.filter(|earlier| floor_of(earlier) > floor_of(&latest)).unwrap_or(latest);
        let (baseline, floor) = (week.sums.mean(), floor_of(&week));
        let variance = week.sums.squares_about(baseline) / week.sums.bb;
        // No one score may take more than half of the stake.
        let bet = (FALL_EXPECTED / (variance + FALL_EXPECTED * FALL_EXPECTED)).min(0.5 / (1.0 - floor));
        Some(Stake { first, baseline, baseline_error: Estimate::of(&week).error, floor, bet, log_gain: 0.0 })
    }

    /// The whole days that end with the point `last`: as many as the stake has lasted, and at least one.
    fn whole_days(&self, stake: &Stake, last: usize) -> Sample {
        let end = self.points[last].end;
        let days = (end.saturating_sub(self.points[stake.first].start) / DAY).max(1);
        self.sum(self.place_at(end.saturating_sub(days * DAY)).min(last)..last + 1)
    }

    /// A stake often starts with some luck, a little before the fall does.
    fn turning_point(&self, stake: &Stake, last: usize) -> Millis {
        let halfway = (stake.baseline + self.sum(stake.first..last + 1).sums.mean()) / 2.0;
        let shortfall = |first: &usize| {
            let sums = self.sum(*first..last + 1).sums;
            halfway * sums.weight - sums.total
        };
        let first = (stake.first..=last).max_by(|a, b| shortfall(a).total_cmp(&shortfall(b)));
        self.points[first.unwrap_or(last)].start
    }

    /// The first fall that starts at `from` or later, as noticed at the end of a period.
    pub fn first_fall(&self, from: Millis, tolerance: f64) -> Option<Fall> {
        let mut running: Option<Stake> = None;
        for last in self.points.partition_point(|point| point.start < from)..self.points.len() {
            let Some(mut stake) = running.take().or_else(|| self.stake(last, from, tolerance)) else { continue };
            let point = &self.points[last];
            stake.play(&point.sample);
            if stake.log_gain <= 0.0 {
                continue;
            }
            // A nightly job that always scores lower wins its bets every night, but leaves the day's mean as it was.
            let days = self.whole_days(&stake, last);
            let is_low_all_day = days.sums.mean() < stake.floor;
            let is_beyond_chance = || {
                stake.baseline - days.sums.mean() > DAILY_PROOF * Estimate::of(&days).error.hypot(stake.baseline_error)
            };
            if is_low_all_day && stake.log_gain >= WINNING_ODDS.ln() && is_beyond_chance() {
                return Some(Fall { at: point.end, since: self.turning_point(&stake, last), baseline: stake.baseline });
            }
            running = (is_low_all_day || point.end < self.points[stake.first].start + DAY).then_some(stake);
        }
        None
    }

    /// When a fall ended, if it has by `now`: with a recovery, or once the lower level has become the baseline.
    pub fn end_of(&self, fall: &Fall, tolerance: f64, now: Millis) -> Option<Millis> {
        // A slight fall can take a week to show, and must still be seen by someone.
        let accepted = (fall.since + WEEK).max(fall.at + DAY);
        let (first, floor) = (self.place_at(fall.since), fall.baseline - tolerance);
        let has_recovered = |last: &usize| {
            let is_back = |turn: usize| {
                let after = self.sum(turn..last + 1);
                after.sums.mean() >= floor
                    && (turn == first || {
                        let Estimate { centre, error, .. } = Estimate::of(&after);
                        centre - RECOVERY_PROOF * error > self.sum(first..turn).sums.mean()
                    })
            };
            (first..=*last).any(is_back)
        };
        let recovery = (self.place_at(fall.at)..self.place_at(accepted)).find(has_recovered);
        recovery.map(|last| self.points[last].end).or((now >= accepted).then_some(accepted))
    }

    /// The fall that has not ended by `now`, among those that start at `from` or later.
    pub fn current_fall(&self, mut from: Millis, tolerance: f64, now: Millis) -> Option<Fall> {
        loop {
            let fall = self.first_fall(from, tolerance)?;
            match self.end_of(&fall, tolerance, now) {
                Some(end) => from = end,
                None => return Some(fall),
            }
        }
    }
}
