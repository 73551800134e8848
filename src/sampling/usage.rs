//! What one scope, an app or the whole service, has used of its limits.

use std::collections::VecDeque;

use super::money::Money;
use super::verdict::Cause;
use crate::name::Name;
use crate::time::{MINUTE, Steady};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Spend {
    /// Without the overrun.
    pub spent: Money,
    pub reserved: Money,
    /// What apps spent past their own budgets.
    pub overrun: Money,
}

impl Spend {
    pub fn committed(self) -> Money {
        self.spent + self.reserved
    }

    pub fn plus(self, other: Self) -> Self {
        let Self { spent, reserved, overrun } = other;
        Self { spent: self.spent + spent, reserved: self.reserved + reserved, overrun: self.overrun + overrun }
    }

    /// All that the judges have cost.
    pub fn billed(self) -> Money {
        self.spent + self.overrun
    }

    /// As the scope's own budget sees it: an overrun stops its app, and no other.
    pub fn counted(self, scope: Option<&Name>) -> Self {
        Self { spent: if scope.is_some() { self.billed() } else { self.spent }, overrun: Money::ZERO, ..self }
    }

    pub fn has_room(self, needed: Money, budget: Money) -> bool {
        self.spent < budget && self.committed() + needed <= budget
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Usage {
    /// When each slot of the throttle was taken.
    pub slots: VecDeque<Steady>,
    pub price: Price,
    /// Today's weight of the records that passed sampling, and of those among them that a limit then cut.
    pub sampled_weight: f64,
    pub cut_weight: f64,
}

impl Usage {
    /// A slot exactly a minute old still counts.
    pub fn slots_in_use(&self, now: Steady) -> usize {
        self.slots.len() - self.slots.partition_point(|taken| *taken + MINUTE < now)
    }

    pub fn take_slot(&mut self, now: Steady) {
        self.slots.drain(..self.slots.len() - self.slots_in_use(now));
        self.slots.push_back(now);
    }

    pub fn throttle_refusal(&self, throttle: Option<u32>, of_app: bool, now: Steady) -> Option<Cause> {
        let limit = throttle?;
        (self.slots_in_use(now) >= limit as usize).then_some(Cause::Throttle { of_app, limit })
    }
}

/// The cost of one record, learned from records whose reports are complete.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Price {
    pub mean: f64,
    pub samples: u32,
}

impl Price {
    /// The mean follows about this many records, so it tracks a change of price within the hour.
    const MEMORY: u32 = 50;
    /// With fewer samples, one wild report may be most of the mean.
    const TRUSTED: u32 = 5;
    const CLIP: f64 = 10.0;

    pub fn learned(self) -> Option<Money> {
        (self.samples > 0).then(|| Money(self.mean.round() as u64))
    }

    pub fn is_trusted(self) -> bool {
        self.samples >= Self::TRUSTED
    }

    pub fn learn(&mut self, cost: Money, current: Option<Money>) {
        let sample = (cost.0 as f64).min(current.map_or(f64::INFINITY, |current| current.0 as f64 * Self::CLIP));
        // Nothing could clip the first sample, so a far lower second one replaces it.
        if self.samples == 1 && sample * Self::CLIP < self.mean {
            self.samples = 0;
        }
        self.samples = (self.samples + 1).min(Self::MEMORY);
        self.mean += (sample - self.mean) / f64::from(self.samples);
    }

    /// A price above the budget would stop every record, and with them all learning.
    pub fn forget_if_doubtful(&mut self, budget: Option<Money>) {
        if !self.is_trusted() || budget.is_some_and(|budget| self.mean > budget.0 as f64) {
            *self = Self::default();
        }
    }
}
