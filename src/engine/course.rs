//! The course of today, by the minute and by app. Storage keeps it, so that a restart does not empty the charts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::state::State;
use crate::name::Name;
use crate::sampling::Counters;
use crate::sampling::book::OTHER_APPS;
use crate::sampling::gate::Gate;
use crate::sampling::usage::Spend;
use crate::sampling::verdict::Verdict;
use crate::time::{MINUTE, Wall};

/// Apps that come after this many are counted together.
const MAX_APPS: usize = 250;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Minute {
    pub records: u64,
    pub chosen: u64,
    pub sum_of_rates: f64,
    /// At its end.
    pub spend: Spend,
}

/// Whole figures, which replace any earlier ones of the same minutes and apps.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CourseEntry {
    pub day: Range<Wall>,
    pub minutes: Vec<(Wall, Minute)>,
    pub apps: Vec<(Name, Counters)>,
}

#[derive(Default)]
pub(super) struct Course {
    day: Range<Wall>,
    /// By their starts. A minute in which nothing was decided or spent is left out.
    minutes: BTreeMap<Wall, Minute>,
    apps: BTreeMap<Name, Counters>,
    unstored_minutes: BTreeSet<Wall>,
    unstored_apps: BTreeSet<Name>,
}

fn minute_of(wall: Wall) -> Wall {
    Wall(wall.0 - wall.0 % MINUTE)
}

impl State {
    /// Brings the course up to the controller's day and spend.
    pub fn follow_course(&self, gate: &Gate, wall: Wall) {
        let (spending, course) = (&gate.book.spending, &mut self.stats.decided.lock().course);
        course.follow(spending.today().starts..spending.today().ends);
        course.note_spend(spending.spend(None), wall);
    }
}

impl Course {
    pub fn covers(&self, wall: Wall) -> bool {
        self.day.contains(&wall)
    }

    /// Starts afresh at a new day. One that only moves, with the zone, goes on.
    fn follow(&mut self, day: Range<Wall>) {
        if day.start >= self.day.end || day.end <= self.day.start {
            *self = Self::default();
        }
        self.day = day;
    }

    pub fn decided(&mut self, app: Option<&Name>, verdict: &Verdict, count: u64, wall: Wall) {
        let minute = self.minute(wall);
        minute.records += count;
        minute.chosen += if verdict.is_chosen() { count } else { 0 };
        minute.sum_of_rates += verdict.rate * count as f64;
        let app = app.cloned().unwrap_or_else(|| Name::new(""));
        let app = if self.apps.len() < MAX_APPS || self.apps.contains_key(&app) { app } else { Name::new(OTHER_APPS) };
        self.apps.entry(app.clone()).or_default().add(verdict.reason, count);
        self.unstored_apps.insert(app);
    }

    fn note_spend(&mut self, spend: Spend, wall: Wall) {
        if spend != self.spend_by(wall) {
            self.minute(wall).spend = spend;
        }
    }

    fn spend_by(&self, wall: Wall) -> Spend {
        self.minutes.range(..=wall).next_back().map(|(_, minute)| minute.spend).unwrap_or_default()
    }

    fn minute(&mut self, wall: Wall) -> &mut Minute {
        let (start, spend) = (minute_of(wall), self.spend_by(wall));
        self.unstored_minutes.insert(start);
        self.minutes.entry(start).or_insert(Minute { spend, ..Minute::default() })
    }

    pub fn apps(&self) -> &BTreeMap<Name, Counters> {
        &self.apps
    }

    /// Every minute of today from the first with anything in it, or else from `started`, until now.
    pub fn timeline(&self, started: Wall, now: Wall) -> impl Iterator<Item = (Wall, Minute)> {
        let first = self.minutes.keys().next().map_or(started, |first| started.min(*first)).min(now);
        let starts = minute_of(first.max(self.day.start)).0..=now.min(self.day.end).0;
        starts.step_by(MINUTE as usize).map(Wall).map(|at| {
            (at, self.minutes.get(&at).copied().unwrap_or(Minute { spend: self.spend_by(at), ..Minute::default() }))
        })
    }

    pub fn take_unstored(&mut self) -> Option<CourseEntry> {
        let (minutes, apps) = (std::mem::take(&mut self.unstored_minutes), std::mem::take(&mut self.unstored_apps));
        self.entry_of(minutes.iter(), apps.iter())
    }

    pub fn restate(&self) -> Option<CourseEntry> {
        self.entry_of(self.minutes.keys(), self.apps.keys())
    }

    fn entry_of<'a>(
        &self,
        minutes: impl Iterator<Item = &'a Wall>,
        apps: impl Iterator<Item = &'a Name>,
    ) -> Option<CourseEntry> {
        let minutes = Vec::from_iter(minutes.map(|at| (*at, self.minutes[at])));
        let apps = apps.map(|app| (app.clone(), self.apps[app])).collect();
        (!minutes.is_empty()).then(|| CourseEntry { day: self.day.clone(), minutes, apps })
    }

    pub fn restore(&mut self, CourseEntry { day, minutes, apps }: CourseEntry) {
        self.follow(day);
        self.minutes.extend(minutes);
        self.apps.extend(apps);
    }
}
