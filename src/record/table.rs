//! Entries by key, each with a deadline.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::key::Key;
use crate::sampling::account::RecordId;
use crate::time::Steady;

/// A slot's deadline while it has none. An `Option` would make every slot a third larger.
const NEVER: Steady = Steady(u64::MAX);

pub trait Keyed {
    fn key(&self) -> Key;
}

/// An entry's place, valid until it is removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(u32);

impl Place {
    pub const FIRST: Self = Self(0);
}

struct Slot<T> {
    entry: Option<Box<T>>,
    deadline: Steady,
    /// Breaks ties between deadlines.
    arrival: u32,
    /// Half of the key's hash, so that the index can grow without visiting every entry.
    hash: u32,
}

pub struct Table<T> {
    slots: Vec<Slot<T>>,
    free: Vec<Place>,
    index: HashTable<Place>,
    deadlines: BTreeSet<(Steady, u32, Place)>,
    hasher: foldhash::fast::RandomState,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        let (slots, free, index, deadlines, hasher) = Default::default();
        Self { slots, free, index, deadlines, hasher }
    }
}

fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<T: Keyed> Table<T> {
    pub fn len(&self) -> usize {
        self.index.len()
    }

    fn hash(&self, id: RecordId) -> u32 {
        self.hasher.hash_one(u128::from_le_bytes(id.0)) as u32
    }

    pub fn find(&self, key: Key) -> Option<Place> {
        self.index.find(widen(self.hash(key.id)), |place| self[*place].key() == key).copied()
    }

    /// Whichever tenant's it is.
    pub fn find_id(&self, id: RecordId) -> Option<Place> {
        self.index.find(widen(self.hash(id)), |place| self[*place].key().id == id).copied()
    }

    /// The key must be absent.
    pub fn insert(&mut self, entry: T, arrival: u32) -> Place {
        let hash = self.hash(entry.key().id);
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
        self.set_deadline(place, None);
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

    pub fn set_deadline(&mut self, place: Place, deadline: impl Into<Option<Steady>>) {
        let deadline = deadline.into().unwrap_or(NEVER);
        let slot = &mut self.slots[place.0 as usize];
        let old = std::mem::replace(&mut slot.deadline, deadline);
        if old != deadline && old != NEVER {
            self.deadlines.remove(&(old, slot.arrival, place));
        }
        if old != deadline && deadline != NEVER {
            self.deadlines.insert((deadline, slot.arrival, place));
        }
    }

    pub fn next_deadline(&self) -> Option<Steady> {
        self.deadlines.first().map(|(deadline, ..)| *deadline)
    }

    pub fn earliest(&self) -> Option<Place> {
        self.deadlines.first().map(|(.., place)| *place)
    }

    /// The entry stays, with no deadline.
    pub fn pop_due(&mut self, now: Steady) -> Option<Place> {
        self.next_deadline().filter(|deadline| *deadline <= now)?;
        let (.., place) = self.deadlines.pop_first()?;
        self.slots[place.0 as usize].deadline = NEVER;
        Some(place)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Place, &T)> {
        self.slots.iter().zip(0..).filter_map(|(slot, place)| Some((Place(place), slot.entry.as_deref()?)))
    }

    /// The entries in `count` places, and the place after those if there is one.
    pub fn slice(&self, from: Place, count: usize) -> (impl Iterator<Item = &T>, Option<Place>) {
        let (slots, end) = (self.slots.get(from.0 as usize..).unwrap_or_default(), from.0 as usize + count);
        let entries = slots.iter().take(count).filter_map(|slot| slot.entry.as_deref());
        (entries, (end < self.slots.len()).then_some(Place(end as u32)))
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
