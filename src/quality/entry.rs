//! The history as entries, for the journal and for a fleet's ledger.
//!
//! Taking an entry twice changes nothing, and none needs another to come first. So a change, a checkpoint and another
//! replica's whole history are all taken in the same way, and no score can count twice.

use std::ops::Bound::{Excluded, Unbounded};

use super::Quality;
use super::app::{AppHistory, Edges, Inherited, TallyKey, Watch};
use super::bins::Bin;
use super::chosen::{Chosen, Grade, Slot};
use super::door::Waiting;
use super::index::Whereabouts;
use super::sums::{Additive, Sums, Traffic};
use super::zone::Zone;
use crate::name::Name;
use crate::sampling::account::RecordId;

/// How many open records are restated at a time.
const SLICE: usize = 1024;
/// Past this many, the ledger is told everything afresh when it is back.
const MAX_UNTOLD: usize = 20_000;

#[derive(Debug, Clone, PartialEq)]
pub enum HistoryEntry {
    /// An open record, with some of its scores.
    Chosen {
        app: Name,
        record: Chosen,
    },
    Tally {
        app: Name,
        key: TallyKey,
        traffic: Traffic,
    },
    Sealed {
        app: Name,
        edges: Edges,
    },
    Series {
        app: Name,
        edges: Edges,
        metric: Name,
        history: Box<SeriesHistory>,
    },
    Traffic {
        app: Name,
        edges: Edges,
        bins: Vec<Bin<Traffic>>,
    },
    Watch {
        app: Name,
        metric: Name,
        watch: Watch,
    },
    /// A score whose record is not yet decided. It stays with the replica that took it.
    Waits(Waiting),
    Waited {
        record: RecordId,
        tenant: u32,
        metric: Name,
    },
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct SeriesHistory {
    pub bins: Vec<Bin<Sums>>,
    pub seen: (f64, f64),
    pub inherited: Option<Inherited>,
}

impl HistoryEntry {
    /// About how many plain entries it is worth.
    pub fn size(&self) -> usize {
        match self {
            Self::Series { history, .. } => 1 + history.bins.len(),
            Self::Traffic { bins, .. } => 1 + bins.len(),
            _ => 1,
        }
    }

    /// Each replica seals by its own clock and its own memory.
    pub fn is_for_peers(&self) -> bool {
        !matches!(self, Self::Sealed { .. } | Self::Waits(_) | Self::Waited { .. })
    }
}

/// Changes that the journal and the ledger have yet to take; `None` where there is no such reader.
#[derive(Default)]
pub(super) struct News {
    unstored: Option<Vec<HistoryEntry>>,
    untold: Option<Vec<HistoryEntry>>,
    overflowed: bool,
}

impl News {
    pub fn is_read(&self) -> bool {
        self.unstored.is_some() || self.untold.is_some()
    }

    pub fn add(&mut self, entry: impl FnOnce() -> HistoryEntry) {
        if !self.is_read() {
            return;
        }
        let entry = entry();
        if let Some(untold) = self.untold.as_mut().filter(|_| entry.is_for_peers()) {
            if untold.len() >= MAX_UNTOLD {
                (*untold, self.overflowed) = (Vec::new(), true);
            }
            untold.push(entry.clone());
        }
        if let Some(unstored) = &mut self.unstored {
            unstored.push(entry);
        }
    }
}

/// How far a restatement has come. Other changes may be made between its slices.
#[derive(Debug, Clone, Default)]
pub struct HistoryCursor {
    app: Option<Name>,
    next: Section,
}

/// Records come before sealed sums, so that one which is sealed meanwhile is in the sums.
#[derive(Debug, Clone, Default)]
enum Section {
    #[default]
    NextApp,
    Records(Option<Slot>),
    Series(Option<Name>),
    Done,
}

impl Quality {
    /// From now on, changes are kept for [`Self::take_unstored`].
    pub fn start_storing(&mut self) {
        self.news.unstored.get_or_insert_default();
    }

