//! A question to the history, as `GET /v1/scores` and `evalsieve scores` take it.

use std::ops::Range;

use super::zone::Zone;
use crate::config::Scores;
use crate::name::Name;
use crate::time::{self, DAY, Millis};

pub const DEFAULT_SINCE: &str = "7d";
/// Smaller whole numbers are more likely days or seconds than milliseconds of this century.
const EARLIEST_MILLIS: Millis = 100_000_000_000;

#[derive(Debug, Clone, PartialEq)]
pub struct Query {
    /// Hours and days that overlap this are counted whole.
    pub times: Range<Millis>,
    pub app: Option<Name>,
    pub metric: Option<Name>,
    pub grain: Option<Grain>,
    pub labels: Vec<Name>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grain {
    Day,
    Hour,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum BadQuery {
    #[error("the parameters are since, until, app, metric and by")]
    Parameter,
    #[error(
        "{0} must be a time ago such as 7d or 12h, today, a date such as 2026-12-25, a time such as \
         2026-12-25T14:00:00Z, or milliseconds since 1970"
    )]
    Time(&'static str),
    #[error(
        "until must be later than since, which is {DEFAULT_SINCE} unless given; a date means the start of that day"
    )]
    Order,
    #[error("by takes a comma list of {0}; other labels are added under scores.by in the configuration")]
    Split(String),
    #[error("the answer would have more than {0} rows; name an app or a metric, or ask for a shorter time")]
    TooLarge(usize),
}

impl Query {
    pub fn between(times: Range<Millis>) -> Self {
        Self { times, app: None, metric: None, grain: None, labels: Vec::new() }
    }

    /// An empty value is as none.
    pub fn parse<'a>(
        parameters: impl IntoIterator<Item = (&'a str, &'a str)>,
        config: &Scores,
        zone: &Zone,
        now: Millis,
    ) -> Result<Self, BadQuery> {
        let time = |key, text| moment(text, zone, now).ok_or(BadQuery::Time(key));
        let mut query = Self::between(time("since", DEFAULT_SINCE)?..now + 1);
        for (key, value) in parameters {
            match key {
                "since" | "until" | "app" | "metric" | "by" if value.is_empty() => {}
                "since" => query.times.start = time("since", value)?,
                "until" => query.times.end = time("until", value)?,
                "app" => query.app = Some(Name::new(value)),
                "metric" => query.metric = Some(Name::new(value)),
                "by" => value.split(',').try_for_each(|by| query.split_by(by.trim(), config))?,
                _ => return Err(BadQuery::Parameter),
            }
        }
        if query.times.is_empty() { Err(BadQuery::Order) } else { Ok(query) }
    }

    fn split_by(&mut self, by: &str, config: &Scores) -> Result<(), BadQuery> {
        let labels = || config.by.iter().map(|label| &label.name);
        match by {
            "" => {}
            "day" => self.grain = self.grain.max(Some(Grain::Day)),
            "hour" => self.grain = Some(Grain::Hour),
            _ if self.labels.iter().any(|label| &**label == by) => {}
            _ => self.labels.push(labels().find(|label| &***label == by).cloned().ok_or_else(|| {
                BadQuery::Split(
                    Vec::from_iter(["hour", "day"].into_iter().chain(labels().map(|name| &**name))).join(", "),
                )
            })?),
        }
        Ok(())
    }
}

/// A date or a time with no offset is read in the zone's zone.
fn moment(text: &str, zone: &Zone, now: Millis) -> Option<Millis> {
    let text = text.trim();
    let local = || {
        let wanted = text.parse::<jiff::civil::DateTime>().ok()?;
        let closer = |at: Millis| at.saturating_add_signed(wanted.duration_since(zone.local(at)).as_millis() as i64);
        // The first step takes the zone's present offset, and the second its offset then.
        Some(closer(closer(now)))
    };
    // In a URL an offset's plus sign arrives as a space.
    let with_plus =
        text.rsplit_once(' ').filter(|(time, _)| time.contains(':')).map(|(time, zone)| format!("{time}+{zone}"));
    match (text, text.parse::<Millis>(), with_plus.as_deref().unwrap_or(text).parse::<jiff::Timestamp>()) {
        ("now", ..) => Some(now + 1),
        ("today", ..) => Some(zone.start_of(zone.day_of(now))),
        ("yesterday", ..) => Some(zone.start_of(zone.day_of(now).saturating_sub(1))),
        (_, Ok(millis), _) => Some(millis.min(now + DAY)).filter(|_| millis >= EARLIEST_MILLIS || millis == 0),
        (.., Ok(time)) => Some(time.as_millisecond().max(0) as Millis),
        _ => humantime::parse_duration(text).map(|ago| now.saturating_sub(time::millis(ago))).ok().or_else(local),
    }
}
