//! Items that wait for their turn, and what is held against each.

use std::collections::BTreeMap;

use super::window::Load;
use crate::time::Steady;

pub struct Entry {
    pub id: u64,
    size: usize,
    pub queued: Steady,
    pub charge: Option<Box<Charge>>,
}

/// What is known against an item that was in a request that failed. Requests are known by their numbers.
#[derive(Default)]
pub struct Charge {
    pub since: Steady,
    /// The most items that a request with it may hold.
    pub company: usize,
    /// The latest request that had begun when it was first refused. If a later one passes, the endpoint works.
    pub refused_by: Option<u64>,
    /// The same, for when it last failed alone.
    pub alone_by: u64,
    pub times_alone: u32,
    /// It was refused alone, with an answer that may be about its content.
    pub was_blamed: bool,
    /// How often it was refused alone while the endpoint worked.
    pub strikes: u32,
}

impl Entry {
    pub fn new(id: u64, size: usize, queued: Steady) -> Self {
        Self { id, size, queued, charge: None }
    }

    pub fn load(&self) -> Load {
        Load { items: 1, bytes: self.size }
    }

    pub fn charged(&mut self, now: Steady) -> &mut Charge {
        self.charge.get_or_insert_with(|| Box::new(Charge { since: now, company: usize::MAX, ..Charge::default() }))
    }

    fn company(&self) -> usize {
        self.charge.as_ref().map_or(usize::MAX, |charge| charge.company)
    }
}

/// Oldest first, also after some have been put back.
#[derive(Default)]
pub struct Line {
    entries: BTreeMap<u64, Entry>,
    load: Load,
}

impl Line {
    pub fn load(&self) -> Load {
        self.load
    }

    pub fn first(&self) -> Option<&Entry> {
        self.entries.values().next()
    }

    pub fn last(&self) -> Option<&Entry> {
        self.entries.values().next_back()
    }

    /// Forgets what was held against them, though not with how many others each may go.
    pub fn acquit_all(&mut self, now: Steady) {
        for charge in self.entries.values_mut().filter_map(|entry| entry.charge.as_deref_mut()) {
            *charge = Charge { since: now, company: charge.company, ..Charge::default() };
        }
    }

    pub fn remove(&mut self, id: u64) -> Option<Entry> {
        self.entries.remove(&id).inspect(|entry| self.load = self.load - entry.load())
    }

    pub fn take_first_if(&mut self, is_wanted: impl FnOnce(&Entry) -> bool) -> Option<Entry> {
        self.remove(self.first().filter(|entry| is_wanted(entry))?.id)
    }

    /// The oldest, however large, and those after it that fit.
    pub fn take(&mut self, room: Load) -> Vec<Entry> {
        let (mut batch, mut load, mut company) = (Vec::new(), Load::default(), usize::MAX);
        while let Some(entry) = self.take_first_if(|next| {
            batch.is_empty() || (load + next.load()).fits_in(room) && batch.len() < company.min(next.company())
        }) {
            (load, company) = (load + entry.load(), company.min(entry.company()));
            batch.push(entry);
        }
        batch
    }
}

impl Extend<Entry> for Line {
    fn extend<Entries: IntoIterator<Item = Entry>>(&mut self, entries: Entries) {
        for entry in entries {
            self.load = self.load + entry.load();
            self.entries.insert(entry.id, entry);
        }
    }
}
