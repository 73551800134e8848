//! A map that knows which of its entries was touched longest ago.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use crate::time::Millis;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Recent<K: Ord + Hash, V> {
    entries: HashMap<K, (Millis, V), foldhash::fast::RandomState>,
    by_age: BTreeSet<(Millis, K)>,
}

impl<K: Ord + Hash, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::default(), by_age: BTreeSet::new() }
    }
}

impl<K: Ord + Hash + Copy, V> Recent<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries.iter().map(|(key, (_, value))| (key, value))
    }

    pub fn insert(&mut self, key: K, value: V, now: Millis) {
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

    /// The oldest entry, if it is at least `age` old or the map holds more than `capacity`.
    pub fn pop_stale(&mut self, now: Millis, age: Millis, capacity: usize) -> Option<(K, V)> {
        let &(touched, key) = self.by_age.first()?;
        if touched + age > now && self.len() <= capacity {
            return None;
        }
        Some((key, self.remove(&key)?))
    }

    pub fn trim(&mut self, now: Millis, age: Millis, capacity: usize) {
        while self.pop_stale(now, age, capacity).is_some() {}
    }
}
