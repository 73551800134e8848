//! The ids of the records in a trace, for someone who has only the trace's id.

use std::collections::VecDeque;

use super::state::State;
use crate::otlp::scan::TraceId;
use crate::record::Ruling;
use crate::sampling::account::RecordId;

/// Remembered decisions hold only a digest of each id, so the latest ids are kept here, within this many bytes.
const ROOM: usize = 2 << 20;
const ENTRY_BYTES: usize = 48;
const MOST_NAMED: usize = 20;

/// Oldest first.
#[derive(Default)]
pub(super) struct TraceRecords {
    ids: VecDeque<(TraceId, Box<str>)>,
    bytes: usize,
}

impl TraceRecords {
    pub fn add(&mut self, ruling: &Ruling) {
        let Some(id) = ruling.stated_id.as_ref().filter(|_| ruling.outline.trace != TraceId::default()) else { return };
        self.bytes += ENTRY_BYTES + id.len();
        self.ids.push_back((ruling.outline.trace, id.clone()));
        while let Some((_, oldest)) = self.ids.pop_front_if(|_| self.bytes > ROOM) {
            self.bytes -= ENTRY_BYTES + oldest.len();
        }
    }
}

impl State {
    /// The latest of those that have an id of their own: the decided ones, and then the open.
    pub fn records_in(&self, trace: RecordId) -> Vec<String> {
        let awaited = self.shard_of(trace).awaited_by(trace);
        let open = Vec::from_iter(awaited.into_iter().filter_map(|id| self.shard_of(id).stated_id_of(id)));
        let decided = &self.stats.decided.lock().trace_records.ids;
        let decided = decided.iter().filter(|(of, id)| *of == trace.0 && !open.contains(id)).map(|(_, id)| id);
        let mut ids = Vec::from_iter(decided.chain(&open).rev().take(MOST_NAMED).map(|id| id.to_string()));
        ids.reverse();
        ids
    }
}
