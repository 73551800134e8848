//! Card and phone numbers. Each group of digits is tried as a start, with a bounded look ahead, so time is linear.
//!
//! Traces are full of numbers that are neither: times, ids, addresses, vectors. So a shape must be a usual one.

use std::ops::{Range, RangeInclusive};

/// Of any card or phone number.
pub const FEWEST_DIGITS: usize = 8;
const CARD_DIGITS: RangeInclusive<usize> = 13..=19;
/// E.164 allows fifteen, and a trunk prefix in brackets adds one.
const INTERNATIONAL_DIGITS: RangeInclusive<usize> = FEWEST_DIGITS..=16;
const NATIONAL_DIGITS: RangeInclusive<usize> = 10..=12;
/// With the no-break spaces and the dashes that word processors put in.
const SEPARATORS: [char; 8] = [' ', '-', '.', '\u{A0}', '\u{2009}', '\u{202F}', '\u{2011}', '\u{2013}'];

fn digits_from(text: &str, start: usize) -> Range<usize> {
    start..start + text.as_bytes()[start..].iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// Every run of digits.
fn groups(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let group = digits_from(text, at + text.as_bytes()[at..].iter().position(u8::is_ascii_digit)?);
        at = group.end;
        Some(group)
    })
}

/// `first` and the groups that follow it, each at most `gap` separators on, with the digits so far.
fn chain(
    text: &str,
    first: Range<usize>,
    gap: usize,
    separates: fn(char) -> bool,
) -> impl Iterator<Item = (Range<usize>, usize)> {
    std::iter::successors(Some((first.clone(), first.len())), move |(last, digits)| {
        let between: usize = text[last.end..].chars().take(gap).take_while(|c| separates(*c)).map(char::len_utf8).sum();
        let next = digits_from(text, last.end + between);
        (!next.is_empty()).then(|| (next.clone(), digits + next.len()))
    })
}

pub fn cards(text: &str) -> impl Iterator<Item = Range<usize>> {
    groups(text).filter_map(|first| card(text, first))
}

pub fn is_card(number: i64) -> bool {
    number >= 10_i64.pow(12) && cards(&number.to_string()).next().is_some()
}

fn card(text: &str, first: Range<usize>) -> Option<Range<usize>> {
    let start = first.start;
    // Unix times start with 1, and one in ten would pass the check. No bank's cards do.
    if text.as_bytes()[start] < b'2' {
        return None;
    }
    if first.len() != 4 {
        let is_card = CARD_DIGITS.contains(&first.len()) && passes_luhn(&text[first.clone()]);
        return (is_card && !is_in_decimal(text, &first) && !is_in_hex(text, &first)).then_some(first);
    }
    let mut end = None;
    for (group, digits) in chain(text, first, 3, |c| SEPARATORS.contains(&c)) {
        if digits > *CARD_DIGITS.end() || group.len() > 7 {
            break;
        }
        if CARD_DIGITS.contains(&digits) && passes_luhn(&text[start..group.end]) {
            end = Some(group.end);
        }
        if group.len() < 4 {
            break;
        }
    }
    Some(start..end?).filter(|card| !is_in_hex(text, card))
}

fn passes_luhn(number: &str) -> bool {
    let digits = number.bytes().rev().filter(u8::is_ascii_digit).map(|digit| u32::from(digit - b'0'));
    let doubled = digits.enumerate().map(|(place, digit)| digit << (place % 2));
    doubled.map(|value| value / 10 + value % 10).sum::<u32>() % 10 == 0
}

/// Whether the digits are one side of a decimal point.
fn is_in_decimal(text: &str, digits: &Range<usize>) -> bool {
    let (before, after) = (&text.as_bytes()[..digits.start], &text.as_bytes()[digits.end..]);
    // A whole number that has been through a spreadsheet ends in ".0".
    matches!(before, [.., b'0'..=b'9', b'.'])
        || matches!(after, [b'.', b'1'..=b'9', ..] | [b'.', b'0', b'0'..=b'9', ..])
}

/// Whether the digits are a stretch of a longer hexadecimal id, or of a UUID.
fn is_in_hex(text: &str, digits: &Range<usize>) -> bool {
    const LOOK: usize = 12;
    let is_of_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'-';
    let before = text[..digits.start].bytes().rev().take(LOOK).take_while(is_of_word);
    let rest = before.chain(text[digits.end..].bytes().take(LOOK).take_while(is_of_word));
    rest.clone().count() > 3
        && rest.clone().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        && rest.clone().any(|byte| byte.is_ascii_alphabetic())
}

pub fn phones(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut taken = 0;
    groups(text).filter_map(move |first| {
        // A number that follows another is not its continuation.
        let from = taken;
        let found = phone(&text[from..], first.start.checked_sub(from)?..first.end - from)?;
        taken = from + found.end;
        Some(from + found.start..taken)
    })
}

fn phone(text: &str, first: Range<usize>) -> Option<Range<usize>> {
    let (before, written) = (&text[..first.start], &text[first.clone()]);
    let parts = || chain(text, first.clone(), 3, |c| SEPARATORS.contains(&c) || matches!(c, '(' | ')' | '/'));
    // The longest that fits: one group too many hides less than one too few shows.
    let longest = |allowed: RangeInclusive<usize>| {
        let fitting = parts().take_while(|(_, digits)| digits <= allowed.end()).last();
        fitting.filter(|(_, digits)| allowed.contains(digits)).map(|(group, _)| group.end)
    };
    let (mut start, end) = if let Some(before) = before.strip_suffix('+') {
        let is_decimal = written.len() > 3 && is_in_decimal(text, &first);
        if written.starts_with('0') || is_decimal || before.ends_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        (before.len(), longest(if written.starts_with('1') { 11..=11 } else { INTERNATIONAL_DIGITS })?)
    } else {
        // The middle of a date, a time or a decimal.
        if matches!(before.as_bytes(), [.., b'0'..=b'9', b'-' | b'.' | b':' | b'/']) {
            return None;
        }
        let end = match written.as_bytes() {
            [b'0', b'0', b'1'..=b'9', ..] => longest(12..=17),
            [b'0', b'1'..=b'9', ..] if parts().map(|(group, _)| group.len()).take(3).eq([2, 2, 4]) => None,
            [b'0', b'1'..=b'9', ..] => longest(NATIONAL_DIGITS),
            _ => north_american(text, parts().map(|(group, _)| group)),
        };
        let goes_on = |end: &usize| matches!(text.as_bytes()[*end..], [b'-' | b'.' | b':', b'0'..=b'9', ..]);
        (first.start, end.filter(|end| !goes_on(end))?)
    };
    if text[first.end..end].starts_with(')') && text[..start].ends_with('(') {
        start -= 1;
    }
    Some(start..end).filter(|phone| !is_in_hex(text, phone))
}

/// The end of 415-555-0132, with or without a leading 1.
fn north_american(text: &str, parts: impl Iterator<Item = Range<usize>>) -> Option<usize> {
    let mut parts = parts.peekable();
    parts.next_if(|first| &text[first.clone()] == "1");
    let area = parts.next().filter(|area| area.len() == 3)?;
    let second = parts.next()?;
    let last = match second.len() {
        3 => parts.next().filter(|last| last.len() == 4)?,
        7 if text[area.end..].starts_with([')', '-']) => second,
        _ => return None,
    };
    Some(last.end)
}
