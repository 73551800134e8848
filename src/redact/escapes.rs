//! Undoes escapes, and says where a place in the result was in the original.

#[derive(Clone, Copy, PartialEq)]
pub enum Escapes {
    /// The content of a JSON string.
    Json,
    /// Any text: it may hold JSON that was cut off, a Python `repr` or a URL.
    Loose,
}

/// One escape: where it is, how long, and what it stands for.
struct Escape {
    at: usize,
    length: usize,
    meaning: char,
}

impl Escapes {
    fn within(self, text: &str) -> impl Iterator<Item = Escape> {
        let (bytes, mut from) = (text.as_bytes(), 0);
        let other = if self == Self::Loose { b'%' } else { b'\\' };
        std::iter::from_fn(move || {
            loop {
                let at = from + memchr::memchr2(b'\\', other, &bytes[from..])?;
                let found = escape(&bytes[at..]);
                from = at + found.map_or(1, |(length, _)| length);
                if let Some((length, meaning)) = found {
                    return Some(Escape { at, length, meaning });
                }
            }
        })
    }

    /// `None` if the text has no escape.
    pub fn undone(self, text: &str) -> Option<String> {
        let mut escapes = self.within(text).peekable();
        escapes.peek()?;
        let (mut plain, mut copied) = (String::with_capacity(text.len()), 0);
        for Escape { at, length, meaning } in escapes {
            plain.push_str(&text[copied..at]);
            plain.push(meaning);
            copied = at + length;
        }
        Some(plain + &text[copied..])
    }

    /// Maps offsets in the undone text to offsets in `text`. They must be asked for in rising order.
    pub fn origins(self, text: &str) -> impl FnMut(usize) -> usize {
        let (mut escapes, mut saved) = (self.within(text).peekable(), 0);
        move |offset| {
            while let Some(escape) = escapes.next_if(|escape| escape.at < offset + saved) {
                saved += escape.length - escape.meaning.len_utf8();
            }
            offset + saved
        }
    }
}

fn escape(bytes: &[u8]) -> Option<(usize, char)> {
    let hex = |at: usize, digits: usize| {
        bytes.get(at..at + digits)?.iter().try_fold(0, |code, digit| Some(code * 16 + char::from(*digit).to_digit(16)?))
    };
    match bytes {
        [b'%', ..] => Some((3, char::from_u32(hex(1, 2)?).filter(char::is_ascii)?)),
        [_, b'x', ..] => Some((4, char::from_u32(hex(2, 2)?)?)),
        [_, b'u', ..] => {
            let first = hex(2, 4)? as u16;
            let second = hex(8, 4).filter(|_| bytes[6..8] == *b"\\u").map(|unit| unit as u16);
            let meaning = char::decode_utf16([first].into_iter().chain(second)).next()?;
            let meaning = meaning.unwrap_or(char::REPLACEMENT_CHARACTER);
            Some((6 * meaning.len_utf16(), meaning))
        }
        [_, b'n', ..] => Some((2, '\n')),
        [_, b'r', ..] => Some((2, '\r')),
        [_, b't', ..] => Some((2, '\t')),
        [_, b'b', ..] => Some((2, '\u{8}')),
        [_, b'f', ..] => Some((2, '\u{c}')),
        [_, itself @ (b'"' | b'\'' | b'\\' | b'/'), ..] => Some((2, char::from(*itself))),
        _ => None,
    }
}
