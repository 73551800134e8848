//! The signs of the conventions, made quick to look for.

use crate::conventions::{self, Convention, Sign, Signs};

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
pub const GENERATED: Marks = 1 << 10;

type Column = fn(&Convention) -> Signs;

const COLUMNS: [(Marks, Column); 10] = [
    (LLM, |row| row.llm),
    (GENERATION, |row| row.generation),
    (EMBEDDING, |row| row.embedding),
    (GENERATED, |row| row.generated),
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

/// The names of the span events that show something.
pub struct Events(Vec<(&'static str, Marks)>);

impl Events {
    pub fn all() -> Self {
        let named = |(marks, sign)| if let Sign::Event(name) = sign { Some((name, marks)) } else { None };
        Self(signs().filter_map(named).collect())
    }

    #[inline]
    pub fn marks(&self, name: &[u8]) -> Marks {
        self.0.iter().filter(|(known, _)| known.as_bytes() == name).fold(0, |all, (_, marks)| all | marks)
    }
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

    /// What it shows whatever its value, if that is all there is to it.
    pub fn by_key_alone(&self) -> Option<Marks> {
        self.words.is_empty().then_some(self.always)
    }

    #[inline]
    pub fn marks(&self, word: &[u8]) -> Marks {
        let matching = self.words.iter().filter(|(known, _)| known.as_bytes().eq_ignore_ascii_case(word));
        matching.fold(self.always, |all, (_, marks)| all | marks)
    }
}

/// The signs that are whole families of keys. Every key of every span is held against them, so two of its bytes rule
/// out nearly all.
pub struct Families {
    /// For each of [`TELLING_BYTES`] and each value there, the marks that such a key could give.
    possible: Box<[[Marks; 256]; 2]>,
    prefixes: Vec<(&'static [u8], Marks)>,
    /// HTTP handlers carry these too, so they show nothing.
    exceptions: Vec<&'static [u8]>,
}

/// The first, and the one after `gen_ai.`.
const TELLING_BYTES: [usize; 2] = [0, 7];

impl Families {
    pub fn all() -> Self {
        let (mut possible, mut prefixes) = (Box::new([[0; 256]; 2]), Vec::new());
        for (marks, sign) in signs() {
            let Sign::Prefix(prefix) = sign else { continue };
            prefixes.push((prefix.as_bytes(), marks));
            for (possible, place) in possible.iter_mut().zip(TELLING_BYTES) {
                let values = prefix.as_bytes().get(place).map_or(0..=u8::MAX, |byte| *byte..=*byte);
                values.for_each(|value| possible[usize::from(value)] |= marks);
            }
        }
        let is_in_family = |key: &&[u8]| prefixes.iter().any(|(prefix, _)| key.starts_with(prefix));
        let conversations = conventions::names(|row| row.conversation).into_iter().map(str::as_bytes);
        Self { possible, exceptions: conversations.filter(is_in_family).collect(), prefixes }
    }

    /// Adds to `known` what the key shows.
    #[inline(always)]
    pub fn mark(&self, key: &[u8], known: &mut Marks) {
        let possible = |which: usize| self.possible[which][usize::from(*key.get(TELLING_BYTES[which]).unwrap_or(&0))];
        if possible(0) & !*known != 0 && possible(0) & possible(1) & !*known != 0 {
            *known |= self.marks(key);
        }
    }

    #[inline(never)]
    fn marks(&self, key: &[u8]) -> Marks {
        let families =
            self.prefixes.iter().filter(|(prefix, _)| key.first() == prefix.first() && key.starts_with(prefix));
        if self.exceptions.contains(&key) { 0 } else { families.fold(0, |all, (_, marks)| all | marks) }
    }
}
