//! How history ages, and what gives way when memory is short.

use std::collections::{BTreeSet, BinaryHeap, HashSet};
use std::ops::Bound::{Excluded, Unbounded};

use super::Quality;
use super::app::{AppHistory, Edges};
use super::bucket::{Bucket, hour_at};
use super::entry::HistoryEntry;
use super::index::Whereabouts;
use super::zone::Zone;
use crate::name::Name;
use crate::time::{DAY, Day, Millis};

/// A score may come for a day, as its record is remembered that long.
const OPEN_FOR: Millis = DAY;
/// The alarm's baseline is seven days before the day in which a fall starts.
pub const DAYS_BY_THE_HOUR: Day = 8;
/// Short of room, today and yesterday are the last to lose their hours.
const FEWEST_DAYS_BY_THE_HOUR: Day = 1;
/// Sealing this many records takes about a millisecond.
const SEALED_AT_A_TIME: usize = 2048;

/// In bytes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Allowance {
    pub open: usize,
    pub sealed: usize,
    pub waiting: usize,
}

/// Which kinds of detail had to go early.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Shortage {
    pub records: bool,
    pub hours: bool,
    pub days: bool,
}

/// A round of all apps, one at a time.
#[derive(Default)]
pub(super) struct Rounds {
    started: Option<Millis>,
    /// The app that was tended last, while a round is under way.
    latest: Option<Name>,
    today: Day,
    /// The first day to keep.
    horizon: Day,
}

impl Quality {
    /// Moves an app's edges, and then merges into it. Returns whether either changed anything.
    pub(super) fn advance(
        &mut self,
        name: &Name,
        to: Edges,
        merge: impl FnOnce(&mut AppHistory, &Zone) -> bool,
    ) -> bool {
        let (mut index, zone) = (std::mem::take(&mut self.index), self.zone.clone());
        let changed = self.edit(name, |app| {
            let from = app.edges;
            app.advance(to, &zone, |slot, record| index.remove(record, &Whereabouts { app: name.clone(), slot }));
            merge(app, &zone) || app.edges != from
        });
        self.index = index;
        changed
    }

    fn seal(&mut self, app: &Name, edges: Edges) {
        if self.advance(app, edges, |_, _| false) {
            self.news.add(|| HistoryEntry::Sealed { app: app.clone(), edges });
        }
    }

    /// Seals the oldest records of the apps that hold most, while open ones take too much.
    pub(super) fn make_room(&mut self) {
        if self.open_bytes <= self.room.open {
            return;
        }
        let mut largest = BinaryHeap::from_iter(self.apps.iter().map(|(name, app)| (app.open_bytes(), name.clone())));
        // Going a little below the limit makes the census rare.
        let target = self.room.open - (self.room.open / 32).min(256 * SEALED_AT_A_TIME);
        while self.open_bytes > target
            && let Some((_, name)) = largest.pop()
            && let Some(app) = self.apps.get(&name)
        {
            let share = (app.records.len() / 16).min(SEALED_AT_A_TIME);
            let edges = match (app.records.keys().nth(share), app.tallies.keys().next()) {
                (Some((at, _)), _) => Edges { records: at + 1, ..app.edges },
                (None, Some(tally)) => Edges { tallies: tally.hour + 1, ..app.edges },
                (None, None) => continue,
            };
            self.shortage.records |= !app.series.is_empty();
            self.seal(&name, edges);
            largest.extend(self.apps.get(&name).map(|app| (app.open_bytes(), name)));
        }
    }

