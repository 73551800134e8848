//! All that the engine holds. Locks are taken in one order: the problems, a shard, the controller, then a queue, the
//! scores or the figures.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use foldhash::fast::FixedState;
use parking_lot::{Mutex, MutexGuard};

use super::Judge;
use super::fleet::Fleet;
use super::keeper::Disk;
use super::problems::Problems;
use super::sourcing::SharedSourceStatus;
use super::stats::Stats;
use crate::config::{Exporter, Settings, WhenFull};
use crate::memory::{Bulk, Meter, SharedBulk, Shares};
use crate::otlp::origin::Origins;
use crate::quality::Quality;
use crate::record::{Policy, Ruling, Shard};
use crate::route::queue::Queue;
use crate::sampling::account::RecordId;
use crate::sampling::gate::Gate;
use crate::time::{Millis, Moment, Steady, Wall};

/// Enough that threads seldom meet. A power of two.
pub const SHARDS: usize = 16;

/// The engine's only randomness.
#[derive(Debug, Clone, Copy, Default)]
pub struct Seed {
    /// This process's name in a fleet, unless storage has one.
    pub replica: u64,
    /// Senders choose their ids, and must not be able to choose a shard.
    pub shards: u64,
}

/// Memory that is not in a shard or a queue.
#[derive(Default)]
pub struct Meters {
    /// Requests being read or sent.
    pub in_flight: Meter,
    pub connections: Meter,
    /// Changes and payload on their way to storage.
    pub unstored: Meter,
    /// Payload that is on disk, and in memory too.
    pub cached: Meter,
    pub(super) origins: Meter,
    /// What requests that are being taken in may add.
    pub(super) admitted: Meter,
}

pub(super) struct State {
    pub shares: Shares,
    pub meters: Meters,
    pub replica: u64,
    pub policy: Mutex<Arc<Policy>>,
    pub cells: Box<[Cell]>,
    pub shard_hasher: FixedState,
    pub origins: Mutex<Origins>,
    pub gate: Mutex<Gate>,
    pub book_bytes: AtomicUsize,
    pub quality: Mutex<Quality>,
    pub quality_bytes: AtomicUsize,
    pub queues: Vec<Queue>,
    pub sources: Mutex<Vec<SharedSourceStatus>>,
    pub relieving: Mutex<()>,
    pub giving_way: Mutex<()>,
    /// Threads read the clock a moment before they get here, and no step may see an earlier time than the last.
    pub latest: AtomicU64,
    /// How far the steady time in storage was ahead of this process's.
    pub ahead_by: Millis,
    pub arrivals: AtomicU32,
    pub stats: Stats,
    pub problems: Mutex<Problems>,
    pub disk: Option<Disk>,
    pub fleet: Option<Arc<Fleet>>,
    pub offline: Option<Offline>,
}

/// For stored traffic: one shard, so that ties fall in arrival order, and no cost reports.
pub(super) struct Offline {
    pub judge: Option<Judge>,
    pub rulings: Mutex<Vec<(Wall, Ruling)>>,
}

/// On a cache line of its own, with figures that can be read without its lock.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Cell {
    pub shard: Mutex<Shard>,
    open_records: AtomicUsize,
    open: SharedBulk,
    kept: SharedBulk,
    remembered_bytes: AtomicUsize,
}

impl Cell {
    pub fn publish(&self, shard: &Shard) {
        self.open_records.store(shard.open_records(), Relaxed);
        self.open.set(shard.open_bulk());
        self.kept.set(shard.kept_bulk());
        self.remembered_bytes.store(shard.remembered_bytes(), Relaxed);
    }
}

impl State {
    pub fn new(settings: &Settings, seed: Seed, now: Moment) -> Self {
        let (shares, policy, meters) = (Shares::of(settings), Policy::new(settings), Meters::default());
        let queue = |exporter: &Exporter| Queue::new(&exporter.name, exporter.route.when_full == WhenFull::Throttle);
        Self {
            shares,
            origins: Mutex::new(Origins::new(meters.origins.clone())),
            meters,
            replica: seed.replica,
            gate: Mutex::new(Gate::new(policy.sampling.clone(), shares.remembered)),
            policy: Mutex::new(Arc::new(policy)),
            cells: (0..SHARDS).map(|_| Cell::default()).collect(),
            shard_hasher: FixedState::with_seed(seed.shards),
            book_bytes: AtomicUsize::new(0),
            quality: Mutex::new(Quality::new(settings, Self::room_for_scores(settings, shares), seed.replica)),
            quality_bytes: AtomicUsize::new(0),
            queues: settings.exporters.iter().map(queue).collect(),
            sources: Mutex::default(),
            relieving: Mutex::new(()),
            giving_way: Mutex::new(()),
            latest: AtomicU64::new(0),
            ahead_by: 0,
            arrivals: AtomicU32::new(0),
            stats: Stats::new(now.wall),
            problems: Mutex::default(),
            disk: None,
            fleet: settings.ledger.as_ref().map(|_| Arc::new(Fleet::new(shares))),
            offline: None,
        }
    }

    /// A driver's reading of the clock, as the engine keeps time.
    pub fn moment(&self, read: Moment) -> Moment {
        let steady = (read.steady + self.ahead_by).0;
        Moment { steady: Steady(self.latest.fetch_max(steady, Relaxed).max(steady)), ..read }
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.lock().clone()
    }

    /// Sorts ids by their shard, which the records of a trace share.
    pub fn order_of(&self, id: RecordId) -> u64 {
        self.shard_hasher.hash_one(id.family())
    }

    pub fn place_of(&self, order: u64) -> usize {
        ((u128::from(order) * self.cells.len() as u128) >> 64) as usize
    }

    pub fn shard_of(&self, id: RecordId) -> MutexGuard<'_, Shard> {
        self.cells[self.place_of(self.order_of(id))].shard.lock()
    }

    /// `now` is a [`Self::moment`].
    pub fn gate_at(&self, now: Moment) -> MutexGuard<'_, Gate> {
        let mut gate = self.gate.lock();
        gate.advance(now);
        gate
    }

    pub fn open_records(&self) -> usize {
        self.cells.iter().map(|cell| cell.open_records.load(Relaxed)).sum()
    }

    pub fn open_bulk(&self) -> Bulk {
        self.cells.iter().map(|cell| cell.open.get()).sum()
    }

    pub fn kept_bulk(&self) -> Bulk {
        self.cells.iter().map(|cell| cell.kept.get()).sum()
    }

    pub fn remembered_bytes(&self) -> usize {
        self.cells.iter().map(|cell| cell.remembered_bytes.load(Relaxed)).sum::<usize>()
            + self.book_bytes.load(Relaxed)
            + self.quality_bytes.load(Relaxed)
    }

    /// All that outlives a request.
    pub fn held(&self) -> Bulk {
        let index = Bulk::index(self.meters.origins.total() + self.remembered_bytes());
        self.open_bulk() + self.kept_bulk() + self.queues.iter().map(Queue::bulk).sum() + index
    }
}
