//! Amounts of USD, kept exact.

use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};

const NANOS_PER_USD: f64 = 1e9;

/// Nano-dollars. Arithmetic saturates, so no report can wrap a total.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Money(pub u64);

impl Money {
    pub const ZERO: Self = Self(0);

    /// `None` for a negative or non-finite amount.
    pub fn from_usd(usd: f64) -> Option<Self> {
        (usd.is_finite() && usd >= 0.0).then(|| Self((usd * NANOS_PER_USD).round() as u64))
    }

    /// For limits and estimates: above zero, and never rounded down to it.
    pub fn positive(usd: f64) -> Option<Self> {
        Self::from_usd(usd).filter(|_| usd > 0.0).map(|money| money.max(Self(1)))
    }

    pub fn usd(self) -> f64 {
        self.0 as f64 / NANOS_PER_USD
    }
}

impl Add for Money {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Money {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Money {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl fmt::Display for Money {
    /// Whole dollars alone, else cents and up to four more digits where they are not zero.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{:.6}", self.usd());
        let (to_cents, finer) = text.split_at(text.len() - 4);
        match finer.trim_end_matches('0') {
            "" => write!(f, "${}", to_cents.trim_end_matches(".00")),
            finer => write!(f, "${to_cents}{finer}"),
        }
    }
}
