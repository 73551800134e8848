//! Made-up text that compresses about as English does.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

const COMMON: &str = "the of and to a in is that for it you with as on be this are was or by at from have not an \
    your can if will we they which one all but has their more when there about what so use each how other time into \
    only some them then these would should please first order answer question customer account after before because \
    between number return policy product service request within days following information example context document \
    section shipping payment refund support details available based provide using however include might every where";
const SYLLABLES: &str = "al an ar ate ble ca ce com con de di ed el en er es ex for ge ic im in ing ion is it ive \
    la le li lo ly ma ment mi mo na ne ni no or ous pa per po pre pro ra re ri ro se si sta sub ta te ter ti tion to \
    tra ty un ur ver vi";
const VOCABULARY: usize = 8_000;

pub struct Prose {
    /// Most frequent first.
    words: Vec<String>,
    pub rng: SmallRng,
}

impl Prose {
    pub fn new() -> Self {
        let mut rng = SmallRng::seed_from_u64(0);
        let syllables: Vec<_> = SYLLABLES.split_whitespace().collect();
        let mut words: Vec<_> = COMMON.split_whitespace().map(str::to_owned).collect();
        words.resize_with(VOCABULARY, || {
            (0..rng.random_range(2..=4)).map(|_| syllables[rng.random_range(0..syllables.len())]).collect()
        });
        Self { words, rng }
    }

    pub fn text(&mut self, bytes: usize) -> String {
        let mut text = String::new();
        while text.len() < bytes {
            // A log-uniform rank follows Zipf's law.
            let rank = (VOCABULARY as f64).powf(self.rng.random()) as usize;
            text.push_str(&self.words[rank - 1]);
            text.push_str(match self.rng.random_range(0..16) {
                0 => ". ",
                1 => ", ",
                _ => " ",
            });
        }
        text.truncate(bytes);
        text
    }
}
