//! The calendar, on plain milliseconds: history knows no other time than the wall clock's.

use jiff::civil::DateTime;

use crate::calendar::Calendar;
use crate::time::{Day, Millis, Wall};

#[derive(Debug, Clone)]
pub struct Zone(pub Calendar);

impl Zone {
    pub fn local(&self, time: Millis) -> DateTime {
        self.0.local(Wall(time))
    }

    pub fn day_of(&self, time: Millis) -> Day {
        self.0.day_of(Wall(time))
    }

    pub fn start_of_hour(&self, time: Millis) -> Millis {
        self.0.start_of_hour(Wall(time)).0
    }

    pub fn start_of(&self, day: Day) -> Millis {
        self.0.start_of(day).0
    }

    pub fn end_of(&self, day: Day) -> Millis {
        self.0.end_of(day).0
    }
}
