//! Scores: their history, how sure their means are, and whether they have fallen.
//!
//! [`Quality::decided`] hears of each decision, and [`Quality::take`] of each score. Both end in sums, which
//! [`Quality::next_rows`] and the alarm read. It reads no clock and does no I/O.

mod alarm;
mod app;
mod awaited;
mod bins;
mod bucket;
mod chosen;
mod compare;
mod digest;
mod door;
mod entry;
mod index;
mod interval;
mod query;
mod read;
mod rows;
mod sums;
mod suspect;
#[cfg(test)]
mod tests;
mod totals;
mod upkeep;
mod vocabulary;
mod watch;
mod zone;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use alarm::Fall;
pub use app::{Edges, Inherited, TallyKey, Watch};
pub use awaited::Awaited;
pub use bins::Bin;
pub use bucket::Bucket;
pub use chosen::{Chosen, Grade};
pub use compare::{Comparison, Overlap};
pub use digest::Holdings;
pub use door::{Outcome, Reading, Score, Waiting};
pub use entry::{HistoryCursor, HistoryEntry, SeriesHistory};
pub use interval::Difference;
pub use query::{BadQuery, DEFAULT_SINCE, Query};
pub use rows::Row;
pub use sums::{Cluster, Sums, Traffic};
pub use totals::{Total, TotalKey};
pub use watch::Alarm;

use self::app::AppHistory;
use self::bucket::hour_at;
use self::door::{WAITING_BYTES, WaitingKey};
use self::entry::News;
use self::index::{Clusters, Index};
use self::totals::Totals;
use self::upkeep::{Allowance, Rounds, Shortage};
use self::zone::Zone;
use crate::config::{Scores, Settings};
use crate::name::{Labels, Name};
use crate::otlp::scan::{SpanId, TraceId};
use crate::sampling::account::RecordId;
use crate::time::{self, Millis, SECOND};

/// Clocks differ between replicas, so a record that is this near to being sealed may have been.
const CLOCK_DOUBT: Millis = 10 * SECOND;
/// No real rate is this low, and the squares of such weights stay finite.
const MAX_WEIGHT: f64 = 1e12;

pub struct Quality {
    /// In a fleet, whether more of what the others have said is still to be heard.
    pub is_catching_up: bool,
    config: Arc<Scores>,
    zone: Zone,
    /// How long a judge is given before a record counts as unanswered.
    settle: Millis,
    room: Allowance,
    /// Names this process's tallies.
    process: u64,
    apps: BTreeMap<Name, AppHistory>,
    index: Index,
    clusters: Clusters,
    serial: u32,
    open_bytes: usize,
    sealed_bytes: usize,
    waiting: BTreeMap<WaitingKey, Waiting>,
    next_overdue: Millis,
    news: News,
    grown_tallies: BTreeSet<(Name, TallyKey)>,
    round: Rounds,
    shortage: Shortage,
    shortage_yesterday: Shortage,
    outcomes: [u64; Outcome::FINAL.len()],
    totals: Totals,
    risen: Vec<Alarm>,
}

/// A record that this process has decided.
#[derive(Debug, Clone)]
pub struct DecidedRecord<'a> {
    pub id: RecordId,
    pub tenant: u32,
    pub trace: TraceId,
    pub root: SpanId,
    pub app: &'a Name,
    pub labels: &'a Labels,
    /// The same for the records of one conversation or trace.
    pub cluster: u64,
    pub rate: f64,
    /// How many requests it stood for on arrival: more than one behind another sampler.
    pub requests: f64,
    pub lot: Lot,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lot {
    Chosen,
    NotSampled,
    /// It passed sampling, and a hard limit refused it.
    Cut,
}

impl DecidedRecord<'_> {
    fn weight(&self) -> f64 {
        (self.requests / self.rate).min(MAX_WEIGHT)
    }

    fn chosen(&self, labels: Labels, at: Millis, hour: bucket::Hour) -> Chosen {
        let Self { id, tenant, trace, root, cluster, .. } = *self;
        Chosen { id, tenant, trace, root, at, hour, labels, weight: self.weight(), cluster, grades: Vec::new() }
    }
}

impl Quality {
    /// Open records may take `room` bytes, and sealed sums as much again. `process` must be new with each start.
    pub fn new(settings: &Settings, room: usize, process: u64) -> Self {
        Self {
            is_catching_up: false,
            config: Arc::new(settings.scores.clone()),
            zone: Zone(settings.sampling.calendar.clone()),
            settle: time::millis(settings.sampling.cost_settle),
            room: Allowance { open: room / 4 * 3, sealed: room, waiting: room / 8 },
            process,
            apps: BTreeMap::new(),
            index: Index::default(),
            clusters: Clusters::new(room / 8),
            serial: 0,
            open_bytes: 0,
            sealed_bytes: 0,
            waiting: BTreeMap::new(),
            next_overdue: 0,
            news: News::default(),
            grown_tallies: BTreeSet::new(),
            round: Rounds::default(),
            shortage: Shortage::default(),
            shortage_yesterday: Shortage::default(),
            outcomes: Default::default(),
            totals: Totals::default(),
            risen: Vec::new(),
        }
    }

