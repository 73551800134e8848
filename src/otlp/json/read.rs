//! Writes protobuf while serde_json walks the input.

use std::borrow::Cow;
use std::{fmt, ptr};

use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::scalar::{self, Wire};
use super::schema::{self, Field, Kind, Label, Message, Scalar};
use super::{JsonError, MAX_DEPTH, foreign};
use crate::config::Signal;

/// The request, its resources and their scopes.
const OUTER_LAYERS: usize = 3;

pub struct Transcoded {
    pub protobuf: Vec<u8>,
    pub items: u64,
    pub left_out: u64,
}

/// `salvages` reads each span or other item apart from the rest, which is slower, and leaves out those that fail.
pub fn transcode(
    message: &'static Message,
    json: &[u8],
    limit: usize,
    salvages: bool,
) -> Result<Transcoded, JsonError> {
    let text = simdutf8::basic::from_utf8(json).map_or_else(|_| String::from_utf8_lossy(json), Cow::Borrowed);
    let text = text.trim_start_matches('\u{FEFF}');
    let mut output =
        Output { bytes: Vec::with_capacity(limit.min(text.len() / 2)), limit, salvages, ..Output::default() };
    let mut parser = parser(text);
    let outcome = match text.trim_ascii().as_bytes().first() {
        None => Ok(()),
        Some(b'[') => parser.deserialize_seq(Requests { output: &mut output, message }),
        Some(_) => Object::request(&mut output, message).deserialize(&mut parser),
    };
    match (outcome.and_then(|()| parser.end()), output.likely_format) {
        (Err(error), _) => Err(explain(&error, output, text)),
        (Ok(()), Some(likely)) if output.items == 0 && !ptr::eq(message, &schema::REPLY) => {
            Err(JsonError::NotOtlp { likely })
        }
        (Ok(()), _) => Ok(Transcoded { protobuf: output.bytes, items: output.items, left_out: output.left_out }),
    }
}

fn parser(text: &str) -> serde_json::Deserializer<serde_json::de::StrRead<'_>> {
    let mut parser = serde_json::Deserializer::from_str(text);
    // Its own limit is too low for MAX_DEPTH, which bounds the recursion here. It skips values without recursing.
    parser.disable_recursion_limit();
    parser
}

fn explain(error: &serde_json::Error, output: Output, text: &str) -> JsonError {
    let (line, column) = output.bad_value.map_or((error.line(), error.column()), |address| {
        let before = &text[..address - text.as_ptr().addr()];
        (before.matches('\n').count() + 1, before.len() - before.rfind('\n').map_or(0, |newline| newline + 1) + 1)
    });
    // serde's messages about types quote the value, so only those about syntax are passed on.
    let cause = match output.fault {
        Some(Fault::Limit(error)) => return error,
        _ if error.is_eof() => "it ends too soon".to_owned(),
        _ if error.is_syntax() => error.to_string().replace(&format!(" at line {line} column {column}"), ""),
        Some(Fault::Type { message, field, expected }) => format!("{message}.{field} takes {expected}"),
        None => "a request is an object".to_owned(),
    };
    JsonError::Invalid { cause, line, column }
}

/// Why reading stopped. It is kept aside because serde's errors carry only text.
enum Fault {
    Limit(JsonError),
    Type { message: &'static str, field: &'static str, expected: &'static str },
}

#[derive(Default)]
struct Output {
    bytes: Vec<u8>,
    limit: usize,
    fault: Option<Fault>,
    /// The address of a refused scalar in the input. serde_json would point past it, often to the next line.
    bad_value: Option<usize>,
    salvages: bool,
    items: u64,
    left_out: u64,
    /// Set once an outer layer has had content under a key that OTLP does not have there.
    likely_format: Option<&'static str>,
}

impl Output {
    /// Writes one item, or if it has a fault of its own, nothing.
    fn salvage<E: de::Error>(&mut self, json: &str, number: u32, message: &'static Message) -> Result<(), E> {
        let before = self.bytes.len();
        let written = self.delimited(number, |output| {
            Object { output, message, depth: OUTER_LAYERS, may_wrap: false }.deserialize(&mut parser(json))
        });
        match (written, &self.fault) {
            (Ok(()), _) => self.items += 1,
            (Err(_), Some(Fault::Limit(JsonError::TooLarge { .. }))) => return Err(E::custom("")),
            (Err(_), _) => {
                self.bytes.truncate(before);
                (self.fault, self.bad_value, self.left_out) = (None, None, self.left_out + 1);
            }
        }
        Ok(())
    }

