//! A record that was chosen lately, with the scores that it has had.

use super::bucket::Hour;
use super::sums::{Cluster, Sums, Traffic};
use crate::name::{Labels, Name};
use crate::otlp::scan::{SpanId, TraceId};
use crate::sampling::account::RecordId;
use crate::time::Millis;

/// With its place in its app's tree, and in the index.
const RECORD_BYTES: usize = 2 * size_of::<(Slot, Chosen)>() + 64;

/// Orders an app's records: the time of the decision, and a number that tells apart those of one millisecond.
pub(super) type Slot = (Millis, u32);

#[derive(Debug, Clone, PartialEq)]
pub struct Chosen {
    pub id: RecordId,
    pub tenant: u32,
    pub trace: TraceId,
    pub root: SpanId,
    /// When it was decided, or just after the app's sealed records if the clock was behind those.
    pub at: Millis,
    pub hour: Hour,
    pub labels: Labels,
    pub weight: f64,
    /// The same for the records of one conversation or trace.
    pub cluster: u64,
    pub grades: Vec<Grade>,
}

/// The score that counts for one record and metric.
#[derive(Debug, Clone, PartialEq)]
pub struct Grade {
    pub metric: Name,
    pub value: f64,
    /// When it came. Of two that came to different replicas at once, all keep the earlier.
    pub at: Millis,
    /// What its cluster held when it was added here.
    pub before: Cluster,
}

impl Chosen {
    pub fn grade(&self, metric: &str) -> Option<&Grade> {
        self.grades.iter().find(|grade| &*grade.metric == metric)
    }

    /// Not so a record that was chosen late: its scores are kept to be shown, and are in no sum.
    pub(super) fn has_weight(&self) -> bool {
        self.weight > 0.0
    }

    pub(super) fn summed_grades(&self) -> &[Grade] {
        if self.has_weight() { &self.grades } else { &[] }
    }

    pub(super) fn sums(&self, grade: &Grade) -> Sums {
        Sums::of(grade.value, self.weight, grade.before)
    }

    pub(super) fn traffic(&self) -> Traffic {
        Traffic {
            chosen: self.weight,
            scored: if self.grades.is_empty() { 0.0 } else { self.weight },
            ..Traffic::default()
        }
    }

    pub(super) fn bytes(&self) -> usize {
        RECORD_BYTES + self.grades.len() * size_of::<Grade>()
    }

    /// Of two accounts of one record, every replica keeps the same: the one that saw its spans, or else the earlier.
    pub(super) fn outranks(&self, other: &Self) -> bool {
        let rank = |record: &Self| {
            let is_bare = (record.labels.pairs().is_empty(), record.trace == TraceId::default());
            (is_bare, record.at, record.weight.to_bits(), record.cluster, record.hour, record.root)
        };
        (rank(self), &self.labels) < (rank(other), &other.labels)
    }

    pub(super) fn with_grades(&self, grades: Vec<Grade>) -> Self {
        Self { labels: self.labels.clone(), grades, ..*self }
    }
}

impl Grade {
    pub(super) fn outranks(&self, other: &Self) -> bool {
        (self.at, self.value.to_bits()) < (other.at, other.value.to_bits())
    }
}
