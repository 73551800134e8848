//! The history of scores, as the journal and a fleet's ledger hold it.

use prost::{Message, Oneof};

use super::labels::LabelSetMessage;
use crate::name::{Labels, Name};
use crate::quality::{self, Bucket, Cluster, HistoryEntry, Reading};
use crate::sampling::account::RecordId;

/// Entries as they go on a ledger's stream.
#[derive(Message)]
struct BatchMessage {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<HistoryMessage>,
}

#[derive(Clone, PartialEq, Message)]
pub struct HistoryMessage {
    #[prost(string, tag = "1")]
    app: String,
    #[prost(string, tag = "2")]
    metric: String,
    #[prost(message, optional, tag = "3")]
    edges: Option<EdgesMessage>,
    /// Bins and records name these by their place.
    #[prost(message, repeated, tag = "4")]
    label_sets: Vec<LabelSetMessage>,
    #[prost(oneof = "HistoryKind", tags = "8, 9, 10, 11, 12, 13, 14, 15")]
    kind: Option<HistoryKind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum HistoryKind {
    #[prost(message, tag = "8")]
    Chosen(ChosenMessage),
    #[prost(message, tag = "9")]
    Tally(TallyMessage),
    #[prost(message, tag = "10")]
    Sealed(()),
    #[prost(message, tag = "11")]
    Series(SeriesMessage),
    #[prost(message, tag = "12")]
    Traffic(SeriesMessage),
    #[prost(message, tag = "13")]
    Watch(WatchMessage),
    #[prost(message, tag = "14")]
    Waits(WaitingMessage),
    #[prost(message, tag = "15")]
    Waited(WaitingMessage),
}

#[derive(Clone, PartialEq, Message)]
struct EdgesMessage {
    #[prost(uint64, tag = "1")]
    records: u64,
    #[prost(uint32, tag = "2")]
    tallies: u32,
    #[prost(uint32, tag = "3")]
    hours: u32,
    #[prost(uint32, tag = "4")]
    days: u32,
}

#[derive(Clone, PartialEq, Message)]
struct ChosenMessage {
    #[prost(bytes, tag = "1")]
    id: Vec<u8>,
    #[prost(fixed32, tag = "2")]
    tenant: u32,
    /// Empty where it is the id.
    #[prost(bytes, tag = "3")]
    trace: Vec<u8>,
    #[prost(fixed64, tag = "4")]
    root: u64,
    #[prost(uint64, tag = "5")]
    at: u64,
    #[prost(uint32, tag = "6")]
    hour: u32,
    #[prost(double, tag = "7")]
    weight: f64,
    #[prost(fixed64, tag = "8")]
    cluster: u64,
    #[prost(message, repeated, tag = "9")]
    grades: Vec<GradeMessage>,
}

#[derive(Clone, PartialEq, Message)]
struct GradeMessage {
    #[prost(string, tag = "1")]
    metric: String,
    #[prost(double, tag = "2")]
    value: f64,
    #[prost(uint64, tag = "3")]
    at: u64,
}

#[derive(Clone, PartialEq, Message)]
struct TallyMessage {
    #[prost(fixed64, tag = "1")]
    process: u64,
    #[prost(message, optional, tag = "2")]
    bin: Option<BinMessage>,
}

#[derive(Clone, PartialEq, Message)]
struct SeriesMessage {
    #[prost(message, repeated, tag = "1")]
    bins: Vec<BinMessage>,
    #[prost(double, tag = "2")]
    lowest: f64,
    #[prost(double, tag = "3")]
    highest: f64,
    #[prost(message, optional, tag = "4")]
    inherited: Option<BinMessage>,
    #[prost(uint64, tag = "5")]
    inherited_at: u64,
}

#[derive(Clone, PartialEq, Message)]
struct BinMessage {
    #[prost(uint32, tag = "1")]
    period: u32,
    #[prost(bool, tag = "2")]
    is_day: bool,
    #[prost(uint32, tag = "3")]
    label_set: u32,
    /// In the order of [`Figures::figures`]. New ones go at the end.
    #[prost(double, repeated, tag = "4")]
    figures: Vec<f64>,
}

#[derive(Clone, PartialEq, Message)]
struct WatchMessage {
    #[prost(uint64, tag = "1")]
    quiet_from: u64,
    #[prost(uint64, optional, tag = "2")]
    at: Option<u64>,
    #[prost(uint64, tag = "3")]
    since: u64,
    #[prost(double, tag = "4")]
    baseline: f64,
}

#[derive(Clone, PartialEq, Message)]
struct WaitingMessage {
    #[prost(bytes, tag = "1")]
    record: Vec<u8>,
    #[prost(fixed32, tag = "2")]
    tenant: u32,
    #[prost(fixed64, optional, tag = "3")]
    span: Option<u64>,
    #[prost(double, tag = "4")]
    value: f64,
    #[prost(uint64, tag = "5")]
    until: u64,
}

trait Figures: Sized {
    fn figures(&self) -> Vec<f64>;
    fn of(figures: &[f64]) -> Option<Self>;
}

impl Figures for quality::Sums {
    fn figures(&self) -> Vec<f64> {
        vec![self.count as f64, self.weight, self.total, self.aa, self.ab, self.bb]
    }

