//! Its journal, which held payload too. A frame's body is sections, each after its length.

use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;

use super::book::{BookV1, ChangeV1};
use super::shared::{self, BASES, KeyV1, MarkV1, MemoV1, RankV1, ReportV1, TOP_KINDS, value};
use crate::calendar::Calendar;
use crate::config::Signal;
use crate::engine::keeper::Entry;
use crate::engine::untold::UntoldEntry;
use crate::format::Unreadable;
use crate::format::ids::name;
use crate::memory::Meter;
use crate::otlp::had::HadBy;
use crate::otlp::origin::{Origin, Origins, Parts};
use crate::otlp::wire::put_bytes;
use crate::record::context::ContextHead;
use crate::record::open::{Head, Identity, LlmWait, Rare};
use crate::record::restate::ShardEntry;
use crate::record::spans::{Counts, Delta};
use crate::record::tops::Top;
use crate::route::held::Held;
use crate::route::item::{Cargo, Item, Parcel};
use crate::route::payload::{Payload, SPAN_FIELD};
use crate::route::queue::QueueEntry;
use crate::sampling::account::RecordId;
use crate::sampling::book::Change;
use crate::sampling::restate::BookEntry;
use crate::sampling::today::{Today, Turn};
use crate::time::{Day, Moment, Steady, Wall, WallFollower};

const SIGNALS: [Signal; 3] = [Signal::Traces, Signal::Metrics, Signal::Logs];

type HeadersV1 = Vec<(String, Vec<u8>)>;

