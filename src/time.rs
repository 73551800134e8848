//! Time as a plain number, so that logic can be handed any moment.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch.
pub type Millis = u64;
/// UTC days since the Unix epoch.
pub type Day = u32;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

pub fn now() -> Millis {
    from_system(SystemTime::now())
}

pub fn from_system(time: SystemTime) -> Millis {
    millis(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// Capped far beyond any real wait, so that sums of times cannot overflow.
pub fn millis(duration: Duration) -> Millis {
    duration.as_millis().min(1 << 48) as Millis
}

pub fn day_of(time: Millis) -> Day {
    (time / DAY) as Day
}

pub fn timestamp(time: Millis) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(time as i64).unwrap_or(jiff::Timestamp::MAX)
}

/// As `2026-12-25`.
pub fn date(day: Day) -> String {
    timestamp(Millis::from(day) * DAY).strftime("%Y-%m-%d").to_string()
}

/// Follows the wall clock, but runs on when that is set back, so that waits neither stall nor repeat.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Steady {
    latest: Millis,
    ahead_by: Millis,
}

impl Steady {
    /// Threads read the clock a moment before they get here, so small steps back are only disorder.
    const DISORDER: Millis = 5 * SECOND;

    pub fn advance(&mut self, wall: Millis) -> Millis {
        let reading = wall + self.ahead_by;
        if reading + Self::DISORDER < self.latest {
            self.ahead_by = self.latest - wall;
        }
        self.latest = self.latest.max(reading);
        self.latest
    }

    pub fn now(&self) -> Millis {
        self.latest
    }
}
