//! The body of a journal's frame: entries, each after its length.

use std::sync::Arc;

use prost::{Message, Oneof};

use super::Unreadable;
use super::book::BookMessage;
use super::course::CourseMessage;
use super::decision::{FateMessage, MemoMessage, ReportMessage};
use super::ids::IdMessage;
use super::labels::LabelSets;
use super::payload::{OriginMessage, Reading, Writing};
use super::quality::HistoryMessage;
use super::queue::{FinishedMessage, QueuedMessage};
use super::record::{ContextMessage, KeptMessage, OpenMessage};
use crate::engine::keeper::Entry;
use crate::engine::untold::UntoldEntry;
use crate::memory::Meter;
use crate::otlp::origin::Origins;
use crate::record::restate::ShardEntry;
use crate::route::fate::Fates;
use crate::route::payload::{Address, Blob};
use crate::route::queue::QueueEntry;

/// Payload is not in the journal, so whoever writes an entry says where its blobs go.
pub trait Placer {
    /// Its id, and its address.
    fn place(&mut self, blob: &Arc<Blob>) -> (Address, Address);
}

pub trait Finder {
    /// The same blob for the same id.
    fn find(&mut self, id: Address, address: Address, length: u32) -> Arc<Blob>;
}

#[derive(Clone, PartialEq, Message)]
struct EntryMessage {
    #[prost(oneof = "EntryKind", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 20, 25, 30, 31")]
    kind: Option<EntryKind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum EntryKind {
    /// This and a fate get the frame's next number of their kind.
    #[prost(message, tag = "1")]
    Origin(OriginMessage),
    #[prost(message, tag = "2")]
    Fate(FateMessage),
    #[prost(fixed64, tag = "3")]
    Replica(u64),
    #[prost(message, boxed, tag = "4")]
    Open(Box<OpenMessage>),
    #[prost(message, tag = "5")]
    Closed(IdMessage),
    #[prost(message, tag = "6")]
    Context(ContextMessage),
    #[prost(message, tag = "7")]
    ContextEnded(IdMessage),
    #[prost(message, tag = "8")]
    Memo(MemoMessage),
    #[prost(message, tag = "9")]
    Book(BookMessage),
    #[prost(message, tag = "10")]
    Queued(QueuedMessage),
    #[prost(message, tag = "11")]
    Finished(FinishedMessage),
    #[prost(message, tag = "12")]
    Untold(ReportMessage),
    #[prost(uint64, tag = "13")]
    Told(u64),
    #[prost(message, boxed, tag = "20")]
    History(Box<HistoryMessage>),
    #[prost(message, tag = "25")]
    Course(CourseMessage),
    #[prost(message, boxed, tag = "30")]
    Kept(Box<KeptMessage>),
    #[prost(message, tag = "31")]
    LetGo(IdMessage),
}

pub fn encode(entries: &[Entry], placer: &mut dyn Placer) -> Vec<u8> {
    let (mut frame, mut body) = (Writing::new(placer), Vec::with_capacity(entries.len() * 128));
    for entry in entries {
        let kind = kind_of(entry, &mut frame);
        let origins = frame.new_origins.drain(..).map(EntryKind::Origin);
        for kind in origins.chain(frame.new_fates.drain(..).map(EntryKind::Fate)).chain([kind]) {
            prost::encoding::encode_varint(kind.encoded_len() as u64, &mut body);
            kind.encode(&mut body);
        }
    }
    body
}

fn kind_of(entry: &Entry, frame: &mut Writing<'_>) -> EntryKind {
    match entry {
        Entry::Replica(replica) => EntryKind::Replica(*replica),
        Entry::Shard(ShardEntry::Open { head, spans }) => EntryKind::Open(OpenMessage::of(head, spans, frame).into()),
        Entry::Shard(ShardEntry::Closed { key }) => EntryKind::Closed((*key).into()),
        Entry::Shard(ShardEntry::Context { head, spans }) => EntryKind::Context(ContextMessage::of(head, spans, frame)),
        Entry::Shard(ShardEntry::ContextEnded { key }) => EntryKind::ContextEnded((*key).into()),
        Entry::Shard(ShardEntry::Kept { head, spans, keeping }) => {
            EntryKind::Kept(KeptMessage::of(head, spans, *keeping, frame).into())
        }
        Entry::Shard(ShardEntry::LetGo { key }) => EntryKind::LetGo((*key).into()),
        Entry::Shard(ShardEntry::Memo(memo)) => {
            let mut message = MemoMessage::of(memo);
            message.fate_number = frame.fate(&memo.fate);
            EntryKind::Memo(message)
        }
        Entry::History(entry) => EntryKind::History(Box::new((&**entry).into())),
        Entry::Book(entry) => EntryKind::Book(entry.into()),
        Entry::Queue { exporter, entry: QueueEntry::Queued { id, item } } => {
            EntryKind::Queued(QueuedMessage::of(exporter, *id, item, frame))
        }
        Entry::Queue { exporter, entry: QueueEntry::Finished { ids } } => {
            EntryKind::Finished(FinishedMessage { exporter: exporter.to_string(), ids: ids.clone() })
        }
        Entry::Untold(UntoldEntry::Added(report)) => EntryKind::Untold(report.into()),
        Entry::Untold(UntoldEntry::Told { count }) => EntryKind::Told(*count),
        Entry::Course(entry) => EntryKind::Course(entry.into()),
    }
}

/// Shares what repeats among the frames of a journal.
pub struct Decoder {
    origins: Origins,
    fates: Fates,
    label_sets: LabelSets,
}

impl Decoder {
    /// The memory of origins counts on `meter`.
    pub fn new(meter: Meter) -> Self {
        Self { origins: Origins::new(meter), fates: Fates::default(), label_sets: LabelSets::default() }
    }

