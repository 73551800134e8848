//! Counts since the process started, and the day's course.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Engine;
use crate::name::Name;
use crate::record::Decision;
use crate::sampling::Counters;
use crate::sampling::book::OTHER_APPS;
use crate::sampling::tally::Spend;
use crate::time::{self, MINUTE, Millis};

/// Pairs of app and rule. Apps that come after this many are counted together, which bounds the metrics' labels.
const MAX_SERIES: usize = 250;
const RECENT: usize = 25;
const PERIOD: Millis = MINUTE;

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
    MetricsPassed,
    MetricsDropped,
    LogsPassed,
    LogsDropped,
    ReloadsApplied,
    ReloadsFailed,
}

pub(super) struct Stats {
    pub started: Millis,
    counts: [AtomicU64; Count::ReloadsFailed as usize + 1],
    pub decided: Mutex<Decided>,
}

#[derive(Default)]
pub(super) struct Decided {
    /// By app, then rule.
    pub series: BTreeMap<(Option<Name>, Option<Name>), Counters>,
    /// Oldest first.
    pub recent: VecDeque<(Millis, Decision)>,
    /// Today's, by their starts.
    pub periods: BTreeMap<Millis, Period>,
}

#[derive(Default)]
pub(super) struct Period {
    pub records: u64,
    pub chosen: u64,
    pub sum_of_rates: f64,
    /// At its end.
    pub spend: Spend,
}

impl Engine {
    /// Returns the count as it was before.
    pub fn count(&self, what: Count, more: u64) -> u64 {
        self.stats.counts[what as usize].fetch_add(more, Relaxed)
    }
}

impl Stats {
    pub fn new(started: Millis) -> Self {
        Self { started, counts: Default::default(), decided: Mutex::default() }
    }

    pub fn get(&self, what: Count) -> u64 {
        self.counts[what as usize].load(Relaxed)
    }

    pub fn decided(&self, decisions: &[Decision], wall: Millis) {
        let decided = &mut *self.decided.lock();
        for alike in decisions.chunk_by(|a, b| Arc::ptr_eq(&a.fate, &b.fate)) {
            let (fate, count) = (&alike[0].fate, alike.len() as u64);
            let Some(verdict) = fate.verdict() else { continue };
            let mut key = (fate.app.clone(), verdict.rule.clone());
            if decided.series.len() >= MAX_SERIES && !decided.series.contains_key(&key) {
                key.0 = Some(Name::new(OTHER_APPS));
            }
            decided.series.entry(key).or_default().add(verdict.reason, count);
            let period = decided.period(wall);
            period.records += count;
            period.chosen += if verdict.is_chosen() { count } else { 0 };
            period.sum_of_rates += verdict.rate * count as f64;
        }
        let latest = &decisions[decisions.len().saturating_sub(RECENT)..];
        decided.recent.drain(..(decided.recent.len() + latest.len()).saturating_sub(RECENT));
        decided.recent.extend(latest.iter().map(|decision| (wall, decision.clone())));
    }

    pub fn note_spend(&self, spend: Spend, wall: Millis) {
        self.decided.lock().period(wall).spend = spend;
    }
}

impl Decided {
    fn period(&mut self, wall: Millis) -> &mut Period {
        let start = wall - wall % PERIOD;
        if !self.periods.contains_key(&start) {
            self.periods.retain(|other, _| time::day_of(*other) == time::day_of(wall));
        }
        let spend = self.periods.last_key_value().map(|(_, last)| last.spend).unwrap_or_default();
        self.periods.entry(start).or_insert_with(|| Period { spend, ..Period::default() })
    }
}
