//! Finds what to replace in one string, through any escapes, and so that JSON text stays JSON.

use std::cmp::Reverse;
use std::ops::Range;

use serde::de::IgnoredAny;

use super::escapes::Escapes;
use super::{Removal, Removals, email, numbers};
use crate::config::ValuePattern;

/// How many layers of escapes are undone. Each costs a pass, and real text has three at most.
const MAX_LAYERS: u32 = 8;

struct Edit {
    range: Range<usize>,
    /// Its place among the patterns.
    pattern: usize,
    /// A JSON number must become a string. This is how many JSON strings that number lies within.
    number_within: Option<u32>,
}

/// `None` if nothing matches.
pub fn redacted(text: &str, patterns: &[ValuePattern], removals: &mut Removals) -> Option<String> {
    if !patterns.iter().any(|pattern| matches!(pattern, ValuePattern::Regex(_))) && !may_hold_a_built_in(text) {
        return None;
    }
    let edits = Search { patterns, layer: 0 }.any(text);
    edits.first()?;
    let (mut out, mut copied) = (String::with_capacity(text.len()), 0);
    for Edit { range, pattern, number_within } in edits {
        let removal = match patterns[pattern] {
            ValuePattern::Email => Removal::Email,
            ValuePattern::Card => Removal::Card,
            ValuePattern::Phone => Removal::Phone,
            ValuePattern::Regex(_) => Removal::Regex,
        };
        removals[removal as usize] += 1;
        let quote = number_within.map(|strings| "\\".repeat((1 << strings) - 1) + "\"").unwrap_or_default();
        out.extend([&text[copied..range.start], &quote, removal.placeholder(), &quote]);
        copied = range.end;
    }
    Some(out + &text[copied..])
}

/// Most text is passed over by this alone. Every escape of a digit has a digit in it, and every escape of `@` has two.
fn may_hold_a_built_in(text: &str) -> bool {
    let bytes = text.as_bytes();
    // Sums that fit in a byte let the compiler count many at once.
    let in_chunk = |chunk: &[u8]| usize::from(chunk.iter().map(|byte| u8::from(byte.is_ascii_digit())).sum::<u8>());
    match bytes.chunks(128).map(in_chunk).sum() {
        0 | 1 => memchr::memchr(b'@', bytes).is_some(),
        2..numbers::FEWEST_DIGITS => memchr::memchr3(b'@', b'%', b'\\', bytes).is_some(),
        _ => true,
    }
}

#[derive(Clone, Copy)]
struct Search<'a> {
    patterns: &'a [ValuePattern],
    layer: u32,
}

