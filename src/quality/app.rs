//! One app's history.
//!
//! For about a day a chosen record is *open*: it is kept one by one, with its scores, so that the first score counts
//! and replicas can pool what they know as sets. Then it is *sealed*: only its part in the sums remains.

use std::collections::BTreeMap;

use super::alarm::Fall;
use super::bins::{Bin, Bins};
use super::bucket::{Bucket, Hour, Window};
use super::chosen::{Chosen, Grade, Slot};
use super::sums::{Additive, Sums, Traffic};
use super::vocabulary::Vocabulary;
use super::zone::Zone;
use crate::name::{Labels, Name};
use crate::time::{Day, Millis};

const APP_BYTES: usize = 2 * size_of::<AppHistory>() + 256;
const SERIES_BYTES: usize = 2 * size_of::<Series>() + 128;
const TALLY_BYTES: usize = 2 * size_of::<(TallyKey, Traffic)>();

/// One process's count of its own decisions in one hour. It only grows, so the largest copy is the latest.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TallyKey {
    pub hour: Hour,
    pub labels: Labels,
    pub process: u64,
}

/// How far an app's history is sealed. Each of these only moves forward.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Edges {
    /// Records decided before this are sealed.
    pub records: Millis,
    /// So are the tallies of earlier hours.
    pub tallies: Hour,
    /// Earlier days are no longer kept by the hour.
    pub hours: Day,
    /// Earlier days are gone.
    pub days: Day,
}

/// A day's sums from a release that kept no history.
#[derive(Debug, Clone, PartialEq)]
pub struct Inherited {
    /// When they were taken over. In a fleet the earliest stand, as every later score has been counted afresh.
    pub at: Millis,
    pub bin: Bin<Sums>,
}

/// A metric's alarm.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Watch {
    /// Its baseline is in the metric's own scores.
    pub fall: Option<Fall>,
    /// When the last one ended.
    pub quiet_from: Millis,
}

/// One metric of one app.
#[derive(Default)]
pub(super) struct Series {
    pub sealed: Bins<Sums>,
    pub open: Bins<Sums>,
    pub inherited: Option<Inherited>,
    /// The lowest and the highest score.
    pub seen: (f64, f64),
    pub watch: Watch,
    /// Whether it has changed since the alarm last looked.
    pub is_stale: bool,
}

#[derive(Default)]
pub(super) struct AppHistory {
    pub edges: Edges,
    pub records: BTreeMap<Slot, Chosen>,
    pub tallies: BTreeMap<TallyKey, Traffic>,
    pub series: BTreeMap<Name, Series>,
    pub sealed_traffic: Bins<Traffic>,
    open_traffic: Bins<Traffic>,
    pub vocabulary: Vocabulary,
    record_bytes: usize,
}

impl Series {
    pub fn within<'a>(&'a self, window: &'a Window) -> impl Iterator<Item = &'a Bin<Sums>> {
        let inherited = self.inherited.iter().map(|old| &old.bin).filter(|bin| window.contains(bin.period));
        self.sealed.within(window).chain(self.open.within(window)).chain(inherited)
    }

    pub fn see(&mut self, (low, high): (f64, f64)) {
        self.seen = (self.seen.0.min(low), self.seen.1.max(high));
        self.is_stale = true;
    }
}

impl AppHistory {
    /// Sealing frees these.
    pub fn open_bytes(&self) -> usize {
        let bare = if self.series.is_empty() { APP_BYTES + self.vocabulary.bytes() } else { 0 };
        bare + self.record_bytes + self.tallies.len() * TALLY_BYTES
    }

    pub fn sealed_bytes(&self) -> usize {
        if self.series.is_empty() {
            return 0;
        }
        let series = self.series.values().map(|series| SERIES_BYTES + series.sealed.bytes() + series.open.bytes());
        let traffic = self.sealed_traffic.bytes() + self.open_traffic.bytes();
        APP_BYTES + self.vocabulary.bytes() + traffic + series.sum::<usize>()
    }

    pub fn is_empty(&self) -> bool {
        self.series.is_empty() && self.records.is_empty() && self.tallies.is_empty()
    }

