//! What one shard tells another, and what one replica tells the rest.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::fate::{Fate, Memo, Outcome};
use super::key::Key;
use super::open::{Basis, Head, Open};
use super::spans::Mark;
use super::tops::Rank;
use crate::name::Name;
use crate::otlp::scan::TraceId;
use crate::sampling::account::RecordId;
use crate::sampling::conversation::Conversation;
use crate::sampling::report::Report;

/// A stated record lives in the shard of its id, and its trace's context in the shard of the trace id.
#[derive(Debug, Clone)]
pub enum Notice {
    Joined {
        trace: Key,
        record: RecordId,
    },
    /// With no fate when the record was dissolved.
    Settled {
        trace: Key,
        record: RecordId,
        fate: Option<Fate>,
    },
    /// The record's whole trace is an evaluator's.
    Dissolve {
        record: Key,
    },
}

impl Notice {
    pub fn settled(trace: TraceId, record: Key, fate: Option<&Fate>) -> Self {
        let fate =
            fate.map(|fate| Fate { app: fate.app.clone(), outcome: Outcome::Context { chosen: fate.is_chosen() } });
        Self::Settled { trace: Key { id: RecordId(trace), ..record }, record: record.id, fate }
    }

    pub fn addressee(&self) -> RecordId {
        match self {
            Self::Joined { trace, .. } | Self::Settled { trace, .. } => trace.id,
            Self::Dissolve { record } => record.id,
        }
    }
}

/// An item on a fleet's stream. Taking one twice does no harm. Its encoding is part of the ledger's format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Note {
    Part(Box<Part>),
    Memo(Memo),
    Report(Report),
    Conversation { id: u64, state: Conversation },
}

/// What one replica knows of an open record. It holds no payload.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part {
    pub key: Key,
    draw: f64,
    basis: Basis,
    ceiling: f64,
    error: bool,
    llm: bool,
    longest: u64,
    app: Option<(Name, u64)>,
    rank: Option<Rank>,
    passed_tests: Vec<u32>,
    /// Empty unless the record states its id.
    pub traces: SmallVec<[TraceId; 1]>,
    /// Sent only when a rule counts tokens.
    marks: Vec<Mark>,
}

impl Part {
    pub fn of(head: &Head, marks: &[Mark]) -> Self {
        Self {
            key: head.key,
            draw: head.draw,
            basis: head.basis,
            ceiling: head.ceiling,
            error: head.error,
            llm: head.llm,
            longest: head.longest,
            app: head.app.clone().map(|app| (app, head.app_since)),
            rank: head.rank(),
            passed_tests: head.rare.as_ref().map(|rare| rare.passed_tests.clone()).unwrap_or_default(),
            traces: head.stated.as_ref().map(|stated| stated.traces.clone()).unwrap_or_default(),
            marks: marks.iter().filter(|mark| mark.is_here()).map(|mark| mark.elsewhere()).collect(),
        }
    }

    pub fn merge_into(self, open: &mut Open) {
        let head = &mut open.head;
        if self.basis > head.basis || head.draw.is_nan() {
            (head.draw, head.basis) = (self.draw, self.basis);
        }
        // The other replica may have dropped payload, so its ceiling binds here too.
        if head.basis != Basis::Answered {
            head.ceiling = head.ceiling.min(self.ceiling);
        }
        head.error |= self.error;
        head.llm |= self.llm;
        head.longest = head.longest.max(self.longest);
        if let Some((app, since)) = self.app.filter(|(_, since)| *since < head.app_since) {
            (head.app, head.app_since) = (Some(app), since);
        }
        head.pass_tests(self.passed_tests.into_iter());
        // An orphan that loses now loses for good: a local top only ever gives way to its own ancestor.
        if self.rank > head.rank() {
            head.rare().rival = head.rare().rival.max(self.rank);
        }
        for trace in self.traces {
            head.stated.get_or_insert_default().join(trace);
        }
        open.spans.reserve(self.marks.len());
        for mark in self.marks {
            open.spans.mark(mark);
        }
    }
}
