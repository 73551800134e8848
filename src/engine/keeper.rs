//! The engine as storage sees it: entries that say what changed, and what storage says of the disk.
//!
//! A checkpoint is the whole state *restated* as entries, a slice with each commit, so that nothing waits for it. Read
//! back in order, the entries from its first slice on give the engine's state without any that came before.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::course::CourseEntry;
use super::state::State;
use super::step::Core;
use super::untold::UntoldEntry;
use super::{Count, Meters};
use crate::memory::{Lease, Meter, Shares};
use crate::quality::{HistoryCursor, HistoryEntry};
use crate::record::restate::{ShardCursor, ShardEntry};
use crate::route::queue::{Commit, QueueEntry, Queued};
use crate::sampling::restate::{BookCursor, BookEntry};
use crate::time::Millis;

pub enum Entry {
    /// This process's name in a fleet.
    Replica(u64),
    Shard(ShardEntry),
    Book(BookEntry),
    History(Box<HistoryEntry>),
    Queue {
        exporter: Arc<str>,
        entry: QueueEntry,
    },
    Untold(UntoldEntry),
    Course(CourseEntry),
}

impl Entry {
    fn size(&self) -> usize {
        if let Self::History(entry) = self { entry.size() } else { 1 }
    }
}

/// How far a checkpoint has come. A new part of the state gets a variant here.
#[derive(Debug, Clone, Default)]
pub enum Cursor {
    #[default]
    Start,
    Book(BookCursor),
    History(HistoryCursor),
    Shard(usize, ShardCursor),
    /// Its place, the next id, and the commit after which items are known to be in this checkpoint already.
    Queue(usize, u64, Commit),
}

/// All that changed between two commits.
pub struct Changes {
    pub commit: Commit,
    pub entries: Vec<Entry>,
    /// The memory that these hold.
    pub lease: Lease,
}

/// In bytes.
#[derive(Debug, Clone, Default)]
pub struct Space {
    /// What the directory may hold before requests are refused.
    pub room: usize,
    pub occupied: usize,
    /// Why nothing can be written, whatever the room.
    pub fault: Option<String>,
}

pub(super) struct Disk {
    pub max_size: usize,
    room: AtomicUsize,
    usual_room: AtomicUsize,
    occupied: AtomicUsize,
    fault: Mutex<Option<String>>,
    /// The commit that will hold a change made now.
    filling: AtomicU64,
    unstored: Mutex<Lease>,
}

impl Disk {
    pub fn new(max_size: usize, unstored: &Meter) -> Self {
        let ([room, usual_room], (occupied, fault)) = ([max_size; 2].map(AtomicUsize::new), Default::default());
        let (filling, unstored) = (AtomicU64::new(1), Mutex::new(unstored.lease(0)));
        Self { max_size, room, usual_room, occupied, fault, filling, unstored }
    }

    pub fn room(&self) -> usize {
        self.room.load(Relaxed)
    }

    /// It ignores a volume that something else has filled, which is no reason to forget decisions.
    pub fn usual_room(&self) -> usize {
        self.usual_room.load(Relaxed)
    }

    pub fn occupied(&self) -> usize {
        self.occupied.load(Relaxed)
    }

    pub fn takes(&self, bytes: usize) -> bool {
        self.occupied() + bytes <= self.room()
    }

    pub fn fault(&self) -> Option<String> {
        self.fault.lock().clone()
    }

    /// Counts the memory of a step's changes, and returns the commit that will hold them.
    pub fn add(&self, bytes: usize) -> Commit {
        if bytes > 0 {
            self.unstored.lock().grow(bytes);
        }
        self.filling()
    }

    fn filling(&self) -> Commit {
        Commit(self.filling.load(Relaxed))
    }
}

#[derive(Clone)]
pub struct Keeper(pub(super) Arc<Core>);

impl Keeper {
    fn disk(&self) -> &Disk {
        self.0.disk.as_ref().expect("only a restored engine has a keeper")
    }

    pub fn shares(&self) -> Shares {
        self.0.shares
    }

    pub fn meters(&self) -> &Meters {
        &self.0.meters
    }

    /// The commit that will hold a change made now.
    pub fn filling(&self) -> Commit {
        self.disk().filling()
    }

    /// The memory of all but payload, which is about the size of a checkpoint.
    pub fn index_bytes(&self) -> usize {
        self.0.held().index
    }

    pub fn keep_skipped(&self) -> Millis {
        self.0.policy().keep_skipped
    }