    pub fn traffic_within<'a>(&'a self, window: &'a Window) -> impl Iterator<Item = (Bucket, &'a Labels, Traffic)> {
        let bins = self.sealed_traffic.within(window).chain(self.open_traffic.within(window));
        let tallies = self.tallies.iter().map(|(key, tally)| (Bucket::Hour(key.hour), &key.labels, *tally));
        bins.map(|bin| (bin.period, &bin.labels, bin.value)).chain(tallies.filter(|each| window.contains(each.0)))
    }

    /// The sealed periods in which anything was decided.
    pub fn periods(&self) -> impl Iterator<Item = Bucket> {
        self.sealed_traffic.all().chunk_by(|a, b| a.period == b.period).map(|bins| bins[0].period)
    }

    /// Adds a record's part to the open sums, or takes it out.
    fn post(&mut self, record: &Chosen, is_added: bool) {
        fn signed<T: Additive>(value: T, is_added: bool) -> T {
            if is_added { value } else { -value }
        }
        let period = Bucket::Hour(record.hour);
        self.open_traffic.add(period, &record.labels, signed(record.traffic(), is_added));
        for grade in record.summed_grades() {
            let series = self.series.entry(grade.metric.clone()).or_default();
            series.open.add(period, &record.labels, signed(record.sums(grade), is_added));
            series.see((grade.value, grade.value));
        }
    }

    pub fn insert(&mut self, slot: Slot, record: Chosen) {
        self.post(&record, true);
        self.record_bytes += record.bytes();
        self.records.insert(slot, record);
    }

    pub fn remove(&mut self, slot: Slot) -> Option<Chosen> {
        let record = self.records.remove(&slot)?;
        self.post(&record, false);
        self.record_bytes -= record.bytes();
        Some(record)
    }

    /// Gives a record a score, in place of any that it has for that metric.
    pub fn grade(&mut self, slot: Slot, mut grade: Grade) {
        let Some(record) = self.records.get_mut(&slot) else { return };
        if !record.has_weight() {
            self.record_bytes -= record.bytes();
            record.grades.retain(|known| known.metric != grade.metric);
            record.grades.push(grade);
            self.record_bytes += record.bytes();
            return;
        }
        // The grades of a metric share one copy of its name.
        grade.metric = self.series.get_key_value(&grade.metric).map_or(grade.metric, |(known, _)| known.clone());
        let (period, series) = (Bucket::Hour(record.hour), self.series.entry(grade.metric.clone()).or_default());
        if record.grades.is_empty() {
            self.open_traffic.add(period, &record.labels, Traffic { scored: record.weight, ..Traffic::default() });
        }
        series.open.add(period, &record.labels, record.sums(&grade));
        series.see((grade.value, grade.value));
        if let Some(place) = record.grades.iter().position(|known| known.metric == grade.metric) {
            let replaced = std::mem::replace(&mut record.grades[place], grade);
            series.open.add(period, &record.labels, -record.sums(&replaced));
        } else {
            self.record_bytes += size_of::<Grade>();
            record.grades.reserve_exact(1);
            record.grades.push(grade);
        }
    }

    /// Where a sealed hour's sums go, unless its day is gone.
    fn sealed_period(&self, hour: Hour, zone: &Zone) -> Option<Bucket> {
        let day = Bucket::Hour(hour).day(zone);
        (day >= self.edges.days).then_some(if day < self.edges.hours { Bucket::Day(day) } else { Bucket::Hour(hour) })
    }

    pub fn seal_traffic(&mut self, hour: Hour, labels: &Labels, traffic: Traffic, zone: &Zone) {
        // An app that no one scores needs no history.
        if !self.series.is_empty()
            && let Some(period) = self.sealed_period(hour, zone)
        {
            self.sealed_traffic.add(period, labels, traffic);
        }
    }

    /// Moves each edge up to the one given, and hands over the records that this seals.
    pub fn advance(&mut self, to: Edges, zone: &Zone, mut sealed: impl FnMut(Slot, &Chosen)) {
        let from = self.edges;
        self.edges = Edges {
            records: from.records.max(to.records),
            tallies: from.tallies.max(to.tallies),
            hours: from.hours.max(to.hours),
            days: from.days.max(to.days),
        };
        while let Some(slot) = self.records.keys().next().copied().filter(|(at, _)| *at < to.records)
            && let Some(record) = self.remove(slot)
        {
            self.seal_traffic(record.hour, &record.labels, record.traffic(), zone);
            for grade in record.summed_grades() {
                if let Some(period) = self.sealed_period(record.hour, zone) {
                    let series = self.series.entry(grade.metric.clone()).or_default();
                    series.sealed.add(period, &record.labels, record.sums(grade));
                }
            }
            sealed(slot, &record);
        }
        while let Some(tally) = self.tallies.first_entry().filter(|tally| tally.key().hour < to.tallies) {
            let (key, traffic) = tally.remove_entry();
            self.seal_traffic(key.hour, &key.labels, traffic, zone);
        }
        if to.hours > from.hours {
            self.sealed_traffic.fold_before(to.hours, zone);
            self.series.values_mut().for_each(|series| series.sealed.fold_before(to.hours, zone));
        }
        if to.days > from.days {
            self.drop_before(to.days, zone);
        }
    }

    fn drop_before(&mut self, day: Day, zone: &Zone) {
        self.sealed_traffic.drop_before(day, zone);
        self.series.retain(|_, series| {
            series.sealed.drop_before(day, zone);
            series.inherited.take_if(|old| old.bin.period.day(zone) < day);
            series.within(&Window::ALL).next().is_some()
        });
        if self.series.is_empty() {
            self.sealed_traffic = Bins::default();
        }
        self.vocabulary.forget_unused();
    }

    /// Another copy's sealed bins, cut to this one's edges.
    pub fn aligned<T: Additive>(&mut self, bins: &[Bin<T>], zone: &Zone) -> Bins<T> {
        let mut aligned = Bins::default();
        for bin in bins {
            let period = match bin.period {
                Bucket::Hour(hour) => self.sealed_period(hour, zone),
                Bucket::Day(day) => (day >= self.edges.days).then_some(bin.period),
            };
            if let Some(period) = period {
                aligned.add(period, &self.vocabulary.share(&bin.labels), bin.value);
            }
        }
        aligned
    }
}