    pub fn reload(&mut self, settings: &Settings) {
        self.config = Arc::new(settings.scores.clone());
        self.zone = Zone(settings.sampling.calendar.clone());
        self.settle = time::millis(settings.sampling.cost_settle);
        self.apps.values_mut().flat_map(|app| app.series.values_mut()).for_each(|series| series.is_stale = true);
    }

    pub fn config(&self) -> &Scores {
        &self.config
    }

    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    pub fn is_empty(&self) -> bool {
        self.apps.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.open_bytes + self.sealed_bytes + self.clusters.bytes() + self.waiting.len() * WAITING_BYTES
    }

    /// Every change to an app goes through here, which keeps the count of bytes true.
    fn edit<T>(&mut self, name: &Name, change: impl FnOnce(&mut AppHistory) -> T) -> T {
        let (app, before) = match self.apps.get_mut(name) {
            Some(app) => {
                let before = (app.open_bytes(), app.sealed_bytes());
                (app, before)
            }
            None => (self.apps.entry(name.clone()).or_default(), (0, 0)),
        };
        let result = change(app);
        let after = if app.is_empty() { (0, 0) } else { (app.open_bytes(), app.sealed_bytes()) };
        if app.is_empty() {
            self.apps.remove(name);
        }
        self.open_bytes = self.open_bytes + after.0 - before.0;
        self.sealed_bytes = self.sealed_bytes + after.1 - before.1;
        result
    }

    pub fn decided(&mut self, records: &[DecidedRecord<'_>], now: Millis) {
        let (hour, process, zone) = (hour_at(now, &self.zone), self.process, self.zone.clone());
        for alike in records.chunk_by(|a, b| a.app == b.app && a.labels == b.labels) {
            let (name, mut traffic) = (alike[0].app, Traffic::default());
            // A rate of 0 leaves a record out of what the scores speak for.
            for record in alike.iter().filter(|record| record.rate > 0.0) {
                traffic.requests += record.requests;
                traffic.squared_weights += record.requests * record.weight().powi(2);
                traffic.cut += if record.lot == Lot::Cut { record.weight() } else { 0.0 };
            }
            let (key, at) = self.edit(name, |app| {
                let key = TallyKey { hour, labels: app.vocabulary.admit(alike[0].labels), process };
                if hour < app.edges.tallies {
                    app.seal_traffic(hour, &key.labels, traffic, &zone);
                } else if traffic.requests > 0.0 {
                    *app.tallies.entry(key.clone()).or_default() += traffic;
                }
                (key, now.max(app.edges.records))
            });
            for record in alike {
                match record.lot {
                    Lot::Chosen => self.choose(name, record.chosen(key.labels.clone(), at, hour)),
                    Lot::NotSampled | Lot::Cut => self.dismiss_waiting(record.id),
                }
            }
            if self.news.is_read() {
                self.grown_tallies.insert((name.clone(), key));
            }
        }
        self.make_room();
    }

    fn choose(&mut self, app: &Name, record: Chosen) {
        let (id, trace, at) = (record.id, record.trace, record.at);
        if self.merge_record(app, &record) {
            self.news.add(|| HistoryEntry::Chosen { app: app.clone(), record });
        }
        self.admit_waiting(id, trace, at);
    }

    /// Gives a record that was chosen for a caller what its spans have said since.
    pub fn describe(&mut self, record: &DecidedRecord<'_>) {
        let known = self.named(record.id).find(|(_, known)| known.id == record.id && known.tenant == record.tenant);
        if let Some((at, hour, weight)) = known.map(|(_, known)| (known.at, known.hour, known.weight)) {
            let labels = self.edit(record.app, |app| app.vocabulary.admit(record.labels));
            self.choose(record.app, Chosen { weight, ..record.chosen(labels, at, hour) });
        }
    }

    /// Learns of a record that a release with no history chose at `at`, unless it may have been sealed already.
    pub fn adopt(&mut self, record: &DecidedRecord<'_>, at: Millis) {
        if self.apps.get(record.app).is_none_or(|app| at >= app.edges.records + CLOCK_DOUBT) {
            self.choose(record.app, record.chosen(Labels::default(), at, hour_at(at, &self.zone)));
            self.make_room();
        }
    }

    /// Takes over one day's sums from a release that kept no history. They count in the hour of `at`.
    pub fn inherit(&mut self, app: Name, metric: Name, sums: Sums, at: Millis) {
        let bin = Bin { period: Bucket::Hour(hour_at(at, &self.zone)), labels: Labels::default(), value: sums };
        // The scores themselves are gone, but they reached at least this far from their mean.
        let spread = (sums.squares_about(sums.mean()) / sums.bb).sqrt();
        let is_within_default = (0.0..=1.0).contains(&sums.mean());
        let seen = if is_within_default { (0.0, 1.0) } else { (sums.mean() - spread, sums.mean() + spread) };
        let history = Box::new(SeriesHistory { bins: Vec::new(), seen, inherited: Some(Inherited { at, bin }) });
        let entry = HistoryEntry::Series { app, edges: Edges::default(), metric, history };
        self.apply(&entry);
        self.news.add(|| entry);
    }
}
