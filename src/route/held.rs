//! A span or a log event whose bytes are kept, because an exporter may yet get it.

use super::payload::{Blob, Payload};
use crate::memory::Bulk;
use crate::otlp::had::HadBy;
use crate::otlp::logs::LogEvent;
use crate::otlp::origin::Origin;
use crate::otlp::scan::{Span, SpanId};
use crate::otlp::wire::{delimited_len, put_bytes};

/// Payload holds spans as this field of a `ScopeSpans` does, so that neighbours can be taken as one.
pub const SPAN_FIELD: u32 = 2;

#[derive(Clone)]
pub struct Held {
    pub origin: Origin,
    pub payload: Payload,
    pub id: SpanId,
    /// In nanoseconds. A log event ends when it was written.
    pub end: u64,
    pub is_log: bool,
    pub had: HadBy,
}

impl Held {
    pub fn new(origin: Origin, payload: Payload, id: SpanId) -> Self {
        Self { origin, payload, id, end: 0, is_log: false, had: HadBy::Nobody }
    }

    /// Copies spans into one blob, since a slice would keep their whole request alive. They should be let go together.
    pub fn copy(spans: &[&Span<'_>], origins: &[Origin], leaves_soon: bool) -> Vec<Self> {
        let hold = |(span, payload): (&&Span<'_>, _)| Self {
            end: span.end,
            had: span.had,
            ..Self::new(origins[span.origin as usize].clone(), payload, span.id)
        };
        spans.iter().zip(in_one_blob(spans.iter().map(|span| span.bytes), leaves_soon)).map(hold).collect()
    }

    /// The same for log events, each with an id to hold it under.
    pub fn copy_logs(events: &[(SpanId, &LogEvent<'_>)], origins: &[Origin], leaves_soon: bool) -> Vec<Self> {
        let hold = |((id, event), payload): (&(SpanId, &LogEvent<'_>), _)| Self {
            is_log: true,
            end: event.time,
            had: event.had,
            ..Self::new(origins[event.origin as usize].clone(), payload, *id)
        };
        events.iter().zip(in_one_blob(events.iter().map(|(_, event)| event.bytes), leaves_soon)).map(hold).collect()
    }

    pub fn had_by(self, had: HadBy) -> Self {
        Self { had: self.had.max(had), ..self }
    }

    /// A vector may be half empty.
    pub fn bulk(&self) -> Bulk {
        Bulk::index(2 * size_of::<Self>()) + self.payload.bulk()
    }
}

fn in_one_blob<'a>(
    messages: impl Iterator<Item = &'a [u8]> + Clone,
    leaves_soon: bool,
) -> impl Iterator<Item = Payload> {
    let mut bytes = Vec::with_capacity(messages.clone().map(|message| delimited_len(message.len())).sum());
    messages.clone().for_each(|message| put_bytes(&mut bytes, SPAN_FIELD, message));
    let (blob, mut end) = ((!bytes.is_empty()).then(|| Blob::in_memory(bytes.into(), leaves_soon)), 0);
    messages.filter_map(move |message| {
        let start = end;
        end += delimited_len(message.len()) as u32;
        Some(Payload { blob: blob.clone()?, range: start..end })
    })
}
