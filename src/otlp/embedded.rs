//! Looks into the JSON text that producers put in attributes, without building it.
//!
//! It skips what it is not asked for, unchecked. So text that an SDK cut at its length limit, or that holds Python's
//! `NaN`, still gives the values that are whole.

use std::borrow::Cow;

use crate::sampling::rules::Scalar;

/// One JSON value, as it stands in an attribute's text.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Fragment<'a> {
    pub bytes: &'a [u8],
    /// How many JSON strings it lies within, each of which has escaped it once.
    pub layers: u8,
}

impl<'a> Fragment<'a> {
    /// With the escapes of the strings around it undone.
    pub fn json(self) -> Cow<'a, [u8]> {
        (0..self.layers).fold(Cow::Borrowed(self.bytes), |json, _| unescape(&json).into_owned().into())
    }
}

/// What is left of `path` beneath `key`. A key may hold dots itself, so a path is not split in advance.
pub fn beneath<'p>(path: &'p [u8], key: &[u8]) -> Option<&'p [u8]> {
    match path.strip_prefix(key)? {
        rest @ [] | [b'.' | b'#', rest @ ..] => Some(rest),
        _ => None,
    }
}

/// The place in an array that `path` starts with, and the rest of it.
pub fn index(path: &[u8]) -> Option<(usize, &[u8])> {
    let digits = &path[..path.iter().take_while(|byte| byte.is_ascii_digit()).count()];
    Some((str::from_utf8(digits).ok()?.parse().ok()?, beneath(path, digits)?))
}

/// The first value at `path` that is accepted. A path with no index for an array tries each element.
pub fn find<'a>(json: &'a [u8], path: &[u8], accept: &mut dyn FnMut(&[u8]) -> bool) -> Option<Fragment<'a>> {
    if path.is_empty() {
        return accept(json).then_some(Fragment { bytes: json, layers: 0 });
    }
    let json = json.trim_ascii();
    match json.first()? {
        b'{' => {
            let mut items = items(json);
            let mut members = std::iter::from_fn(|| items.next().zip(items.next()));
            members.find_map(|(key, value)| find(value, beneath(path, &unescape(in_quotes(key)?))?, accept))
        }
        b'[' => match index(path) {
            Some((place, rest)) => find(items(json).nth(place)?, rest, accept),
            None => items(json).filter(|item| item[0] == b'{').find_map(|item| find(item, path, accept)),
        },
        _ => {
            let escaped = in_quotes(json)?;
            let inner = unescape(escaped);
            let found = find(&inner, path, accept)?;
            let start = found.bytes.as_ptr().addr() - inner.as_ptr().addr();
            let range = escaped_length(escaped, start)..escaped_length(escaped, start + found.bytes.len());
            Some(Fragment { bytes: escaped.get(range)?, layers: found.layers + 1 })
        }
    }
}

/// The elements of a whole JSON array; none, of any other text.
pub fn elements(json: &[u8]) -> impl Iterator<Item = &[u8]> {
    items(if matches!(json, [b'[', .., b']']) { json } else { &[] })
}

/// What is between the quotes, if the text is one JSON string and no more.
pub fn in_quotes(json: &[u8]) -> Option<&[u8]> {
    let [b'"', inner @ .., b'"'] = json else { return None };
    (string_length(json) == Some(json.len())).then_some(inner)
}