    fn of(figures: &[f64]) -> Option<Self> {
        let &[count, weight, total, aa, ab, bb] = figures.first_chunk()?;
        (weight > 0.0).then_some(Self { count: count as i64, weight, total, aa, ab, bb })
    }
}

impl Figures for quality::Traffic {
    fn figures(&self) -> Vec<f64> {
        vec![self.requests, self.squared_weights, self.cut, self.chosen, self.scored]
    }

    fn of(figures: &[f64]) -> Option<Self> {
        let &[requests, squared_weights, cut, chosen, scored] = figures.first_chunk()?;
        Some(Self { requests, squared_weights, cut, chosen, scored })
    }
}

/// The label sets of one entry.
#[derive(Default)]
struct Sets(Vec<Labels>);

impl Sets {
    fn place(&mut self, labels: &Labels) -> u32 {
        // Neighbouring bins have the sets that were added last.
        let known = self.0.iter().rposition(|known| known == labels);
        known.unwrap_or_else(|| {
            self.0.push(labels.clone());
            self.0.len() - 1
        }) as u32
    }

    fn write(&mut self, bin: &quality::Bin<impl Figures>) -> BinMessage {
        let (Bucket::Day(period) | Bucket::Hour(period)) = bin.period;
        let is_day = matches!(bin.period, Bucket::Day(_));
        BinMessage { period, is_day, label_set: self.place(&bin.labels), figures: bin.value.figures() }
    }

    fn read<T: Figures>(&self, bin: &BinMessage) -> Option<quality::Bin<T>> {
        Some(quality::Bin {
            period: if bin.is_day { Bucket::Day(bin.period) } else { Bucket::Hour(bin.period) },
            labels: self.0.get(bin.label_set as usize)?.clone(),
            value: T::of(&bin.figures).filter(|_| bin.figures.iter().all(|figure| figure.is_finite()))?,
        })
    }

