//! Which day it is for the budget, and whether a change of date is a new day or only a clock or a zone that moved.

use crate::calendar::Calendar;
use crate::time::{Day, HOUR, MINUTE, Millis, SECOND, Wall};

/// Threads and a fleet's ledger disagree on the time by less than this, so it takes no day back.
pub(super) const DISORDER: Millis = 5 * SECOND;
/// A running service reads its clock far more often than this.
pub(super) const UNBROKEN: Millis = 10 * MINUTE;
const SHORTEST_DAY: Millis = 23 * HOUR;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Today {
    pub day: Day,
    pub starts: Wall,
    pub ends: Wall,
    /// The latest day from which the date has gone back, until a new day begins.
    pub left: Option<Day>,
    /// Whether the clock leapt into this day, and did not run.
    pub leapt: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Turn {
    /// A new day, with a budget of its own.
    Midnight,
    /// The zone has changed. The day goes on, perhaps under a later date.
    Zone,
    /// The date went back, or returned from there. The day goes on under that date.
    Step,
}

impl Today {
    pub fn of(day: Day, calendar: &Calendar) -> Self {
        Self { day, starts: calendar.start_of(day), ends: calendar.end_of(day), left: None, leapt: false }
    }

    pub fn holds(&self, wall: Wall) -> bool {
        self.starts.0 <= wall.0.saturating_add(DISORDER) && wall < self.ends
    }

    pub fn seconds_left(&self, wall: Wall) -> f64 {
        self.ends.0.saturating_sub(wall.0).max(1) as f64 / SECOND as f64
    }

    /// What a reading of the clock changes, if anything. `last` is the reading before it. A clock that `is_shared` by
    /// a fleet names the date for all its replicas, so it is always followed.
    pub fn next(&self, last: Wall, wall: Wall, calendar: &Calendar, is_shared: bool) -> Option<(Self, Turn)> {
        let (starts, ends) = (calendar.start_of(self.day), calendar.end_of(self.day));
        let same_date = Self { starts, ends, ..*self };
        if same_date.holds(wall) {
            return (same_date != *self).then_some((same_date, Turn::Zone));
        }
        let (next, gap) = (Self::of(calendar.day_of(wall), calendar), wall.0.saturating_sub(last.0));
        // Set back over one midnight, the clock only makes this day longer, unless that undoes the leap into it.
        if next.day + 1 == self.day && same_date == *self && !self.leapt && !is_shared {
            return None;
        }
        Some(match self.left {
            _ if next.day < self.day => (Self { left: self.left.max(Some(self.day)), leapt: true, ..next }, Turn::Step),
            _ if wall < self.ends => (Self { left: self.left, ..next }, Turn::Zone),
            // A clock that stays where it went is right, and its midnights count. One that leaps is on its way back.
            Some(left) if next.day == left && gap > UNBROKEN => (Self { leapt: true, ..next }, Turn::Step),
            Some(left) if next.day < left && gap >= SHORTEST_DAY => {
                (Self { left: self.left, leapt: true, ..next }, Turn::Step)
            }
            _ => (Self { leapt: gap > UNBROKEN && *self != Self::default(), ..next }, Turn::Midnight),
        })
    }
}