    fn note_foreign(&mut self, likely: &'static str, value: &RawValue) {
        let is_empty = matches!(value.get(), "null" | "[]" | "{}" | "\"\"");
        if !is_empty && self.likely_format.is_none_or(|known| known == foreign::UNKNOWN_KEYS) {
            self.likely_format = Some(likely);
        }
    }

    fn stop<E: de::Error>(&mut self, error: JsonError) -> E {
        self.fault = Some(Fault::Limit(error));
        E::custom("")
    }

    fn check_room<E: de::Error>(&mut self, more: usize) -> Result<(), E> {
        if self.bytes.len() + more > self.limit {
            return Err(self.stop(JsonError::TooLarge { limit: self.limit }));
        }
        Ok(())
    }

    /// Writes a length-delimited field. Its length is known only afterwards, so a long one is moved to make room.
    fn delimited<E: de::Error>(&mut self, number: u32, fill: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<(), E> {
        encode_key(number, WireType::LengthDelimited, &mut self.bytes);
        let prefix = self.bytes.len();
        self.bytes.push(0);
        fill(self)?;
        let end = self.bytes.len();
        let length = (end - prefix - 1) as u64;
        let extra = encoded_len_varint(length) - 1;
        self.check_room(extra)?;
        if extra > 0 {
            self.bytes.resize(end + extra, 0);
            self.bytes.copy_within(prefix + 1..end, prefix + 1 + extra);
        }
        encode_varint(length, &mut &mut self.bytes[prefix..]);
        Ok(())
    }

    fn scalar<E: de::Error>(&mut self, field: &Field, scalar: Scalar, value: &Wire) -> Result<(), E> {
        if field.label == Label::Plain && value.is_default() {
            return Ok(());
        }
        if !field.is_packed() {
            encode_key(field.number, scalar.wire_type(), &mut self.bytes);
        }
        match (value, scalar.wire_type()) {
            (Wire::Bytes(bytes), _) => {
                encode_varint(bytes.len() as u64, &mut self.bytes);
                self.check_room(bytes.len())?;
                self.bytes.extend_from_slice(bytes);
            }
            (Wire::Number(bits), WireType::ThirtyTwoBit) => self.bytes.extend_from_slice(&bits.to_le_bytes()[..4]),
            (Wire::Number(bits), WireType::SixtyFourBit) => self.bytes.extend_from_slice(&bits.to_le_bytes()),
            (Wire::Number(number), _) => encode_varint(*number, &mut self.bytes),
        }
        self.check_room(0)
    }
}

/// An array of requests. Joining their protobuf makes one request of them.
struct Requests<'a> {
    output: &'a mut Output,
    message: &'static Message,
}

impl<'de> Visitor<'de> for Requests<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(Object::request(self.output, self.message))?.is_some() {}
        Ok(())
    }
}

/// The fields of one message.
struct Object<'a> {
    output: &'a mut Output,
    message: &'static Message,
    depth: usize,
    /// Whether the real request may be under one of its keys.
    may_wrap: bool,
}

impl<'a> Object<'a> {
    fn request(output: &'a mut Output, message: &'static Message) -> Self {
        Self { output, message, depth: 0, may_wrap: true }
    }
}

impl<'de> DeserializeSeed<'de> for Object<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { output, message, depth, may_wrap } = self;
        if depth > MAX_DEPTH {
            return Err(output.stop(JsonError::TooDeep));
        }
        while let Some(key) = map.next_key_seed(Key { message, is_request: depth == 0 })? {
            match key {
                Known::Field(field) => {
                    let is_list = field.label == Label::Repeated;
                    map.next_value_seed(Value { output, message, field, depth, is_list })?;
                }
                Known::OtherSignal(signal) => {
                    if map.next_value::<Option<IgnoredAny>>()?.is_some() {
                        return Err(output.stop(JsonError::WrongSignal(signal)));
                    }
                }
                Known::No { .. } if depth >= OUTER_LAYERS => drop(map.next_value::<IgnoredAny>()?),
                Known::No { likely, is_wrapper } => {
                    let value = map.next_value::<&RawValue>()?;
                    if !(may_wrap && is_wrapper && value.get().starts_with('{')) {
                        output.note_foreign(likely, value);
                        continue;
                    }
                    let inner = Object { output, message, depth, may_wrap: false };
                    inner.deserialize(&mut parser(value.get())).map_err(|_| de::Error::custom(""))?;
                }
            }
        }
        Ok(())
    }
}

