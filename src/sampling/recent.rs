//! A map that knows which of its entries was touched longest ago.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use crate::time::{Millis, Steady};

#[derive(Debug, Clone)]
pub(crate) struct Recent<K: Ord, V> {
    entries: BTreeMap<K, (Steady, V)>,
    by_age: BTreeSet<(Steady, K)>,
}

impl<K: Ord, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), by_age: BTreeSet::new() }
    }
}

impl<K: Ord + Copy, V> Recent<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(_, value)| value)
    }

    /// In the order of their keys, each with when it was touched.
    pub fn after(&self, key: Option<K>) -> impl Iterator<Item = (K, Steady, &V)> {
        let rest = self.entries.range((key.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        rest.map(|(key, (touched, value))| (*key, *touched, value))
    }

    pub fn insert(&mut self, key: K, value: V, now: Steady) {
        if let Some((touched, _)) = self.entries.insert(key, (now, value)) {
            self.by_age.remove(&(touched, key));
        }
        self.by_age.insert((now, key));
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let (touched, value) = self.entries.remove(key)?;
        self.by_age.remove(&(touched, *key));
        Some(value)
    }

    pub fn oldest_touch(&self) -> Option<Steady> {
        self.by_age.first().map(|(touched, _)| *touched)
    }

    /// The oldest entry, if it is at least `age` old or the map holds more than `capacity`.
    pub fn stale(&self, now: Steady, age: Millis, capacity: usize) -> Option<K> {
        let &(touched, key) = self.by_age.first()?;
        (touched + age <= now || self.len() > capacity).then_some(key)
    }

    pub fn trim(&mut self, now: Steady, age: Millis, capacity: usize) {
        while let Some(key) = self.stale(now, age, capacity) {
            self.remove(&key);
        }
    }
}
