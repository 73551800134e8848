//! Removes a member of JSON text, for an attribute name such as `metadata#user.email`.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::otlp::embedded;

/// Lists and strings use up none of the path, so they need a limit of their own.
const MAX_DEPTH: usize = 16;

#[derive(Debug, PartialEq)]
pub enum Pruned {
    Absent,
    To(String),
    /// It may hold the member, and cannot be parsed: a length limit has cut it off, say.
    Unreadable,
}

/// What is left of `path` beneath `key`, which may itself have dots. It is empty if the key is all of it.
pub fn beneath<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    embedded::beneath(path.as_bytes(), key.as_bytes()).map(|rest| &path[path.len() - rest.len()..])
}

/// The path is followed into each item of a list, and into JSON that is itself in a string.
pub fn without(json: &str, path: &str) -> Pruned {
    match pruned(json, path, 0) {
        Ok(Some(text)) => Pruned::To(text),
        Err(_) if path.rsplit(['.', '#']).next().is_some_and(|last| json.contains(last)) => Pruned::Unreadable,
        _ => Pruned::Absent,
    }
}

fn pruned(json: &str, path: &str, depth: usize) -> serde_json::Result<Option<String>> {
    if depth > MAX_DEPTH {
        return Err(serde::de::Error::custom("too deep"));
    }
    let mut changed = false;
    let mut inner = |value: &RawValue, path: Option<&str>| -> serde_json::Result<Option<String>> {
        let text = match path {
            Some("") => None,
            Some(path) => Some(pruned(value.get(), path, depth + 1)?),
            None => Some(None),
        };
        changed |= text != Some(None);
        Ok(text.map(|text| text.unwrap_or_else(|| value.get().to_owned())))
    };
    let mut parts = Vec::new();
    let text = match json.trim_start().as_bytes().first() {
        Some(b'{') => {
            for (key, value) in serde_json::from_str::<Members<'_>>(json)?.0 {
                if let Some(value) = inner(value, beneath(path, &key))? {
                    parts.push(format!("{}:{value}", serde_json::to_string(&key)?));
                }
            }
            format!("{{{}}}", parts.join(","))
        }
        Some(b'[') => {
            for (index, item) in serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().enumerate() {
                parts.extend(inner(item, beneath(path, &index.to_string()).or(Some(path)))?);
            }
            format!("[{}]", parts.join(","))
        }
        Some(b'"') => {
            let content = pruned(&serde_json::from_str::<String>(json)?, path, depth + 1)?;
            return content.map(|content| serde_json::to_string(&content)).transpose();
        }
        _ => return Ok(None),
    };
    Ok(changed.then_some(text))
}

/// An object's members in order, with their values as they were written, so that no number is rounded.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
