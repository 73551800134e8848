//! Writes protobuf as JSON, spelled as the Collector does: hex ids, 64-bit integers in quotes, enums as numbers.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Buf;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use serde::Serialize;

use super::schema::{Field, Kind, Label, Message, Scalar};
use super::{JsonError, MAX_DEPTH};

/// One occurrence of a field. A number's `bytes` are its encoding, which is also a packed list of one.
struct Entry<'a> {
    number: u32,
    wire_type: WireType,
    bytes: &'a [u8],
}

fn next_entry<'a>(rest: &mut &'a [u8]) -> Option<Entry<'a>> {
    let (number, wire_type) = decode_key(rest).ok()?;
    let start = *rest;
    skip_field(wire_type, number, rest, DecodeContext::default()).ok()?;
    let mut bytes = &start[..start.len() - rest.len()];
    if wire_type == WireType::LengthDelimited {
        decode_varint(&mut bytes).ok()?;
    }
    Some(Entry { number, wire_type, bytes })
}

fn fits(field: &Field, wire_type: WireType) -> bool {
    match field.kind {
        Kind::Message(_) => wire_type == WireType::LengthDelimited,
        Kind::Scalar(scalar) => {
            wire_type == scalar.wire_type() || (field.is_packed() && wire_type == WireType::LengthDelimited)
        }
    }
}

/// The most fields that a message has.
const MAX_FIELDS: usize = 16;

/// For each field, the stretch of the message from its first occurrence that counts to its last.
///
/// Protobuf lets fields come in any order and more than once, while JSON names each once.
fn locate<'a>(schema: &Message, bytes: &'a [u8]) -> Option<[&'a [u8]; MAX_FIELDS]> {
    let mut stretches = [const { 0..0 }; MAX_FIELDS];
    let mut oneof = None;
    let mut rest = bytes;
    while !rest.is_empty() {
        let start = bytes.len() - rest.len();
        let entry = next_entry(&mut rest)?;
        let Some(index) = schema.fields.iter().position(|field| field.number == entry.number) else { continue };
        let field = &schema.fields[index];
        if !fits(field, entry.wire_type) {
            return None;
        }
        if field.label == Label::Oneof
            && let Some(earlier) = oneof.replace(index).filter(|&earlier| earlier != index)
        {
            stretches[earlier] = 0..0;
        }
        let stretch = &mut stretches[index];
        *stretch = if stretch.end == 0 { start } else { stretch.start }..bytes.len() - rest.len();
    }
    Some(stretches.map(|stretch| &bytes[stretch]))
}

pub fn message(json: &mut Vec<u8>, schema: &'static Message, bytes: &[u8], depth: usize) -> Result<(), JsonError> {
    if depth > MAX_DEPTH {
        return Err(JsonError::TooDeep);
    }
    let invalid = || JsonError::Protobuf { message: schema.name };
    json.push(b'{');
    for (field, mut stretch) in schema.fields.iter().zip(locate(schema, bytes).ok_or_else(invalid)?) {
        if stretch.is_empty() {
            continue;
        }
        let entries = std::iter::from_fn(|| if stretch.is_empty() { None } else { next_entry(&mut stretch) });
        let values = entries.filter(|entry| entry.number == field.number).map(|entry| entry.bytes);
        match (field.kind, field.label) {
            (kind, Label::Repeated) => {
                key(json, field);
                json.push(b'[');
                for mut value in values {
                    match kind {
                        Kind::Message(child) => {
                            message(json, child, value, depth + 1)?;
                            json.push(b',');
                        }
                        Kind::Scalar(kind) if field.is_packed() => {
                            while !value.is_empty() {
                                scalar(json, kind, &mut value).ok_or_else(invalid)?;
                                json.push(b',');
                            }
                        }
                        Kind::Scalar(kind) => {
                            scalar(json, kind, &mut value).ok_or_else(invalid)?;
                            json.push(b',');
                        }
                    }
                }
                close(json, b']');
            }
            (Kind::Message(child), _) => {
                // The parts of a message that comes twice are merged, which joining their bytes does.
                let merged = values.map(Cow::Borrowed).reduce(|mut merged, part| {
                    merged.to_mut().extend_from_slice(&part);
                    merged
                });
                key(json, field);
                message(json, child, &merged.unwrap_or_default(), depth + 1)?;
            }
            (Kind::Scalar(kind), label) => {
                let mut value = values.last().unwrap_or_default();
                let is_number = kind.wire_type() != WireType::LengthDelimited;
                let is_default = value.is_empty() || (is_number && value.iter().all(|&byte| byte == 0));
                if label == Label::Plain && is_default {
                    continue;
                }
                key(json, field);
                scalar(json, kind, &mut value).ok_or_else(invalid)?;
            }
        }
        json.push(b',');
    }
    close(json, b'}');
    Ok(())
}

fn key(json: &mut Vec<u8>, field: &Field) {
    quoted(json, field.name);
    json.push(b':');
}

/// Only for text that needs no escapes.
fn quoted(json: &mut Vec<u8>, text: &str) {
    json.push(b'"');
    json.extend_from_slice(text.as_bytes());
    json.push(b'"');
}

fn close(json: &mut Vec<u8>, bracket: u8) {
    json.pop_if(|last| *last == b',');
    json.push(bracket);
}

fn serialized(json: &mut Vec<u8>, value: impl Serialize) -> Option<()> {
    serde_json::to_writer(json, &value).ok()
}

/// Writes all of `bytes`, or the number at their front, which it consumes.
fn scalar(json: &mut Vec<u8>, kind: Scalar, bytes: &mut &[u8]) -> Option<()> {
    let bits = match kind.wire_type() {
        WireType::Varint => decode_varint(bytes).ok()?,
        WireType::ThirtyTwoBit => u64::from(bytes.try_get_u32_le().ok()?),
        WireType::SixtyFourBit => bytes.try_get_u64_le().ok()?,
        _ => 0,
    };
    let low = bits as u32;
    match kind {
        Scalar::Text => {
            let text = simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
            serialized(json, text)?;
        }
        Scalar::Base64 => quoted(json, &STANDARD.encode(bytes)),
        Scalar::Id(_) => quoted(json, &hex::encode(bytes)),
        Scalar::Bool => serialized(json, bits != 0)?,
        Scalar::Enum(..) | Scalar::Int32 => serialized(json, low.cast_signed())?,
        Scalar::Sint32 => serialized(json, (low >> 1).cast_signed() ^ -(low & 1).cast_signed())?,
        Scalar::Uint32 | Scalar::Fixed32 => serialized(json, low)?,
        Scalar::Int64 | Scalar::Sfixed64 => quoted(json, &bits.cast_signed().to_string()),
        Scalar::Uint64 | Scalar::Fixed64 => quoted(json, &bits.to_string()),
        Scalar::Double => match f64::from_bits(bits) {
            f64::INFINITY => quoted(json, "Infinity"),
            f64::NEG_INFINITY => quoted(json, "-Infinity"),
            number if number.is_nan() => quoted(json, "NaN"),
            number => serialized(json, number)?,
        },
    }
    Some(())
}
