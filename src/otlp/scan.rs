//! Reads a traces request into spans that are still bytes, with the few facts that sampling needs.

use bytes::Bytes;

use super::attributes::Attributes;
use super::keys::Keys;
use super::origin::{Forwarded, Origin, Parts};
use super::shape::Message;
use super::span::SPAN_DEPTH;
pub use super::span::{MAX_RECORD_ID, NO_PARENT, Rejection, Span, SpanId, TraceId};
use super::wire::{self, Reader, Value, WireError};
use crate::config::Signal;

/// SDKs send 512 spans a request and the Collector 8,192.
pub const MAX_SPANS: usize = 100_000;
const USUAL_SPANS: usize = 512;
/// Few spans have fewer bytes.
const SMALL_SPAN: usize = 128;
const CACHE_LINE: usize = 64;

#[derive(Default)]
pub struct Scanned<'a> {
    /// The bytes that were scanned, where their owner can share them: payload then need not be copied for storage.
    pub request: Option<&'a Bytes>,
    pub origins: Vec<Origin>,
    pub spans: Vec<Span<'a>>,
    pub rejected: u64,
    pub first_rejection: Option<Rejection>,
}

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum ScanError {
    #[error("the body is not an OTLP protobuf request: {0}")]
    Malformed(#[from] WireError),
    #[error("the body looks like OTLP {}, not traces", .0.as_str())]
    WrongSignal(Signal),
    #[error("the body holds no spans, only fields that OTLP does not have there; it may be of an OTLP before 0.19")]
    NoSpans,
    #[error("the request has more than {MAX_SPANS} spans; send smaller batches")]
    TooManySpans,
}

pub fn scan<'a>(request: &'a [u8], headers: &Forwarded, keys: &Keys) -> Result<Scanned<'a>, ScanError> {
    let spans = Vec::with_capacity(USUAL_SPANS.min(request.len() / SMALL_SPAN));
    let mut scanned = Scanned { spans, ..Scanned::default() };
    let mut reader = Reader::new(request);
    while !reader.is_done() {
        match reader.field()? {
            (1, Value::Bytes(resource_spans)) => scanned.read_resource(resource_spans, headers, keys)?,
            (1, _) => return Err(WireError::WrongType.into()),
            _ => {}
        }
    }
    if scanned.spans.is_empty()
        && scanned.rejected > 0
        && let Some(signal) = apparent_signal(request).filter(|signal| *signal != Signal::Traces)
    {
        return Err(ScanError::WrongSignal(signal));
    }
    if scanned.spans.is_empty() && scanned.rejected == 0 && has_foreign_content(request) {
        return Err(ScanError::NoSpans);
    }
    Ok(scanned)
}

/// A large request has left the processor's cache by the time it is whole. Fields are found one from another, and so
/// would each wait for memory in turn; these reads wait together. What lies further in is mostly text, and is skipped.
#[inline]
fn bring_into_cache(span: &[u8]) {
    let start = span.iter().step_by(CACHE_LINE).take(20);
    std::hint::black_box(start.chain(span.last()).fold(0, |all, byte| all ^ byte));
}

fn has_foreign_content(request: &[u8]) -> bool {
    let has_more_than = |message: &[u8], last_known| {
        wire::fields(message).any(|(field, value, _)| field > last_known && matches!(value, Value::Bytes([_, ..])))
    };
    has_more_than(request, 1) || wire::children(request, 1).any(|resource| has_more_than(resource, 3))
}

