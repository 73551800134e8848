//! The shape of OTLP's trace messages and log records, for checking bytes and mending their text without decoding them.
//!
//! Strict decoders refuse a whole request for one fault, so nothing is passed on that they would refuse.

use std::borrow::Cow;

use super::wire::{self, Reader, Value, WireError};

/// Levels of messages below the request, as in prost.
const MAX_DEPTH: u32 = 100;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Message {
    ResourceSpans,
    Resource,
    EntityRef,
    ScopeSpans,
    Scope,
    Span,
    Event,
    Link,
    Status,
    KeyValue,
    AnyValue,
    Array,
    KeyValueList,
    LogRecord,
}

#[derive(Clone, Copy)]
enum Kind {
    Varint,
    Fixed32,
    Fixed64,
    Bytes,
    Text,
    Nested(Message),
    Unknown,
}

impl Message {
    #[inline]
    fn kind(self, field: u32) -> Kind {
        use Message::*;
        match (self, field) {
            (ResourceSpans, 1) => Kind::Nested(Resource),
            (ResourceSpans, 2) => Kind::Nested(ScopeSpans),
            (Resource, 3) => Kind::Nested(EntityRef),
            (ScopeSpans, 1) => Kind::Nested(Scope),
            (ScopeSpans, 2) => Kind::Nested(Span),
            (Span, 11) => Kind::Nested(Event),
            (Span, 13) => Kind::Nested(Link),
            (Span, 15) => Kind::Nested(Status),
            (Resource | KeyValueList, 1) | (Scope | Event, 3) | (Span, 9) | (Link, 4) => Kind::Nested(KeyValue),
            (KeyValue, 2) | (Array, 1) => Kind::Nested(AnyValue),
            (AnyValue, 5) => Kind::Nested(Array),
            (AnyValue, 6) => Kind::Nested(KeyValueList),
            (ResourceSpans | ScopeSpans | Link, 3)
            | (EntityRef, 1..=4)
            | (Scope, 1 | 2)
            | (Span, 3 | 5)
            | (Event | Status, 2)
            | (KeyValue | AnyValue, 1) => Kind::Text,
            (Span, 1 | 2 | 4) | (Link, 1 | 2) | (AnyValue, 7) => Kind::Bytes,
            (Resource, 2)
            | (Scope | Event, 4)
            | (Span, 6 | 10 | 12 | 14)
            | (Link, 5)
            | (Status | KeyValue, 3)
            | (AnyValue, 2 | 3 | 8) => Kind::Varint,
            (Span, 7 | 8) | (Event, 1) | (AnyValue, 4) => Kind::Fixed64,
            (Span, 16) | (Link, 6) => Kind::Fixed32,
            (LogRecord, 1 | 11) => Kind::Fixed64,
            (LogRecord, 2 | 7) => Kind::Varint,
            (LogRecord, 3 | 12) => Kind::Text,
            (LogRecord, 5) => Kind::Nested(AnyValue),
            (LogRecord, 6) => Kind::Nested(KeyValue),
            (LogRecord, 8) => Kind::Fixed32,
            (LogRecord, 9 | 10) => Kind::Bytes,
            _ => Kind::Unknown,
        }
    }

    /// Checks one field of this message, which is `depth` levels below the request. Text is left to [`Self::mend`].
    #[inline]
    pub fn check_field(self, field: u32, value: Value<'_>, depth: u32) -> Result<(), WireError> {
        match (self.kind(field), value) {
            (Kind::Nested(_) | Kind::Unknown, _) if depth >= MAX_DEPTH => Err(WireError::TooDeep),
            (Kind::Nested(inner), Value::Bytes(bytes)) => inner.check(bytes, depth + 1),
            (Kind::Unknown, _)
            | (Kind::Text | Kind::Bytes, Value::Bytes(_))
            | (Kind::Varint, Value::Varint(_))
            | (Kind::Fixed32, Value::Fixed32(_))
            | (Kind::Fixed64, Value::Fixed64(_)) => Ok(()),
            _ => Err(WireError::WrongType),
        }
    }

    pub fn check(self, bytes: &[u8], depth: u32) -> Result<(), WireError> {
        let mut reader = Reader::new(bytes);
        while !reader.is_done() {
            let (field, value) = reader.field()?;
            self.check_field(field, value, depth)?;
        }
        Ok(())
    }

    /// A checked message with U+FFFD in place of any invalid UTF-8, and all else as it was.
    pub fn mend(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        if self.has_valid_text(bytes) {
            return Cow::Borrowed(bytes);
        }
        let mut out = Vec::with_capacity(bytes.len());
        self.write_mended(bytes, &mut out);
        Cow::Owned(out)
    }

    fn has_valid_text(self, bytes: &[u8]) -> bool {
        let mut reader = Reader::new(bytes);
        while let Ok((field, value)) = reader.field() {
            let valid = match (self.kind(field), value) {
                (Kind::Text, Value::Bytes(text)) => text.is_ascii() || simdutf8::basic::from_utf8(text).is_ok(),
                (Kind::Nested(inner), Value::Bytes(bytes)) => bytes.is_ascii() || inner.has_valid_text(bytes),
                _ => true,
            };
            if !valid {
                return false;
            }
        }
        true
    }

    fn write_mended(self, bytes: &[u8], out: &mut Vec<u8>) {
        for (field, value, raw) in wire::fields(bytes) {
            match (self.kind(field), value) {
                (Kind::Text, Value::Bytes(text)) => {
                    wire::put_bytes(out, field, String::from_utf8_lossy(text).as_bytes())
                }
                (Kind::Nested(inner), Value::Bytes(bytes)) => {
                    let mut mended = Vec::with_capacity(bytes.len());
                    inner.write_mended(bytes, &mut mended);
                    wire::put_bytes(out, field, &mended);
                }
                _ => out.extend_from_slice(raw),
            }
        }
    }
}
