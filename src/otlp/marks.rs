//! The signs of the conventions, made quick to look for.

use super::conventions::{self, Convention, Sign, Signs};

/// What a span's attributes have shown, as bits.
pub type Marks = u16;

pub const LLM: Marks = 1;
pub const GENERATION: Marks = 1 << 1;
pub const EMBEDDING: Marks = 1 << 2;
/// It says what kind of step it is, whichever that is.
pub const KIND: Marks = 1 << 3;
pub const MODEL: Marks = 1 << 4;
pub const ROOT: Marks = 1 << 5;
pub const ERROR: Marks = 1 << 6;
pub const JUDGE: Marks = 1 << 7;
pub const VERDICT: Marks = 1 << 8;
pub const SCORE: Marks = 1 << 9;

type Column = fn(&Convention) -> Signs;

const COLUMNS: [(Marks, Column); 9] = [
    (LLM, |row| row.llm),
    (GENERATION, |row| row.generation),
    (EMBEDDING, |row| row.embedding),
    (MODEL, |row| row.model),
    (ROOT, |row| row.root),
    (ERROR, |row| row.error),
    (JUDGE, |row| row.judge),
    (VERDICT, |row| row.verdict),
    (SCORE, |row| row.score),
];

fn signs() -> impl Iterator<Item = (Marks, Sign)> {
    COLUMNS
        .into_iter()
        .flat_map(|(marks, column)| conventions::names(column).into_iter().map(move |sign| (marks, Sign::parse(sign))))
}

/// All that one attribute can show.
pub struct Marker {
    pub name: &'static str,
    always: Marks,
    words: Vec<(&'static str, Marks)>,
}

impl Marker {
    pub fn all() -> Vec<Self> {
        let mut markers: Vec<Self> = Vec::new();
        for (marks, sign) in signs() {
            let (Sign::Key(name) | Sign::Value { key: name, .. }) = sign else { continue };
            let marker = match markers.iter().position(|marker| marker.name == name) {
                Some(place) => &mut markers[place],
                None => markers.push_mut(Self { name, always: 0, words: Vec::new() }),
            };
            if let Sign::Value { values, .. } = sign {
                marker.always |= if marks == GENERATION { KIND } else { 0 };
                marker.words.extend(values.split('|').map(|word| (word, marks)));
            } else {
                marker.always |= marks;
            }
        }
        markers
    }

    #[inline]
    pub fn marks<'a>(&self, word: impl FnOnce() -> &'a [u8]) -> Marks {
        if self.words.is_empty() {
            return self.always;
        }
        let word = word();
        let matching = self.words.iter().filter(|(known, _)| known.as_bytes().eq_ignore_ascii_case(word));
        matching.fold(self.always, |all, (_, marks)| all | marks)
    }
}

/// The signs that are whole families of keys. Every key of every span is held against them.
pub struct Families {
    /// For each first byte, the marks that a key starting with it could give.
    by_initial: Box<[Marks; 256]>,
    families: Vec<Family>,
    /// HTTP handlers carry these too, so they show nothing.
    exceptions: Vec<&'static str>,
}

struct Family {
    prefix: &'static [u8],
    /// The prefix's first eight bytes, and the bits of them that it fills.
    head: u64,
    mask: u64,
    marks: Marks,
}

#[inline]
fn head(key: &[u8]) -> u64 {
    let short = || key.iter().rev().fold(0, |head, byte| head << 8 | u64::from(*byte));
    key.first_chunk().map_or_else(short, |head| u64::from_le_bytes(*head))
}

impl Families {
    pub fn all() -> Self {
        let (mut by_initial, mut families) = (Box::new([0; 256]), Vec::new());
        for (marks, sign) in signs() {
            let Sign::Prefix(prefix) = sign else { continue };
            let prefix = prefix.as_bytes();
            by_initial[usize::from(prefix[0])] |= marks;
            families.push(Family { prefix, head: head(prefix), mask: head(&vec![0xff; prefix.len()]), marks });
        }
        Self { by_initial, families, exceptions: conventions::names(|row| row.conversation) }
    }

    /// `known`, and what the key adds to it.
    #[inline(always)]
    pub fn mark(&self, key: &[u8], mut known: Marks) -> Marks {
        if key.first().is_none_or(|initial| self.by_initial[usize::from(*initial)] & !known == 0) {
            return known;
        }
        let head = head(key);
        for family in &self.families {
            if head & family.mask == family.head && known & family.marks == 0 && self.holds(family, key) {
                known |= family.marks;
            }
        }
        known
    }

    #[inline(never)]
    fn holds(&self, family: &Family, key: &[u8]) -> bool {
        key.starts_with(family.prefix) && self.exceptions.iter().all(|exception| exception.as_bytes() != key)
    }
}
