//! Running sums of the scores that this process has counted, from which Prometheus gets the mean of any window.

use std::collections::BTreeMap;

use super::chosen::{Chosen, Grade};
use super::vocabulary::OTHER_VALUES;
use crate::name::Name;
use crate::time::{DAY, Millis};

/// Each is a series in Prometheus. Past this many, new versions are summed as one.
const MAX_VERSIONED: usize = 2000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TotalKey {
    pub app: Name,
    pub metric: Name,
    pub version: Option<Name>,
}

/// A counter must not fall, so scores above and below zero are summed apart.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Total {
    pub weight: f64,
    pub positive: f64,
    pub negative: f64,
    latest: Millis,
}

#[derive(Default)]
pub(super) struct Totals(pub BTreeMap<TotalKey, Total>);

impl Totals {
    pub fn add(&mut self, app: &Name, record: &Chosen, grade: &Grade) {
        let version = record.labels.get("version").cloned();
        let mut key = TotalKey { app: app.clone(), metric: grade.metric.clone(), version };
        if self.0.len() >= MAX_VERSIONED && !self.0.contains_key(&key) {
            key.version = Some(Name::new(OTHER_VALUES));
        }
        let total = self.0.entry(key).or_default();
        total.weight += record.weight;
        total.positive += record.weight * grade.value.max(0.0);
        total.negative += record.weight * (-grade.value).max(0.0);
        total.latest = grade.at;
    }

    pub fn forget_idle(&mut self, now: Millis) {
        self.0.retain(|_, total| total.latest + 2 * DAY > now);
    }
}
