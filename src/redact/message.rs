//! Walks a request by OTLP's table of fields, and copies only the messages that change.

use super::members::{self, Pruned};
use super::{Redactor, Removal, Removals, numbers, text};
use crate::config::{AttributeName, ValuePattern};
use crate::otlp::attributes::as_text;
use crate::otlp::json::MAX_DEPTH;
use crate::otlp::json::schema::{ANY_VALUE, INT_VALUE, KEY_VALUE, KEY_VALUE_LIST, Kind, Message, Scalar};
use crate::otlp::wire::{self, Reader, Value, WireError};

/// Scores and costs find their record by these.
const IDS: [&str; 4] = [
    "ai.observability.record_id",
    "ai.observability.eval.target_record_id",
    "ai.observability.eval.eval_root_id",
    "mlflow.traceRequestId",
];
const STAMP_PREFIXES: [&str; 2] = ["ai.observability.eval_decision.", "evalsieve."];
/// What `stamp_prefix` repeats.
const REPEATED_STAMP: [&str; 5] = ["sample_rate", "eval_decision_reason", "sampled", "weight", "record_id"];

/// Fields of a `KeyValue`, and of an `AnyValue`.
const KEY: u32 = 1;
const VALUE: u32 = 2;
const STRING_VALUE: u32 = 1;
const KVLIST_VALUE: u32 = 6;

/// What becomes of one field.
enum Change {
    Keep,
    Remove,
    /// A length-delimited field takes its place.
    Replace(u32, Vec<u8>),
}

impl Change {
    fn of(number: u32, rewritten: Option<impl Into<Vec<u8>>>) -> Self {
        rewritten.map_or(Self::Keep, |bytes| Self::Replace(number, bytes.into()))
    }
}

/// The message with each field changed, or `None` if none is.
fn edited(
    message: &[u8],
    mut change: impl FnMut(u32, Value<'_>) -> Result<Change, WireError>,
) -> Result<Option<Vec<u8>>, WireError> {
    let (mut reader, mut read, mut out) = (Reader::new(message), 0, None::<Vec<u8>>);
    while !reader.is_done() {
        let (number, value, raw) = reader.raw_field()?;
        match change(number, value)? {
            Change::Keep => out.iter_mut().for_each(|out| out.extend_from_slice(raw)),
            change => {
                let out = out.get_or_insert_with(|| {
                    let mut out = Vec::with_capacity(message.len());
                    out.extend_from_slice(&message[..read]);
                    out
                });
                if let Change::Replace(number, bytes) = change {
                    wire::put_bytes(out, number, &bytes);
                }
            }
        }
        read += raw.len();
    }
    Ok(out)
}

fn key_of(pair: &[u8]) -> &str {
    wire::children(pair, KEY).last().and_then(|key| str::from_utf8(key).ok()).unwrap_or_default()
}

pub struct Walk<'a> {
    pub redactor: &'a Redactor,
    pub removals: Removals,
}

