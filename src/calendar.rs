//! Where days and months begin, in one time zone.

use std::fmt;
use std::ops::Range;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use jiff::tz::{TimeZone, TimeZoneDatabase};

use crate::time::{self, Day, Millis, Wall};

const FIRST_DATE: Date = Date::constant(1970, 1, 1);

/// Its days are numbered by their dates, from 1970-01-01. So a date has the same number in every zone.
#[derive(Debug, Clone, PartialEq)]
pub struct Calendar(TimeZone);

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("is not a time zone; give a name from the IANA database, such as America/Los_Angeles, Europe/Berlin or UTC")]
pub struct UnknownZone;

impl Default for Calendar {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl Calendar {
    /// The rules are built into the program, so they need no files and are the same at every replica.
    pub fn named(zone: &str) -> Result<Self, UnknownZone> {
        TimeZoneDatabase::bundled().get(zone).ok().filter(|zone| !zone.is_unknown()).map(Self).ok_or(UnknownZone)
    }

    pub fn zone_names() -> Vec<String> {
        TimeZoneDatabase::bundled().available().map(|name| name.to_string()).collect()
    }

    pub fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("UTC")
    }

    /// What the zone's clocks show.
    pub fn local(&self, wall: Wall) -> DateTime {
        self.0.to_datetime(time::timestamp(wall.0))
    }

    pub fn day_of(&self, wall: Wall) -> Day {
        day_numbered(self.local(wall).date())
    }

    /// The start of the clock's hour, which in some zones is not on an hour of UTC.
    pub fn start_of_hour(&self, wall: Wall) -> Wall {
        let offset = i64::from(self.0.to_offset(time::timestamp(wall.0)).seconds()) * time::SECOND as i64;
        Wall(wall.0.saturating_sub(wall.0.saturating_add_signed(offset) % time::HOUR))
    }

    pub fn start_of(&self, day: Day) -> Wall {
        let start = self.0.to_timestamp(date_of(day).into()).unwrap_or(jiff::Timestamp::MAX);
        Wall(start.as_millisecond().max(0) as Millis)
    }

    /// The start of the next day, which may be 23 or 25 hours after this one's.
    pub fn end_of(&self, day: Day) -> Wall {
        self.start_of(day.saturating_add(1))
    }
}

fn date_of(day: Day) -> Date {
    FIRST_DATE.saturating_add(SignedDuration::from_hours(24 * i64::from(day)))
}

fn day_numbered(date: Date) -> Day {
    (date.duration_since(FIRST_DATE).as_hours() / 24).max(0) as Day
}

/// A month of the calendar, which is the same days in every zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Month(Date);

impl Month {
    pub fn of(day: Day) -> Self {
        Self(date_of(day).first_of_month())
    }

    pub fn days(self) -> Range<Day> {
        day_numbered(self.0)..day_numbered(self.0.last_of_month()) + 1
    }
}

impl fmt::Display for Month {
    /// As `2026-12`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.strftime("%Y-%m").fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::{DAY, HOUR, MINUTE};

    fn at(time: &str) -> Wall {
        Wall(time.parse::<jiff::Timestamp>().unwrap().as_millisecond() as Millis)
    }

    fn day(date: &str) -> Day {
        day_numbered(date.parse().unwrap())
    }

    #[test]
    fn the_default_numbers_days_from_the_unix_epoch() {
        for wall in [Wall(0), Wall(DAY - 1), Wall(DAY), at("2026-12-25T23:59:59.999Z"), at("2028-02-29T00:00:00Z")] {
            assert_eq!(Calendar::default().day_of(wall), (wall.0 / DAY) as Day);
        }
        assert_eq!(Calendar::named("utc").unwrap().name(), "UTC");
    }

    #[test]
    fn a_day_begins_at_the_zones_midnight() {
        let california = Calendar::named("America/Los_Angeles").unwrap();
        let midnight = at("2027-01-01T08:00:00Z");
        assert_eq!(
            [Wall(midnight.0 - 1), midnight].map(|wall| california.day_of(wall)),
            ["2026-12-31", "2027-01-01"].map(day)
        );
        assert_eq!([Wall(midnight.0 - 1), midnight].map(|wall| california.local(wall).hour()), [23, 0]);

        let nepal = Calendar::named("Asia/Kathmandu").unwrap();
        assert_eq!(nepal.start_of(day("2027-01-01")), at("2026-12-31T18:15:00Z"));
        assert_eq!(nepal.start_of_hour(at("2027-01-01T10:14:00Z")), at("2027-01-01T09:15:00Z"));
    }

    #[test]
    fn days_are_shorter_and_longer_when_clocks_change() {
        let lengths = [
            ("America/Los_Angeles", "2024-03-10", 23 * HOUR),
            ("America/Los_Angeles", "2024-11-03", 25 * HOUR),
            // Cuba's clocks skip midnight itself, and later show it twice.
            ("America/Havana", "2024-03-10", 23 * HOUR),
            ("America/Havana", "2024-11-03", 25 * HOUR),
            ("Australia/Lord_Howe", "2024-04-07", 24 * HOUR + 30 * MINUTE),
        ];
        for (zone, date, length) in lengths {
            let calendar = Calendar::named(zone).unwrap();
            assert_eq!(calendar.end_of(day(date)).0 - calendar.start_of(day(date)).0, length, "{zone} {date}");
        }
    }

    #[test]
    fn in_every_zone_each_day_begins_where_the_last_ended() {
        for calendar in Calendar::zone_names().iter().filter_map(|zone| Calendar::named(zone).ok()) {
            for day in day("2027-01-01")..day("2028-01-01") {
                let start = calendar.start_of(day);
                assert_eq!(
                    [calendar.day_of(Wall(start.0 - 1)), calendar.day_of(start)],
                    [day - 1, day],
                    "{}",
                    calendar.name()
                );
            }
        }
    }

    #[test]
    fn months_have_their_lengths() {
        let february = Month::of(day("2028-02-29"));
        assert_eq!((february.to_string(), february.days()), ("2028-02".into(), day("2028-02-01")..day("2028-03-01")));
        assert!(Month::of(day("2027-12-31")) < Month::of(day("2028-01-01")));
    }

    #[test]
    fn what_is_no_zone_is_refused() {
        for zone in ["", "Pacific", "+01:00", "America/San_Francisco", "Etc/Unknown", "../../etc/passwd"] {
            assert_eq!(Calendar::named(zone), Err(UnknownZone), "{zone}");
        }
    }

    #[test]
    fn times_at_either_end_of_the_range_have_a_day() {
        for calendar in ["Pacific/Kiritimati", "Pacific/Pago_Pago"].map(|zone| Calendar::named(zone).unwrap()) {
            assert_eq!(calendar.day_of(Wall(0)), 0);
            let last = calendar.day_of(Wall(Millis::MAX));
            assert!(calendar.start_of(last) <= calendar.end_of(last) && Month::of(last).days().contains(&last));
        }
    }
}
