//! Counts since the process started, and the day's course.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::course::Course;
use super::late::LateTallies;
use super::outside::Outside;
use super::trace_records::TraceRecords;
use crate::name::Name;
use crate::record::Ruling;
use crate::route::fate::ClosedBy;
use crate::sampling::Counters;
use crate::sampling::book::OTHER_APPS;
use crate::time::Wall;

/// Pairs of app and rule. Apps that come after this many are counted together, which bounds the metrics' labels.
const MAX_SERIES: usize = 250;
const RECENT: usize = 25;

#[derive(Debug, Clone, Copy)]
pub enum Count {
    SpansAccepted,
    SpansInvalid,
    SpansRefusedFull,
    SpansRefusedTooLarge,
    SpansRefusedStorage,
    RequestsRefused,
    CostCounted,
    CostRepeated,
    CostInvalid,
    CostForUnknown,
    MetricsPassed,
    MetricsDropped,
    LogsPassed,
    LogsDropped,
    LogEventsInvalid,
    Damaged,
    ReloadsApplied,
    ReloadsFailed,
}

pub(super) struct Stats {
    pub started: Wall,
    counts: [AtomicU64; Count::ReloadsFailed as usize + 1],
    pub decided: Mutex<Tallies>,
}

#[derive(Default)]
pub(super) struct Tallies {
    /// By app, then rule.
    pub series: BTreeMap<(Option<Name>, Option<Name>), Counters>,
    pub closed_by: [u64; ClosedBy::ALL.len()],
    pub outside: Outside,
    pub late: LateTallies,
    /// Oldest first.
    pub recent: VecDeque<(Wall, Ruling)>,
    pub course: Course,
    pub trace_records: TraceRecords,
}

impl Stats {
    pub fn new(started: Wall) -> Self {
        Self { started, counts: Default::default(), decided: Mutex::default() }
    }

    /// Returns the count as it was before.
    pub fn count(&self, what: Count, more: u64) -> u64 {
        self.counts[what as usize].fetch_add(more, Relaxed)
    }

    pub fn get(&self, what: Count) -> u64 {
        self.counts[what as usize].load(Relaxed)
    }

    pub fn decided(&self, decisions: &[Ruling], wall: Wall) {
        let decided = &mut *self.decided.lock();
        for alike in decisions.chunk_by(|a, b| Arc::ptr_eq(&a.fate, &b.fate)) {
            let (fate, count) = (&alike[0].fate, alike.len() as u64);
            let Some(verdict) = fate.verdict() else { continue };
            let mut key = (fate.app.clone(), verdict.rule.clone());
            if decided.series.len() >= MAX_SERIES && !decided.series.contains_key(&key) {
                key.0 = Some(Name::new(OTHER_APPS));
            }
            decided.series.entry(key).or_default().add(verdict.reason, count);
            fate.closed_by().into_iter().for_each(|closed_by| decided.closed_by[closed_by as usize] += count);
            decided.course.decided(fate.app.as_ref(), verdict, count, wall);
        }
        decisions.iter().for_each(|decision| decided.trace_records.add(decision));
        decided.list(decisions, wall);
    }
}

impl Tallies {
    /// Among the recent ones.
    pub fn list(&mut self, decisions: &[Ruling], wall: Wall) {
        let latest = &decisions[decisions.len().saturating_sub(RECENT)..];
        self.recent.drain(..(self.recent.len() + latest.len()).saturating_sub(RECENT));
        self.recent.extend(latest.iter().map(|decision| (wall, decision.clone())));
    }
}
