//! The JSON Schema. It knows keys and types; what concerns several keys is left to `evalsieve validate`.

use serde_json::{Map, Value, json};

use crate::config::keys::{EXPORTER_TYPES, MATCH, TOP};
use crate::config::kind::{Absent, Key, Kind};

pub(super) fn document() -> Value {
    let mut definitions = json!({
        "variable": {"type": "string", "pattern": "\\$\\{.+\\}"},
        "numberAsText": {"type": "string", "pattern": "\\$\\{.+\\}|^[-+]?[0-9.]+([eE][-+]?[0-9]+)?$"},
        "duration": {"type": ["string", "integer", "null"], "maximum": 0, "minimum": 0,
                     "pattern": "\\$\\{.+\\}|^0$|^([0-9.]+ ?[a-zµ]+ ?)+$"},
        "match": section(MATCH),
    });
    for known in EXPORTER_TYPES {
        definitions[known.names[0]] = section(&known.keys.concat());
    }
    let head = json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "evalsieve configuration"});
    merged([head, section(TOP), json!({"definitions": definitions})])
}

fn merged<const N: usize>(objects: [Value; N]) -> Value {
    objects.into_iter().flat_map(|object| object.as_object().cloned().unwrap()).collect()
}

fn defined(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn section(keys: &[Key]) -> Value {
    let properties: Map<_, _> = keys.iter().map(|key| (key.name.to_owned(), property(key))).collect();
    let required: Vec<_> = keys.iter().filter(|key| key.absent == Absent::Required).map(|key| key.name).collect();
    let mut section = json!({"type": ["object", "null"], "additionalProperties": false, "properties": properties});
    if !required.is_empty() {
        section["required"] = json!(required);
    }
    section
}

fn property(key: &Key) -> Value {
    let mut notes = json!({"description": key.about});
    if let Absent::Is(default) = key.absent {
        notes["default"] = serde_yaml::from_str(default).unwrap();
    }
    merged([notes, value(key.kind)])
}

fn value(kind: Kind) -> Value {
    let number = |bounds: Value| json!({"anyOf": [bounds, defined("numberAsText")]});
    let map = |values: Value| json!({"type": ["object", "null"], "additionalProperties": values});
    // This draft ignores whatever stands beside a `$ref`, descriptions included.
    let described = |name| json!({"allOf": [defined(name)]});
    match kind {
        Kind::Text | Kind::AnyText => json!({"type": ["string", "number", "boolean", "null"]}),
        Kind::Bool => json!({"anyOf": [{"enum": [true, false, "true", "false", null]}, defined("variable")]}),
        Kind::Whole { min, max } => number(json!({"type": ["integer", "null"], "minimum": min, "maximum": max})),
        Kind::Number => number(json!({"type": ["number", "null"]})),
        Kind::Rate => number(json!({"type": ["number", "null"], "minimum": 0, "maximum": 1})),
        Kind::Usd => number(json!({"type": ["number", "null"], "exclusiveMinimum": 0})),
        Kind::Duration { .. } => described("duration"),
        Kind::Choice(choices) => json!({"anyOf": [{"enum": choices}, {"type": "null"}, defined("variable")]}),
        Kind::List(item @ (Kind::Section(_) | Kind::Match)) => {
            json!({"type": ["array", "null"], "items": value(*item)})
        }
        Kind::List(item) => json!({"anyOf": [{"type": "array", "items": value(*item)}, value(*item)]}),
        Kind::Map(values) => map(value(*values)),
        Kind::Headers => map(value(Kind::AnyText)),
        Kind::Section(keys) => section(keys),
        Kind::OrMap(plain, map) => json!({"anyOf": [value(*plain), value(*map)]}),
        Kind::Match => described("match"),
        Kind::Exporters => {
            let types = EXPORTER_TYPES.iter();
            let patterns: Map<_, _> =
                types.map(|known| (format!("^({})(/.+)?$", known.names.join("|")), defined(known.names[0]))).collect();
            merged([map(json!(false)), json!({"patternProperties": patterns})])
        }
    }
}
