//! Its notes, and what its script stores unread.

use serde::{Deserialize, Serialize};

use super::shared::{self, BASES, ConversationV1, KeyV1, MarkV1, MemoV1, RankV1, ReportV1, TOP_KINDS, number, value};
use crate::format::Unreadable;
use crate::name::Name;
use crate::record::fleet::{Note, Part};
use crate::record::memo::Memo;
use crate::sampling::money::Money;
use crate::sampling::pacing::{Demand, Pace};

#[derive(Serialize, Deserialize)]
enum NoteV1 {
    Part(PartV1),
    Memo(MemoV1),
    Report(ReportV1),
    Conversation { id: u64, state: ConversationV1 },
}

#[derive(Serialize, Deserialize)]
struct PartV1 {
    key: KeyV1,
    draw: f64,
    basis: u8,
    ceiling: f64,
    error: bool,
    llm: bool,
    longest: u64,
    app: Option<(String, u64)>,
    rank: Option<RankV1>,
    passed_tests: Vec<u32>,
    traces: Vec<[u8; 16]>,
    marks: Vec<MarkV1>,
}

fn put(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::to_io(value, out).expect("these types encode, and a vector takes any bytes");
}

/// A kind of note that the first release did not have is left out.
pub fn put_note(note: &Note, out: &mut Vec<u8>) {
    let note = match note {
        Note::Part(part) => NoteV1::Part(PartV1 {
            key: part.key.into(),
            draw: part.draw,
            basis: number(&BASES, part.basis),
            ceiling: part.ceiling,
            error: part.error,
            llm: part.llm,
            longest: part.longest,
            app: part.llm_app.as_ref().map(|(app, start)| (app.to_string(), *start)),
            rank: part.rank.map(|(kind, duration, id)| (number(&TOP_KINDS, kind), duration, id)),
            passed_tests: part.passed_tests.clone(),
            traces: part.traces.to_vec(),
            marks: part.marks.iter().map(|mark| (mark.id, mark.parent, mark.bits)).collect(),
        }),
        Note::Late(_) => return,
        Note::Memo(memo) if memo.fate.is_further() || memo.fate.late().is_some() => return,
        Note::Memo(memo) => NoteV1::Memo(memo.into()),
        Note::Report(report) => NoteV1::Report(report.into()),
        Note::Conversation { id, state } => NoteV1::Conversation { id: *id, state: state.into() },
    };
    put(&note, out);
}

/// Adds the notes of one entry on the stream, as far as they can be read.
pub fn read_notes(mut bytes: &[u8], notes: &mut Vec<Note>) -> Result<(), Unreadable> {
    while !bytes.is_empty() {
        let note;
        (note, bytes) = postcard::take_from_bytes(bytes)?;
        notes.push(match note {
            NoteV1::Part(part) => Note::Part(Box::new(Part {
                labelling: Default::default(),
                key: part.key.into(),
                draw: part.draw,
                basis: value(&BASES, part.basis),
                ceiling: part.ceiling,
                error: part.error,
                llm: part.llm,
                longest: part.longest,
                llm_app: part.app.map(|(app, start)| (Name::new(&app), start)),
                rank: part.rank.map(|(kind, duration, id)| (value(&TOP_KINDS, kind), duration, id)),
                passed_tests: part.passed_tests,
                traces: part.traces.into(),
                further: None,
                marks: shared::marks(part.marks),
            })),
            NoteV1::Memo(memo) => Note::Memo(memo.into()),
            NoteV1::Report(report) => Note::Report(report.into()),
            NoteV1::Conversation { id, state } => Note::Conversation { id, state: state.into() },
        });
    }
    Ok(())
}

pub fn put_memo(memo: &Memo, out: &mut Vec<u8>) {
    put(&MemoV1::from(memo), out);
}

/// With the bytes that follow it.
pub fn take_memo(bytes: &[u8]) -> Result<(Memo, &[u8]), Unreadable> {
    let (memo, rest) = postcard::take_from_bytes::<MemoV1>(bytes)?;
    Ok((memo.into(), rest))
}

pub fn row_tail(unbudgeted: Money, demand: Demand) -> Vec<u8> {
    let mut bytes = Vec::new();
    put(&(unbudgeted.0, demand.slots, demand.nanos), &mut bytes);
    bytes
}

/// With the bytes that follow it.
pub fn take_row_tail(bytes: &[u8]) -> Result<(Money, Demand, &[u8]), Unreadable> {
    let ((unbudgeted, slots, nanos), rest) = postcard::take_from_bytes::<(u64, [f64; 2], [f64; 2])>(bytes)?;
    // That release could work out a demand that is not a number.
    let finite = |each: [f64; 2]| each.map(|demand| if demand.is_finite() { demand.max(0.0) } else { 0.0 });
    Ok((Money(unbudgeted), Demand { slots: finite(slots), nanos: finite(nanos) }, rest))
}

pub fn pace(pace: Pace) -> Vec<u8> {
    let mut bytes = Vec::new();
    put(&pace.0, &mut bytes);
    bytes
}

pub fn read_pace(bytes: &[u8]) -> Result<Pace, Unreadable> {
    Ok(Pace::checked(postcard::from_bytes(bytes)?))
}
