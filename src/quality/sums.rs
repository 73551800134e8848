//! The sums from which every figure is made. Those of two periods, or of two versions, simply add.

use std::ops::{AddAssign, Neg};

/// What a bin of history can hold.
pub trait Additive: Copy + Default + PartialEq + AddAssign + Neg<Output = Self> {
    /// Both are sums over parts of the same records. The result counts none of those twice.
    fn fuller(self, other: Self) -> Self;

    fn is_empty(&self) -> bool;
}

/// Of scores y with weights w.
///
/// The scores of one conversation or trace form a cluster, with a = Σwy and b = Σw. The three sums over clusters give
/// Σ(a − mb)² for any m.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sums {
    pub count: i64,
    /// Σw
    pub weight: f64,
    /// Σwy
    pub total: f64,
    pub aa: f64,
    pub ab: f64,
    pub bb: f64,
}

/// A cluster's a and b.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cluster {
    pub total: f64,
    pub weight: f64,
}

impl Sums {
    /// What one score adds, when its cluster already holds `before`.
    pub fn of(value: f64, weight: f64, before: Cluster) -> Self {
        let (a, b) = (weight * value, weight);
        Self {
            count: 1,
            weight: b,
            total: a,
            aa: a * (a + 2.0 * before.total),
            ab: a * b + a * before.weight + b * before.total,
            bb: b * (b + 2.0 * before.weight),
        }
    }

    pub fn mean(&self) -> f64 {
        self.total / self.weight
    }

    /// Σ(a − mb)²
    pub fn squares_about(&self, m: f64) -> f64 {
        (self.aa - 2.0 * m * self.ab + m * m * self.bb).max(0.0)
    }

    /// The sums of (y − origin) / unit.
    pub fn rescaled(&self, origin: f64, unit: f64) -> Self {
        Self {
            total: (self.total - origin * self.weight) / unit,
            aa: self.squares_about(origin) / (unit * unit),
            ab: (self.ab - origin * self.bb) / unit,
            ..*self
        }
    }
}

/// Of records. Each figure counts the requests that they stand for.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Traffic {
    /// All that had any chance to be chosen.
    pub requests: f64,
    /// The sum, over those requests, of the square of the weight that each would have had if chosen.
    pub squared_weights: f64,
    /// Passed sampling, and were then cut by a hard limit.
    pub cut: f64,
    pub chosen: f64,
    /// Chosen, and given some score.
    pub scored: f64,
}

impl Traffic {
    /// Unlike the weights of the scores that came, this knows of traffic from which, by chance, nothing was chosen.
    /// It leans to the heaviest weight, but a moment at a very low rate does not settle it for a whole week.
    pub fn usual_weight(&self) -> f64 {
        if self.requests > 0.0 { (self.squared_weights / self.requests).sqrt() } else { 1.0 }
    }

    /// The share of the traffic that the chosen records stand for.
    pub fn coverage(&self) -> f64 {
        if self.cut > 0.0 { self.chosen / (self.chosen + self.cut) } else { 1.0 }
    }
}

macro_rules! add_by_field {
    ($type:ty: $($field:ident),*) => {
        impl AddAssign for $type {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }

        impl Neg for $type {
            type Output = Self;
            fn neg(self) -> Self {
                Self { $($field: -self.$field),* }
            }
        }
    };
}

add_by_field!(Sums: count, weight, total, aa, ab, bb);
add_by_field!(Traffic: requests, squared_weights, cut, chosen, scored);

impl Additive for Sums {
    fn fuller(self, other: Self) -> Self {
        if other.count > self.count { other } else { self }
    }

    fn is_empty(&self) -> bool {
        self.count <= 0
    }
}

impl Additive for Traffic {
    fn fuller(self, other: Self) -> Self {
        Self {
            requests: self.requests.max(other.requests),
            squared_weights: self.squared_weights.max(other.squared_weights),
            cut: self.cut.max(other.cut),
            chosen: self.chosen.max(other.chosen),
            scored: self.scored.max(other.scored),
        }
    }

    /// A record stands for one request at least, so anything less is what rounding left behind.
    fn is_empty(&self) -> bool {
        self.requests + self.chosen < 0.5
    }
}

/// Scores, with the traffic from which they were drawn.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sample {
    pub sums: Sums,
    pub traffic: Traffic,
}

add_by_field!(Sample: sums, traffic);

impl From<Sums> for Sample {
    fn from(sums: Sums) -> Self {
        Self { sums, traffic: Traffic::default() }
    }
}

impl From<Traffic> for Sample {
    fn from(traffic: Traffic) -> Self {
        Self { sums: Sums::default(), traffic }
    }
}

impl std::iter::Sum for Sample {
    fn sum<I: Iterator<Item = Self>>(samples: I) -> Self {
        let mut sum = Self::default();
        samples.for_each(|sample| sum += sample);
        sum
    }
}
