//! Mean scores, weighted so that they speak for all records and not only the chosen.

use std::collections::BTreeMap;

use super::recent::Recent;
use crate::name::Name;
use crate::time::{DAY, Steady};

/// Pairs of app and metric; scores of any further pair are dropped.
const MAX_SERIES: usize = 1000;
const Z_95: f64 = 1.96;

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

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Estimate {
    pub app: Name,
    pub metric: Name,
    pub count: u64,
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

/// How many standard errors make a 95% interval, when the variance rests on this many clusters.
fn standard_errors(clusters: f64) -> f64 {
    // With no cluster left in memory this is NaN, which `max` also lifts to 1.
    let freedom = (clusters - 1.0).max(1.0);
    // The first terms of the series for Student's t.
    let t = Z_95 + 2.37 / freedom + 2.82 / (freedom * freedom);
    t * (1.0 + 1.0 / freedom).sqrt()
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

    pub fn estimates(&self) -> Vec<Estimate> {
        // A few heavy clusters, such as a surge hour's, can decide the variance however many light ones there are.
        let mut moments = vec![(0.0, 0.0); self.series.len()];
        for ((number, _), (_, b)) in self.clusters.iter() {
            let (second, fourth) = &mut moments[*number as usize];
            *second += b * b;
            *fourth += b.powi(4);
        }
        let estimate = |((app, metric), series): (&(Name, Name), &Series)| {
            let mean = series.a / series.b;
            let squares = (series.aa - 2.0 * mean * series.ab + mean * mean * series.bb).max(0.0);
            let (second, fourth) = moments[series.number as usize];
            let margin = standard_errors(second * second / fourth) * squares.sqrt() / series.b;
            let (app, metric) = (app.clone(), metric.clone());
            Estimate { app, metric, count: series.count, mean, low: mean - margin, high: mean + margin }
        };
        self.series.iter().map(estimate).collect()
    }
}
