//! The labels' values that an app uses, and the limits on how many it may.

use std::collections::{HashMap, HashSet};

use foldhash::fast::RandomState;

use crate::name::{Labels, Name};

/// Stands for every value past a limit.
pub const OTHER_VALUES: &str = "(other)";
/// In one app and day. A label that is given a user's id fills this, and leaves the other labels alone.
pub const MAX_VALUES: usize = 50;
const MAX_COMBINATIONS: usize = 200;
/// A name's two allocations, without its text.
const NAME_BYTES: usize = 64;

fn bytes_of(labels: &Labels) -> usize {
    NAME_BYTES + labels.pairs().iter().map(|(_, value)| 2 * NAME_BYTES + value.len()).sum::<usize>()
}

#[derive(Default)]
pub(super) struct Vocabulary {
    shared: HashSet<Labels, RandomState>,
    bytes: usize,
    today: HashSet<Labels, RandomState>,
    values_today: HashMap<Name, HashSet<Name, RandomState>, RandomState>,
    /// Whether a value became [`OTHER_VALUES`] today.
    pub overflowed: bool,
}

impl Vocabulary {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The one copy of these labels that the app's history holds.
    pub fn share(&mut self, labels: &Labels) -> Labels {
        if let Some(known) = self.shared.get(labels) {
            return known.clone();
        }
        // A copy, so that its count of owners tells when the history is done with it.
        let copy = Labels::from_iter(labels.pairs().iter().cloned());
        self.bytes += bytes_of(&copy);
        self.shared.insert(copy.clone());
        copy
    }

    /// The labels under which a record decided here is kept.
    pub fn admit(&mut self, labels: &Labels) -> Labels {
        if let Some(known) = self.today.get(labels) {
            return known.clone();
        }
        let mut within = Labels::from_iter(labels.pairs().iter().map(|(label, value)| {
            let values = self.values_today.entry(label.clone()).or_default();
            if values.len() < MAX_VALUES {
                values.insert(value.clone());
            }
            (label.clone(), values.get(value).cloned().unwrap_or_else(|| Name::new(OTHER_VALUES)))
        }));
        if self.today.len() >= MAX_COMBINATIONS && !self.today.contains(&within) {
            within = labels.pairs().iter().map(|(label, _)| (label.clone(), Name::new(OTHER_VALUES))).collect();
        }
        self.overflowed |= within != *labels;
        let shared = self.share(&within);
        self.today.insert(shared.clone());
        shared
    }

    pub fn start_day(&mut self) {
        (self.today, self.values_today, self.overflowed) = Default::default();
        self.forget_unused();
    }

    pub fn forget_unused(&mut self) {
        self.shared.retain(Labels::is_shared);
        self.bytes = self.shared.iter().map(bytes_of).sum();
    }
}
