//! What became of a record or a trace, which later spans follow.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::key::Key;
use crate::name::Name;
use crate::otlp::scan::{NO_PARENT, SpanId};
use crate::sampling::report::Subject;
use crate::sampling::verdict::Verdict;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ClosedBy {
    Root,
    RemoteRoot,
    Idle,
    MaxAge,
    MaxSize,
    Memory,
    Shutdown,
}

impl ClosedBy {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::RemoteRoot => "remote_root",
            Self::Idle => "idle",
            Self::MaxAge => "max_age",
            Self::MaxSize => "max_size",
            Self::Memory => "memory",
            Self::Shutdown => "shutdown",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fate {
    pub app: Option<Name>,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Decided {
        verdict: Verdict,
        /// `None` when a caller asked for the decision and the record's spans have yet to close.
        closed_by: Option<ClosedBy>,
        /// Whether this replica decided, and so keeps the record's money.
        ours: bool,
    },
    /// The trace is outside `records.match`.
    Outside {
        /// It lacked only an LLM span, and a streamed call may still bring one.
        awaits_llm: bool,
    },
    /// A stated record of this trace was decided; the trace's context spans follow it.
    Context { chosen: bool },
    /// The trace, or the part beneath one span, is an evaluator's.
    Evaluation,
}

impl Fate {
    pub fn verdict(&self) -> Option<&Verdict> {
        match &self.outcome {
            Outcome::Decided { verdict, .. } => Some(verdict),
            _ => None,
        }
    }

    pub fn closed_by(&self) -> Option<ClosedBy> {
        match self.outcome {
            Outcome::Decided { closed_by, .. } => closed_by,
            _ => None,
        }
    }

    pub fn is_chosen(&self) -> bool {
        self.outcome == Outcome::Context { chosen: true } || self.verdict().is_some_and(Verdict::is_chosen)
    }

    /// Whether it tells of the record with this key, and not of the trace around other records.
    pub fn is_of_record(&self) -> bool {
        matches!(self.outcome, Outcome::Decided { .. } | Outcome::Outside { .. })
    }

    pub fn awaits_spans(&self) -> bool {
        matches!(self.outcome, Outcome::Decided { closed_by: None, .. })
    }

    pub fn is_ours(&self) -> bool {
        matches!(self.outcome, Outcome::Decided { ours: true, .. })
    }

    /// As another replica should hold it.
    pub fn for_peers(&self) -> Self {
        let mut fate = self.clone();
        if let Outcome::Decided { ours, .. } = &mut fate.outcome {
            *ours = false;
        }
        fate
    }
}

/// One remembered fate. It is 48 bytes, and there can be millions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Memo {
    pub key: Key,
    /// Seconds since the Unix epoch.
    pub at: u32,
    pub draw: f64,
    /// The span that was stamped. For an evaluation, the span that it starts at, or none for the whole trace.
    pub root: SpanId,
    pub fate: Arc<Fate>,
}

impl Memo {
    pub fn subject(&self) -> Subject {
        match self.fate.verdict().filter(|verdict| verdict.is_chosen()) {
            Some(verdict) => Subject::Chosen {
                app: self.fate.app.clone(),
                day: verdict.day,
                rate: verdict.rate,
                cluster: self.draw.to_bits(),
            },
            None => Subject::Other,
        }
    }

    /// Whether it says that the trace as a whole is no record.
    pub fn is_of_whole_trace(&self) -> bool {
        !self.fate.is_of_record() && self.root == NO_PARENT
    }

    /// Whether this takes the place of `other`. A trace can have several context and evaluation memos.
    pub fn replaces(&self, other: &Self) -> bool {
        self.key == other.key
            && (self.fate.is_of_record() && other.fate.is_of_record()
                || self.root == other.root && self.fate == other.fate)
    }
}
