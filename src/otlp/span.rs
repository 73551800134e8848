//! Reads one span's ids, times and attributes, and leaves it as bytes.

use super::attributes::{AnyValue, Attributes, SpanType, pairs};
use super::had::HadBy;
use super::keys::Keys;
use super::marks;
use super::shape::Message;
use super::wire::{self, Reader, Value, WireError};

pub type TraceId = [u8; 16];
pub type SpanId = [u8; 8];
pub const NO_PARENT: SpanId = [0; 8];

pub const MAX_RECORD_ID: usize = 1024;
/// Levels of messages below the request.
pub(super) const SPAN_DEPTH: u32 = 3;

const FLAG_REMOTE_PARENT: u32 = 0x200;
const STATUS_ERROR: i32 = 2;
const KIND_SERVER: u64 = 2;
const KIND_CONSUMER: u64 = 5;
/// Thirty days, the most that a rule can ask for. A span that claims more has a time unset, or in another unit.
const LONGEST_NANOS: u64 = 30 * 24 * 3600 * 1_000_000_000;
/// Callers set `tracestate`, so one of them could otherwise outweigh all the rest.
const MAX_ADJUSTED_COUNT: f64 = 10_000.0;

#[derive(Default)]
pub struct Span<'a> {
    pub bytes: &'a [u8],
    /// Its place in [`super::scan::Scanned::origins`].
    pub origin: u32,
    pub had: HadBy,
    pub trace: TraceId,
    pub id: SpanId,
    pub parent: SpanId,
    pub remote_parent: bool,
    pub(super) evaluation: bool,
    pub start: u64,
    pub end: u64,
    /// How many spans it stands for, if a sampler upstream has said so; otherwise 1.
    pub adjusted_count: f64,
    /// Its own, with those of its resource that apply to it.
    pub attributes: Attributes<'a>,
}

pub struct Event<'a> {
    pub name: &'a [u8],
    bytes: &'a [u8],
}

/// Why one span is refused while the rest of its request is taken.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("its trace id is not 16 bytes (32 hex digits in JSON), or is all zero")]
    TraceId,
    #[error("its span id is not 8 bytes (16 hex digits in JSON), or is all zero")]
    SpanId,
    #[error("its parent span id is neither empty nor 8 bytes (16 hex digits in JSON)")]
    ParentId,
    #[error("its ai.observability.record_id is longer than {MAX_RECORD_ID} bytes")]
    RecordId,
    #[error("it is not a valid span: {0}")]
    Malformed(#[from] WireError),
}

impl<'a> Event<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        Self { name: wire::children(bytes, 2).last().unwrap_or_default(), bytes }
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&'a [u8], AnyValue<'a>)> + use<'a> {
        pairs(self.bytes, 3)
    }
}

impl<'a> Span<'a> {
    /// Fills in a span that so far has only its bytes and origin. It is large, so it is made where it will stay.
    #[inline]
    pub(super) fn read(&mut self, resource: &Attributes<'a>, keys: &Keys) -> Result<(), Rejection> {
        let (mut trace, mut id, mut parent, mut name) = (&[][..], &[][..], &[][..], &[][..]);
        let (mut start, mut end, mut flags, mut kind, mut status, mut adjusted) = (0, 0, 0, 0, 0, None);
        let (attributes, mut reader) = (&mut self.attributes, Reader::new(self.bytes));
        while !reader.is_done() {
            match reader.field()? {
                (9, Value::Bytes(pair)) => attributes.read(pair, SPAN_DEPTH + 1, keys)?,
                (1, Value::Bytes(value)) => trace = value,
                (2, Value::Bytes(value)) => id = value,
                (3, Value::Bytes(trace_state)) => adjusted = adjusted_count(trace_state),
                (4, Value::Bytes(value)) => parent = value,
                (5, Value::Bytes(value)) => name = value,
                (6, Value::Varint(value)) => kind = value,
                (7, Value::Fixed64(value)) => start = value,
                (8, Value::Fixed64(value)) => end = value,
                (11, Value::Bytes(event)) => attributes.read_event(event, SPAN_DEPTH + 1, keys)?,
                (16, Value::Fixed32(value)) => flags = value,
                (15, Value::Bytes(message)) => status = status_code(message)?.unwrap_or(status),
                (field, value) => Message::Span.check_field(field, value, SPAN_DEPTH)?,
            }
        }
        attributes.conclude(name, status == STATUS_ERROR, resource, keys);
        self.parent = if parent.is_empty() { NO_PARENT } else { parent.try_into().map_err(|_| Rejection::ParentId)? };
        self.trace = nonzero(trace).ok_or(Rejection::TraceId)?;
        self.id = nonzero(id).ok_or(Rejection::SpanId)?;
        self.remote_parent = flags & FLAG_REMOTE_PARENT != 0 && self.parent != NO_PARENT;
        (self.start, self.end, self.adjusted_count) = (start, end, adjusted.unwrap_or(1.0));
        self.evaluation = self.is_a_judges(kind);
        match self.record_id().and_then(AnyValue::text) {
            Some(id) if id.len() > MAX_RECORD_ID => Err(Rejection::RecordId),
            _ => Ok(()),
        }
    }