impl Walk<'_> {
    /// `None` if it holds nothing to take out.
    pub fn message(&mut self, schema: &Message, bytes: &[u8], depth: usize) -> Result<Option<Vec<u8>>, WireError> {
        if depth > MAX_DEPTH {
            return Err(WireError::TooDeep);
        }
        edited(bytes, |number, value| {
            let Value::Bytes(bytes) = value else {
                return Ok(match value {
                    Value::Varint(whole) if number == INT_VALUE.number && std::ptr::eq(schema, &ANY_VALUE) => {
                        self.integer(whole.cast_signed())
                    }
                    _ => Change::Keep,
                });
            };
            Ok(match schema.fields.iter().find(|field| field.number == number).map(|field| field.kind) {
                Some(Kind::Message(child)) if std::ptr::eq(child, &KEY_VALUE) => {
                    let key = key_of(bytes);
                    let is_own = !std::ptr::eq(schema, &KEY_VALUE_LIST) && self.is_id_or_stamp(key);
                    if is_own { Change::Keep } else { self.attribute(number, key, bytes, depth + 1)? }
                }
                Some(Kind::Message(child)) => Change::of(number, self.message(child, bytes, depth + 1)?),
                Some(Kind::Scalar(Scalar::Text)) => Change::of(number, self.text(&as_text(bytes))),
                // Bytes that are no text, such as an image, would only be damaged.
                Some(Kind::Scalar(Scalar::Base64)) => {
                    Change::of(number, simdutf8::basic::from_utf8(bytes).ok().and_then(|text| self.text(text)))
                }
                Some(Kind::Scalar(_)) => Change::Keep,
                None => self.remove(Removal::UnknownField),
            })
        })
    }

    fn remove(&mut self, removal: Removal) -> Change {
        self.removals[removal as usize] += 1;
        Change::Remove
    }

    fn text(&mut self, text: &str) -> Option<String> {
        text::redacted(text, &self.redactor.redaction.values, &mut self.removals)
    }

    /// Only cards are looked for, or a pattern for digits would turn token counts into text.
    fn integer(&mut self, whole: i64) -> Change {
        if !self.redactor.redaction.values.contains(&ValuePattern::Card) || !numbers::is_card(whole) {
            return Change::Keep;
        }
        self.removals[Removal::Card as usize] += 1;
        Change::Replace(STRING_VALUE, Removal::Card.placeholder().into())
    }

    fn is_id_or_stamp(&self, key: &str) -> bool {
        let repeated = self.redactor.stamp_prefix.as_deref().and_then(|prefix| key.strip_prefix(prefix));
        IDS.contains(&key)
            || STAMP_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
            || repeated.is_some_and(|rest| REPEATED_STAMP.contains(&rest))
    }

    fn attribute(&mut self, number: u32, key: &str, pair: &[u8], depth: usize) -> Result<Change, WireError> {
        let mut pruned = None;
        for name in &self.redactor.redaction.attributes {
            match name {
                AttributeName::Regex(regex) if regex.is_match(key) => return Ok(self.remove(Removal::Attribute)),
                AttributeName::Exact(exact) if exact == key => return Ok(self.remove(Removal::Attribute)),
                AttributeName::Exact(exact) => {
                    if let Some(path) = exact.strip_prefix(key).and_then(|rest| rest.strip_prefix('#')) {
                        pruned = self.without_member(pruned.as_deref().unwrap_or(pair), path, depth)?.or(pruned);
                    }
                }
                AttributeName::Regex(_) => {}
            }
        }
        let rewritten = self.message(&KEY_VALUE, pruned.as_deref().unwrap_or(pair), depth)?;
        Ok(Change::of(number, rewritten.or(pruned)))
    }

    /// A `KeyValue` without the member at `path` in its value, which is JSON text or a map.
    fn without_member(&mut self, pair: &[u8], path: &str, depth: usize) -> Result<Option<Vec<u8>>, WireError> {
        if depth > MAX_DEPTH {
            return Err(WireError::TooDeep);
        }
        edited(pair, |number, value| {
            let (VALUE, Value::Bytes(value)) = (number, value) else { return Ok(Change::Keep) };
            let value = edited(value, |number, value| match (number, value) {
                (STRING_VALUE, Value::Bytes(text)) => {
                    let text = match members::without(&String::from_utf8_lossy(text), path) {
                        Pruned::Absent => return Ok(Change::Keep),
                        Pruned::To(text) => text,
                        Pruned::Unreadable => Removal::Attribute.placeholder().into(),
                    };
                    self.removals[Removal::Attribute as usize] += 1;
                    Ok(Change::Replace(STRING_VALUE, text.into()))
                }
                (KVLIST_VALUE, Value::Bytes(map)) => Ok(Change::of(number, self.map_without(map, path, depth + 2)?)),
                _ => Ok(Change::Keep),
            });
            Ok(Change::of(VALUE, value?))
        })
    }

    fn map_without(&mut self, map: &[u8], path: &str, depth: usize) -> Result<Option<Vec<u8>>, WireError> {
        edited(map, |number, value| {
            let Value::Bytes(pair) = value else { return Ok(Change::Keep) };
            Ok(match members::beneath(path, key_of(pair)) {
                Some("") => self.remove(Removal::Attribute),
                Some(rest) => Change::of(number, self.without_member(pair, rest, depth + 1)?),
                None => Change::Keep,
            })
        })
    }
}