    fn read_all<T: Figures>(&self, bins: &[BinMessage]) -> Option<Vec<quality::Bin<T>>> {
        bins.iter().map(|bin| self.read(bin)).collect()
    }
}

impl From<&quality::Chosen> for ChosenMessage {
    fn from(record: &quality::Chosen) -> Self {
        let grade = |grade: &quality::Grade| GradeMessage {
            metric: grade.metric.to_string(),
            value: grade.value,
            at: grade.at,
        };
        Self {
            id: record.id.0.into(),
            tenant: record.tenant,
            trace: if record.trace == record.id.0 { Vec::new() } else { record.trace.into() },
            root: u64::from_be_bytes(record.root),
            at: record.at,
            hour: record.hour,
            weight: record.weight,
            cluster: record.cluster,
            grades: record.grades.iter().map(grade).collect(),
        }
    }
}

impl ChosenMessage {
    fn read(self, labels: Labels) -> Option<quality::Chosen> {
        let id = self.id.try_into().ok()?;
        let grade = |GradeMessage { metric, value, at }| {
            value.is_finite().then(|| quality::Grade {
                metric: Name::new(&metric),
                value,
                at,
                before: Cluster::default(),
            })
        };
        Some(quality::Chosen {
            id: RecordId(id),
            tenant: self.tenant,
            trace: self.trace.try_into().unwrap_or(id),
            root: self.root.to_be_bytes(),
            at: self.at,
            hour: self.hour,
            labels,
            weight: Some(self.weight).filter(|weight| weight.is_finite() && *weight >= 0.0)?,
            cluster: self.cluster,
            grades: self.grades.into_iter().map(grade).collect::<Option<_>>()?,
        })
    }
}

impl From<&HistoryEntry> for HistoryMessage {
    fn from(entry: &HistoryEntry) -> Self {
        let mut sets = Sets::default();
        let (app, metric, edges, kind) = match entry {
            HistoryEntry::Chosen { app, record } => {
                sets.place(&record.labels);
                (Some(app), None, None, HistoryKind::Chosen(record.into()))
            }
            HistoryEntry::Tally { app, key, traffic } => {
                let bin = quality::Bin { period: Bucket::Hour(key.hour), labels: key.labels.clone(), value: *traffic };
                (
                    Some(app),
                    None,
                    None,
                    HistoryKind::Tally(TallyMessage { process: key.process, bin: Some(sets.write(&bin)) }),
                )
            }
            HistoryEntry::Sealed { app, edges } => (Some(app), None, Some(edges), HistoryKind::Sealed(())),
            HistoryEntry::Series { app, edges, metric, history } => {
                let series = SeriesMessage {
                    bins: history.bins.iter().map(|bin| sets.write(bin)).collect(),
                    lowest: history.seen.0,
                    highest: history.seen.1,
                    inherited: history.inherited.as_ref().map(|old| sets.write(&old.bin)),
                    inherited_at: history.inherited.as_ref().map_or(0, |old| old.at),
                };
                (Some(app), Some(metric), Some(edges), HistoryKind::Series(series))
            }
            HistoryEntry::Traffic { app, edges, bins } => {
                let bins = bins.iter().map(|bin| sets.write(bin)).collect();
                (Some(app), None, Some(edges), HistoryKind::Traffic(SeriesMessage { bins, ..SeriesMessage::default() }))
            }
            HistoryEntry::Watch { app, metric, watch: quality::Watch { fall, quiet_from } } => {
                let (since, baseline) = fall.map(|fall| (fall.since, fall.baseline)).unwrap_or_default();
                let watch = WatchMessage { quiet_from: *quiet_from, at: fall.map(|fall| fall.at), since, baseline };
                (Some(app), Some(metric), None, HistoryKind::Watch(watch))
            }
            HistoryEntry::Waits(quality::Waiting { score, until }) => {
                let waiting = WaitingMessage {
                    record: score.record.0.into(),
                    tenant: score.tenant,
                    span: score.span.map(u64::from_be_bytes),
                    value: if let Reading::Number(value) = score.reading { value } else { f64::NAN },
                    until: *until,
                };
                (None, Some(&score.metric), None, HistoryKind::Waits(waiting))
            }
            HistoryEntry::Waited { record, tenant, metric } => {
                let waiting = WaitingMessage { record: record.0.into(), tenant: *tenant, ..WaitingMessage::default() };
                (None, Some(metric), None, HistoryKind::Waited(waiting))
            }
        };
        Self {
            app: app.map(|app| app.to_string()).unwrap_or_default(),
            metric: metric.map(|metric| metric.to_string()).unwrap_or_default(),
            edges: edges.map(|&quality::Edges { records, tallies, hours, days }| EdgesMessage {
                records,
                tallies,
                hours,
                days,
            }),
            label_sets: sets.0.iter().map(Into::into).collect(),
            kind: Some(kind),
        }
    }
}

impl HistoryMessage {
    /// `None` for a kind that a later release added, or for one that makes no sense.
    pub fn read(self) -> Option<HistoryEntry> {
        let (app, metric) = (Name::new(&self.app), Name::new(&self.metric));
        let EdgesMessage { records, tallies, hours, days } = self.edges.unwrap_or_default();
        let edges = quality::Edges { records, tallies, hours, days };
        let sets = Sets(self.label_sets.iter().map(Into::into).collect());
        Some(match self.kind? {
            HistoryKind::Chosen(record) => {
                HistoryEntry::Chosen { app, record: record.read(sets.0.into_iter().next()?)? }
            }
            HistoryKind::Tally(TallyMessage { process, bin }) => {
                let (hour, bin) = (bin.as_ref()?.period, sets.read(bin.as_ref()?)?);
                HistoryEntry::Tally {
                    app,
                    key: quality::TallyKey { hour, labels: bin.labels, process },
                    traffic: bin.value,
                }
            }
            HistoryKind::Sealed(()) => HistoryEntry::Sealed { app, edges },
            HistoryKind::Series(series) => {
                let inherited = series.inherited.and_then(|bin| sets.read(&bin));
                let history = Box::new(quality::SeriesHistory {
                    bins: sets.read_all(&series.bins)?,
                    seen: (series.lowest, series.highest),
                    inherited: inherited.map(|bin| quality::Inherited { at: series.inherited_at, bin }),
                });
                HistoryEntry::Series { app, edges, metric, history }
            }
            HistoryKind::Traffic(series) => HistoryEntry::Traffic { app, edges, bins: sets.read_all(&series.bins)? },
            HistoryKind::Watch(WatchMessage { quiet_from, at, since, baseline }) => {
                let fall = at.map(|at| quality::Fall { at, since, baseline });
                HistoryEntry::Watch { app, metric, watch: quality::Watch { fall, quiet_from } }
            }
            HistoryKind::Waits(WaitingMessage { record, tenant, span, value, until }) => {
                let (record, span) = (RecordId(record.try_into().ok()?), span.map(u64::to_be_bytes));
                let score = quality::Score { record, tenant, span, metric, reading: Reading::Number(value) };
                HistoryEntry::Waits(quality::Waiting { score, until })
            }
            HistoryKind::Waited(WaitingMessage { record, tenant, .. }) => {
                HistoryEntry::Waited { record: RecordId(record.try_into().ok()?), tenant, metric }
            }
        })
    }
}

pub fn write_batch(entries: &[HistoryEntry]) -> Vec<u8> {
    BatchMessage { entries: entries.iter().map(HistoryMessage::from).collect() }.encode_to_vec()
}

pub fn read_batch(bytes: &[u8]) -> Option<Vec<HistoryEntry>> {
    Some(BatchMessage::decode(bytes).ok()?.entries.into_iter().filter_map(HistoryMessage::read).collect())
}
