//! Which versions of one app are busiest, in fixed memory however many names come.

use super::draw::digest;
use crate::time::{MINUTE, Millis, Steady};

/// Versions with a share of their own. All others have one together.
const SHARES: usize = 4;
/// Versions that are counted. The rarest makes way for a new one, so one that has come twice outlasts all that come once.
const COUNTED: usize = 48;
/// With fewer records lately a name may be a request's own, and stays among the rest.
const LEAST_RECORDS: f64 = 3.0;
/// Counts are halved when both have passed: enough records to measure 2%, and enough time for every sender's batch.
const HALF_LIFE: (u32, Millis) = (1000, 5 * MINUTE);
/// The latest records, about this many, show at once that a version has taken over.
const LATEST: f64 = 50.0;
/// Chance does not lift a version's part of the latest records by this much.
const CHANCE: f64 = 0.15;

/// The same at every replica.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VersionId(pub u64);

impl VersionId {
    /// Records that state no version are of one version too.
    pub fn of(name: Option<&str>) -> Self {
        Self(name.map_or(0, |name| u64::from_be_bytes(digest(&[name.as_bytes()]))))
    }
}

/// How an app's demand divides. The parts add up to 1.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Mix {
    pub busiest: Vec<(VersionId, f64)>,
    pub rest: f64,
}

impl Mix {
    /// From versions in any order and number, and parts on any scale.
    fn of(mut versions: Vec<(VersionId, f64)>, rest: f64) -> Self {
        versions.sort_by(|a, b| b.1.total_cmp(&a.1));
        let rest = rest + versions.drain(SHARES.min(versions.len())..).map(|(_, part)| part).sum::<f64>();
        let whole = rest + versions.iter().map(|(_, part)| part).sum::<f64>();
        if whole <= 0.0 {
            return Self::default();
        }
        versions.iter_mut().for_each(|(_, part)| *part /= whole);
        Self { busiest: versions, rest: rest / whole }
    }

    /// Joins several replicas' mixes, each with that replica's demand.
    pub fn joined<'a>(mixes: impl IntoIterator<Item = (&'a Self, f64)>) -> Self {
        let (mut versions, mut rest) = (std::collections::BTreeMap::<_, f64>::new(), 0.0);
        for (mix, demand) in mixes {
            mix.busiest.iter().for_each(|(id, part)| *versions.entry(*id).or_default() += part * demand);
            rest += mix.rest * demand;
        }
        Self::of(Vec::from_iter(versions), rest)
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Versions {
    counted: Vec<(VersionId, Count)>,
    all: Count,
    since_halving: (u32, Steady),
}

#[derive(Debug, Clone, Copy, Default)]
struct Count {
    records: f64,
    /// The sum of their configured rates.
    wanted: f64,
    /// The same over the app's latest records.
    latest: f64,
}

impl Count {
    fn add(&mut self, rate: f64) {
        *self = Self { records: self.records + 1.0, wanted: self.wanted + rate, latest: self.latest + rate };
    }
}

impl Versions {
    pub fn add(&mut self, version: VersionId, rate: f64, now: Steady) {
        let (records, since) = &mut self.since_halving;
        *records = records.saturating_add(1);
        let kept = if *records >= HALF_LIFE.0 && now.since(*since) >= HALF_LIFE.1 { 0.5 } else { 1.0 };
        if kept < 1.0 {
            self.since_halving = (0, now);
        }
        for count in self.counted.iter_mut().map(|(_, count)| count).chain([&mut self.all]) {
            // Rounding tiny values away keeps them from becoming subnormal, which is slow.
            let latest = if count.latest > 1e-30 { count.latest * (1.0 - 1.0 / LATEST) } else { 0.0 };
            *count = Count { records: count.records * kept, wanted: count.wanted * kept, latest };
        }
        let place = self.counted.iter().position(|(known, _)| *known == version).unwrap_or_else(|| {
            if self.counted.len() == COUNTED {
                // Of equals this finds the first, which is the oldest.
                let rarest =
                    (0..COUNTED).min_by(|a, b| self.counted[*a].1.records.total_cmp(&self.counted[*b].1.records));
                self.counted.remove(rarest.unwrap_or(0));
            }
            self.counted.push((version, Count::default()));
            self.counted.len() - 1
        });
        self.counted[place].1.add(rate);
        self.all.add(rate);
    }

    pub fn mix(&self) -> Mix {
        let mut busiest = Vec::from_iter(self.counted.iter().filter(|(_, count)| count.records >= LEAST_RECORDS));
        busiest.sort_by(|a, b| b.1.wanted.total_cmp(&a.1.wanted));
        busiest.truncate(SHARES);
        let rest = busiest.iter().fold(self.all, |rest, (_, count)| Count {
            records: rest.records - count.records,
            wanted: rest.wanted - count.wanted,
            latest: rest.latest - count.latest,
        });
        let part = |count: &Count| (count.wanted / self.all.wanted).max(count.latest / self.all.latest - CHANCE);
        // Less than one record is what is left of versions long gone, or of rounding.
        let rest = if rest.records >= 0.5 { part(&rest) } else { 0.0 };
        Mix::of(Vec::from_iter(busiest.iter().map(|(id, count)| (*id, part(count)))), rest)
    }
}
