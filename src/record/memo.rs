//! What is remembered of a record or a trace once it is no longer open.

use std::sync::Arc;

use super::key::Key;
use super::output::Outline;
use super::root::RootTraits;
use crate::otlp::scan::{NO_PARENT, SpanId};
use crate::route::Release;
use crate::route::fate::Fate;
use crate::route::held::Held;
use crate::sampling::report::Subject;
use crate::time::{Millis, SECOND, Steady};

/// A steady time in whole seconds, which is half the size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Second(pub u32);

impl From<Steady> for Second {
    fn from(time: Steady) -> Self {
        Self((time.0 / SECOND) as u32)
    }
}

impl From<Second> for Steady {
    fn from(second: Second) -> Self {
        Self(Millis::from(second.0) * SECOND)
    }
}

/// One remembered fate. It is 64 bytes, and there can be millions.
#[derive(Debug, Clone, PartialEq)]
pub struct Memo {
    pub key: Key,
    pub at: Second,
    pub draw: f64,
    /// The span that was stamped. For an evaluation, the span that it starts at, or none for the whole trace.
    pub root: SpanId,
    pub traits: RootTraits,
    pub fate: Arc<Fate>,
}

impl Memo {
    pub fn outline(&self) -> Outline {
        let (trace, labels) = Default::default();
        Outline { tenant: self.key.tenant, trace, root: self.root, draw: self.draw, labels }
    }

    /// For spans that follow its record.
    pub fn late<'a>(&'a self, stated_id: Option<&'a str>, spans: &'a [Held]) -> Release<'a> {
        let Key { id: record, tenant } = self.key;
        Release {
            fate: &self.fate,
            record,
            stated_id,
            tenant,
            spans,
            root: None,
            feedback: None,
            is_for_stores: false,
            decision: None,
        }
    }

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

    /// Whether this takes the place of `other`. A trace can have several memos of other kinds.
    pub fn replaces(&self, other: &Self) -> bool {
        self.key == other.key
            && (self.fate.is_of_record() && other.fate.is_of_record()
                || self.root == other.root
                    && (self.fate == other.fate || self.fate.is_further() && other.fate.is_further()))
    }
}
