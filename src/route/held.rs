//! A span or a log event whose bytes are kept, because an exporter may yet get it.

use bytes::Bytes;

use super::payload::{Blob, Content, Payload, SPAN_FIELD};
use crate::memory::Bulk;
use crate::otlp::had::HadBy;
use crate::otlp::logs::LogEvent;
use crate::otlp::origin::Origin;
use crate::otlp::scan::{Span, SpanId};
use crate::otlp::wire::{delimited_len, put_bytes};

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
        Self::of_spans(spans, origins, copied(spans.iter().map(|span| span.bytes)), leaves_soon)
    }

    /// The same with no copy, for spans of this request that storage will take and not keep in memory.
    pub fn in_request(spans: &[&Span<'_>], origins: &[Origin], request: &Bytes) -> Vec<Self> {
        let place = |span: &&Span<'_>| {
            let start = request.element_offset(&span.bytes[0]).expect("a span is within its request") as u32;
            start..start + span.bytes.len() as u32
        };
        let content = Content::InRequest { request: request.clone(), spans: spans.iter().map(place).collect() };
        Self::of_spans(spans, origins, content, false)
    }

    fn of_spans(spans: &[&Span<'_>], origins: &[Origin], content: Content, leaves_soon: bool) -> Vec<Self> {
        let hold = |(span, payload): (&&Span<'_>, _)| Self {
            end: span.end,
            had: span.had,
            ..Self::new(origins[span.origin as usize].clone(), payload, span.id)
        };
        let payloads = parts_of(content, spans.iter().map(|span| span.bytes), leaves_soon);
        spans.iter().zip(payloads).map(hold).collect()
    }

    /// The same for log events, each with an id to hold it under.
    pub fn copy_logs(events: &[(SpanId, &LogEvent<'_>)], origins: &[Origin], leaves_soon: bool) -> Vec<Self> {
        let hold = |((id, event), payload): (&(SpanId, &LogEvent<'_>), _)| Self {
            is_log: true,
            end: event.time,
            had: event.had,
            ..Self::new(origins[event.origin as usize].clone(), payload, *id)
        };
        let messages = events.iter().map(|(_, event)| event.bytes);
        events.iter().zip(parts_of(copied(messages.clone()), messages, leaves_soon)).map(hold).collect()
    }

    pub fn had_by(self, had: HadBy) -> Self {
        Self { had: self.had.max(had), ..self }
    }

    /// A vector may be half empty.
    pub fn bulk(&self) -> Bulk {
        Bulk::index(2 * size_of::<Self>()) + self.payload.bulk()
    }
}

fn copied<'a>(messages: impl Iterator<Item = &'a [u8]> + Clone) -> Content {
    let mut bytes = Vec::with_capacity(messages.clone().map(|message| delimited_len(message.len())).sum());
    messages.for_each(|message| put_bytes(&mut bytes, SPAN_FIELD, message));
    Content::Whole(bytes.into())
}

/// Makes one blob, and gives each message's part of it.
fn parts_of<'a>(
    content: Content,
    messages: impl ExactSizeIterator<Item = &'a [u8]>,
    leaves_soon: bool,
) -> impl Iterator<Item = Payload> {
    let (blob, mut end) = ((messages.len() > 0).then(|| Blob::in_memory(content, leaves_soon)), 0);
    messages.map(move |message| {
        let start = end;
        end += delimited_len(message.len()) as u32;
        Payload { blob: blob.clone().expect("there is a message"), range: start..end }
    })
}
