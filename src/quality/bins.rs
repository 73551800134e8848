//! Sums by period and labels, in time order.

use super::bucket::{Bucket, Window, hour_at};
use super::sums::Additive;
use super::zone::Zone;
use crate::name::Labels;
use crate::time::Day;

#[derive(Debug, Clone, PartialEq)]
pub struct Bin<T> {
    pub period: Bucket,
    pub labels: Labels,
    pub value: T,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Bins<T>(Vec<Bin<T>>);

impl<T: Additive> Bins<T> {
    pub fn all(&self) -> &[Bin<T>] {
        &self.0
    }

    pub fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<Bin<T>>()
    }

    pub fn within<'a>(&'a self, window: &'a Window) -> impl Iterator<Item = &'a Bin<T>> {
        window.ranges().iter().flat_map(|range| {
            let start = self.place_of(range.start);
            &self.0[start..self.place_of(range.end).max(start)]
        })
    }

    fn place_of(&self, period: Bucket) -> usize {
        self.0.partition_point(|bin| bin.period < period)
    }

    /// Returns whether the bin changed.
    fn update(&mut self, period: Bucket, labels: &Labels, change: impl FnOnce(T) -> T) -> bool {
        let place = self.0.binary_search_by(|bin| bin.period.cmp(&period).then_with(|| bin.labels.cmp(labels)));
        let old = place.map_or_else(|_| T::default(), |place| self.0[place].value);
        let value = change(old);
        match place {
            Ok(place) if value.is_empty() => drop(self.0.remove(place)),
            Ok(place) => self.0[place].value = value,
            Err(_) if value.is_empty() => return false,
            Err(place) => {
                // Doubling would leave a third of the history's memory unused.
                if self.0.len() == self.0.capacity() {
                    self.0.reserve_exact(self.0.len() / 16 + 1);
                }
                self.0.insert(place, Bin { period, labels: labels.clone(), value });
            }
        }
        value != old
    }

    pub fn add(&mut self, period: Bucket, labels: &Labels, more: T) {
        self.update(period, labels, |mut value| {
            value += more;
            value
        });
    }

    /// Keeps the fuller of each pair of bins, and returns whether any was the other's.
    pub fn merge(&mut self, other: &Self) -> bool {
        let take = |bin: &Bin<T>| self.update(bin.period, &bin.labels, |value| value.fuller(bin.value));
        other.0.iter().map(take).fold(false, |changed, took| changed | took)
    }

    /// Sums the hours of earlier days into days.
    pub fn fold_before(&mut self, day: Day, zone: &Zone) {
        let hours = self.hours_before(day, zone);
        for bin in Vec::from_iter(self.0.drain(hours)) {
            self.add(Bucket::Day(bin.period.day(zone)), &bin.labels, bin.value);
        }
        self.0.shrink_to_fit();
    }

    pub fn drop_before(&mut self, day: Day, zone: &Zone) {
        self.0.drain(self.hours_before(day, zone));
        self.0.drain(..self.place_of(Bucket::Day(day)));
        self.0.shrink_to_fit();
    }

    fn hours_before(&self, day: Day, zone: &Zone) -> std::ops::Range<usize> {
        self.place_of(Bucket::Hour(0))..self.place_of(Bucket::Hour(hour_at(zone.start_of(day), zone)))
    }
}
