//! Random requests, written field by field: in any order, some twice, and with fields that OTLP does not define.

use prost::encoding::{self, WireType, encode_key};
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::reference::{APP_KEYS, CONVERSATION_KEYS, LLM_KEYS, TOKEN_KEYS};

const KEYS: &str = "ai.observability.span_type ai.observability.record_id ai.observability.record_root.error \
    ai.observability.eval.target_record_id ai.observability.eval.eval_root_id ai.observability.cost.cost \
    ai.observability.eval_root.score user.feedback retries gen_ai.system llm.model_name http.route \
    ai.observability.eval_decision.sampled evalsieve.rule langfuse.sample_rate";
const TEXTS: &str = "|bad|record_root|nested_record_root|eval_root|eval|eval_decision|unknown|EVALUATOR|7| 2.5 |検索";

type Field = Vec<u8>;

pub fn delimited(number: u32, bytes: &[u8]) -> Field {
    let mut field = Vec::new();
    encoding::bytes::encode(number, &bytes.to_vec(), &mut field);
    field
}

pub fn varint(number: u32, value: u64) -> Field {
    let mut field = Vec::new();
    encoding::uint64::encode(number, &value, &mut field);
    field
}

fn fixed(number: u32, bytes: &[u8]) -> Field {
    let mut field = Vec::new();
    encode_key(number, if bytes.len() == 4 { WireType::ThirtyTwoBit } else { WireType::SixtyFourBit }, &mut field);
    [&field, bytes].concat()
}

