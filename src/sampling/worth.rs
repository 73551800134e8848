//! How much a day's evaluations can tell, beside what the same money could have bought.

use super::verdict::EvalDecisionReason;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Sample {
    pub records: u64,
    pub chosen: u64,
    /// Σw and Σw² of the chosen records.
    weight: f64,
    squares: f64,
    /// The records that a hard limit, or a rate of 0, leaves the weights unable to speak for.
    cut: f64,
}

impl Sample {
    pub fn add(&mut self, reason: EvalDecisionReason, rate: f64) {
        self.records += 1;
        if rate <= 0.0 {
            self.cut += 1.0;
        } else if reason.is_chosen() {
            self.chosen += 1;
            self.weight += 1.0 / rate;
            self.squares += 1.0 / (rate * rate);
        } else if reason != EvalDecisionReason::NotSampled {
            self.cut += 1.0 / rate;
        }
    }

    /// How many records, drawn at one rate from all the traffic, would tell as much.
    pub fn effective(&self) -> f64 {
        if self.chosen == 0 {
            return 0.0;
        }
        let covered = self.weight / (self.weight + self.cut);
        (covered * self.weight).powi(2) / self.squares
    }

    /// The effective size that a sampler gets which knows the day's volume, and buys `affordable` evaluations at one
    /// rate; or as many as this did, if that is more.
    pub fn best(&self, affordable: Option<f64>) -> f64 {
        affordable.unwrap_or(0.0).min(self.records as f64).max(self.chosen as f64)
    }
}