impl<'a> Scanned<'a> {
    fn read_resource(&mut self, message: &'a [u8], headers: &Forwarded, keys: &Keys) -> Result<(), ScanError> {
        let resource = own_fields(Message::ResourceSpans, message, 1)?;
        let mut inherited = Attributes::default();
        for pair in wire::children(message, 1).flat_map(|resource| wire::children(resource, 1)) {
            inherited.read(pair, SPAN_DEPTH, keys)?;
        }
        for scope_spans in wire::children(message, 2) {
            let (before, origin) = (self.spans.len(), self.origins.len() as u32);
            let mut scope = Vec::new();
            let mut reader = Reader::new(scope_spans);
            while !reader.is_done() {
                match reader.raw_field()? {
                    (2, Value::Bytes(span), _) => self.take(span, origin, &inherited, keys)?,
                    (field, value, raw) => {
                        Message::ScopeSpans.check_field(field, value, 2)?;
                        scope.extend_from_slice(raw);
                    }
                }
            }
            if self.spans.len() > before {
                let scope = Bytes::copy_from_slice(&Message::ScopeSpans.mend(&scope));
                self.origins.push(Parts { resource: resource.clone(), scope, headers: headers.clone() }.into());
            }
        }
        Ok(())
    }

    #[inline]
    fn take(&mut self, bytes: &'a [u8], origin: u32, resource: &Attributes<'a>, keys: &Keys) -> Result<(), ScanError> {
        bring_into_cache(bytes);
        match self.spans.push_mut(Span { bytes, origin, ..Span::default() }).read(resource, keys) {
            Ok(()) if self.spans.len() > MAX_SPANS => return Err(ScanError::TooManySpans),
            Ok(()) => {}
            Err(rejection) => {
                self.spans.pop();
                self.rejected += 1;
                self.first_rejection.get_or_insert(rejection);
            }
        }
        Ok(())
    }
}

/// A checked and mended copy of every field but the list of children, which is field 2.
pub(super) fn own_fields(kind: Message, message: &[u8], depth: u32) -> Result<Bytes, WireError> {
    let mut own = Vec::new();
    let mut reader = Reader::new(message);
    while !reader.is_done() {
        let (field, value, raw) = reader.raw_field()?;
        if !matches!((field, value), (2, Value::Bytes(_))) {
            kind.check_field(field, value, depth)?;
            own.extend_from_slice(raw);
        }
    }
    Ok(Bytes::copy_from_slice(&kind.mend(&own)))
}

/// All three signals share their outer layers, so the first item tells them apart.
pub fn apparent_signal(request: &[u8]) -> Option<Signal> {
    let scopes = wire::children(request, 1).flat_map(|resource| wire::children(resource, 2));
    let item = scopes.flat_map(|scope| wire::children(scope, 2)).next()?;
    let has = |test: fn(u32, Value<'_>) -> bool| wire::fields(item).any(|(field, value, _)| test(field, value));
    let named = has(
        |field, value| matches!((field, value), (1, Value::Bytes(name @ [_, ..])) if name.iter().all(u8::is_ascii_graphic)),
    );
    // A metric's data is a message in field 5, 7, 9, 10 or 11 that starts with its points.
    let has_points = has(|field, value| matches!((field, value), (5 | 7 | 9..=11, Value::Bytes([0x0a, ..]))));
    let has_span_times = has(|field, value| matches!((field, value), (7 | 8, Value::Fixed64(_))));
    if has(|field, value| matches!((field, value), (1 | 11, Value::Fixed64(_)))) {
        Some(Signal::Logs)
    } else if has_span_times {
        Some(Signal::Traces)
    } else {
        (named && has_points).then_some(Signal::Metrics)
    }
}

/// Checks that a metrics or logs request is protobuf down to its items, which pass through unread.
pub fn check_outer_layers(request: &[u8]) -> Result<(), WireError> {
    fn check(message: &[u8], path: &[u32]) -> Result<(), WireError> {
        let mut reader = Reader::new(message);
        while !reader.is_done() {
            match (reader.field()?, path) {
                ((field, Value::Bytes(inner)), [child, below @ ..]) if field == *child => check(inner, below)?,
                ((field, _), [child, ..]) if field == *child => return Err(WireError::WrongType),
                _ => {}
            }
        }
        Ok(())
    }
    check(request, &[1, 2, 2])
}
