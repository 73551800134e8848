//! Entries by key, each with a deadline.

use std::collections::BTreeSet;

use hashbrown::HashTable;

use super::key::Key;
use crate::sampling::account::RecordId;
use crate::time::Millis;

pub const NEVER: Millis = Millis::MAX;

pub trait Keyed {
    fn key(&self) -> Key;
}

/// An entry's place, valid until it is removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(u32);

struct Slot<T> {
    entry: Option<Box<T>>,
    deadline: Millis,
    /// Breaks ties between deadlines.
    arrival: u32,
    /// Half of the key's hash, so that the index can grow without visiting every entry.
    hash: u32,
}

pub struct Table<T> {
    slots: Vec<Slot<T>>,
    free: Vec<Place>,
    index: HashTable<Place>,
    deadlines: BTreeSet<(Millis, u32, Place)>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new(), index: HashTable::new(), deadlines: BTreeSet::new() }
    }
}

fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<T: Keyed> Table<T> {
    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn find(&self, key: Key) -> Option<Place> {
        self.index.find(widen(Key::hash(key.id) as u32), |place| self[*place].key() == key).copied()
    }

    /// Whichever tenant's it is.
    pub fn find_id(&self, id: RecordId) -> Option<Place> {
        self.index.find(widen(Key::hash(id) as u32), |place| self[*place].key().id == id).copied()
    }

    /// The key must be absent.
    pub fn insert(&mut self, entry: T, arrival: u32) -> Place {
        let hash = Key::hash(entry.key().id) as u32;
        let slot = Slot { entry: Some(Box::new(entry)), deadline: NEVER, arrival, hash };
        let place = self.free.pop().unwrap_or(Place(self.slots.len() as u32));
        match self.slots.get_mut(place.0 as usize) {
            Some(vacant) => *vacant = slot,
            None => self.slots.push(slot),
        }
        self.index.insert_unique(widen(hash), place, |place| widen(self.slots[place.0 as usize].hash));
        place
    }

    pub fn remove(&mut self, place: Place) -> Box<T> {
        self.set_deadline(place, NEVER);
        let slot = &mut self.slots[place.0 as usize];
        let entry = slot.entry.take().expect("a place is removed once");
        if let Ok(listed) = self.index.find_entry(widen(slot.hash), |listed| *listed == place) {
            listed.remove();
        }
        self.free.push(place);
        if self.index.is_empty() && self.slots.len() > 4096 {
            *self = Self::default();
        }
        entry
    }

    pub fn set_deadline(&mut self, place: Place, deadline: Millis) {
        let slot = &mut self.slots[place.0 as usize];
        let old = std::mem::replace(&mut slot.deadline, deadline);
        if old != deadline && old != NEVER {
            self.deadlines.remove(&(old, slot.arrival, place));
        }
        if old != deadline && deadline != NEVER {
            self.deadlines.insert((deadline, slot.arrival, place));
        }
    }

    pub fn next_deadline(&self) -> Option<Millis> {
        self.deadlines.first().map(|(deadline, ..)| *deadline)
    }

    /// The entry stays, with no deadline.
    pub fn pop_due(&mut self, now: Millis) -> Option<Place> {
        self.next_deadline().filter(|deadline| *deadline <= now)?;
        let (.., place) = self.deadlines.pop_first()?;
        self.slots[place.0 as usize].deadline = NEVER;
        Some(place)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Place, &T)> {
        self.slots.iter().zip(0..).filter_map(|(slot, place)| Some((Place(place), slot.entry.as_deref()?)))
    }

    pub fn places(&self) -> Vec<Place> {
        self.iter().map(|(place, _)| place).collect()
    }
}

impl<T> std::ops::Index<Place> for Table<T> {
    type Output = T;
    fn index(&self, place: Place) -> &T {
        self.slots[place.0 as usize].entry.as_deref().expect("a place is not used after its removal")
    }
}

impl<T> std::ops::IndexMut<Place> for Table<T> {
    fn index_mut(&mut self, place: Place) -> &mut T {
        self.slots[place.0 as usize].entry.as_deref_mut().expect("a place is not used after its removal")
    }
}
