//! Attributes that are posted for a record after its spans, and are added to its root.

use std::collections::HashSet;
use std::sync::Arc;

use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue, KeyValueList, any_value};
use serde_json::{Map, Value as Json};

use super::attributes::Attributes;
use super::keys::Keys;
use super::wire::{self, Value, WireError};

const ATTRIBUTES: u32 = 9;
/// How far below a request a span's attributes lie.
const DEPTH: u32 = 4;

/// Encoded as fields of a span. It has no `Debug`: people write in it.
#[derive(Clone, Default, PartialEq)]
pub struct Feedback(pub Arc<[u8]>);

fn pairs(object: &Map<String, Json>) -> Vec<KeyValue> {
    object
        .iter()
        .map(|(key, json)| KeyValue { key: key.clone(), value: Some(value(json)), ..KeyValue::default() })
        .collect()
}

fn value(json: &Json) -> AnyValue {
    use any_value::Value::{ArrayValue as List, BoolValue, DoubleValue, IntValue, KvlistValue, StringValue};
    let value = match json {
        Json::Null => None,
        Json::Bool(flag) => Some(BoolValue(*flag)),
        Json::Number(number) => number.as_i64().map(IntValue).or_else(|| number.as_f64().map(DoubleValue)),
        Json::String(text) => Some(StringValue(text.clone())),
        Json::Array(items) => Some(List(ArrayValue { values: items.iter().map(value).collect() })),
        Json::Object(object) => Some(KvlistValue(KeyValueList { values: pairs(object) })),
    };
    AnyValue { value }
}

fn key_of(pair: &[u8]) -> &[u8] {
    wire::children(pair, 1).last().unwrap_or_default()
}

impl Feedback {
    pub fn of(attributes: &Map<String, Json>) -> Self {
        let mut fields = Vec::new();
        prost::encoding::message::encode_repeated(ATTRIBUTES, &pairs(attributes), &mut fields);
        Self(fields.into())
    }

    /// `None` for no bytes.
    pub fn stored(bytes: Vec<u8>) -> Option<Self> {
        (!bytes.is_empty()).then(|| Self(bytes.into()))
    }

    /// What a span with these attributes would tell the rules. It fails if they are nested too deeply.
    pub fn read(&self, keys: &Keys) -> Result<Attributes<'_>, WireError> {
        let mut attributes = Attributes::default();
        wire::children(&self.0, ATTRIBUTES).try_for_each(|pair| attributes.read(pair, DEPTH, keys))?;
        attributes.error |= attributes.shows(super::marks::ERROR);
        Ok(attributes)
    }

    /// A copy of a span, or of earlier feedback, with these attributes in place of any that have their keys.
    pub fn on(&self, span: &[u8]) -> Vec<u8> {
        let keys: HashSet<&[u8]> = wire::children(&self.0, ATTRIBUTES).map(key_of).collect();
        let mut fields = Vec::with_capacity(span.len() + self.0.len());
        for (field, value, raw) in wire::fields(span) {
            if !matches!((field, value), (ATTRIBUTES, Value::Bytes(pair)) if keys.contains(key_of(pair))) {
                fields.extend_from_slice(raw);
            }
        }
        fields.extend_from_slice(&self.0);
        fields
    }
}