pub fn with_scalar<T>(json: &[u8], use_it: impl FnOnce(Scalar<'_>) -> T) -> Option<T> {
    if let Some(escaped) = in_quotes(json) {
        return Some(use_it(Scalar::Text(&String::from_utf8_lossy(&unescape(escaped)))));
    }
    let word = str::from_utf8(json).ok()?;
    let scalar = word.parse().map(Scalar::Bool).or_else(|_| word.parse().map(Scalar::Int));
    Some(use_it(scalar.or_else(|_| word.parse().map(Scalar::Double)).ok()?))
}

/// An array's elements, or an object's keys and values by turns. None is empty.
fn items(container: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = container.get(1..).unwrap_or_default();
    let is_gap = |byte: &u8| matches!(byte, b',' | b':') || byte.is_ascii_whitespace();
    std::iter::from_fn(move || {
        rest = &rest[rest.iter().position(|byte| !is_gap(byte))?..];
        let length = match rest[0] {
            b']' | b'}' => return None,
            b'"' => string_length(rest)?,
            b'[' | b'{' => container_length(rest).unwrap_or(rest.len()),
            _ => rest.iter().position(|byte| is_gap(byte) || matches!(byte, b']' | b'}'))?,
        };
        rest.split_off(..length)
    })
}

/// Of the string that `json` starts with, quotes included.
pub fn string_length(json: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += json.get(at..)?.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
        if json[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

fn container_length(json: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match json.get(at)? {
            b'"' => at += string_length(&json[at..])? - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => return Some(at + 1),
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

/// The content of a string, given what is between its quotes.
pub fn unescape(mut escaped: &[u8]) -> Cow<'_, [u8]> {
    if !escaped.contains(&b'\\') {
        return Cow::Borrowed(escaped);
    }
    let mut text = Vec::with_capacity(escaped.len());
    while let Some(plain) = escaped.iter().position(|byte| *byte == b'\\') {
        let (character, length) = escape(&escaped[plain..]);
        text.extend_from_slice(&escaped[..plain]);
        text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        escaped = &escaped[plain + length..];
    }
    text.extend_from_slice(escaped);
    Cow::Owned(text)
}

/// How much of `escaped` makes the first `wanted` bytes of its content.
fn escaped_length(escaped: &[u8], wanted: usize) -> usize {
    let (mut at, mut made) = (0, 0);
    while made < wanted && at < escaped.len() {
        let (character, length) = if escaped[at] == b'\\' { escape(&escaped[at..]) } else { (' ', 1) };
        (at, made) = (at + length, made + character.len_utf8());
    }
    at
}

/// The character that a leading backslash stands for, and how many bytes say so.
fn escape(escaped: &[u8]) -> (char, usize) {
    let unit = |at: usize| match escaped.get(at..at + 6)? {
        [b'\\', b'u', digits @ ..] => u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok(),
        _ => None,
    };
    match (char::decode_utf16([0, 6].into_iter().map_while(unit)).next(), escaped.get(1)) {
        (Some(Ok(character)), _) => (character, 6 * character.len_utf16()),
        (Some(Err(_)), _) => (char::REPLACEMENT_CHARACTER, 6),
        (None, Some(b'n')) => ('\n', 2),
        (None, Some(b'r')) => ('\r', 2),
        (None, Some(b't')) => ('\t', 2),
        (None, Some(b'b')) => ('\u{8}', 2),
        (None, Some(b'f')) => ('\u{c}', 2),
        (None, Some(same @ (b'"' | b'\\' | b'/'))) => (char::from(*same), 2),
        (None, _) => ('\\', 1),
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use serde_json::{Value, json};

    use super::*;

    fn at(json: &str, path: &str) -> Option<String> {
        let found = find(json.as_bytes(), path.as_bytes(), &mut |_| true)?;
        Some(String::from_utf8(found.json().into()).unwrap())
    }

    #[test]
    fn a_path_finds_its_value_and_nothing_that_only_looks_like_it() {
        for (json, path, expected) in [
            (r#" {"a": 1, "b" : "x"} "#, "b", Some(r#""x""#)),
            (r#"{"a": {"b": 1}, "b": 2}"#, "b", Some("2")),
            (r#"{"a": "b", "c": "\"b\": 1"}"#, "b", None),
            (r#"{"a": {"b": [4, {"c": true}]}}"#, "a.b.1.c", Some("true")),
            (r#"{"a": {}, "a.b": 3}"#, "a.b", Some("3")),
            (r#"{"ab": 3}"#, "a", None),
            (r#"[{"x": 1}, {"role": "user"}]"#, "role", Some(r#""user""#)),
            (r#"{"caf\u00e9\ud83d\ude00": 1}"#, "café😀", Some("1")),
            (r#"{"a": NaN, "b": 2}"#, "b", Some("2")),
            (r#"{"a": {"b": 2, "c": "cut of"#, "a.b", Some("2")),
            (r#"{"a": "cut of"#, "a", None),
            (r#"{"a": 12"#, "a", None),
            (r#"{"a": "{\"b\": \"\\u00e9\"}"}"#, "a#b", Some(r#""\u00e9""#)),
            ("plain words", "a", None),
        ] {
            assert_eq!(at(json, path).as_deref(), expected, "{path} in {json}");
        }
    }

    const WORDS: [&str; 6] = ["a", "é😀", "q\"}", "\\", "line\n[", "a b"];

    /// A value with `leaf` somewhere in it, and the way there.
    fn around(leaf: &Value, depth: u32, rng: &mut SmallRng) -> (Value, Vec<String>) {
        if depth == 0 {
            return (leaf.clone(), Vec::new());
        }
        let (inner, path) = around(leaf, depth - 1, rng);
        let (word, noise) = (*WORDS.choose(rng).unwrap(), json!({"n": [WORDS, WORDS]}));
        let inner = if rng.random_bool(0.3) && depth > 1 { inner.to_string().into() } else { inner };
        let (outer, step) = match rng.random() {
            true => (json!({"before": noise, word: inner, "after": 1}), word),
            false => (json!([noise, inner, 1]), "1"),
        };
        (outer, [vec![step.to_owned()], path].concat())
    }

    #[test]
    fn what_serde_wrote_is_found_through_any_nesting_and_damage_never_panics() {
        let rng = &mut SmallRng::seed_from_u64(1);
        for round in 0..400 {
            let leaf = [json!(WORDS.choose(rng)), json!(-7), json!(2.5), json!(false)].choose(rng).unwrap().clone();
            let (value, path) = around(&leaf, 1 + round % 4, rng);
            let (text, path) = (if round % 3 == 0 { format!("{value:#}") } else { value.to_string() }, path.join("."));
            let found = at(&text, &path).unwrap_or_else(|| panic!("{path} in {text}"));
            assert_eq!(serde_json::from_str::<Value>(&found).unwrap(), leaf);
            if let Some(word) = leaf.as_str() {
                assert_eq!(*unescape(in_quotes(found.as_bytes()).unwrap()), *word.as_bytes());
            }

            let mut damaged = text.into_bytes();
            let place = rng.random_range(0..damaged.len());
            damaged[place] = *b"\\\"[]{}u\xff".choose(rng).unwrap();
            damaged.truncate(rng.random_range(place..=damaged.len()));
            find(&damaged, path.as_bytes(), &mut |_| true).map(Fragment::json);
        }
    }

    #[test]
    fn deep_nesting_costs_no_stack() {
        assert_eq!(at(&"[".repeat(1_000_000), "a"), None);
        assert_eq!(at(&r#"{"a":"#.repeat(100_000), "a.b"), None);
    }
}