pub struct Generator {
    pub rng: SmallRng,
    /// The chance that a string is cut mid-character.
    pub bad_text: f64,
    /// The chance that an id is of no use.
    pub bad_id: f64,
    /// Every unknown field written so far. No two are alike.
    pub unknown: Vec<Field>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: SmallRng::seed_from_u64(seed), bad_text: 0.0, bad_id: 0.0, unknown: Vec::new() }
    }

    pub fn request(&mut self) -> Vec<u8> {
        self.some(1..3, 1, Self::resource_spans)
    }

    fn some(&mut self, count: std::ops::Range<usize>, number: u32, make: impl Fn(&mut Self) -> Vec<u8>) -> Field {
        (0..self.rng.random_range(count)).flat_map(|_| delimited(number, &make(self))).collect()
    }

    /// Each optional field is there or not.
    fn message(&mut self, mut fields: Vec<Field>, optional: impl Fn(&mut Self, u32) -> Option<Field>) -> Vec<u8> {
        for number in 1..=16 {
            if self.rng.random_bool(0.6) {
                fields.extend(optional(self, number));
            }
        }
        if self.rng.random_bool(0.15) {
            let (number, value) = (self.rng.random_range(17..1 << 29), self.rng.random::<u64>());
            let bytes = value.to_le_bytes();
            let kinds =
                [varint(number, value), fixed(number, &bytes), fixed(number, &bytes[..4]), delimited(number, &bytes)];
            self.unknown.extend(kinds.choose(&mut self.rng).cloned());
            fields.extend(self.unknown.last().cloned());
        }
        fields.shuffle(&mut self.rng);
        fields.concat()
    }

    fn text(&mut self, number: u32) -> Field {
        // These lengths take one, two and three bytes to state.
        let mut text = match self.rng.random_range(0..400) {
            0 => vec![b'x'; 17_000],
            1..20 => vec![b'x'; self.rng.random_range(110..140)],
            _ => (*Vec::from_iter(TEXTS.split('|')).choose(&mut self.rng).unwrap()).into(),
        };
        if self.rng.random_bool(self.bad_text) {
            text.extend(&"検".as_bytes()[..2]);
        }
        delimited(number, &text)
    }

    fn count(&mut self, number: u32) -> Field {
        varint(number, *[0, 1, 2, 2, 300, 1 << 31, 1 << 40, u64::MAX].choose(&mut self.rng).unwrap())
    }

    fn time(&mut self, number: u32) -> Field {
        fixed(number, &self.rng.random::<[u8; 8]>())
    }

    fn id(&mut self, number: u32, length: usize) -> Field {
        let mut id: Vec<u8> = (0..length).map(|_| self.rng.random()).collect();
        if self.rng.random_bool(self.bad_id) {
            id = [vec![], vec![0; length], id[1..].to_vec()].choose(&mut self.rng).unwrap().clone();
        }
        delimited(number, &id)
    }

    fn resource_spans(&mut self) -> Vec<u8> {
        let scopes = self.some(1..3, 2, Self::scope_spans);
        self.message(vec![scopes], |own, number| match number {
            1 => Some(own.some(1..3, 1, Self::resource)),
            3 => Some(own.text(3)),
            _ => None,
        })
    }

    fn resource(&mut self) -> Vec<u8> {
        self.message(vec![], |own, number| match number {
            1 => Some(own.attributes(1, 0)),
            2 => Some(own.count(2)),
            3 => Some(own.some(0..2, 3, |own| own.message(vec![], |own, part| (part <= 4).then(|| own.text(part))))),
            _ => None,
        })
    }

    fn scope_spans(&mut self) -> Vec<u8> {
        let spans = self.some(1..4, 2, Self::span);
        let scope = |own: &mut Self| {
            own.message(vec![], |own, number| match number {
                1 | 2 => Some(own.text(number)),
                3 => Some(own.attributes(3, 2)),
                4 => Some(own.count(4)),
                _ => None,
            })
        };
        self.message(vec![spans], |own, number| match number {
            1 => Some(own.some(1..2, 1, scope)),
            3 => Some(own.text(3)),
            _ => None,
        })
    }

    fn span(&mut self) -> Vec<u8> {
        let required = vec![self.id(1, 16), self.id(2, 8), self.attributes(9, 0), self.attributes(9, 0)];
        self.message(required, |own, number| {
            Some(match number {
                // The last of two ids counts.
                1 => own.id(1, 16),
                2 | 4 => own.id(number, 8),
                3 | 5 => own.text(number),
                7 | 8 => own.time(number),
                9 => own.attributes(9, 0),
                11 => own.some(0..2, 11, Self::event),
                13 => own.some(0..2, 13, Self::link),
                15 => own.some(1..3, 15, Self::status),
                16 => fixed(16, &own.rng.random::<[u8; 4]>()),
                _ => own.count(number),
            })
        })
    }

    fn event(&mut self) -> Vec<u8> {
        self.message(vec![], |own, number| match number {
            1 => Some(own.time(1)),
            2 => Some(own.text(2)),
            3 => Some(own.attributes(3, 2)),
            4 => Some(own.count(4)),
            _ => None,
        })
    }

    fn link(&mut self) -> Vec<u8> {
        self.message(vec![], |own, number| match number {
            1 | 2 => Some(own.id(number, 16 / number as usize)),
            3 => Some(own.text(3)),
            4 => Some(own.attributes(4, 2)),
            5 => Some(own.count(5)),
            6 => Some(fixed(6, &[1, 3, 0, 0])),
            _ => None,
        })
    }

    fn status(&mut self) -> Vec<u8> {
        self.message(vec![], |own, number| match number {
            2 => Some(own.text(2)),
            3 => Some(own.count(3)),
            _ => None,
        })
    }

    fn attributes(&mut self, number: u32, depth: u32) -> Field {
        self.some(0..4, number, |own| {
            let keys = match own.rng.random_range(0..10) {
                0 | 1 => Vec::from_iter(TOKEN_KEYS.iter().flat_map(|keys| keys.split(' '))),
                2 | 3 => [APP_KEYS, CONVERSATION_KEYS].concat(),
                4 => LLM_KEYS.into(),
                _ => KEYS.split(' ').collect(),
            };
            let key = delimited(1, keys.choose(&mut own.rng).unwrap().as_bytes());
            let values = if own.rng.random_bool(0.1) { 0..3 } else { 1..2 };
            let value = own.some(values, 2, |own| own.value(depth));
            own.message(vec![key, value], |_, _| None)
        })
    }

    fn value(&mut self, depth: u32) -> Vec<u8> {
        let field = match self.rng.random_range(0..14) {
            0 => self.count(2),
            1..4 => self.count(3),
            4 => fixed(4, &[0.004, -1.0, 2.0, 1e300, f64::NAN].choose(&mut self.rng).unwrap().to_le_bytes()),
            5 if depth < 3 => delimited(5, &self.some(0..3, 1, |own| own.value(depth + 1))),
            6 if depth < 3 => delimited(6, &self.attributes(1, depth + 1)),
            7 => delimited(7, &[0xff, 0]),
            8 => Vec::new(),
            _ => self.text(1),
        };
        self.message(vec![field], |_, _| None)
    }

    /// Changes, removes, repeats or cuts off a few bytes.
    pub fn damage(&mut self, bytes: &mut Vec<u8>) {
        for _ in 0..self.rng.random_range(1..3) {
            if bytes.is_empty() {
                return;
            }
            let at = self.rng.random_range(0..bytes.len());
            let end = bytes.len().min(at + self.rng.random_range(1..12));
            match self.rng.random_range(0..12) {
                0 => bytes.truncate(at),
                1 => drop(bytes.drain(at..end)),
                2 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
                3..6 => bytes[at] = self.rng.random(),
                _ => bytes[at] ^= 1 << self.rng.random_range(0..8),
            }
        }
    }
}