    #[inline]
    fn is_a_judges(&self, kind: u64) -> bool {
        let attributes = &self.attributes;
        // A judge elsewhere may hang its span under the judged one, but it does not serve a request in doing so.
        let is_root = || {
            self.parent == NO_PARENT
                || attributes.root_mark
                || attributes.span_type == SpanType::RecordRoot
                || self.remote_parent && matches!(kind, KIND_SERVER | KIND_CONSUMER)
        };
        let is_apps_own = || attributes.model_call || is_root() && self.links().all(|(trace, _)| trace == self.trace);
        matches!(attributes.span_type, SpanType::EvalRoot | SpanType::Eval | SpanType::EvalDecision)
            || attributes.stated.as_ref().is_some_and(|stated| stated.eval_root_id.is_set())
            || attributes.shows(marks::JUDGE)
            || attributes.shows(marks::VERDICT) && !is_apps_own()
    }

    pub fn record_id(&self) -> Option<AnyValue<'a>> {
        self.attributes.stated.as_ref().map(|stated| stated.record_id).filter(|id| id.is_set())
    }

    /// 0 unless both of its times can be believed.
    pub fn duration(&self) -> u64 {
        Some(self.end.saturating_sub(self.start)).filter(|nanos| *nanos <= LONGEST_NANOS).unwrap_or(0)
    }

    /// By what it says of itself; spans beneath it are evaluation spans too.
    pub fn is_evaluation(&self) -> bool {
        self.evaluation
    }

    /// Its own attributes. This and the next two read the span again.
    pub fn pairs(&self) -> impl Iterator<Item = (&'a [u8], AnyValue<'a>)> + use<'a> {
        pairs(self.bytes, 9)
    }

    pub fn events(&self) -> impl Iterator<Item = Event<'a>> + use<'a> {
        wire::children(self.bytes, 11).map(Event::of)
    }

    pub fn links(&self) -> impl Iterator<Item = (TraceId, SpanId)> + use<'a> {
        wire::children(self.bytes, 13).filter_map(|link| {
            let id = |field| wire::children(link, field).last().unwrap_or_default();
            Some((nonzero(id(1))?, nonzero(id(2)).unwrap_or(NO_PARENT)))
        })
    }
}

/// From `ot=th:HEX`, the share of traces that was rejected upstream, as a hexadecimal fraction.
fn adjusted_count(trace_state: &[u8]) -> Option<f64> {
    const DIGITS: usize = 14;
    const ALL: u64 = 1 << (4 * DIGITS);
    let ours = str::from_utf8(trace_state).ok()?.split(',').find_map(|member| member.trim().strip_prefix("ot="))?;
    let digits = ours.split(';').find_map(|field| field.strip_prefix("th:"))?;
    let shift = 4 * DIGITS.checked_sub(digits.len()).filter(|_| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
    let count = ALL as f64 / (ALL - (u64::from_str_radix(digits, 16).ok()? << shift)) as f64;
    // Samplers round their threshold, so one in ten thousand may come out a little higher.
    (count.round() <= MAX_ADJUSTED_COUNT).then_some(count)
}

#[inline]
fn status_code(status: &[u8]) -> Result<Option<i32>, WireError> {
    let mut code = None;
    let mut reader = Reader::new(status);
    while !reader.is_done() {
        match reader.field()? {
            (3, Value::Varint(value)) => code = Some(value as i32),
            (field, value) => Message::Status.check_field(field, value, SPAN_DEPTH + 1)?,
        }
    }
    Ok(code)
}

#[inline]
pub(super) fn nonzero<const N: usize>(id: &[u8]) -> Option<[u8; N]> {
    id.try_into().ok().filter(|id| *id != [0; N])
}
