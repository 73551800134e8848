//! What one shard asks of another.

use super::key::Key;
use crate::otlp::scan::TraceId;
use crate::route::fate::{Fate, Outcome};
use crate::sampling::account::RecordId;

/// A stated record lives in the shard of its id, and its trace's context in the shard of the trace id.
#[derive(Debug, Clone)]
pub enum Errand {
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
    /// A record of this trace is kept for a second look.
    Kept {
        trace: Key,
    },
    /// The record's whole trace is an evaluator's.
    Dissolve {
        record: Key,
    },
}

impl Errand {
    pub fn settled(trace: TraceId, record: Key, fate: Option<&Fate>) -> Self {
        let fate =
            fate.map(|fate| Fate { app: fate.app.clone(), outcome: Outcome::Context { chosen: fate.is_chosen() } });
        Self::Settled { trace: Key { id: RecordId(trace), ..record }, record: record.id, fate }
    }

    pub fn addressee(&self) -> RecordId {
        match self {
            Self::Joined { trace, .. } | Self::Settled { trace, .. } | Self::Kept { trace } => trace.id,
            Self::Dissolve { record } => record.id,
        }
    }
}
