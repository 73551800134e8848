//! What one shard asks of another.

use super::key::Key;
use super::spans::Mark;
use crate::otlp::scan::TraceId;
use crate::route::fate::{Fate, Outcome};
use crate::route::held::Held;
use crate::sampling::account::RecordId;

/// A stated record lives in the shard of its id, and its trace's context in the shard of the trace id.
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
    /// A log event that names a span of the record.
    Log {
        record: Key,
        mark: Mark,
        held: Held,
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
            Self::Log { record, .. } | Self::Dissolve { record } => record.id,
        }
    }
}
