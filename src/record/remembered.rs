//! Past decisions, kept in arrival order so that forgetting the oldest costs nothing to find.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;

use super::fate::{Fate, Memo};
use super::key::Key;
use crate::sampling::account::RecordId;
use crate::time::{DAY, Millis, SECOND};

/// Memos are stored in blocks, so that memory grows in small steps and is never copied.
const BLOCK: usize = 128;
/// A memo with its share of an index at its emptiest.
const MEMO_BYTES: usize = size_of::<Memo>() + 12;
const FATE_BYTES: usize = size_of::<Fate>() + 64;
const SHARED_FATES: usize = 128;
/// More than any real trace has apps or evaluators; it keeps a lookup short.
const MAX_MEMOS_FOR_AN_ID: usize = 64;

pub struct Remembered {
    chosen: Ring,
    skipped: Ring,
    /// Recent fates by hash, for records to share.
    fates: Box<[Option<Arc<Fate>>; SHARED_FATES]>,
    /// Bytes of fates made since the last memo was added.
    new_fate_bytes: usize,
}

#[derive(Default)]
struct Ring {
    blocks: VecDeque<Block>,
    /// The serial number of the first memo of the first block. Serials wrap.
    first: u32,
    index: HashTable<u32>,
    bytes: usize,
    /// Memos from before this second are past their time, though their block may remain.
    forgotten_before: u32,
    /// The time of the last memo that had to go early.
    crowded_out: Option<u32>,
}

struct Block {
    memos: Vec<Memo>,
    bytes: usize,
}

pub fn seconds(time: Millis) -> u32 {
    (time / SECOND) as u32
}

fn at(blocks: &VecDeque<Block>, first: u32, serial: u32) -> &Memo {
    let place = serial.wrapping_sub(first) as usize;
    &blocks[place / BLOCK].memos[place % BLOCK]
}

impl Ring {
    fn find(&self, id: RecordId) -> impl Iterator<Item = &Memo> {
        let memos = self.index.iter_hash(Key::hash(id)).map(|serial| at(&self.blocks, self.first, *serial));
        memos.filter(move |memo| memo.key.id == id && memo.at >= self.forgotten_before)
    }

    fn unlist_replaced(&mut self, memo: &Memo) {
        let replaced = |serial: &u32| memo.replaces(at(&self.blocks, self.first, *serial));
        if let Ok(entry) = self.index.find_entry(Key::hash(memo.key.id), replaced) {
            entry.remove();
        }
    }

    fn push(&mut self, memo: Memo, bytes: usize) {
        if self.blocks.back().is_none_or(|block| block.memos.len() == BLOCK) {
            self.blocks.push_back(Block { memos: Vec::with_capacity(BLOCK), bytes: 0 });
        }
        let (hash, last) = (Key::hash(memo.key.id), self.blocks.len() - 1);
        let block = &mut self.blocks[last];
        let serial = self.first.wrapping_add((last * BLOCK + block.memos.len()) as u32);
        block.memos.push(memo);
        block.bytes += bytes;
        self.bytes += bytes;
        self.index.insert_unique(hash, serial, |serial| Key::hash(at(&self.blocks, self.first, *serial).key.id));
    }

    fn newest_of_first_block(&self) -> Option<u32> {
        Some(self.blocks.front()?.memos.last()?.at)
    }

    fn drop_first_block(&mut self) {
        let Some(block) = self.blocks.pop_front() else { return };
        for (memo, offset) in block.memos.iter().zip(0..) {
            let serial = self.first.wrapping_add(offset);
            if let Ok(entry) = self.index.find_entry(Key::hash(memo.key.id), |listed| *listed == serial) {
                entry.remove();
            }
        }
        self.first = self.first.wrapping_add(BLOCK as u32);
        self.bytes -= block.bytes;
        if self.blocks.is_empty() {
            self.index = HashTable::new();
        }
    }

