//! The shape of the day: what the configured rates asked for in each recent hour, and what that says of the rest of
//! today.
//!
//! Hours are UTC's, so that a change of zone loses nothing. Today's are compared with earlier days' by the local clock.

use std::collections::BTreeMap;

use super::scopes::{ByScope, keep_nearest};
use super::today::Today;
use crate::calendar::Calendar;
use crate::name::Name;
use crate::time::{HOUR, Millis, SECOND, Wall};

/// Hours since the Unix epoch.
pub(crate) type Hour = u32;
/// Nano-dollars, for paced and for unpaced rules.
pub(crate) type Asked = [f64; 2];

const DAYS_COMPARED: u32 = 7;
/// Each day counts this much of the one after it. Between 0.5 and 0.85, it makes little difference on real traffic.
const FADING: f64 = 0.7;
/// Those days, today, and room for clocks that change.
pub(crate) const HOURS_KEPT: Hour = (DAYS_COMPARED + 1) * 24 + 2;
const SCOPE_BYTES: usize = 48;

const HOUR_SECONDS: f64 = (HOUR / SECOND) as f64;
/// Every hour to come is expected to bring this much of a mean hour more than usual, so that none is left with nothing.
const PADDING: f64 = 0.05;
/// Demand above the usual is expected to last an hour, but to bring at most this many times a mean hour and today's
/// surplus: a job that crams its usual work into a minute is no surge.
const BURST_SIZE: f64 = 3.0;
/// While demand stays above the usual, today's surplus is expected to come this many times again.
const SURGE_SIZE: f64 = 2.0;

pub(crate) fn hour_of(wall: Wall) -> Hour {
    (wall.0 / HOUR).try_into().unwrap_or(Hour::MAX)
}

fn start_of(hour: Hour) -> Millis {
    Millis::from(hour) * HOUR
}