struct Key {
    message: &'static Message,
    is_request: bool,
}

enum Known {
    Field(&'static Field),
    OtherSignal(Signal),
    No { likely: &'static str, is_wrapper: bool },
}

impl<'de> DeserializeSeed<'de> for Key {
    type Value = Known;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Known, D::Error> {
        parser.deserialize_bytes(self)
    }
}

impl Visitor<'_> for Key {
    type Value = Known;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a field name")
    }

    fn visit_bytes<E>(self, key: &[u8]) -> Result<Known, E> {
        if let Some(field) = self.message.field(key) {
            return Ok(Known::Field(field));
        }
        let mut signals = [Signal::Traces, Signal::Metrics, Signal::Logs].into_iter();
        let other = signals.find(|&signal| self.is_request && schema::request(signal).field(key).is_some());
        let unknown = Known::No { likely: foreign::likely_format(key), is_wrapper: foreign::is_wrapper(key) };
        Ok(other.map_or(unknown, Known::OtherSignal))
    }
}

/// The value of one field: its whole list, or a single value or item.
struct Value<'a> {
    output: &'a mut Output,
    message: &'static Message,
    field: &'static Field,
    depth: usize,
    is_list: bool,
}

impl Value<'_> {
    fn scalar<E: de::Error>(self, scalar: Scalar, raw: &str) -> Result<(), E> {
        if let Some(value) = scalar::parse(scalar, raw) {
            return self.output.scalar(self.field, scalar, &value);
        }
        // JavaScript senders write any whole number as `intValue`, even 1e300.
        if self.field.name == schema::INT_VALUE.name
            && let Some(value) = scalar::parse(Scalar::Double, raw)
        {
            return self.output.scalar(&schema::DOUBLE_VALUE, Scalar::Double, &value);
        }
        self.output.bad_value = Some(raw.as_ptr().addr());
        Err(E::custom(""))
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        let Self { output, message, field, depth, is_list } = self;
        parser.deserialize_option(Value { output, message, field, depth, is_list }).inspect_err(|_| {
            let expected = match field.kind {
                _ if is_list => "an array",
                Kind::Message(_) => "an object",
                Kind::Scalar(scalar) => scalar::expectation(scalar),
            };
            output.fault.get_or_insert(Fault::Type { message: message.name, field: field.name, expected });
        })
    }
}

impl<'de> Visitor<'de> for Value<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        let is_item = self.field.label == Label::Repeated && !self.is_list;
        match self.field.kind {
            // In an array attribute a null keeps its place, as an empty value.
            Kind::Message(child) if is_item && ptr::eq(child, &schema::ANY_VALUE) => {
                if self.depth >= MAX_DEPTH {
                    return Err(self.output.stop(JsonError::TooDeep));
                }
                self.output.delimited(self.field.number, |_| Ok(()))
            }
            _ => Ok(()),
        }
    }

    fn visit_some<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        match self.field.kind {
            _ if self.is_list => parser.deserialize_seq(self),
            Kind::Message(message) if self.output.salvages && message.is_item() => {
                self.output.salvage(<&RawValue>::deserialize(parser)?.get(), self.field.number, message)
            }
            Kind::Message(message) => self.output.delimited(self.field.number, |output| {
                output.items += u64::from(self.depth + 1 == OUTER_LAYERS && message.is_item());
                Object { output, message, depth: self.depth + 1, may_wrap: false }.deserialize(parser)
            }),
            Kind::Scalar(scalar) => self.scalar(scalar, <&RawValue>::deserialize(parser)?.get()),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Self { output, message, field, depth, .. } = self;
        let mut items = |output: &mut Output| {
            while list.next_element_seed(Value { output, message, field, depth, is_list: false })?.is_some() {}
            Ok(())
        };
        if field.is_packed() { output.delimited(field.number, items) } else { items(output) }
    }
}
