//! What became of a record or a trace, which later spans follow.

use std::hash::BuildHasher;
use std::sync::Arc;

use crate::name::Name;
use crate::sampling::late::Late;
use crate::sampling::verdict::Verdict;

#[derive(Debug, Clone, Copy, PartialEq)]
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
    pub const ALL: [Self; 7] =
        [Self::Root, Self::RemoteRoot, Self::Idle, Self::MaxAge, Self::MaxSize, Self::Memory, Self::Shutdown];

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

#[derive(Debug, Clone, PartialEq)]
pub struct Fate {
    pub app: Option<Name>,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Decided {
        verdict: Verdict,
        /// `None` when a caller asked for the decision and the record's spans have yet to close.
        closed_by: Option<ClosedBy>,
        /// Whether this replica decided, and so keeps the record's money.
        ours: bool,
        /// How many requests it stands for before sampling here: 1, unless a sampler upstream said more. It is 0
        /// for a record that must not count in a mean.
        requests: f64,
    },
    /// The trace is outside `records.match`.
    Outside {
        /// It lacked only an LLM span, and a streamed call may still bring one.
        awaits_llm: bool,
    },
    /// A stated record of this trace was decided; the trace's context spans follow it.
    Context { chosen: bool },
    /// A further root of this trace is a record of its own.
    Further { chosen: bool },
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

    #[inline]
    pub fn late(&self) -> Option<&Late> {
        self.verdict()?.late.as_deref()
    }

    /// As it was before its second look, if it has had one.
    #[inline]
    pub fn at_first(&self) -> Option<Self> {
        let (verdict, closed_by) = (self.late()?.first.clone(), self.closed_by());
        let outcome = Outcome::Decided { verdict, closed_by, ours: self.is_ours(), requests: 0.0 };
        Some(Self { app: self.app.clone(), outcome })
    }

    pub fn closed_by(&self) -> Option<ClosedBy> {
        match self.outcome {
            Outcome::Decided { closed_by, .. } => closed_by,
            _ => None,
        }
    }

    pub fn is_chosen(&self) -> bool {
        matches!(self.outcome, Outcome::Context { chosen: true } | Outcome::Further { chosen: true })
            || self.verdict().is_some_and(Verdict::is_chosen)
    }

    /// Whether it tells of the record with this key, and not of the trace around other records.
    pub fn is_of_record(&self) -> bool {
        matches!(self.outcome, Outcome::Decided { .. } | Outcome::Outside { .. })
    }

    pub fn is_further(&self) -> bool {
        matches!(self.outcome, Outcome::Further { .. })
    }

    pub fn requests(&self) -> f64 {
        if let Outcome::Decided { requests, .. } = self.outcome { requests } else { 0.0 }
    }

    /// How many requests a chosen record stands for.
    pub fn weight(&self) -> Option<f64> {
        self.verdict().filter(|verdict| verdict.is_chosen()).map(|verdict| self.requests() / verdict.rate)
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

/// Hands out one allocation for the many records that end alike.
pub struct Fates(Box<[Option<Arc<Fate>>; Self::CAPACITY]>);

impl Default for Fates {
    fn default() -> Self {
        Self(Box::new([const { None }; Self::CAPACITY]))
    }
}

impl Fates {
    const CAPACITY: usize = 128;

    /// With whether it had to be allocated.
    pub fn share(&mut self, fate: Fate) -> (Arc<Fate>, bool) {
        let verdict = fate.verdict().map(|verdict| (verdict.reason, &verdict.rule));
        let kind =
            (&fate.app, verdict, fate.is_chosen(), fate.closed_by().map(|by| by as u8), fate.requests().to_bits());
        let slot = &mut self.0[foldhash::fast::FixedState::default().hash_one(kind) as usize % Self::CAPACITY];
        match slot {
            Some(known) if **known == fate => (known.clone(), false),
            _ => (slot.insert(Arc::new(fate)).clone(), true),
        }
    }
}
