//! The day's scores as the first release kept them. They are rebuilt from its journal, and handed to `quality`.

use std::collections::BTreeMap;

use super::recent::Recent;
use crate::name::Name;
use crate::time::{DAY, Steady};

/// Pairs of app and metric; scores of any further pair are dropped.
const MAX_SERIES: usize = 1000;

#[derive(Debug, Clone, Default)]
pub(crate) struct Scores {
    pub series: BTreeMap<(Name, Name), Series>,
    /// Σ wy and Σ w of each recent conversation or record, by series number and cluster.
    pub clusters: Recent<(u32, u64), (f64, f64)>,
}

/// With a = Σ wy and b = Σ w in each cluster, these sums give Σ (a − mean·b)² for any mean.
#[derive(Debug, Clone, Default)]
pub(crate) struct Series {
    pub number: u32,
    pub count: u64,
    pub a: f64,
    pub b: f64,
    pub aa: f64,
    pub ab: f64,
    pub bb: f64,
}

impl Scores {
    pub fn add(&mut self, key: (Name, Name), value: f64, weight: f64, cluster: u64, now: Steady) {
        let known = self.series.len();
        if known >= MAX_SERIES && !self.series.contains_key(&key) {
            return;
        }
        let series = self.series.entry(key).or_insert_with(|| Series { number: known as u32, ..Series::default() });
        let (old_a, old_b) = self.clusters.get(&(series.number, cluster)).copied().unwrap_or_default();
        let (a, b) = (old_a + weight * value, old_b + weight);
        self.clusters.insert((series.number, cluster), (a, b), now);
        series.count += 1;
        series.a += weight * value;
        series.b += weight;
        series.aa += a * a - old_a * old_a;
        series.ab += a * b - old_a * old_b;
        series.bb += b * b - old_b * old_b;
    }

    pub fn trim(&mut self, now: Steady, capacity: usize) {
        self.clusters.trim(now, DAY, capacity);
    }

    pub fn len(&self) -> usize {
        self.clusters.len()
    }
}
