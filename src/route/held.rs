//! A span whose bytes are kept, because an exporter may yet get it.

use super::payload::{Blob, Payload};
use crate::memory::Bulk;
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
    /// Exporters that need not wait for the decision have it already.
    pub passed: bool,
}

impl Held {
    /// Copies spans into one blob, since a slice would keep their whole request alive. They should be let go together.
    pub fn copy(spans: &[&Span<'_>], origins: &[Origin], leaves_soon: bool) -> Vec<Self> {
        if spans.is_empty() {
            return Vec::new();
        }
        let mut bytes = Vec::with_capacity(spans.iter().map(|span| delimited_len(span.bytes.len())).sum());
        spans.iter().for_each(|span| put_bytes(&mut bytes, SPAN_FIELD, span.bytes));
        let (blob, mut end) = (Blob::in_memory(bytes.into(), leaves_soon), 0);
        let hold = |span: &&Span<'_>| {
            let start = end;
            end += delimited_len(span.bytes.len()) as u32;
            let payload = Payload { blob: blob.clone(), range: start..end };
            Self { origin: origins[span.origin as usize].clone(), payload, id: span.id, passed: false }
        };
        spans.iter().map(hold).collect()
    }

    /// A vector may be half empty.
    pub fn bulk(&self) -> Bulk {
        Bulk::index(2 * size_of::<Self>()) + self.payload.bulk()
    }
}
