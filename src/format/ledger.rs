//! What replicas say to each other through the ledger.
//!
//! The script stores a row's tail and a claim's memo unread, and the first release reads only as far as it knows. So
//! each is that release's bytes, and then a tagged message.

use std::sync::Arc;

use prost::{Message, Oneof};

use super::book::ConversationMessage;
use super::decision::{MemoMessage, ReportMessage};
use super::labels::LabelSets;
use super::record::FactsMessage;
use super::spending::amount;
use super::{Unreadable, v1};
use crate::record::fleet::Note;
use crate::record::memo::Memo;
use crate::sampling::money::Money;
use crate::sampling::pacing::Demand;
use crate::sampling::shape::{Asked, Hour};
use crate::sampling::versions::{Mix, VersionId};

#[derive(Clone, PartialEq, Message)]
struct NoteMessage {
    #[prost(oneof = "NoteKind", tags = "1, 2, 3, 4, 10")]
    kind: Option<NoteKind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum NoteKind {
    #[prost(message, tag = "1")]
    Part(FactsMessage),
    #[prost(message, tag = "2")]
    Memo(MemoMessage),
    #[prost(message, tag = "3")]
    Report(ReportMessage),
    #[prost(message, tag = "4")]
    Conversation(ConversationMessage),
    #[prost(message, tag = "10")]
    Late(FactsMessage),
}

fn memo_message(memo: &Memo) -> MemoMessage {
    let mut message = MemoMessage::of(memo);
    message.fate = Some(Box::new((&*memo.fate).into()));
    message
}

fn memo_of(mut message: MemoMessage) -> Option<Memo> {
    let fate = message.fate.take()?.read()?;
    Some(message.with(Arc::new(fate)))
}

pub fn put_notes(notes: &[Note], out: &mut Vec<u8>) {
    let mut label_sets = LabelSets::default();
    for note in notes {
        let kind = match note {
            Note::Part(part) => NoteKind::Part(FactsMessage::of(part, &mut label_sets)),
            Note::Late(part) => NoteKind::Late(FactsMessage::of(part, &mut label_sets)),
            Note::Memo(memo) => NoteKind::Memo(memo_message(memo)),
            Note::Report(report) => NoteKind::Report(report.into()),
            Note::Conversation { id, state } => NoteKind::Conversation(ConversationMessage::of(*id, state)),
        };
        prost::encoding::encode_varint(kind.encoded_len() as u64, out);
        kind.encode(out);
    }
}

/// Adds the notes of one entry on the stream, as far as they can be read.
pub fn read_notes(mut bytes: &[u8], notes: &mut Vec<Note>) -> Result<(), Unreadable> {
    let mut label_sets = LabelSets::default();
    while !bytes.is_empty() {
        notes.extend(NoteMessage::decode_length_delimited(&mut bytes)?.kind.and_then(|kind| match kind {
            NoteKind::Part(part) => Some(Note::Part(Box::new(part.read(&mut label_sets)))),
            NoteKind::Late(part) => Some(Note::Late(Box::new(part.read(&mut label_sets)))),
            NoteKind::Memo(memo) => memo_of(memo).map(Note::Memo),
            NoteKind::Report(report) => report.read().map(Note::Report),
            NoteKind::Conversation(known) => Some(Note::Conversation { id: known.id, state: known.read() }),
        }));
    }
    Ok(())
}

/// For a claim.
pub fn put_memo(memo: &Memo, out: &mut Vec<u8>) {
    v1::ledger::put_memo(memo, out);
    out.extend(memo_message(memo).encode_to_vec());
}

pub fn read_memo(bytes: &[u8]) -> Result<Memo, Unreadable> {
    let (first, tagged) = v1::ledger::take_memo(bytes)?;
    Ok(memo_of(MemoMessage::decode(tagged)?).unwrap_or(first))
}

/// What a replica's row holds besides the spend that the script adds up.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RowTail {
    pub unbudgeted: Money,
    pub demand: Demand,
    /// Not so a replica of the first release, which must be told everything on its own stream too.
    pub reads_tagged_notes: bool,
    pub overrun: Money,
    /// An hour, and what the replica has asked for in it.
    pub asked: (Hour, Asked),
    pub mix: Mix,
}

#[derive(Clone, PartialEq, Message)]
struct RowMessage {
    #[prost(bool, tag = "1")]
    reads_tagged_notes: bool,
    #[prost(uint64, tag = "2")]
    overrun: u64,
    #[prost(uint32, tag = "3")]
    hour: u32,
    #[prost(double, tag = "4")]
    asked_paced: f64,
    #[prost(double, tag = "5")]
    asked_unpaced: f64,
    #[prost(message, repeated, tag = "6")]
    versions: Vec<VersionMessage>,
    #[prost(double, tag = "7")]
    other_versions: f64,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct VersionMessage {
    #[prost(fixed64, tag = "1")]
    id: u64,
    #[prost(double, tag = "2")]
    part: f64,
}

impl RowTail {
    pub fn encode(&self) -> Vec<u8> {
        let (hour, [asked_paced, asked_unpaced]) = self.asked;
        let tagged = RowMessage {
            reads_tagged_notes: self.reads_tagged_notes,
            overrun: self.overrun.0,
            hour,
            asked_paced,
            asked_unpaced,
            versions: self.mix.busiest.iter().map(|&(VersionId(id), part)| VersionMessage { id, part }).collect(),
            other_versions: self.mix.rest,
        };
        [v1::ledger::row_tail(self.unbudgeted, self.demand), tagged.encode_to_vec()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let (unbudgeted, demand, tagged) = v1::ledger::take_row_tail(bytes)?;
        let row = RowMessage::decode(tagged)?;
        let busiest = row.versions.iter().map(|version| (VersionId(version.id), amount(version.part))).collect();
        Ok(Self {
            unbudgeted,
            demand,
            reads_tagged_notes: row.reads_tagged_notes,
            overrun: Money(row.overrun),
            asked: (row.hour, [row.asked_paced, row.asked_unpaced].map(amount)),
            mix: Mix { busiest, rest: amount(row.other_versions) },
        })
    }
}
