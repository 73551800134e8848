//! An exporter's settings, and what its flows share.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::config::Retry;
use crate::route::queue::Loss;
use crate::time::{MINUTE, Millis, Steady, millis};

/// The longest wait between attempts while the service stops.
pub const HURRIED_WAIT: Millis = 500;
/// A backend that refused a size once still gets batches this large.
const SMALLEST_BATCH: usize = 32 * 1024;
const ERRATIC_FOR: Millis = 10 * MINUTE;

#[derive(Debug, Clone)]
pub struct Rules {
    /// `None` gives a request up at its first failure.
    pub retry: Option<Retry>,
    pub timeout: Millis,
    /// The most bytes of items that share a request.
    pub batch_size: usize,
    /// One request at a time, and none that overtakes another.
    pub in_order: bool,
}

pub struct Context {
    pub rules: Rules,
    /// Lowered when the backend says that a batch was too large.
    pub batch_size: usize,
    pub is_hurried: bool,
    pub lost: Vec<(u64, Loss)>,
    erratic_until: Steady,
    jitter: Xoshiro256PlusPlus,
}

impl Context {
    pub fn new(rules: Rules, seed: u64) -> Self {
        let (jitter, erratic_until) = (SeedableRng::seed_from_u64(seed), Steady::default());
        Self { batch_size: rules.batch_size, rules, is_hurried: false, lost: Vec::new(), erratic_until, jitter }
    }

    pub fn restart(&mut self, rules: Rules) {
        (self.batch_size, self.rules, self.erratic_until) = (rules.batch_size, rules, Steady::default());
    }

    pub fn note_too_large(&mut self, bytes: usize) {
        self.batch_size = self.batch_size.min((bytes / 2).max(SMALLEST_BATCH));
    }

    /// The backend took a record that it had refused alone. For a while its refusals count for less.
    pub fn note_erratic(&mut self, now: Steady) {
        self.erratic_until = now + ERRATIC_FOR;
    }

    pub fn is_erratic(&self, now: Steady) -> bool {
        now < self.erratic_until
    }

    /// How long refused items are kept.
    pub fn hold(&self) -> Millis {
        self.rules.retry.as_ref().map_or(0, |retry| millis(retry.hold_refused))
    }

    /// How long an item may wait on a backend that fails in any way.
    pub fn max_elapsed(&self) -> Option<Millis> {
        self.rules.retry.as_ref()?.max_elapsed_time.map(millis)
    }

    /// The wait that follows this many earlier ones.
    pub fn back_off(&mut self, earlier: u32) -> Millis {
        let Some(retry) = &self.rules.retry else { return 0 };
        let longest = [
            millis(retry.initial_interval).saturating_mul(1 << earlier.min(32)),
            millis(retry.max_interval),
            // No item may run out of time without an attempt having been made.
            self.max_elapsed().map_or(Millis::MAX, |limit| limit / 2),
            if self.is_hurried { HURRIED_WAIT } else { Millis::MAX },
        ];
        let longest = longest.into_iter().fold(Millis::MAX, Millis::min).max(1);
        self.jitter.random_range(longest.div_ceil(2)..=longest)
    }
}
