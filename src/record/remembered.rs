//! Past decisions, kept in arrival order so that forgetting the oldest costs nothing to find.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;

use super::key::Key;
use super::memo::{Memo, Second};
use crate::route::fate::{Fate, Fates};
use crate::sampling::account::RecordId;
use crate::time::{DAY, Millis, Steady};

/// Memos are stored in blocks, so that memory grows in small steps and is never copied.
const BLOCK: usize = 128;
/// A memo with its share of an index at its emptiest.
const MEMO_BYTES: usize = size_of::<Memo>() + 12;
const FATE_BYTES: usize = size_of::<Fate>() + 64;
/// More than any real trace has apps or evaluators; it keeps a lookup short.
const MAX_MEMOS_FOR_AN_ID: usize = 64;
/// A trace lists only its latest further records. The others are still found by their roots.
const MAX_FURTHER_LISTED: usize = 48;

#[derive(Default)]
pub struct Remembered {
    chosen: Ring,
    skipped: Ring,
    fates: Fates,
    /// Bytes of fates made since the last memo was added.
    new_fate_bytes: usize,
}

#[derive(Default)]
struct Ring {
    blocks: VecDeque<Block>,
    /// The serial number of the first memo of the first block. Serials wrap.
    first: u32,
    index: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    bytes: usize,
    /// Memos from before this second are past their time, though their block may remain.
    forgotten_before: Second,
    /// The time of the last memo that had to go early.
    crowded_out: Option<Second>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct MemoCursor {
    in_skipped: bool,
    serial: Option<u32>,
}

struct Block {
    memos: Vec<Memo>,
    bytes: usize,
}

fn at(blocks: &VecDeque<Block>, first: u32, serial: u32) -> &Memo {
    let place = serial.wrapping_sub(first) as usize;
    &blocks[place / BLOCK].memos[place % BLOCK]
}

impl Ring {
    fn find(&self, id: RecordId) -> impl Iterator<Item = &Memo> {
        let memos = self.index.iter_hash(self.hasher.hash_one(id)).map(|serial| at(&self.blocks, self.first, *serial));
        memos.filter(move |memo| memo.key.id == id && memo.at >= self.forgotten_before)
    }

    fn unlist_replaced(&mut self, memo: &Memo) {
        let replaced = |serial: &u32| memo.replaces(at(&self.blocks, self.first, *serial));
        if let Ok(entry) = self.index.find_entry(self.hasher.hash_one(memo.key.id), replaced) {
            entry.remove();
        }
    }

    fn push(&mut self, memo: Memo, bytes: usize) {
        if self.blocks.back().is_none_or(|block| block.memos.len() == BLOCK) {
            self.blocks.push_back(Block { memos: Vec::with_capacity(BLOCK), bytes: 0 });
        }
        let (hash, last) = (self.hasher.hash_one(memo.key.id), self.blocks.len() - 1);
        let block = &mut self.blocks[last];
        let serial = self.first.wrapping_add((last * BLOCK + block.memos.len()) as u32);
        block.memos.push(memo);
        block.bytes += bytes;
        self.bytes += bytes;
        self.index
            .insert_unique(hash, serial, |serial| self.hasher.hash_one(at(&self.blocks, self.first, *serial).key.id));
    }

    fn newest_of_first_block(&self) -> Option<Second> {
        Some(self.blocks.front()?.memos.last()?.at)
    }

    fn drop_first_block(&mut self) {
        let Some(block) = self.blocks.pop_front() else { return };
        for (memo, offset) in block.memos.iter().zip(0..) {
            let serial = self.first.wrapping_add(offset);
            if let Ok(entry) = self.index.find_entry(self.hasher.hash_one(memo.key.id), |listed| *listed == serial) {
                entry.remove();
            }
        }
        self.first = self.first.wrapping_add(BLOCK as u32);
        self.bytes -= block.bytes;
        // Chosen records crowd out skipped ones, and the index of the one must shrink as that of the other grows.
        if self.index.len() <= self.index.capacity() / 4 {
            self.index.shrink_to(self.index.len() / 2 * 3, |serial| {
                self.hasher.hash_one(at(&self.blocks, self.first, *serial).key.id)
            });
        }
    }

