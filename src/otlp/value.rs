//! An attribute's value, read where it lies.

use std::borrow::Cow;

use super::embedded::{self, Fragment};
use super::shape::Message;
use super::wire::{self, Reader, Value, WireError};
use crate::sampling::rules::{AttributeTest, Scalar};

/// An encoded `AnyValue` that has been checked, or a value inside the JSON text of one.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct AnyValue<'a> {
    bytes: &'a [u8],
    /// [`Fragment::layers`], for JSON.
    json: Option<u8>,
}

impl<'a> From<Fragment<'a>> for AnyValue<'a> {
    fn from(Fragment { bytes, layers }: Fragment<'a>) -> Self {
        Self { bytes, json: Some(layers) }
    }
}

impl<'a> AnyValue<'a> {
    pub fn encoded(bytes: &'a [u8]) -> Self {
        Self { bytes, json: None }
    }

    fn of_json(bytes: &'a [u8]) -> Self {
        Fragment { bytes, layers: 0 }.into()
    }

    fn json(self) -> Option<Cow<'a, [u8]>> {
        Some(Fragment { bytes: self.bytes, layers: self.json? }.json())
    }

    /// The last field set wins, as in any protobuf `oneof`.
    #[inline(always)]
    fn last(self) -> Option<(u32, Value<'a>)> {
        match (self.json, self.bytes) {
            (None, [0x0a, rest @ ..]) if let Some(text) = wire::after_length(rest) => Some((1, Value::Bytes(text))),
            _ => self.last_of_any(),
        }
    }

    fn last_of_any(self) -> Option<(u32, Value<'a>)> {
        let mut reader = Reader::new(if self.json.is_some() { &[] } else { self.bytes });
        let mut last = None;
        while !reader.is_done() {
            last = Some(reader.field().ok()?).filter(|(number, _)| *number <= 8).or(last);
        }
        last
    }

    /// A string's bytes, unless it is empty. In JSON text, escapes are left as they are.
    #[inline]
    pub fn text(self) -> Option<&'a [u8]> {
        let text = match self.last() {
            Some((1, Value::Bytes(text))) => text,
            _ => embedded::in_quotes(self.bytes).filter(|_| self.json.is_some())?,
        };
        (!text.is_empty()).then_some(text)
    }

    /// What a JSON string holds, as all of MLflow's strings are such. Any other value is itself.
    #[inline]
    pub fn content(self) -> Self {
        match self.last() {
            Some((1, Value::Bytes(text @ [b'"', ..]))) if embedded::in_quotes(text).is_some() => Self::of_json(text),
            _ => self,
        }
    }

    /// A string or an integer, as text: ids come as either.
    pub fn id(self) -> Option<Cow<'a, str>> {
        if let Some((1, Value::Bytes(text @ [_, ..]))) = self.last() {
            return Some(as_text(text));
        }
        self.with_scalar(|scalar| match scalar {
            Scalar::Text(text) if !text.is_empty() => Some(text.to_owned().into()),
            Scalar::Int(int) => Some(int.to_string().into()),
            // Versions such as 1.10 are written so, and must keep their digits.
            Scalar::Double(double) if self.json.is_some() && double.is_finite() => {
                Some(String::from_utf8_lossy(self.bytes))
            }
            _ => None,
        })?
    }

    /// Whether it is a plain string of just this text, which is quicker to tell than its [id](Self::id).
    #[inline]
    pub fn spells(self, text: &str) -> bool {
        self.last() == Some((1, Value::Bytes(text.as_bytes())))
    }

    #[inline]
    pub fn is_id(self) -> bool {
        match self.json {
            None => matches!(self.last(), Some((3, _) | (1, Value::Bytes([_, ..])))),
            Some(_) => self.text().is_some() || self.id().is_some(),
        }
    }

    pub fn is_set(self) -> bool {
        !self.bytes.is_empty()
    }

    pub fn number(self) -> Option<f64> {
        self.with_scalar(|scalar| scalar.number())?
    }

    pub fn flag(self) -> Option<bool> {
        self.with_scalar(|scalar| if let Scalar::Bool(flag) = scalar { Some(flag) } else { None })?
    }

    /// A string or a boolean, to compare with the words of a convention.
    #[inline]
    pub fn word(self) -> &'a [u8] {
        self.content().text().unwrap_or_else(|| if self.flag() == Some(true) { b"true" } else { b"" })
    }

    fn with_scalar<T>(self, use_it: impl FnOnce(Scalar<'_>) -> T) -> Option<T> {
        if let Some(json) = self.json() {
            return embedded::with_scalar(&json, use_it);
        }
        Some(match self.last()? {
            (1, Value::Bytes(text)) => use_it(Scalar::Text(&as_text(text))),
            (2, Value::Varint(flag)) => use_it(Scalar::Bool(flag != 0)),
            (3, Value::Varint(int)) => use_it(Scalar::Int(int as i64)),
            (4, Value::Fixed64(bits)) => use_it(Scalar::Double(f64::from_bits(bits))),
            _ => return None,
        })
    }

    /// An array passes when any element does. Text passes as it is, or as the JSON string or array that it spells.
    pub fn passes(self, test: &AttributeTest) -> bool {
        let accepts = |value: AnyValue<'_>| value.with_scalar(|scalar| test.accepts(scalar)) == Some(true);
        let any_element = |json: &[u8]| embedded::elements(json).map(AnyValue::of_json).any(accepts);
        match self.last() {
            Some((5, Value::Bytes(array))) => wire::children(array, 1).any(|item| Self::encoded(item).passes(test)),
            Some((1, Value::Bytes(text))) => {
                accepts(self) || embedded::in_quotes(text).is_some() && accepts(self.content()) || any_element(text)
            }
            _ => accepts(self) || self.json().is_some_and(|json| any_element(&json)),
        }
    }

    /// The first value that is accepted at `path` in a map, an array or JSON text. The empty path is the value itself.
    pub fn find(self, path: &[u8], accept: &mut dyn FnMut(AnyValue<'_>) -> bool) -> Option<Self> {
        if path.is_empty() {
            return accept(self).then_some(self);
        }
        match self.last()? {
            (1, Value::Bytes(text)) => {
                embedded::find(text, path, &mut |json| accept(AnyValue::of_json(json))).map(Self::from)
            }
            (5, Value::Bytes(array)) => {
                let mut elements = wire::children(array, 1).map(Self::encoded);
                match embedded::index(path) {
                    Some((place, rest)) => elements.nth(place)?.find(rest, accept),
                    None => elements.find_map(|element| element.find(path, accept)),
                }
            }
            (6, Value::Bytes(map)) => {
                pairs(map, 1).find_map(|(key, value)| value.find(embedded::beneath(path, key)?, accept))
            }
            _ => None,
        }
    }
}

/// As `String::from_utf8_lossy`, which is several times slower on text that is valid.
#[inline]
pub fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// The keys and values in one field of a message. Any that is malformed is passed over.
pub fn pairs(message: &[u8], field: u32) -> impl Iterator<Item = (&[u8], AnyValue<'_>)> {
    wire::children(message, field)
        .filter_map(|pair| split_pair(pair, 0).ok())
        .map(|(key, value)| (key, AnyValue::encoded(value)))
}

/// Checks one `KeyValue`, which is `depth` levels below the request. Gives its key and its encoded value.
#[inline(always)]
pub fn split_pair(pair: &[u8], depth: u32) -> Result<(&[u8], &[u8]), WireError> {
    match plain_pair(pair) {
        Some(plain) => Ok(plain),
        None => any_pair(pair, depth),
    }
}

/// A short key and then one scalar, as every SDK writes nearly every attribute.
#[inline(always)]
fn plain_pair(pair: &[u8]) -> Option<(&[u8], &[u8])> {
    let [0x0a, key_length @ ..0x80, rest @ ..] = pair else { return None };
    let (key, [0x12, rest @ ..]) = rest.split_at_checked(usize::from(*key_length))? else { return None };
    let any = wire::after_length(rest)?;
    let is_scalar = match any {
        [0x0a, text @ ..] => wire::after_length(text).is_some(),
        [0x10 | 0x18, ..0x80] | [0x18, 0x80..=0xff, ..0x80] | [0x21, _, _, _, _, _, _, _, _] => true,
        _ => false,
    };
    is_scalar.then_some((key, any))
}

#[inline(never)]
fn any_pair(pair: &[u8], depth: u32) -> Result<(&[u8], &[u8]), WireError> {
    let (mut key, mut any) = (&[][..], &[][..]);
    let mut reader = Reader::new(pair);
    while !reader.is_done() {
        match reader.field()? {
            (1, Value::Bytes(bytes)) => key = bytes,
            (2, Value::Bytes(bytes)) => {
                Message::AnyValue.check(bytes, depth + 1)?;
                // A value that sets nothing is absent, and leaves an earlier one in place.
                if AnyValue::encoded(bytes).last().is_some() {
                    any = bytes;
                }
            }
            (field, value) => Message::KeyValue.check_field(field, value, depth)?,
        }
    }
    Ok((key, any))
}