    /// Takes a day's hours, or failing that the oldest day, from the app that holds most. Returns whether it could.
    fn shed(&mut self) -> bool {
        let today = self.round.today;
        let mut by_size = Vec::from_iter(self.apps.iter().map(|(name, app)| (app.sealed_bytes(), name, app)));
        by_size.sort_unstable_by_key(|(bytes, ..)| std::cmp::Reverse(*bytes));
        let found = by_size.into_iter().find_map(|(_, name, app)| {
            let bins = || app.series.values().map(|series| series.sealed.all()).filter(|bins| !bins.is_empty());
            let first_hour = |bins: &[super::Bin<super::Sums>]| {
                Some(bins.get(bins.partition_point(|bin| bin.period < Bucket::Hour(0)))?.period)
            };
            let hourly_from = bins().filter_map(first_hour).min().map(|hour| hour.day(&self.zone));
            let first = bins().map(|bins| bins[0].period.day(&self.zone)).min()?;
            let edges = match hourly_from.filter(|day| day + FEWEST_DAYS_BY_THE_HOUR < today) {
                Some(day) if day >= app.edges.hours => Edges { hours: day + 1, ..app.edges },
                _ if first < today && first >= app.edges.days => Edges { days: first + 1, ..app.edges },
                _ if first >= app.edges.hours => Edges { hours: first + 1, ..app.edges },
                _ => return None,
            };
            Some((name.clone(), edges, edges.days > app.edges.days))
        });
        let Some((app, edges, drops_a_day)) = found else { return false };
        *(if drops_a_day { &mut self.shortage.days } else { &mut self.shortage.hours }) = true;
        self.seal(&app, edges);
        true
    }

    /// Days on which nothing was decided do not count, so a clock that is far ahead for a while erases little.
    fn horizon(&self, today: Day) -> Day {
        let periods =
            HashSet::<_, foldhash::fast::RandomState>::from_iter(self.apps.values().flat_map(AppHistory::periods));
        // The latest days may not be sealed yet.
        let open = today.saturating_sub(2)..=today;
        let days = BTreeSet::from_iter(periods.into_iter().map(|period| period.day(&self.zone)).chain(open));
        days.into_iter().rev().filter(|day| *day <= today).nth(self.config.keep_days as usize).unwrap_or(0)
    }

    /// Edges move only as far as there is something to move them past, for the same reason.
    fn aged(&self, app: &AppHistory, now: Millis) -> Edges {
        let old = now.saturating_sub(OPEN_FOR);
        let old_hour = hour_at(old, &self.zone);
        let last_record = app.records.range(..(self.zone.start_of_hour(old), 0)).next_back();
        let last_tally = app.tallies.keys().take_while(|tally| tally.hour < old_hour).last();
        let sealed_until = self.zone.day_of(app.edges.records) + 1;
        Edges {
            records: last_record.map_or(0, |((at, _), _)| at + 1),
            tallies: last_tally.map_or(0, |tally| tally.hour + 1),
            hours: self.round.today.saturating_sub(DAYS_BY_THE_HOUR).min(sealed_until),
            days: self.round.horizon,
        }
    }

    /// Does one short piece of the upkeep that is due, with a round of all apps once in `every` milliseconds. Returns
    /// whether more may be.
    pub fn tend(&mut self, now: Millis, every: Millis) -> bool {
        // A record must not be sealed between the word of it and the word of its score.
        if self.is_catching_up {
            return false;
        }
        if self.round.latest.is_none() {
            if self.round.started.is_some_and(|started| started.abs_diff(now) < every) {
                return false;
            }
            self.start_day(now);
            if self.sealed_bytes > self.room.sealed && self.shed() {
                return true;
            }
            self.round.started = Some(now);
            self.index.shrink();
        }
        let after = self.round.latest.take();
        let mut later = self.apps.range::<Name, _>((after.as_ref().map_or(Unbounded, Excluded), Unbounded));
        let Some((name, app)) = later.next() else { return false };
        let (name, edges) = (name.clone(), self.aged(app, now));
        self.round.latest = Some(name.clone());
        self.seal(&name, edges);
        self.watch(&name, now);
        true
    }

    fn start_day(&mut self, now: Millis) {
        let today = self.zone.day_of(now);
        if std::mem::replace(&mut self.round.today, today) == today {
            return;
        }
        self.round.horizon = self.horizon(today);
        self.totals.forget_idle(now);
        self.clusters.age();
        self.shortage_yesterday = std::mem::take(&mut self.shortage);
        for name in Vec::from_iter(self.apps.keys().cloned()) {
            self.edit(&name, |app| app.vocabulary.start_day());
        }
    }
}