    fn expire(&mut self, before: Second) {
        self.forgotten_before = before;
        while self.newest_of_first_block().is_some_and(|newest| newest < before) {
            self.drop_first_block();
        }
    }

    fn horizon(&self, now: Steady) -> u32 {
        Second::from(now).0.saturating_sub(self.crowded_out.unwrap_or_default().max(self.forgotten_before).0)
    }

    /// Oldest first, without those that were replaced.
    fn since(&self, second: Second) -> impl Iterator<Item = &Memo> {
        let memos = self.blocks.iter().flat_map(|block| &block.memos).filter(move |memo| memo.at >= second);
        memos.filter(|memo| self.lists(memo))
    }

    fn lists(&self, memo: &Memo) -> bool {
        self.find(memo.key.id).any(|listed| std::ptr::eq(listed, memo))
    }

    /// Writes whole blocks from that serial number on, and returns the next one's, if there is one.
    fn restate(&self, from: Option<u32>, count: usize, write: impl FnMut(&Memo)) -> Option<u32> {
        // Its block may have been forgotten since, and then it lies before the first.
        let start = from.map_or(0, |serial| (serial.wrapping_sub(self.first) as i32).max(0) as usize / BLOCK);
        let end = start + count.div_ceil(BLOCK);
        let memos = self.blocks.iter().take(end).skip(start).flat_map(|block| &block.memos);
        memos.filter(|memo| self.lists(memo)).for_each(write);
        (end < self.blocks.len()).then(|| self.first.wrapping_add((end * BLOCK) as u32))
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
        let (fate, is_new) = self.fates.share(fate);
        self.new_fate_bytes += if is_new { FATE_BYTES + fate.app.as_ref().map_or(0, |app| app.len()) } else { 0 };
        fate
    }

    pub fn add(&mut self, memo: Memo) {
        let same_id = self.find(memo.key.id).count();
        if same_id > 0 {
            self.chosen.unlist_replaced(&memo);
            self.skipped.unlist_replaced(&memo);
        }
        let further = || self.find(memo.key.id).filter(|known| known.fate.is_further());
        if memo.fate.is_further()
            && further().count() >= MAX_FURTHER_LISTED
            && let Some(oldest) = further().min_by_key(|known| (known.fate.is_chosen(), known.traits.end)).cloned()
        {
            self.chosen.unlist_replaced(&oldest);
            self.skipped.unlist_replaced(&oldest);
        }
        if same_id < MAX_MEMOS_FOR_AN_ID || memo.fate.is_of_record() || memo.fate.is_further() {
            let ring = if memo.fate.is_chosen() { &mut self.chosen } else { &mut self.skipped };
            ring.push(memo, MEMO_BYTES + std::mem::take(&mut self.new_fate_bytes));
        }
    }

    /// Chosen records are kept for a day and skipped ones for `max_age`; without room the skipped go first.
    pub fn forget(&mut self, now: Steady, max_age: Millis, room: usize) {
        self.chosen.expire((now - DAY).into());
        self.skipped.expire((now - max_age).into());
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
    pub fn horizons(&self, now: Steady) -> [u32; 2] {
        [self.chosen.horizon(now), self.skipped.horizon(now)]
    }

    pub fn restate(&self, from: MemoCursor, count: usize, write: impl FnMut(&Memo)) -> Option<MemoCursor> {
        let serial = if from.in_skipped { &self.skipped } else { &self.chosen }.restate(from.serial, count, write);
        (serial.is_some() || !from.in_skipped)
            .then_some(MemoCursor { in_skipped: from.in_skipped || serial.is_none(), serial })
    }

    pub fn since(&self, second: Second) -> impl Iterator<Item = &Memo> {
        self.chosen.since(second).chain(self.skipped.since(second))
    }
}
