//! A request encoded once, whose ids are overwritten for each use.

use bytes::Bytes;
use prost::Message;

use super::ids::RecordIds;
use super::spans::{self, Author, BLANK_RECORD_ID, BLANK_TRACE_ID};
use crate::case::Signal;

// prost writes fields in order, so the other ids follow the trace id, each after a tag and a length.
const SPAN_ID_AT: usize = 16 + 2;
const PARENT_ID_AT: usize = SPAN_ID_AT + 8 + 2;

/// A span's part in a wave.
#[derive(Clone, Copy)]
pub struct Role {
    pub record: usize,
    pub place: u8,
    /// The parent's place; none for the root.
    pub parent: Option<u8>,
    pub failed: bool,
}

pub struct Slot {
    pub role: Role,
    pub size: usize,
    /// Of its trace id, from the start of the first span's field.
    at: usize,
    /// From its trace id.
    record_id_at: Option<usize>,
}

pub struct Template {
    pub signal: Signal,
    pub body: Bytes,
    pub slots: Vec<Slot>,
    spans_at: usize,
}

impl Template {
    pub fn new(author: &mut Author, signal: Signal, roles: &[Role]) -> Self {
        let mut fields = Vec::new();
        let mut slots = Vec::new();
        for &role in roles {
            let item = match signal {
                Signal::Traces => author.span(role.place, role.parent.is_none(), role.failed).encode_to_vec(),
                Signal::Logs => author.log_event().encode_to_vec(),
            };
            fields.extend(field(2, &item));
            let find = |blank: &[u8]| item.windows(blank.len()).position(|window| window == blank);
            let ids_at = find(&BLANK_TRACE_ID).expect("every item has a trace id");
            let record_id_at = find(&BLANK_RECORD_ID).map(|at| at - ids_at);
            slots.push(Slot { role, size: item.len(), at: fields.len() - item.len() + ids_at, record_id_at });
        }
        let scope_spans = [&field(1, &spans::scope().encode_to_vec())[..], &fields].concat();
        let resource_spans = [field(1, &spans::resource().encode_to_vec()), field(2, &scope_spans)].concat();
        let body = Bytes::from(field(1, &resource_spans));
        Self { signal, spans_at: body.len() - fields.len(), body, slots }
    }

    /// Writes the ids of a wave's records into a copy of `body`.
    pub fn fill(&self, copy: &mut [u8], records: &[RecordIds]) {
        for slot in &self.slots {
            let span = &mut copy[self.spans_at + slot.at..];
            let mut write = |at: usize, id: &[u8]| span[at..at + id.len()].copy_from_slice(id);
            let ids = &records[slot.role.record];
            write(0, &ids.trace);
            write(SPAN_ID_AT, &ids.span(slot.role.place));
            if let Some(parent) = slot.role.parent.filter(|_| self.signal == Signal::Traces) {
                write(PARENT_ID_AT, &ids.span(parent));
            }
            if let Some(at) = slot.record_id_at {
                write(at, &ids.record());
            }
        }
    }
}

fn field(number: u8, message: &[u8]) -> Vec<u8> {
    const LENGTH_DELIMITED: u8 = 2;
    let mut field = vec![number << 3 | LENGTH_DELIMITED];
    prost::encode_length_delimiter(message.len(), &mut field).expect("a Vec grows");
    field.extend_from_slice(message);
    field
}
