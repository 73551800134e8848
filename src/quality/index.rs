//! Finds chosen records by their id or their trace's, and remembers what each cluster has scored.

use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::chosen::{Chosen, Slot};
use super::sums::Cluster;
use crate::name::Name;
use crate::sampling::account::RecordId;

/// A batch job may run all its records in one trace. The rest are found by their own ids, and a lookup stays short.
const MAX_RECORDS_OF_A_TRACE: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Whereabouts {
    pub app: Name,
    pub slot: Slot,
}

#[derive(Default)]
pub(super) struct Index {
    places: HashTable<(u64, Whereabouts)>,
    hasher: RandomState,
}

impl Index {
    /// The caller must check each: two names may share a hash.
    pub fn find(&self, name: RecordId) -> impl Iterator<Item = &Whereabouts> {
        let hash = self.hasher.hash_one(name.0);
        self.places.iter_hash(hash).filter(move |(own, _)| *own == hash).map(|(_, place)| place)
    }

    fn other_name(record: &Chosen) -> Option<RecordId> {
        Some(RecordId(record.trace)).filter(|trace| *trace != record.id && trace.0 != [0; 16])
    }

    pub fn add(&mut self, record: &Chosen, place: Whereabouts) {
        let trace = Self::other_name(record).filter(|trace| self.find(*trace).count() < MAX_RECORDS_OF_A_TRACE);
        for name in trace.into_iter().chain([record.id]) {
            let hash = self.hasher.hash_one(name.0);
            self.places.insert_unique(hash, (hash, place.clone()), |(hash, _)| *hash);
        }
    }

    pub fn remove(&mut self, record: &Chosen, place: &Whereabouts) {
        for name in Self::other_name(record).into_iter().chain([record.id]) {
            let hash = self.hasher.hash_one(name.0);
            if let Ok(entry) = self.places.find_entry(hash, |(own, listed)| *own == hash && listed == place) {
                entry.remove();
            }
        }
    }

    pub fn shrink(&mut self) {
        if self.places.len() < self.places.capacity() / 4 {
            self.places.shrink_to_fit(|(hash, _)| *hash);
        }
    }
}

/// The turns of a conversation are scored close together, so only the clusters scored latest are kept.
pub(super) struct Clusters {
    newer: HashMap<u64, Cluster, RandomState>,
    older: HashMap<u64, Cluster, RandomState>,
    hasher: RandomState,
    capacity: usize,
}

impl Clusters {
    /// An entry, in a table at its emptiest.
    const BYTES: usize = 56;

    pub fn new(room: usize) -> Self {
        let (newer, older, hasher) = Default::default();
        Self { newer, older, hasher, capacity: room / 2 / Self::BYTES }
    }

    pub fn bytes(&self) -> usize {
        (self.newer.len() + self.older.len()) * Self::BYTES
    }

    /// Forgets the clusters that have had no score since the last call.
    pub fn age(&mut self) {
        self.older = std::mem::take(&mut self.newer);
    }

    /// Returns what the cluster held before.
    pub fn add(&mut self, cluster: (&Name, &Name, u64), total: f64, weight: f64) -> Cluster {
        let key = self.hasher.hash_one(cluster);
        let before = self.newer.get(&key).or_else(|| self.older.get(&key)).copied().unwrap_or_default();
        if self.newer.len() >= self.capacity {
            self.age();
        }
        self.newer.insert(key, Cluster { total: before.total + total, weight: before.weight + weight });
        before
    }
}