    fn expire(&mut self, before: u32) {
        self.forgotten_before = before;
        while self.newest_of_first_block().is_some_and(|newest| newest < before) {
            self.drop_first_block();
        }
    }

    fn horizon(&self, now: Millis) -> u32 {
        seconds(now).saturating_sub(self.crowded_out.unwrap_or(0).max(self.forgotten_before))
    }

    /// Oldest first, without those that were replaced.
    fn since(&self, second: u32) -> impl Iterator<Item = &Memo> {
        let memos = self.blocks.iter().flat_map(|block| &block.memos).filter(move |memo| memo.at >= second);
        memos.filter(|memo| self.find(memo.key.id).any(|listed| std::ptr::eq(listed, *memo)))
    }
}

impl Default for Remembered {
    fn default() -> Self {
        let fates = Box::new([const { None }; SHARED_FATES]);
        Self { chosen: Ring::default(), skipped: Ring::default(), fates, new_fate_bytes: 0 }
    }
}

impl Remembered {
    pub fn find(&self, id: RecordId) -> impl Iterator<Item = &Memo> {
        self.chosen.find(id).chain(self.skipped.find(id))
    }

    pub fn record(&self, key: Key) -> Option<&Memo> {
        self.find(key.id).find(|memo| memo.key == key && memo.fate.is_of_record())
    }

    /// One allocation for the many records that end alike.
    pub fn share(&mut self, fate: Fate) -> Arc<Fate> {
        let verdict = fate.verdict().map(|verdict| (verdict.reason, &verdict.rule));
        let kind = (&fate.app, verdict, fate.is_chosen(), fate.closed_by().map(|by| by as u8));
        let slot = &mut self.fates[foldhash::fast::FixedState::default().hash_one(kind) as usize % SHARED_FATES];
        if let Some(known) = slot.as_ref().filter(|known| ***known == fate) {
            return known.clone();
        }
        self.new_fate_bytes += FATE_BYTES + fate.app.as_ref().map_or(0, |app| app.len());
        slot.insert(Arc::new(fate)).clone()
    }

    pub fn add(&mut self, memo: Memo) {
        let same_id = self.find(memo.key.id).count();
        if same_id > 0 {
            self.chosen.unlist_replaced(&memo);
            self.skipped.unlist_replaced(&memo);
        }
        if same_id < MAX_MEMOS_FOR_AN_ID || memo.fate.is_of_record() {
            let ring = if memo.fate.is_chosen() { &mut self.chosen } else { &mut self.skipped };
            ring.push(memo, MEMO_BYTES + std::mem::take(&mut self.new_fate_bytes));
        }
    }

    /// Chosen records are kept for a day and skipped ones for `max_age`; without room the skipped go first.
    pub fn forget(&mut self, now: Millis, max_age: Millis, room: usize) {
        self.chosen.expire(seconds(now.saturating_sub(DAY)));
        self.skipped.expire(seconds(now.saturating_sub(max_age)));
        while self.bytes() > room {
            // The newest skipped ones stay, or a record's own next request could be decided again.
            let spare_skipped = self.skipped.blocks.len() > 2 || self.chosen.blocks.len() <= 1;
            let ring = if spare_skipped { &mut self.skipped } else { &mut self.chosen };
            if ring.blocks.len() <= 1 {
                break;
            }
            ring.crowded_out = ring.newest_of_first_block();
            ring.drop_first_block();
        }
    }

    pub fn bytes(&self) -> usize {
        self.chosen.bytes + self.skipped.bytes
    }

    /// How many seconds back chosen and skipped records are remembered.
    pub fn horizons(&self, now: Millis) -> [u32; 2] {
        [self.chosen.horizon(now), self.skipped.horizon(now)]
    }

    pub fn since(&self, second: u32) -> impl Iterator<Item = &Memo> {
        self.chosen.since(second).chain(self.skipped.since(second))
    }
}