    pub fn set_space(&self, space: Space) {
        let disk = self.disk();
        disk.room.store(space.room, Relaxed);
        disk.occupied.store(space.occupied, Relaxed);
        if space.fault.is_none() {
            disk.usual_room.store(space.room, Relaxed);
        }
        *disk.fault.lock() = space.fault;
    }

    /// For a blob or a write of the journal that cannot be read back.
    pub fn count_damage(&self, places: u64) {
        self.0.stats.count(Count::Damaged, places);
    }

    /// Closes the commit that is filling. While `checkpoint` is set, about `slice` entries of it follow the changes.
    pub fn take_changes(&self, checkpoint: &mut Option<Cursor>, slice: usize) -> Changes {
        self.0.pause(|state| {
            let (disk, mut entries) = (self.disk(), Vec::new());
            for cell in &state.cells {
                entries.extend(cell.shard.lock().entries().take().into_iter().map(Entry::Shard));
            }
            for queue in &state.queues {
                let of_queue = |entry| Entry::Queue { exporter: queue.name.clone(), entry };
                entries.extend(queue.take_entries().into_iter().map(of_queue));
            }
            entries.extend(state.gate.lock().entries.take().into_iter().map(Entry::Book));
            entries.extend(state.fleet.iter().flat_map(|fleet| fleet.untold.lock().entries.take()).map(Entry::Untold));
            entries.extend(state.quality.lock().take_unstored().into_iter().map(Box::new).map(Entry::History));
            entries.extend(state.stats.decided.lock().course.take_unstored().map(Entry::Course));
            let mut restated = 0;
            while let Some(cursor) = checkpoint.take_if(|_| restated < slice) {
                let first = entries.len();
                *checkpoint = state.restate(cursor, slice, disk.filling(), &mut entries);
                restated += entries[first..].iter().map(Entry::size).sum::<usize>();
            }
            let lease = std::mem::replace(&mut *disk.unstored.lock(), state.meters.unstored.lease(0));
            Changes { commit: Commit(disk.filling.fetch_add(1, Relaxed)), entries, lease }
        })
    }
}

#[cfg(test)]
impl super::Engine {
    /// A whole checkpoint at once.
    pub fn restated(&self) -> Vec<Entry> {
        let (mut entries, mut cursor) = (Vec::new(), Some(Cursor::default()));
        while let Some(from) = cursor {
            cursor = self.0.restate(from, 1000, Commit(u64::MAX), &mut entries);
        }
        entries
    }
}

impl State {
    fn restate(&self, from: Cursor, count: usize, commit: Commit, entries: &mut Vec<Entry>) -> Option<Cursor> {
        Some(match from {
            Cursor::Start => {
                entries.push(Entry::Replica(self.replica));
                entries.extend(self.fleet.iter().flat_map(|fleet| fleet.untold.lock().restate()).map(Entry::Untold));
                entries.extend(self.stats.decided.lock().course.restate().map(Entry::Course));
                Cursor::Book(BookCursor::default())
            }
            Cursor::Book(cursor) => {
                let next = self.gate.lock().restate(cursor, count, |entry| entries.push(Entry::Book(entry)));
                next.map_or(Cursor::History(HistoryCursor::default()), Cursor::Book)
            }
            Cursor::History(mut cursor) => match self.quality.lock().restate(&mut cursor) {
                Some(slice) => {
                    entries.extend(slice.into_iter().map(Box::new).map(Entry::History));
                    Cursor::History(cursor)
                }
                None => Cursor::Shard(0, ShardCursor::default()),
            },
            Cursor::Shard(place, cursor) => match self.cells.get(place) {
                Some(cell) => match cell.shard.lock().restate(cursor, count, |entry| entries.push(Entry::Shard(entry)))
                {
                    Some(next) => Cursor::Shard(place, next),
                    None => Cursor::Shard(place + 1, ShardCursor::default()),
                },
                None => Cursor::Queue(0, 0, commit),
            },
            Cursor::Queue(place, from, until) => {
                let queue = self.queues.get(place)?;
                let slice = queue.restate(from, count, until);
                let (place, from) = slice.last().map_or((place + 1, 0), |last| (place, last.id + 1));
                entries.extend(slice.into_iter().map(|Queued { id, item, .. }| Entry::Queue {
                    exporter: queue.name.clone(),
                    entry: QueueEntry::Queued { id, item },
                }));
                Cursor::Queue(place, from, until)
            }
        })
    }
}