    pub fn take_unstored(&mut self) -> Vec<HistoryEntry> {
        self.publish_tallies();
        self.news.unstored.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Changes for the other replicas, with whether some were dropped. They are kept from the first call on.
    pub fn take_untold(&mut self) -> (Vec<HistoryEntry>, bool) {
        self.publish_tallies();
        (self.news.untold.replace(Vec::new()).unwrap_or_default(), std::mem::take(&mut self.news.overflowed))
    }

    fn publish_tallies(&mut self) {
        for (app, key) in std::mem::take(&mut self.grown_tallies) {
            if let Some(&traffic) = self.apps.get(&app).and_then(|app| app.tallies.get(&key)) {
                self.news.add(|| HistoryEntry::Tally { app, key, traffic });
            }
        }
    }

    /// Takes in what another replica has said. What is news is stored here too.
    pub fn hear(&mut self, entry: HistoryEntry) {
        if self.apply(&entry)
            && let Some(unstored) = &mut self.news.unstored
        {
            unstored.push(entry.clone());
        }
        if let HistoryEntry::Chosen { record, .. } = &entry {
            self.admit_waiting(record.id, record.trace, record.at);
        }
        self.make_room();
    }

    /// Returns whether the entry changed anything.
    pub fn apply(&mut self, entry: &HistoryEntry) -> bool {
        match entry {
            HistoryEntry::Chosen { app, record } => self.merge_record(app, record),
            HistoryEntry::Tally { app, key, traffic } => self.edit(app, |app| {
                key.hour >= app.edges.tallies && {
                    let key = TallyKey { labels: app.vocabulary.share(&key.labels), ..*key };
                    let tally = app.tallies.entry(key).or_default();
                    std::mem::replace(tally, tally.fuller(*traffic)) != *tally
                }
            }),
            HistoryEntry::Sealed { app, edges } => self.advance(app, *edges, |_, _| false),
            HistoryEntry::Series { app, edges, metric, history } => {
                self.advance(app, *edges, |app, zone| history.merge_into(app, metric, zone))
            }
            HistoryEntry::Traffic { app, edges, bins } => self.advance(app, *edges, |app, zone| {
                let bins = app.aligned(bins, zone);
                app.sealed_traffic.merge(&bins)
            }),
            HistoryEntry::Watch { app, metric, watch } => {
                let series = self.apps.get_mut(app).and_then(|app| app.series.get_mut(metric));
                series.is_some_and(|series| series.watch.merge(watch))
            }
            HistoryEntry::Waits(waiting) => self.waiting.insert(waiting.key(), waiting.clone()).is_none(),
            HistoryEntry::Waited { record, tenant, metric } => {
                self.waiting.remove(&(*record, *tenant, metric.clone())).is_some()
            }
        }
    }

    pub(super) fn merge_record(&mut self, app: &Name, theirs: &Chosen) -> bool {
        let is_same = |(_, ours): &(&Whereabouts, &Chosen)| ours.id == theirs.id && ours.tenant == theirs.tenant;
        let known = self.named(theirs.id).find(is_same).map(|(place, ours)| (place.clone(), theirs.outranks(ours)));
        let is_open = self.apps.get(app).is_none_or(|app| theirs.at >= app.edges.records);
        let (place, mut changed) = match known {
            None if !is_open => return false,
            None => (self.open(app, theirs.with_grades(Vec::new())), true),
            Some((place, true)) if is_open => {
                let Some(ours) = self.edit(&place.app, |app| app.remove(place.slot)) else { return false };
                self.index.remove(&ours, &place);
                (self.open(app, theirs.with_grades(ours.grades)), true)
            }
            Some((place, _)) => (place, false),
        };
        for grade in &theirs.grades {
            changed |= self.grade(&place, grade.clone());
        }
        changed
    }

    fn open(&mut self, app: &Name, mut record: Chosen) -> Whereabouts {
        self.serial = self.serial.wrapping_add(1);
        let app = self.apps.get_key_value(app).map_or(app, |(known, _)| known).clone();
        let place = Whereabouts { app, slot: (record.at, self.serial) };
        self.index.add(&record, place.clone());
        self.edit(&place.app, |app| {
            record.labels = app.vocabulary.share(&record.labels);
            app.insert(place.slot, record);
        });
        place
    }

    /// Returns whether the grade now stands.
    pub(super) fn grade(&mut self, place: &Whereabouts, mut grade: Grade) -> bool {
        let Some(record) = self.apps.get(&place.app).and_then(|app| app.records.get(&place.slot)) else { return false };
        let (cluster, weight) = ((&place.app, &grade.metric, record.cluster), record.weight);
        grade.before = match record.grade(&grade.metric) {
            None => self.clusters.add(cluster, weight * grade.value, weight),
            Some(ours) if grade.outranks(ours) => {
                self.clusters.add(cluster, weight * (grade.value - ours.value), 0.0);
                ours.before
            }
            Some(_) => return false,
        };
        self.edit(&place.app, |app| app.grade(place.slot, grade));
        true
    }

    /// The next slice of all that is known, or `None` at the end.
    pub fn restate(&self, cursor: &mut HistoryCursor) -> Option<Vec<HistoryEntry>> {
        let current = cursor.app.as_ref().and_then(|app| self.apps.get_key_value(app));
        let (entries, next) = match (&cursor.next, current) {
            (Section::Done, _) => return None,
            (Section::NextApp, _) | (_, None) => {
                let later = self.apps.range::<Name, _>((cursor.app.as_ref().map_or(Unbounded, Excluded), Unbounded));
                cursor.app = later.map(|(app, _)| app.clone()).next();
                match cursor.app {
                    Some(_) => (Vec::new(), Section::Records(None)),
                    None => (self.waiting.values().cloned().map(HistoryEntry::Waits).collect(), Section::Done),
                }
            }
            (Section::Records(after), Some((name, app))) => {
                let slice = || app.records.range((after.map_or(Unbounded, Excluded), Unbounded)).take(SLICE);
                let mut entries = Vec::from_iter(
                    slice().map(|(_, record)| HistoryEntry::Chosen { app: name.clone(), record: record.clone() }),
                );
                if entries.len() == SLICE {
                    (entries, Section::Records(slice().last().map(|(slot, _)| *slot)))
                } else {
                    let tallies = app.tallies.iter().map(|(key, traffic)| (name.clone(), key.clone(), *traffic));
                    entries.extend(tallies.map(|(app, key, traffic)| HistoryEntry::Tally { app, key, traffic }));
                    (entries, Section::Series(None))
                }
            }
            (Section::Series(after), Some((name, app))) => {
                let mut later = app.series.range::<Name, _>((after.as_ref().map_or(Unbounded, Excluded), Unbounded));
                let (edges, bins) = (app.edges, app.sealed_traffic.all());
                match later.next() {
                    None if app.series.is_empty() => {
                        (vec![HistoryEntry::Sealed { app: name.clone(), edges }], Section::NextApp)
                    }
                    None => (
                        vec![HistoryEntry::Traffic { app: name.clone(), edges, bins: bins.to_vec() }],
                        Section::NextApp,
                    ),
                    Some((metric, series)) => {
                        let (bins, inherited) = (series.sealed.all().to_vec(), series.inherited.clone());
                        let history = Box::new(SeriesHistory { bins, seen: series.seen, inherited });
                        let entries = vec![
                            HistoryEntry::Series { app: name.clone(), edges, metric: metric.clone(), history },
                            HistoryEntry::Watch { app: name.clone(), metric: metric.clone(), watch: series.watch },
                        ];
                        (entries, Section::Series(Some(metric.clone())))
                    }
                }
            }
        };
        cursor.next = next;
        Some(entries)
    }
}

impl SeriesHistory {
    fn merge_into(&self, app: &mut AppHistory, metric: &Name, zone: &Zone) -> bool {
        let bins = app.aligned(&self.bins, zone);
        let series = app.series.entry(metric.clone()).or_default();
        series.see(self.seen);
        let earlier = self.inherited.as_ref().filter(|old| {
            series.inherited.as_ref().is_none_or(|ours| old.at < ours.at) && old.bin.period.day(zone) >= app.edges.days
        });
        series.inherited = earlier.cloned().or(series.inherited.take());
        series.sealed.merge(&bins) || earlier.is_some()
    }
}

impl Watch {
    /// The replica that noticed a fall first, or its end last, is believed. Returns whether that is the other.
    fn merge(&mut self, other: &Self) -> bool {
        let quiet_from = self.quiet_from.max(other.quiet_from);
        let falls = [self.fall, other.fall].into_iter().flatten().filter(|fall| fall.at > quiet_from);
        let merged = Self { fall: falls.min_by_key(|fall| (fall.at, fall.since)), quiet_from };
        std::mem::replace(self, merged) != merged
    }
}
