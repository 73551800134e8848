//! Open records: whole for a journal, and their facts alone for other replicas.

use prost::Message;

use super::decision::ReportMessage;
use super::ids::{IdMessage, name, text};
use super::labels::{LabelSets, LabellingMessage};
use super::payload::{PayloadMessage, Reading, Writing};
use super::{number_in, numbered};
use crate::name::Name;
use crate::otlp::feedback::Feedback;
use crate::otlp::had::HadBy;
use crate::record::context::ContextHead;
use crate::record::fleet::Part;
use crate::record::kept::{Keeping, KeptKind};
use crate::record::open::{Basis, Head, Identity, LlmWait, Rare};
use crate::record::root::Further;
use crate::record::spans::{Counts, Delta, Mark};
use crate::record::tops::{Rank, Top, TopKind};
use crate::route::held::Held;
use crate::time::Steady;

const BASES: &[Basis] = &[Basis::Unsalted, Basis::RecordForNow, Basis::Record, Basis::Conversation, Basis::Answered];
const TOP_KINDS: &[TopKind] = &[TopKind::Orphan, TopKind::RemoteParent, TopKind::Root];
const LLM_WAITS: &[LlmWait] = &[LlmWait::NotBegun, LlmWait::Waiting, LlmWait::Over];
const KEPT_KINDS: &[KeptKind] = &[KeptKind::Record, KeptKind::Context, KeptKind::Feedback];
/// A span's id, its parent's, and its bits.
const MARK_BYTES: usize = 20;

/// What a head and a part have in common.
#[derive(Clone, PartialEq, Message)]
pub struct FactsMessage {
    #[prost(message, required, tag = "1")]
    key: IdMessage,
    #[prost(double, tag = "2")]
    draw: f64,
    #[prost(uint32, tag = "3")]
    basis: u32,
    #[prost(double, tag = "4")]
    ceiling: f64,
    #[prost(bool, tag = "5")]
    error: bool,
    #[prost(bool, tag = "6")]
    llm: bool,
    #[prost(uint64, tag = "7")]
    longest: u64,
    #[prost(string, optional, tag = "8")]
    llm_app: Option<String>,
    #[prost(fixed64, tag = "9")]
    llm_app_start: u64,
    /// A part's own best top; in a head, the best at any other replica.
    #[prost(message, optional, tag = "10")]
    rank: Option<RankMessage>,
    #[prost(fixed32, repeated, tag = "11")]
    passed_tests: Vec<u32>,
    #[prost(message, repeated, tag = "12")]
    traces: Vec<IdMessage>,
    #[prost(bytes = "vec", tag = "13")]
    marks: Vec<u8>,
    /// These two are set for a further record of a trace.
    #[prost(message, optional, tag = "14")]
    further_trace: Option<IdMessage>,
    #[prost(fixed64, tag = "15")]
    further_root: u64,
    #[prost(message, optional, tag = "20")]
    labelling: Option<LabellingMessage>,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct RankMessage {
    #[prost(uint32, tag = "1")]
    kind: u32,
    #[prost(uint64, tag = "2")]
    duration: u64,
    #[prost(fixed64, tag = "3")]
    id: u64,
}

impl From<Rank> for RankMessage {
    fn from((kind, duration, id): Rank) -> Self {
        Self { kind: number_in(TOP_KINDS, kind), duration, id: u64::from_be_bytes(id) }
    }
}

impl From<RankMessage> for Rank {
    fn from(rank: RankMessage) -> Self {
        (numbered(TOP_KINDS, rank.kind).unwrap_or(TopKind::Orphan), rank.duration, rank.id.to_be_bytes())
    }
}

fn mark_bytes(marks: &[Mark]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(marks.len() * MARK_BYTES);
    for Mark { id, parent, bits, .. } in marks {
        [&id[..], parent, &bits.to_le_bytes()].into_iter().for_each(|field| bytes.extend_from_slice(field));
    }
    bytes
}

fn marks(bytes: &[u8]) -> Vec<Mark> {
    let mark = |bytes: &[u8; MARK_BYTES]| {
        let (id, rest) = bytes.split_first_chunk()?;
        Some(Mark { id: *id, parent: *rest.first_chunk()?, bits: u32::from_le_bytes(*rest.last_chunk()?), digest: 0 })
    };
    bytes.as_chunks().0.iter().filter_map(mark).collect()
}

impl FactsMessage {
    pub fn of(part: &Part, label_sets: &mut LabelSets) -> Self {
        Self {
            key: part.key.into(),
            draw: part.draw,
            basis: number_in(BASES, part.basis),
            ceiling: part.ceiling,
            error: part.error,
            llm: part.llm,
            longest: part.longest,
            llm_app: part.llm_app.as_ref().map(|(app, _)| app.to_string()),
            llm_app_start: part.llm_app.as_ref().map_or(0, |(_, start)| *start),
            labelling: (!part.labelling.is_empty()).then(|| LabellingMessage::of(&part.labelling, label_sets)),
            rank: part.rank.map(Into::into),
            passed_tests: part.passed_tests.clone(),
            traces: part.traces.iter().copied().map(IdMessage::of).collect(),
            marks: mark_bytes(&part.marks),
            further_trace: part.further.map(|further| IdMessage::of(further.trace)),
            further_root: part.further.map_or(0, |further| u64::from_be_bytes(further.root)),
        }
    }

