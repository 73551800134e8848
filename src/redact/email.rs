//! E-mail addresses. The search spreads from each `@` and stops at the next, so its time is linear.

use std::ops::Range;

pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    memchr::memchr_iter(b'@', text.as_bytes())
        .filter_map(|at| Some(at - local_part(&text[..at])?..at + 1 + domain(&text[at + 1..])?))
}

/// Whether it is of a script that may run on with no spaces, as Chinese, Japanese and Thai do.
fn runs_on(letter: char) -> bool {
    matches!(letter, '\u{0E00}'..='\u{109F}' | '\u{1780}'..='\u{17FF}' | '\u{2E80}'..)
}

/// Such letters count only in a part that has one beside the `@`. Otherwise they are the sentence around it.
fn is_letter(letter: char, beside_the_sign: char) -> bool {
    let is_accent = matches!(letter, '\u{0300}'..='\u{036F}');
    is_accent || letter.is_alphanumeric() && (!runs_on(letter) || runs_on(beside_the_sign))
}

/// Its length, at the end of `before`.
fn local_part(before: &str) -> Option<usize> {
    let last = before.chars().next_back()?;
    let start =
        before.trim_end_matches(|c| is_letter(c, last) || matches!(c, '.' | '_' | '%' | '+' | '-' | '\'')).len();
    Some(before[start..].trim_start_matches(['.', '-', '\'']).len()).filter(|length| *length > 0)
}

/// Its length, at the start of `after`: up to the last label that could be a top-level domain.
fn domain(after: &str) -> Option<usize> {
    let first = after.chars().next()?;
    let end = after.find(|c| !(is_letter(c, first) || matches!(c, '.' | '-' | '_'))).unwrap_or(after.len());
    let (mut start, mut length) = (0, None);
    for label in after[..end].split('.').take_while(|label| !label.is_empty()) {
        let is_top_level = |c: char| c.is_alphabetic() || label.starts_with("xn--");
        let top_level = &label[..label.find(|c| !is_top_level(c)).unwrap_or(label.len())];
        if start > 0 && top_level.chars().nth(1).is_some() {
            length = Some(start + top_level.len());
        }
        start += label.len() + 1;
    }
    length
}
