//! Time as plain values, so that logic can be handed any moment. Only `clock` reads the real one.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A length of time in milliseconds; in JSON, also a time since the Unix epoch.
pub type Millis = u64;
/// UTC days since the Unix epoch.
pub type Day = u32;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

/// What the calendar says, in milliseconds since the Unix epoch. It may step either way, so no wait is measured on it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wall(pub Millis);

/// What waits are measured on. It keeps up with the wall clock, and runs on when that is set back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Steady(pub Millis);

/// One reading of both clocks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Moment {
    pub wall: Wall,
    pub steady: Steady,
}

impl Moment {
    /// On a clock that never steps, as in a replay or a test.
    pub const fn at(since_epoch: Millis) -> Self {
        Self { wall: Wall(since_epoch), steady: Steady(since_epoch) }
    }

    /// What the calendar, as it stands now, calls an earlier time.
    pub fn wall_at(self, earlier: Steady) -> Wall {
        Wall(self.wall.0.saturating_sub(self.steady.since(earlier)))
    }
}

impl Wall {
    pub fn day(self) -> Day {
        (self.0 / DAY) as Day
    }
}

impl From<SystemTime> for Wall {
    fn from(time: SystemTime) -> Self {
        Self(millis(time.duration_since(UNIX_EPOCH).unwrap_or_default()))
    }
}

impl Steady {
    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Millis {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Millis> for Steady {
    type Output = Self;
    fn add(self, wait: Millis) -> Self {
        Self(self.0.saturating_add(wait))
    }
}

impl Sub<Millis> for Steady {
    type Output = Self;
    fn sub(self, age: Millis) -> Self {
        Self(self.0.saturating_sub(age))
    }
}

/// Makes moments of wall times alone, which must come in the order in which they were read.
#[derive(Debug, Clone, Default)]
pub struct WallFollower {
    pub latest: Steady,
    pub ahead_by: Millis,
}

impl WallFollower {
    /// A smaller step back only pauses the steady time.
    const SMALL_STEP: Millis = 5 * SECOND;

    pub fn follow(&mut self, wall: Wall) -> Moment {
        let reading = Steady(wall.0) + self.ahead_by;
        if reading + Self::SMALL_STEP < self.latest {
            self.ahead_by = self.latest.0 - wall.0;
        }
        self.latest = self.latest.max(reading);
        Moment { wall, steady: self.latest }
    }
}

/// Capped far beyond any real wait, so that sums of times cannot overflow.
pub fn millis(duration: Duration) -> Millis {
    duration.as_millis().min(1 << 48) as Millis
}

pub fn timestamp(time: Millis) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(time as i64).unwrap_or(jiff::Timestamp::MAX)
}

/// As `2026-12-25`.
pub fn date(day: Day) -> String {
    timestamp(Millis::from(day) * DAY).strftime("%Y-%m-%d").to_string()
}
