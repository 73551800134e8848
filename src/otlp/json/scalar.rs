//! One JSON value, in any spelling that senders use, as the value of a protobuf field.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use serde::de::{Deserializer, Visitor};

use super::schema::Scalar;

/// A value as the protobuf wire holds it.
pub enum Wire<'a> {
    /// A varint, or the bits of a fixed-width number.
    Number(u64),
    Bytes(Cow<'a, [u8]>),
}

impl Wire<'_> {
    pub fn is_default(&self) -> bool {
        match self {
            Self::Number(number) => *number == 0,
            Self::Bytes(bytes) => bytes.is_empty(),
        }
    }
}

/// Reads `raw`, which is one well-formed JSON value. `None` if the field cannot take it.
pub fn parse(scalar: Scalar, raw: &str) -> Option<Wire<'_>> {
    let quoted = raw.starts_with('"');
    let text = if quoted { unquote(raw)? } else { Cow::Borrowed(raw.as_bytes()) };
    match scalar {
        Scalar::Text => quoted.then_some(Wire::Bytes(text)),
        Scalar::Base64 if quoted => Some(Wire::Bytes(from_base64(&text)?.into())),
        Scalar::Base64 => None,
        Scalar::Id(length) => Some(Wire::Bytes(id(&text, quoted, length).into())),
        _ => number(scalar, str::from_utf8(&text).ok()?, quoted).map(Wire::Number),
    }
}

/// What [`parse`] takes, for error messages.
pub fn expectation(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Text | Scalar::Id(_) => "a string",
        Scalar::Base64 => "a base64 string",
        Scalar::Bool => "true or false",
        Scalar::Enum(..) => "an enum's number or name",
        Scalar::Int32 | Scalar::Sint32 => "a 32-bit integer",
        Scalar::Uint32 | Scalar::Fixed32 => "an unsigned 32-bit integer",
        Scalar::Int64 | Scalar::Sfixed64 => "a 64-bit integer",
        Scalar::Uint64 | Scalar::Fixed64 => "an unsigned 64-bit integer",
        Scalar::Double => "a number",
    }
}

fn from_base64(text: &[u8]) -> Option<Vec<u8>> {
    STANDARD_PAD_INDIFFERENT.decode(text).or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text)).ok()
}

/// OTLP asks for hex, but a stock protobuf printer writes base64.
fn id(text: &[u8], quoted: bool, length: usize) -> Vec<u8> {
    match hex::decode(text).ok().or_else(|| from_base64(text).filter(|bytes| bytes.len() == length)) {
        Some(bytes) if quoted => bytes,
        // What is neither passes on as it was written, but never with the length of a valid id.
        _ if text.len() == length => [text, b"?"].concat(),
        _ => text.to_vec(),
    }
}

fn number(scalar: Scalar, text: &str, quoted: bool) -> Option<u64> {
    let int32 = || i32::try_from(integer(text)?).ok();
    match scalar {
        Scalar::Bool => text.parse::<bool>().ok().map(u64::from),
        // Rust's parser rounds correctly, and knows "NaN" and "Infinity".
        Scalar::Double => text.parse().ok().map(f64::to_bits),
        Scalar::Enum(prefix, names) if quoted && integer(text).is_none() => {
            // A name from a later version of OTLP is ignored, as an unknown field is.
            let name = text.strip_prefix(prefix).unwrap_or(text);
            Some(names.iter().position(|known| known.eq_ignore_ascii_case(name)).unwrap_or(0) as u64)
        }
        Scalar::Enum(..) | Scalar::Int32 => int32().map(|n| i64::from(n).cast_unsigned()),
        Scalar::Sint32 => int32().map(|n| u64::from(((n << 1) ^ (n >> 31)).cast_unsigned())),
        Scalar::Uint32 | Scalar::Fixed32 => u32::try_from(integer(text)?).ok().map(u64::from),
        Scalar::Int64 | Scalar::Sfixed64 => i64::try_from(integer(text)?).ok().map(i64::cast_unsigned),
        Scalar::Uint64 | Scalar::Fixed64 => u64::try_from(integer(text)?).ok(),
        Scalar::Text | Scalar::Base64 | Scalar::Id(_) => None,
    }
}

/// Reads a whole number such as `5`, `5.0` or `1.7e18` exactly: a double would round a timestamp.
fn integer(text: &str) -> Option<i128> {
    if let Ok(number) = text.parse() {
        return Some(number);
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let fraction = fraction.trim_end_matches('0');
    let digits: i128 = [whole, fraction].concat().parse().ok()?;
    let shift = exponent.parse::<i32>().ok()?.checked_sub(i32::try_from(fraction.len()).ok()?)?;
    let scale = 10_i128.checked_pow(shift.unsigned_abs())?;
    if shift >= 0 { digits.checked_mul(scale) } else { (digits % scale == 0).then_some(digits / scale) }
}

fn unquote(raw: &str) -> Option<Cow<'_, [u8]>> {
    if raw.contains('\\') {
        serde_json::Deserializer::from_str(raw).deserialize_bytes(Unescaped).ok().map(Cow::Owned)
    } else {
        raw.as_bytes().get(1..raw.len() - 1).map(Cow::Borrowed)
    }
}

/// Takes a string as bytes, the only way in which serde_json lets a lone surrogate through.
struct Unescaped;

impl Visitor<'_> for Unescaped {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        let mut text = bytes.to_vec();
        let mut checked = 0;
        // The input was valid UTF-8, so each fault is a surrogate, which is as long as its replacement.
        while let Err(fault) = simdutf8::compat::from_utf8(&text[checked..]) {
            let start = checked + fault.valid_up_to();
            checked = text.len().min(start + 3);
            text[start..checked].copy_from_slice(&"\u{FFFD}".as_bytes()[..checked - start]);
        }
        Ok(text)
    }
}
