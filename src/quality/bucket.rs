//! The hours and days by which history is kept.

use std::ops::Range;

use super::zone::Zone;
use crate::time::{Day, HOUR, Millis};

/// An hour of the zone's clocks, numbered by the hour of UTC in which it starts.
pub type Hour = u32;

/// Neither number depends on the zone, so history that was kept under another zone still lines up.
/// Days sort first, as they are what old hours become.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Bucket {
    Day(Day),
    Hour(Hour),
}

pub fn hour_at(at: Millis, zone: &Zone) -> Hour {
    (zone.start_of_hour(at) / HOUR) as Hour
}

impl Bucket {
    pub fn start(self, zone: &Zone) -> Millis {
        match self {
            Self::Day(day) => zone.start_of(day),
            Self::Hour(hour) => zone.start_of_hour((Millis::from(hour) + 1) * HOUR - 1),
        }
    }

    pub fn end(self, zone: &Zone) -> Millis {
        match self {
            Self::Day(day) => zone.end_of(day),
            Self::Hour(_) => self.start(zone) + HOUR,
        }
    }

    pub fn day(self, zone: &Zone) -> Day {
        match self {
            Self::Day(day) => day,
            Self::Hour(_) => zone.day_of(self.start(zone)),
        }
    }
}

/// The periods that overlap a stretch of time.
#[derive(Debug, Clone)]
pub(super) struct Window([Range<Bucket>; 2]);

impl Window {
    pub const ALL: Self = Self([Bucket::Day(0)..Bucket::Day(Day::MAX), Bucket::Hour(0)..Bucket::Hour(Hour::MAX)]);

    pub fn of(times: Range<Millis>, zone: &Zone) -> Self {
        let (first, last) = (times.start, times.end.saturating_sub(1));
        let after_last = |number: u32| if times.is_empty() { 0 } else { number.saturating_add(1) };
        Self([
            Bucket::Day(zone.day_of(first))..Bucket::Day(after_last(zone.day_of(last))),
            Bucket::Hour(hour_at(first, zone))..Bucket::Hour(after_last(hour_at(last, zone))),
        ])
    }

    /// From this many days earlier, with no end.
    pub fn reaching_back(&self, days: Day) -> Self {
        Self(self.0.clone().map(|range| match range.start {
            Bucket::Day(day) => Bucket::Day(day.saturating_sub(days))..Bucket::Day(Day::MAX),
            Bucket::Hour(hour) => Bucket::Hour(hour.saturating_sub(24 * days))..Bucket::Hour(Hour::MAX),
        }))
    }

    pub fn ranges(&self) -> &[Range<Bucket>; 2] {
        &self.0
    }

    pub fn contains(&self, period: Bucket) -> bool {
        self.0.iter().any(|range| range.contains(&period))
    }
}