#[derive(Deserialize)]
enum EntryV1<'a> {
    Replica(u64),
    Shard(#[serde(borrow)] ShardEntryV1<'a>),
    Book(Box<BookV1>),
    Change { wall: u64, change: ChangeV1 },
    Queued { exporter: &'a str, id: u64, cargo: CargoV1<'a>, record: Option<[u8; 16]>, essential: bool },
    Finished { exporter: &'a str, ids: Vec<u64> },
    Unshared(ReportV1),
    Shared { count: u64 },
}

#[derive(Deserialize)]
enum ShardEntryV1<'a> {
    Open(Box<HeadV1>, #[serde(borrow)] DeltaV1<'a>),
    Closed(KeyV1),
    Context(ContextHeadV1, #[serde(borrow)] DeltaV1<'a>),
    ContextEnded(KeyV1),
    Memo(MemoV1),
}

#[derive(Deserialize)]
struct HeadV1 {
    key: KeyV1,
    size: u32,
    opened: u64,
    touched: u64,
    draw: f64,
    basis: u8,
    ceiling: f64,
    error: bool,
    llm: bool,
    longest: u64,
    app: Option<String>,
    app_since: u64,
    tops: Vec<TopV1>,
    stated: Option<IdentityV1>,
    rare: Option<RareV1>,
}

#[derive(Deserialize)]
struct TopV1 {
    id: [u8; 8],
    parent: [u8; 8],
    end: u64,
    duration: u64,
    origin: OriginV1,
    app: Option<String>,
    kind: u8,
    has_siblings: bool,
    trace: u8,
}

#[derive(Deserialize)]
struct IdentityV1 {
    id: Box<str>,
    traces: Vec<[u8; 16]>,
    app_version: Option<String>,
    app_id: Option<String>,
}

#[derive(Deserialize)]
struct RareV1 {
    passed_tests: Vec<u32>,
    reports: Vec<(ReportV1, bool)>,
    rival: Option<RankV1>,
}

#[derive(Deserialize)]
struct ContextHeadV1 {
    key: KeyV1,
    opened: u64,
    touched: u64,
    awaited: Vec<[u8; 16]>,
    has_root: bool,
}

#[derive(Deserialize)]
struct DeltaV1<'a> {
    kept: (usize, usize),
    marks: Vec<MarkV1>,
    #[serde(borrow)]
    held: Vec<(OriginV1, &'a [u8], [u8; 8], bool)>,
}

#[derive(Deserialize)]
enum CargoV1<'a> {
    /// They are stamped already.
    Spans(#[serde(borrow)] Vec<(OriginV1, &'a [u8])>),
    Whole {
        signal: u8,
        request: Vec<u8>,
        headers: HeadersV1,
    },
}

/// A section spells out each origin once, and then gives its number.
#[derive(Deserialize)]
enum OriginV1 {
    New { resource: Vec<u8>, scope: Vec<u8>, headers: HeadersV1 },
    Again(u32),
}

pub struct DecoderV1 {
    kept_origins: Origins,
    section_origins: Vec<Origin>,
    /// It stored only the wall time of a change.
    clock: WallFollower,
    /// It did not store the turning of a day.
    day: Day,
}

fn span_payload(span: &[u8]) -> Payload {
    let mut bytes = Vec::with_capacity(span.len() + 6);
    put_bytes(&mut bytes, SPAN_FIELD, span);
    Payload::whole(bytes.into())
}

impl DecoderV1 {
    /// The memory of origins counts on `meter`.
    pub fn new(meter: Meter) -> Self {
        Self { kept_origins: Origins::new(meter), section_origins: Vec::new(), clock: WallFollower::default(), day: 0 }
    }

    pub fn decode(&mut self, mut body: &[u8], mut take: impl FnMut(Entry)) -> Result<(), Unreadable> {
        while let Some((length, rest)) = body.split_first_chunk() {
            let mut section;
            (section, body) = rest.split_at_checked(u64::from_le_bytes(*length) as usize).ok_or(Unreadable)?;
            self.section_origins.clear();
            while !section.is_empty() {
                let entry;
                (entry, section) = postcard::take_from_bytes(section)?;
                self.convert(entry, &mut take)?;
            }
        }
        Ok(())
    }

    fn convert(&mut self, entry: EntryV1<'_>, take: &mut impl FnMut(Entry)) -> Result<(), Unreadable> {
        let entry = match entry {
            EntryV1::Replica(replica) => Entry::Replica(replica),
            EntryV1::Shard(entry) => Entry::Shard(self.shard_entry(entry)?),
            EntryV1::Book(book) => {
                (self.clock, self.day) = (book.clock(), book.today().day);
                let at = Moment { wall: Wall((self.clock.latest - self.clock.ahead_by).0), steady: self.clock.latest };
                book.into_parts().into_iter().for_each(|part| take(Entry::Book(BookEntry::Part { at, part })));
                return Ok(());
            }
            EntryV1::Change { wall, change } => {
                let at = self.clock.follow(Wall(wall));
                let day = at.wall.day();
                if day > self.day || day + 1 < self.day {
                    let turn = if day > self.day { Turn::Midnight } else { Turn::Step };
                    let change = Change::Turn { to: Today::of(day, &Calendar::default()), turn };
                    take(Entry::Book(BookEntry::Change { at, change }));
                    self.day = day;
                }
                Entry::Book(BookEntry::Change { at, change: change.into() })
            }
            EntryV1::Queued { exporter, id, cargo, record, essential } => {
                let item = Item { record: record.map(RecordId), essential, ..Item::of(self.cargo(cargo)?) };
                Entry::Queue { exporter: exporter.into(), entry: QueueEntry::Queued { id, item: Arc::new(item) } }
            }
            EntryV1::Finished { exporter, ids } => {
                Entry::Queue { exporter: exporter.into(), entry: QueueEntry::Finished { ids } }
            }
            EntryV1::Unshared(report) => Entry::Untold(UntoldEntry::Added(report.into())),
            EntryV1::Shared { count } => Entry::Untold(UntoldEntry::Told { count }),
        };
        take(entry);
        Ok(())
    }

    fn shard_entry(&mut self, entry: ShardEntryV1<'_>) -> Result<ShardEntry, Unreadable> {
        Ok(match entry {
            ShardEntryV1::Open(head, spans) => {
                ShardEntry::Open { head: self.head(*head)?.into(), spans: self.delta(spans)? }
            }
            ShardEntryV1::Closed(key) => ShardEntry::Closed { key: key.into() },
            ShardEntryV1::Context(ContextHeadV1 { key, opened, touched, awaited, has_root }, spans) => {
                let awaited = awaited.into_iter().map(RecordId).collect();
                let head = ContextHead {
                    key: key.into(),
                    opened: Steady(opened),
                    touched: Steady(touched),
                    awaited,
                    has_root,
                };
                ShardEntry::Context { head: head.into(), spans: self.delta(spans)? }
            }
            ShardEntryV1::ContextEnded(key) => ShardEntry::ContextEnded { key: key.into() },
            ShardEntryV1::Memo(memo) => ShardEntry::Memo(memo.into()),
        })
    }

    fn head(&mut self, head: HeadV1) -> Result<Head, Unreadable> {
        let mut tops = Vec::new();
        for TopV1 { id, parent, end, duration, origin, app, kind, has_siblings, trace } in head.tops {
            let (origin, app, kind) = (self.origin(origin)?, name(app), value(&TOP_KINDS, kind));
            tops.push(Top { id, parent, end, duration, origin, app, kind, has_siblings, trace });
        }
        let stated = head.stated.map(|IdentityV1 { id, traces, app_version, app_id }| Identity {
            id,
            traces: traces.into(),
            app_version: name(app_version),
            app_id: name(app_id),
        });
        let rare = head.rare.map(|rare| Rare {
            passed_tests: rare.passed_tests,
            reports: rare.reports.into_iter().map(|(report, received_here)| (report.into(), received_here)).collect(),
            rival: rare.rival.map(|(kind, duration, id)| (value(&TOP_KINDS, kind), duration, id)),
            ..Rare::default()
        });
        Ok(Head {
            key: head.key.into(),
            size: head.size,
            opened: Steady(head.opened),
            touched: Steady(head.touched),
            draw: head.draw,
            basis: value(&BASES, head.basis),
            ceiling: head.ceiling,
            error: head.error,
            llm: head.llm,
            longest: head.longest,
            llm_app: name(head.app).map(|app| (app, head.app_since)),
            tops: tops.into(),
            stated: stated.map(Box::new),
            rare: rare.map(Box::new),
            labelling: Default::default(),
            generation: None,
            claimed: false,
            llm_wait: LlmWait::NotBegun,
        })
    }

    fn delta(&mut self, delta: DeltaV1<'_>) -> Result<Delta, Unreadable> {
        let mut held = Vec::new();
        for (origin, span, id, passed) in delta.held {
            let had = if passed { HadBy::Eager } else { HadBy::Nobody };
            held.push(Held::new(self.origin(origin)?, span_payload(span), id).had_by(had));
        }
        Ok(Delta { kept: Counts { marks: delta.kept.0, held: delta.kept.1 }, marks: shared::marks(delta.marks), held })
    }

    fn cargo(&mut self, cargo: CargoV1<'_>) -> Result<Cargo, Unreadable> {
        Ok(match cargo {
            CargoV1::Spans(spans) => {
                let parcel =
                    |(origin, span)| Ok(Parcel { origin: self.origin(origin)?, payload: span_payload(span), spans: 1 });
                Cargo::Spans {
                    parcels: spans.into_iter().map(parcel).collect::<Result<_, Unreadable>>()?,
                    stamping: None,
                }
            }
            CargoV1::Whole { signal, request, headers } => Cargo::Whole {
                signal: value(&SIGNALS, signal),
                request: Payload::whole(Bytes::from(request)),
                headers: headers.into(),
            },
        })
    }

    fn origin(&mut self, origin: OriginV1) -> Result<Origin, Unreadable> {
        let number = match origin {
            OriginV1::New { resource, scope, headers } => {
                let parts = Parts { resource: resource.into(), scope: scope.into(), headers: headers.into() };
                self.section_origins.extend(self.kept_origins.keep(&[parts.into()]));
                self.section_origins.len() - 1
            }
            OriginV1::Again(number) => number as usize,
        };
        self.section_origins.get(number).cloned().ok_or(Unreadable)
    }
}
