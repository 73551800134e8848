//! Reads a logs request into the GenAI events that belong to a record, which stay bytes, and the rest.

use bytes::Bytes;

use super::had::HadBy;
use super::origin::{Forwarded, Origin, Parts};
use super::scan::{NO_PARENT, SpanId, TraceId, own_fields};
use super::shape::Message;
use super::span::{SPAN_DEPTH, nonzero};
use super::value::pairs;
use super::wire::{self, Value, WireError, put_bytes};

const TIME: u32 = 1;
pub const BODY: u32 = 5;
pub const ATTRIBUTES: u32 = 6;
const TRACE_ID: u32 = 9;
const SPAN_ID: u32 = 10;
const OBSERVED_TIME: u32 = 11;
const EVENT_NAME: u32 = 12;
/// Where SDKs put the name before a log record had a field for it.
pub const NAME_ATTRIBUTE: &[u8] = b"event.name";

/// A log record with a trace id, whose event name starts with `gen_ai.`.
pub struct LogEvent<'a> {
    pub bytes: &'a [u8],
    /// Its place in [`ScannedLogs::origins`].
    pub origin: u32,
    pub had: HadBy,
    pub trace: TraceId,
    /// All zeros if it names none.
    pub span: SpanId,
    pub time: u64,
    pub name: &'a [u8],
}

#[derive(Default)]
pub struct ScannedLogs<'a> {
    pub origins: Vec<Origin>,
    pub events: Vec<LogEvent<'a>>,
    /// Events that a strict decoder would refuse, or whose resource or scope it would. They are in neither part.
    pub malformed: u64,
    /// A request of the other log records; empty if there are none.
    pub rest: Vec<u8>,
}

impl<'a> LogEvent<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (mut trace, mut span, mut name, mut time, mut observed) = (&[][..], &[][..], &[][..], 0, 0);
        for (field, value, _) in wire::fields(bytes) {
            match (field, value) {
                (TIME, Value::Fixed64(nanos)) => time = nanos,
                (OBSERVED_TIME, Value::Fixed64(nanos)) => observed = nanos,
                (TRACE_ID, Value::Bytes(id)) => trace = id,
                (SPAN_ID, Value::Bytes(id)) => span = id,
                (EVENT_NAME, Value::Bytes(text)) => name = text,
                _ => {}
            }
        }
        let trace = nonzero(trace)?;
        if name.is_empty() {
            name = pairs(bytes, ATTRIBUTES).find(|(key, _)| *key == NAME_ATTRIBUTE)?.1.text()?;
        }
        let (span, time) = (nonzero(span).unwrap_or(NO_PARENT), if time > 0 { time } else { observed });
        name.starts_with(b"gen_ai.").then_some(Self { bytes, origin: 0, had: HadBy::Eager, trace, span, time, name })
    }
}

/// The request's outer layers must have been checked. They are laid out as those of a traces request.
pub fn scan_logs<'a>(request: &'a [u8], headers: &Forwarded) -> ScannedLogs<'a> {
    let mut scanned = ScannedLogs::default();
    for resource_logs in wire::children(request, 1) {
        let (resource, mut other_scopes) = (own_fields(Message::ResourceSpans, resource_logs, 1), Vec::new());
        for scope_logs in wire::children(resource_logs, 2) {
            let others = scanned.read_scope(scope_logs, &resource, headers);
            put_with_envelope(&mut other_scopes, 2, scope_logs, others);
        }
        put_with_envelope(&mut scanned.rest, 1, resource_logs, other_scopes);
    }
    scanned
}

impl<'a> ScannedLogs<'a> {
    /// Returns the log records that are no events, as fields of a scope.
    fn read_scope(&mut self, message: &'a [u8], resource: &Result<Bytes, WireError>, headers: &Forwarded) -> Vec<u8> {
        let envelope = resource.clone().ok().zip(own_fields(Message::ScopeSpans, message, 2).ok());
        let (mut others, before) = (Vec::new(), self.events.len());
        for record in wire::children(message, 2) {
            match LogEvent::read(record) {
                None => put_bytes(&mut others, 2, record),
                Some(event) if envelope.is_some() && Message::LogRecord.check(record, SPAN_DEPTH).is_ok() => {
                    self.events.push(LogEvent { origin: self.origins.len() as u32, ..event });
                }
                Some(_) => self.malformed += 1,
            }
        }
        if let Some((resource, scope)) = envelope.filter(|_| self.events.len() > before) {
            self.origins.push(Parts { resource, scope, headers: headers.clone() }.into());
        }
        others
    }
}

/// Writes `message` with these children in place of its own, unless there are none.
fn put_with_envelope(out: &mut Vec<u8>, field: u32, message: &[u8], children: Vec<u8>) {
    if !children.is_empty() {
        let own = wire::fields(message).filter(|(field, ..)| *field != 2).map(|(.., raw)| raw);
        put_bytes(out, field, &Vec::from_iter(own.chain([&children[..]])).concat());
    }
}