impl Search<'_> {
    /// The edits are in order, and apart.
    fn any(self, text: &str) -> Vec<Edit> {
        if is_json(text) {
            return joined(self.json(text));
        }
        let edits = match self.beneath(text, Escapes::Loose) {
            Some(mut edits) => {
                edits.iter_mut().for_each(|edit| edit.number_within = None);
                // What looks like an escape may be none, as in a Windows path, and a regex may be written for it.
                edits.extend(self.plain(text, |pattern| matches!(pattern, ValuePattern::Regex(_))));
                edits
            }
            None => self.plain(text, |_| true),
        };
        joined(edits)
    }

    fn plain(self, text: &str, wanted: impl Fn(&ValuePattern) -> bool) -> Vec<Edit> {
        let mut edits = Vec::new();
        for (place, pattern) in self.patterns.iter().enumerate().filter(|(_, pattern)| wanted(pattern)) {
            let mut found = |range| edits.push(Edit { range, pattern: place, number_within: None });
            match pattern {
                ValuePattern::Email => email::find(text).for_each(found),
                ValuePattern::Card => numbers::cards(text).for_each(found),
                ValuePattern::Phone => numbers::phones(text).for_each(found),
                ValuePattern::Regex(regex) => {
                    regex.find_iter(text).filter(|hit| !hit.is_empty()).for_each(|hit| found(hit.range()));
                }
            }
        }
        edits
    }

    /// Searches what the escapes stand for. `None` if there are none.
    fn beneath(self, text: &str, escapes: Escapes) -> Option<Vec<Edit>> {
        // A JSON string is always undone, so that no edit can cut an escape in two.
        if escapes == Escapes::Loose && self.layer >= MAX_LAYERS {
            return None;
        }
        let (undone, deeper) = (escapes.undone(text)?, Self { layer: self.layer + 1, ..self });
        let mut edits =
            if self.layer < MAX_LAYERS { deeper.any(&undone) } else { joined(self.plain(&undone, |_| true)) };
        let mut origin = escapes.origins(text);
        edits.iter_mut().for_each(|edit| edit.range = origin(edit.range.start)..origin(edit.range.end));
        Some(edits)
    }

    fn json(self, json: &str) -> Vec<Edit> {
        let mut edits = Vec::new();
        for Token { content, is_number } in tokens(json) {
            let text = &json[content.clone()];
            if is_number {
                let edit = self.plain(text, |_| true).into_iter().next();
                edits.extend(edit.map(|edit| Edit { range: content, number_within: Some(0), ..edit }));
                continue;
            }
            let found = self.beneath(text, Escapes::Json).unwrap_or_else(|| self.any(text));
            edits.extend(found.into_iter().map(|edit| Edit {
                range: content.start + edit.range.start..content.start + edit.range.end,
                number_within: edit.number_within.map(|strings| strings + 1),
                ..edit
            }));
        }
        let across = self.across_tokens(json, &edits);
        edits.extend(across);
        edits
    }

    /// A regex such as `"pin": *\d+` matches no one string or number. Each that it touches is replaced whole.
    fn across_tokens(self, json: &str, within_tokens: &[Edit]) -> Vec<Edit> {
        let hits = self.plain(json, |pattern| matches!(pattern, ValuePattern::Regex(_)));
        if hits.is_empty() {
            return hits;
        }
        let (tokens, mut edits) = (Vec::from_iter(tokens(json)), Vec::new());
        for Edit { range, pattern, .. } in hits {
            let touched = overlapping(&tokens, &range, |token| &token.content);
            let is_within =
                matches!(touched, [one] if one.content.start <= range.start && range.end <= one.content.end);
            // A greedy pattern that has had its match inside a string only runs on past its end here.
            let overran = overlapping(within_tokens, &range, |edit| &edit.range).iter().any(|e| e.pattern == pattern);
            if !is_within && !overran {
                edits.extend(touched.iter().map(|token| Edit {
                    range: token.content.clone(),
                    pattern,
                    number_within: token.is_number.then_some(0),
                }));
            }
        }
        edits
    }
}

/// `items` are in order, and apart.
fn overlapping<'a, T>(items: &'a [T], range: &Range<usize>, place: impl Fn(&T) -> &Range<usize>) -> &'a [T] {
    let rest = &items[items.partition_point(|item| place(item).end <= range.start)..];
    &rest[..rest.partition_point(|item| place(item).start < range.end)]
}

/// Edits that overlap become one, so that no pattern leaves part of another's match behind.
fn joined(mut edits: Vec<Edit>) -> Vec<Edit> {
    edits.sort_by_key(|edit| (edit.range.start, Reverse(edit.range.end)));
    edits.dedup_by(|later, earlier| {
        let overlaps = later.range.start < earlier.range.end;
        if overlaps {
            earlier.range.end = earlier.range.end.max(later.range.end);
        }
        overlaps
    });
    edits
}

fn is_json(text: &str) -> bool {
    text.trim_ascii_start().starts_with(['{', '[', '"']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// A number, or a string or key without its quotes.
struct Token {
    content: Range<usize>,
    is_number: bool,
}

fn tokens(json: &str) -> impl Iterator<Item = Token> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = at + bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9'))?;
        if bytes[start] != b'"' {
            let is_part = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
            at = start + bytes[start..].iter().take_while(is_part).count();
            return Some(Token { content: start..at, is_number: true });
        }
        at = start + 1;
        loop {
            at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
            if bytes[at - 1] == b'"' {
                return Some(Token { content: start + 1..at - 1, is_number: false });
            }
            at += 1;
        }
    })
}