fn seconds(span: Millis) -> f64 {
    span as f64 / SECOND as f64
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct HourAsked {
    /// Whether the service was running when the hour began. If not, the figures say nothing of its whole.
    pub watched: bool,
    pub asked: ByScope<Asked>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Shape {
    pub hours: BTreeMap<Hour, HourAsked>,
}

impl Shape {
    pub fn bytes(&self) -> usize {
        self.hours.values().map(|hour| hour.asked.apps.len() * SCOPE_BYTES).sum()
    }

    pub fn asked(&self, hour: Hour, scope: Option<&Name>) -> Asked {
        self.hours.get(&hour).map(|known| known.asked.at(scope)).unwrap_or_default()
    }

    /// Whether [`merge`](Self::merge) would change anything.
    pub fn lacks(&self, hour: Hour, other: &HourAsked) -> bool {
        let is_more =
            |(scope, more): (_, &Asked)| more.iter().zip(self.asked(hour, scope)).any(|(new, old)| *new > old);
        other.watched && !self.hours.get(&hour).is_some_and(|known| known.watched) || other.asked.iter().any(is_more)
    }

    /// An hour's demand only grows, so the highest figure that any replica has seen is the best.
    pub fn merge(&mut self, hour: Hour, other: &HourAsked) {
        let known = self.hours.entry(hour).or_default();
        known.watched |= other.watched;
        for (scope, more) in other.asked.iter() {
            let asked = known.asked.entry(scope);
            *asked = [asked[0].max(more[0]), asked[1].max(more[1])];
        }
        keep_nearest(&mut self.hours, hour, HOURS_KEPT as usize);
    }

    /// The outlook for one scope, which holds throughout the hour `now`.
    pub fn outlook(&self, scope: Option<&Name>, today: &Today, now: Hour, calendar: &Calendar) -> Outlook {
        // Clocks change in the small hours, so most of a day lines up with another's from its end.
        let days_back = Vec::from_iter((1..=DAYS_COMPARED.min(today.day)).map(|days| {
            let back = today.ends.0.saturating_sub(calendar.end_of(today.day - days).0);
            (hour_of(Wall(back + HOUR / 2)), FADING.powi(days as i32))
        }));
        // An app that is new was not quiet before: nothing is known of it.
        let first = self.hours.iter().find(|(_, known)| known.asked.at(scope) != [0.0; 2]).map(|(hour, _)| *hour);
        let watched = |hour: Hour| {
            let known = self.hours.get(&hour).filter(|known| known.watched && first.is_some_and(|first| first <= hour));
            known.map(|known| known.asked.at(scope))
        };
        let usual = |hour: Hour| {
            let earlier =
                days_back.iter().filter_map(|(back, weight)| Some((watched(hour.checked_sub(*back)?)?, weight)));
            let (sum, weights) = earlier.fold(([0.0; 2], 0.0), |(sum, weights), (asked, weight)| {
                ([sum[0] + asked[0] * weight, sum[1] + asked[1] * weight], weights + weight)
            });
            (weights > 0.0).then(|| sum.map(|sum| sum / weights))
        };

        let mut outlook = Outlook { hour: now, ..Outlook::default() };
        for hour in hour_of(today.starts)..=hour_of(Wall(today.ends.0.saturating_sub(1))) {
            // In some zones a day begins and ends within an hour.
            let inside = seconds((start_of(hour) + HOUR).min(today.ends.0) - start_of(hour).max(today.starts.0));
            let (part, usual, asked) = (inside / HOUR_SECONDS, usual(hour), self.asked(hour, scope));
            outlook.known_hours += f64::from(usual.is_some());
            if hour >= now {
                outlook.usual.push(usual.map(|usual| usual.iter().sum()));
            }
            match usual {
                None if hour > now => outlook.unknown_seconds += inside,
                Some(_) if hour == now => outlook.knows_this_hour = true,
                _ => {}
            }
            for (place, class) in outlook.classes.iter_mut().enumerate() {
                class.asked_earlier += if hour < now { asked[place] * part } else { 0.0 };
                let Some(usual) = usual.map(|usual| usual[place]) else { continue };
                class.mean_hour += (usual - class.mean_hour) / outlook.known_hours;
                if hour > now {
                    class.usual_later += usual * part;
                } else if hour == now {
                    class.usual_now = usual;
                } else if watched(hour).is_some() {
                    class.compared_usual += usual * part;
                    class.compared_asked += asked[place] * part;
                }
            }
        }
        outlook
    }
}

/// The default knows nothing, and expects the present demand to last.
#[derive(Debug, Clone, Default)]
pub(crate) struct Outlook {
    hour: Hour,
    knows_this_hour: bool,
    known_hours: f64,
    /// The later hours of today that no earlier day has shown.
    unknown_seconds: f64,
    classes: [ClassOutlook; 2],
    /// What both classes usually ask for in this hour and each later one.
    usual: Vec<Option<f64>>,
}

#[derive(Debug, Clone, Copy, Default)]
struct ClassOutlook {
    mean_hour: f64,
    asked_earlier: f64,
    /// Over today's earlier hours for which both are known.
    compared_asked: f64,
    compared_usual: f64,
    usual_now: f64,
    usual_later: f64,
}

/// What is known of one class at this moment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Present {
    pub wall: Wall,
    pub seconds_left: f64,
    /// Nano-dollars a second.
    pub demand: f64,
    pub asked_this_hour: f64,
}

impl Outlook {
    /// What a class asked for in today's earlier hours.
    pub fn asked_earlier(&self, class: usize) -> f64 {
        self.classes[class].asked_earlier
    }

    /// What both classes ask for on a usual day, where hours that no earlier day has shown bring `demand` a second.
    pub fn usual_day(&self, demand: f64) -> f64 {
        let mean_hour: f64 = self.classes.iter().map(|class| class.mean_hour).sum();
        let known_hours = if mean_hour > 0.0 { self.known_hours.min(24.0) } else { 0.0 };
        mean_hour * known_hours + demand * HOUR_SECONDS * (24.0 - known_hours)
    }

    /// When this `part` of the rest of today's demand will have come. `demand` is the present one, of both classes.
    pub fn when_come(&self, part: f64, demand: f64, wall: Wall, ends: Wall) -> Wall {
        let stretches = Vec::from_iter(self.usual.iter().zip(self.hour..).map(|(usual, hour)| {
            let from = start_of(hour).max(wall.0);
            let length = (start_of(hour) + HOUR).min(ends.0).saturating_sub(from);
            let usual = usual.map_or(demand, |usual| usual / HOUR_SECONDS);
            (from, length, seconds(length) * if hour == self.hour { usual.max(demand) } else { usual })
        }));
        let mut wanted = part * stretches.iter().map(|(.., asked)| asked).sum::<f64>();
        for (from, length, asked) in stretches {
            if wanted < asked {
                return Wall(from + (length as f64 * wanted / asked) as Millis);
            }
            wanted -= asked;
        }
        ends
    }

    /// What a class is expected to ask for between now and midnight.
    pub fn to_come(&self, class: usize, present: Present) -> f64 {
        let Present { wall, seconds_left, demand, asked_this_hour } = present;
        let class = &self.classes[class];
        if class.mean_hour <= 0.0 {
            return demand * seconds_left;
        }
        let hour_left = seconds((start_of(self.hour) + HOUR).saturating_sub(wall.0)).min(HOUR_SECONDS);
        let (mut asked, mut due) = (class.compared_asked, class.compared_usual);
        if self.knows_this_hour {
            // An hour's work may come at any time within it, so what is early is no surplus.
            due += (class.usual_now * (1.0 - hour_left / HOUR_SECONDS)).max(asked_this_hour.min(class.usual_now));
            asked += asked_this_hour;
        }
        // A day that is somewhat off mostly comes back towards the usual. One that is far below is a holiday.
        let ratio = (asked + class.mean_hour) / (due + class.mean_hour);
        let level = ratio.powf((1.0 - ratio / 2.0).max(0.5));
        let later = level * (class.usual_later + PADDING * class.mean_hour * seconds_left / HOUR_SECONDS)
            + demand * self.unknown_seconds;

        let hour_left = hour_left.min(seconds_left);
        if !self.knows_this_hour {
            return demand * hour_left + later;
        }
        let expected_now = level * class.usual_now;
        let this_hour =
            (expected_now - asked_this_hour).clamp(0.0, demand.max(expected_now / HOUR_SECONDS) * hour_left);
        let (extra, surplus) = ((demand - expected_now / HOUR_SECONDS).max(0.0), (asked - level * due).max(0.0));
        // Were the present demand to last, this is what it would add: in this hour, and in all that are left.
        let soon = (demand * hour_left - this_hour).max(0.0);
        let by_midnight = soon + extra * (seconds_left - hour_left - self.unknown_seconds).max(0.0);
        let burst = soon.max(extra * HOUR_SECONDS).min(BURST_SIZE * (class.mean_hour + surplus));
        this_hour + later + (burst + SURGE_SIZE * surplus).min(by_midnight)
    }
}