    pub fn decode(
        &mut self,
        mut body: &[u8],
        finder: &mut dyn Finder,
        mut take: impl FnMut(Entry),
    ) -> Result<(), Unreadable> {
        let Self { origins: kept_origins, fates: kept_fates, label_sets } = self;
        let mut frame =
            Reading { finder, kept_origins, kept_fates, label_sets, origins: Vec::new(), fates: Vec::new() };
        while !body.is_empty() {
            let kind = EntryMessage::decode_length_delimited(&mut body)?.kind;
            kind.and_then(|kind| entry_of(kind, &mut frame)).into_iter().for_each(&mut take);
        }
        Ok(())
    }
}

/// `None` for what only later entries refer to, and for what only a later release knows.
fn entry_of(kind: EntryKind, frame: &mut Reading<'_>) -> Option<Entry> {
    Some(match kind {
        EntryKind::Origin(origin) => {
            frame.add_origin(origin);
            return None;
        }
        EntryKind::Fate(fate) => {
            frame.add_fate(fate);
            return None;
        }
        EntryKind::Replica(replica) => Entry::Replica(replica),
        EntryKind::Open(open) => {
            let (head, spans) = open.read(frame)?;
            Entry::Shard(ShardEntry::Open { head: head.into(), spans })
        }
        EntryKind::Closed(key) => Entry::Shard(ShardEntry::Closed { key: key.into() }),
        EntryKind::Context(context) => {
            let (head, spans) = context.read(frame)?;
            Entry::Shard(ShardEntry::Context { head: head.into(), spans })
        }
        EntryKind::ContextEnded(key) => Entry::Shard(ShardEntry::ContextEnded { key: key.into() }),
        EntryKind::Kept(kept) => {
            let (head, spans, keeping) = kept.read(frame)?;
            Entry::Shard(ShardEntry::Kept { head: head.into(), spans, keeping })
        }
        EntryKind::LetGo(key) => Entry::Shard(ShardEntry::LetGo { key: key.into() }),
        EntryKind::Memo(memo) => Entry::Shard(ShardEntry::Memo(memo.with(frame.fate(memo.fate_number)?))),
        EntryKind::History(history) => Entry::History(Box::new(history.read()?)),
        EntryKind::Book(book) => Entry::Book(book.read()?),
        EntryKind::Queued(queued) => Entry::Queue {
            exporter: queued.exporter.as_str().into(),
            entry: QueueEntry::Queued { id: queued.id, item: queued.read(frame)?.into() },
        },
        EntryKind::Finished(FinishedMessage { exporter, ids }) => {
            Entry::Queue { exporter: exporter.into(), entry: QueueEntry::Finished { ids } }
        }
        EntryKind::Untold(report) => Entry::Untold(UntoldEntry::Added(report.read()?)),
        EntryKind::Told(count) => Entry::Untold(UntoldEntry::Told { count }),
        EntryKind::Course(course) => Entry::Course(course.into()),
    })
}