    pub fn read(self, label_sets: &mut LabelSets) -> Part {
        Part {
            key: self.key.into(),
            draw: self.draw,
            basis: numbered(BASES, self.basis).unwrap_or(Basis::Record),
            ceiling: self.ceiling,
            error: self.error,
            llm: self.llm,
            longest: self.longest,
            llm_app: self.llm_app.map(|app| (Name::new(&app), self.llm_app_start)),
            labelling: self.labelling.and_then(|labelling| labelling.read(label_sets)).unwrap_or_default(),
            rank: self.rank.map(Into::into),
            passed_tests: self.passed_tests,
            traces: self.traces.into_iter().map(IdMessage::bytes).collect(),
            further: self
                .further_trace
                .map(|trace| Further { trace: trace.bytes(), root: self.further_root.to_be_bytes() }),
            marks: marks(&self.marks),
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct OpenMessage {
    #[prost(message, required, tag = "1")]
    facts: FactsMessage,
    #[prost(uint32, tag = "2")]
    size: u32,
    #[prost(uint64, tag = "3")]
    opened: u64,
    #[prost(uint64, tag = "4")]
    touched: u64,
    #[prost(message, repeated, tag = "5")]
    tops: Vec<TopMessage>,
    #[prost(message, optional, tag = "6")]
    identity: Option<IdentityMessage>,
    #[prost(message, repeated, tag = "7")]
    reports: Vec<WaitingReportMessage>,
    #[prost(message, required, tag = "8")]
    spans: DeltaMessage,
    #[prost(double, optional, tag = "9")]
    upstream: Option<f64>,
    #[prost(uint32, tag = "10")]
    llm_wait: u32,
    #[prost(bytes = "vec", tag = "30")]
    feedback: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct TopMessage {
    #[prost(message, required, tag = "1")]
    rank: RankMessage,
    #[prost(fixed64, tag = "2")]
    parent: u64,
    #[prost(fixed64, tag = "3")]
    end: u64,
    #[prost(uint32, tag = "4")]
    origin: u32,
    #[prost(string, optional, tag = "5")]
    app: Option<String>,
    #[prost(bool, tag = "6")]
    has_siblings: bool,
    #[prost(uint32, tag = "7")]
    trace: u32,
}

#[derive(Clone, PartialEq, Message)]
struct IdentityMessage {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, optional, tag = "2")]
    app_version: Option<String>,
    #[prost(string, optional, tag = "3")]
    app_id: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
struct WaitingReportMessage {
    #[prost(message, required, tag = "1")]
    report: ReportMessage,
    #[prost(bool, tag = "2")]
    received_here: bool,
}

impl OpenMessage {
    pub fn of(head: &Head, spans: &Delta, frame: &mut Writing<'_>) -> Self {
        let part = Part { rank: head.rare.as_ref().and_then(|rare| rare.rival), ..Part::of(head) };
        let facts = FactsMessage::of(&part, &mut frame.label_sets);
        let top = |top: &Top| TopMessage {
            rank: (top.kind, top.duration, top.id).into(),
            parent: u64::from_be_bytes(top.parent),
            end: top.end,
            origin: frame.origin(&top.origin),
            app: text(&top.app),
            has_siblings: top.has_siblings,
            trace: top.trace.into(),
        };
        let reports = head.rare.iter().flat_map(|rare| &rare.reports);
        Self {
            facts,
            size: head.size,
            upstream: head.rare.as_ref().and_then(|rare| rare.upstream),
            llm_wait: number_in(LLM_WAITS, head.llm_wait),
            feedback: head.feedback().map(|feedback| feedback.0.to_vec()).unwrap_or_default(),
            opened: head.opened.0,
            touched: head.touched.0,
            tops: head.tops.iter().map(top).collect(),
            identity: head.stated.as_ref().map(|stated| IdentityMessage {
                id: stated.id.to_string(),
                app_version: text(&stated.app_version),
                app_id: text(&stated.app_id),
            }),
            reports: Vec::from_iter(
                reports.map(|(report, here)| WaitingReportMessage { report: report.into(), received_here: *here }),
            ),
            spans: DeltaMessage::of(spans, frame),
        }
    }

    pub fn read(self, frame: &mut Reading<'_>) -> Option<(Head, Delta)> {
        let Part {
            key,
            draw,
            basis,
            ceiling,
            error,
            llm,
            longest,
            llm_app,
            labelling,
            rank,
            passed_tests,
            traces,
            further,
            marks: _,
        } = self.facts.read(frame.label_sets);
        let top = |top: TopMessage| {
            let ((kind, duration, id), parent) = (top.rank.into(), top.parent.to_be_bytes());
            let (origin, app, has_siblings) = (frame.origin(top.origin)?, name(top.app), top.has_siblings);
            Some(Top { id, parent, end: top.end, duration, origin, app, kind, has_siblings, trace: top.trace as u8 })
        };
        let reports = self.reports.into_iter().filter_map(|each| Some((each.report.read()?, each.received_here)));
        let rare = Rare {
            passed_tests,
            reports: reports.collect(),
            rival: rank,
            upstream: self.upstream,
            further,
            feedback: Feedback::stored(self.feedback),
            ..Rare::default()
        };
        let head = Head {
            key,
            size: self.size,
            opened: Steady(self.opened),
            touched: Steady(self.touched),
            draw,
            basis,
            ceiling,
            error,
            llm,
            longest,
            llm_app,
            tops: self.tops.into_iter().map(top).collect::<Option<Vec<_>>>()?.into(),
            stated: self.identity.map(|IdentityMessage { id, app_version, app_id }| {
                Box::new(Identity { id: id.into(), traces, app_version: name(app_version), app_id: name(app_id) })
            }),
            rare: (rare != Rare::default()).then(|| Box::new(rare)),
            labelling,
            generation: None,
            claimed: false,
            llm_wait: numbered(LLM_WAITS, self.llm_wait).unwrap_or(LlmWait::NotBegun),
        };
        Some((head, self.spans.read(frame)?))
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct KeptMessage {
    #[prost(message, required, tag = "1")]
    open: OpenMessage,
    #[prost(uint32, tag = "2")]
    kind: u32,
    #[prost(uint64, tag = "3")]
    since: u64,
    #[prost(bool, tag = "4")]
    is_wanted: bool,
}

impl KeptMessage {
    pub fn of(
        head: &Head,
        spans: &Delta,
        Keeping { kind, since, is_wanted }: Keeping,
        frame: &mut Writing<'_>,
    ) -> Self {
        Self { open: OpenMessage::of(head, spans, frame), kind: number_in(KEPT_KINDS, kind), since: since.0, is_wanted }
    }

    pub fn read(self, frame: &mut Reading<'_>) -> Option<(Head, Delta, Keeping)> {
        let (kind, (head, spans)) = (numbered(KEPT_KINDS, self.kind)?, self.open.read(frame)?);
        Some((head, spans, Keeping { kind, since: Steady(self.since), is_wanted: self.is_wanted }))
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct ContextMessage {
    #[prost(message, required, tag = "1")]
    key: IdMessage,
    #[prost(uint64, tag = "2")]
    opened: u64,
    #[prost(uint64, tag = "3")]
    touched: u64,
    #[prost(message, repeated, tag = "4")]
    awaited: Vec<IdMessage>,
    #[prost(bool, tag = "5")]
    has_root: bool,
    #[prost(message, required, tag = "6")]
    spans: DeltaMessage,
}

impl ContextMessage {
    pub fn of(head: &ContextHead, spans: &Delta, frame: &mut Writing<'_>) -> Self {
        Self {
            key: head.key.into(),
            opened: head.opened.0,
            touched: head.touched.0,
            awaited: head.awaited.iter().map(|record| (*record).into()).collect(),
            has_root: head.has_root,
            spans: DeltaMessage::of(spans, frame),
        }
    }

    pub fn read(self, frame: &mut Reading<'_>) -> Option<(ContextHead, Delta)> {
        let (opened, touched) = (Steady(self.opened), Steady(self.touched));
        let awaited = self.awaited.into_iter().map(Into::into).collect();
        let head = ContextHead { key: self.key.into(), opened, touched, awaited, has_root: self.has_root };
        Some((head, self.spans.read(frame)?))
    }
}

#[derive(Clone, PartialEq, Message)]
struct DeltaMessage {
    #[prost(uint64, tag = "1")]
    kept_marks: u64,
    #[prost(uint64, tag = "2")]
    kept_held: u64,
    #[prost(bytes = "vec", tag = "3")]
    marks: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    held: Vec<HeldMessage>,
    /// One for each mark.
    #[prost(fixed32, repeated, tag = "5")]
    digests: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct HeldMessage {
    #[prost(uint32, tag = "1")]
    origin: u32,
    #[prost(message, required, tag = "2")]
    payload: PayloadMessage,
    #[prost(fixed64, tag = "3")]
    id: u64,
    #[prost(bool, tag = "4")]
    passed: bool,
    #[prost(fixed64, tag = "5")]
    end: u64,
    #[prost(bool, tag = "6")]
    is_log: bool,
    #[prost(bool, tag = "7")]
    stored: bool,
}

impl DeltaMessage {
    fn of(Delta { kept, marks, held }: &Delta, frame: &mut Writing<'_>) -> Self {
        let message = |held: &Held| HeldMessage {
            origin: frame.origin(&held.origin),
            payload: frame.payload(&held.payload),
            id: u64::from_be_bytes(held.id),
            passed: held.had >= HadBy::Eager,
            end: held.end,
            is_log: held.is_log,
            stored: held.had == HadBy::Stores,
        };
        let (held, digests) = (held.iter().map(message).collect(), marks.iter().map(|mark| mark.digest).collect());
        Self { kept_marks: kept.marks as u64, kept_held: kept.held as u64, marks: mark_bytes(marks), held, digests }
    }

    fn read(self, frame: &mut Reading<'_>) -> Option<Delta> {
        let held = |HeldMessage { origin, payload, id, passed, end, is_log, stored }| {
            Some(Held {
                origin: frame.origin(origin)?,
                payload: frame.payload(payload)?,
                id: id.to_be_bytes(),
                end,
                is_log,
                had: match (passed, stored) {
                    (_, true) => HadBy::Stores,
                    (true, _) => HadBy::Eager,
                    _ => HadBy::Nobody,
                },
            })
        };
        let kept = Counts { marks: self.kept_marks as usize, held: self.kept_held as usize };
        let mut marks = marks(&self.marks);
        marks.iter_mut().zip(self.digests).for_each(|(mark, digest)| mark.digest = digest);
        Some(Delta { kept, marks, held: self.held.into_iter().map(held).collect::<Option<_>>()? })
    }
}
