//! Turns log events into span events, for the backends that take no logs.

use std::collections::BTreeMap;

use prost::encoding::{fixed64, int32};

use super::stamp::KIND_INTERNAL;
use crate::otlp::logs::{ATTRIBUTES, BODY, LogEvent, NAME_ATTRIBUTE};
use crate::otlp::scan::{NO_PARENT, SpanId, TraceId};
use crate::otlp::wire::{self, put_bytes};
use crate::otlp::write::Piece;
use crate::sampling::draw::digest;

const SPAN_EVENTS: u32 = 11;
const EVENT_ATTRIBUTES: u32 = 3;
const MAP_VALUE: u32 = 6;
/// The parent of a carrier whose events name no span. With none, a backend would take it for a root.
const UNKNOWN_PARENT: SpanId = [0xff; 8];

/// Puts each log event on the span that it names. Those whose span is not here go first, on new children of it.
pub fn attach(logs: &[Piece], spans: &mut Vec<Piece>) {
    let mut by_span = BTreeMap::<(TraceId, SpanId), Vec<(&Piece, LogEvent<'_>)>>::new();
    for (log, event) in logs.iter().filter_map(|log| Some((log, LogEvent::read(&log.span)?))) {
        by_span.entry((event.trace, event.span)).or_default().push((log, event));
    }
    by_span.values_mut().for_each(|events| events.sort_by_key(|(_, event)| event.time));
    for piece in spans.iter_mut() {
        let id = |field| wire::children(&piece.span, field).last().unwrap_or_default();
        let key = id(1).try_into().ok().zip(id(2).try_into().ok());
        if let Some(events) = key.and_then(|key| by_span.remove(&key)) {
            let mut span = piece.span.to_vec();
            events.iter().for_each(|(_, event)| put_event(&mut span, event));
            piece.span = span.into();
        }
    }
    spans.splice(0..0, by_span.values().map(|events| carrier(events)));
}

/// The events are of one span, in the order of their times.
fn carrier(events: &[(&Piece, LogEvent<'_>)]) -> Piece {
    let ((log, first), (_, last), mut span) = (&events[0], &events[events.len() - 1], Vec::new());
    put_bytes(&mut span, 1, &first.trace);
    // From the content, so that a retry sends the same span.
    put_bytes(&mut span, 2, &digest::<8>(&Vec::from_iter(events.iter().map(|(_, event)| event.bytes))));
    put_bytes(&mut span, 4, if first.span == NO_PARENT { &UNKNOWN_PARENT } else { &first.span });
    put_bytes(&mut span, 5, b"evalsieve.logs");
    int32::encode(6, &KIND_INTERNAL, &mut span);
    fixed64::encode(7, &first.time, &mut span);
    fixed64::encode(8, &last.time, &mut span);
    events.iter().for_each(|(_, event)| put_event(&mut span, event));
    Piece { origin: log.origin.clone(), span: span.into() }
}

/// A body that is a map gives an attribute for each of its keys, such as `content`; any other is `body`.
fn put_event(span: &mut Vec<u8>, log: &LogEvent<'_>) {
    let (mut event, mut plain_body) = (Vec::with_capacity(log.bytes.len()), Vec::new());
    fixed64::encode(1, &log.time, &mut event);
    put_bytes(&mut event, 2, log.name);
    let body = wire::children(log.bytes, BODY).last().filter(|body| !body.is_empty());
    let map = body.and_then(|body| wire::children(body, MAP_VALUE).last());
    if let Some(body) = body.filter(|_| map.is_none()) {
        put_bytes(&mut plain_body, 1, b"body");
        put_bytes(&mut plain_body, 2, body);
    }
    let own =
        wire::children(log.bytes, ATTRIBUTES).filter(|pair| wire::children(pair, 1).last() != Some(NAME_ATTRIBUTE));
    let of_body = wire::children(map.unwrap_or_default(), 1).chain([&plain_body[..]]).filter(|pair| !pair.is_empty());
    own.chain(of_body).for_each(|pair| put_bytes(&mut event, EVENT_ATTRIBUTES, pair));
    put_bytes(span, SPAN_EVENTS, &event);
}
