//! A record's version, model and other labels.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Name, cut};

/// Pairs of label and value, in the order of the labels' names. One word wide, and shared.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(Option<Arc<Vec<(Name, Name)>>>);

impl FromIterator<(Name, Name)> for Labels {
    fn from_iter<I: IntoIterator<Item = (Name, Name)>>(pairs: I) -> Self {
        let mut pairs = Vec::from_iter(pairs);
        pairs.sort();
        Self((!pairs.is_empty()).then(|| Arc::new(pairs)))
    }
}

impl Labels {
    pub fn pairs(&self) -> &[(Name, Name)] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, label: &str) -> Option<&Name> {
        self.pairs().iter().find(|(name, _)| &**name == label).map(|(_, value)| value)
    }

    /// Whether anything else holds this copy.
    pub fn is_shared(&self) -> bool {
        self.0.as_ref().is_some_and(|pairs| Arc::strong_count(pairs) > 1)
    }
}

/// Hands out one allocation for each recent combination.
#[derive(Default)]
pub(super) struct RecentLabels {
    known: HashTable<(u64, Labels)>,
    hasher: RandomState,
}

impl RecentLabels {
    const CAPACITY: usize = 256;

    pub fn get(&mut self, pairs: &[(&Name, &str)]) -> Labels {
        let hash = self.hasher.hash_one(pairs);
        let is_same = |(_, known): &(u64, Labels)| {
            let wanted = pairs.iter().map(|(label, value)| (*label, cut(value)));
            known.pairs().iter().map(|(label, value)| (label, &**value)).eq(wanted)
        };
        if let Some((_, known)) = self.known.find(hash, is_same) {
            return known.clone();
        }
        if self.known.len() >= Self::CAPACITY {
            self.known.clear();
        }
        let labels: Labels = pairs.iter().map(|(label, value)| ((*label).clone(), Name::new(value))).collect();
        self.known.insert_unique(hash, (hash, labels.clone()), |(hash, _)| *hash);
        labels
    }
}
