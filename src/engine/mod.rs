//! The whole pipeline between the sockets: shards of records, the controller, and the export queues.
//!
//! It does no I/O and reads no clock, so the service, `replay`, `backfill` and the tests all run this code.
//! Locks are taken in one order: the turn, a shard, the controller, then a queue or the figures.

mod decide;
pub mod explain;
pub mod fleet;
mod ingest;
mod persist;
mod stats;
pub mod status;
mod step;
#[cfg(test)]
pub mod tests;
mod unshared;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};

pub use decide::{Asked, Judge};
pub use ingest::NotTaken;
pub use stats::Count;

use self::fleet::Fleet;
use self::stats::Stats;
use crate::config::{Settings, WhenFull};
use crate::export::queue::{Loss, Queue, Queued};
use crate::memory::{Meter, Shares};
use crate::otlp::origin::Origin;
use crate::record::{Decision, Policy, Shard};
use crate::sampling::gate::Gate;
use crate::store::commits::Commits;
use crate::store::entry::Log;
use crate::time::{Millis, Steady};

/// Enough that threads seldom meet. A power of two.
pub const SHARDS: usize = 16;
/// What a decision span will take in a queue.
const DECISION_BYTES: usize = 900;

pub struct Engine {
    pub shares: Shares,
    /// Requests being read or sent.
    pub in_flight: Meter,
    /// Changes on their way to the journal.
    pub unstored: Meter,
    pub connections: Meter,
    pub commits: Commits,
    pub fleet: Fleet,
    /// Held for reading by each step, so that a journal's commit never has half of one.
    turn: RwLock<()>,
    policy: Mutex<Arc<Policy>>,
    cells: Box<[Cell]>,
    gate: Mutex<Gate>,
    book_bytes: AtomicUsize,
    /// In the configuration's order; then any that only storage knows.
    queues: Vec<Queue>,
    /// What requests that are being taken in may add.
    admitted: Meter,
    relieving: Mutex<()>,
    clock: Mutex<Steady>,
    arrivals: AtomicU32,
    stats: Stats,
    offline: Option<Offline>,
}

/// For stored traffic: one shard, so that ties fall in arrival order, and no cost reports.
struct Offline {
    judge: Option<Judge>,
    decisions: Mutex<Vec<(Millis, Decision)>>,
}

/// On a cache line of its own, with figures that can be read without its lock.
#[derive(Default)]
#[repr(align(128))]
struct Cell {
    state: Mutex<(Shard, Log)>,
    open_records: AtomicUsize,
    open_bytes: AtomicUsize,
    remembered_bytes: AtomicUsize,
}

impl Engine {
    pub fn new(settings: &Settings, wall: Millis) -> Self {
        let (shares, policy) = (Shares::of(settings), Policy::new(settings));
        let queue = |exporter: &crate::config::Exporter| {
            Queue::new(
                exporter.name.clone(),
                (exporter.route.when_full == WhenFull::Throttle).then(|| shares.backlog()),
            )
        };
        Self {
            shares,
            in_flight: Meter::default(),
            unstored: Meter::default(),
            connections: Meter::default(),
            commits: Commits::default(),
            fleet: Fleet::new(rand::random(), shares),
            turn: RwLock::new(()),
            gate: Mutex::new(Gate::new(policy.sampling.clone(), shares.remembered)),
            policy: Mutex::new(Arc::new(policy)),
            cells: (0..SHARDS).map(|_| Cell::default()).collect(),
            book_bytes: AtomicUsize::new(0),
            queues: settings.exporters.iter().map(queue).collect(),
            admitted: Meter::default(),
            relieving: Mutex::new(()),
            clock: Mutex::default(),
            arrivals: AtomicU32::new(0),
            stats: Stats::new(wall),
            offline: None,
        }
    }

    /// `judge` decides in the controller's place. Neither storage nor a ledger is used.
    pub fn offline(settings: &Settings, judge: Option<Judge>) -> Self {
        let settings = Settings { storage: None, ledger: None, ..settings.clone() };
        let offline = Some(Offline { judge, decisions: Mutex::default() });
        Self { cells: [Cell::default()].into(), offline, ..Self::new(&settings, 0) }
    }

    /// An offline engine's decisions since the last call, with their times.
    pub fn take_decisions(&self) -> Vec<(Millis, Decision)> {
        self.offline.as_ref().map(|offline| std::mem::take(&mut *offline.decisions.lock())).unwrap_or_default()
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.lock().clone()
    }

    /// The exporters and their routes must be as they were.
    pub fn reload(&self, settings: &Settings) {
        let _turn = self.turn.write();
        let mut in_use = BTreeSet::new();
        self.cells.iter().for_each(|cell| in_use.extend(cell.state.lock().0.generations()));
        let policy = Arc::new(self.policy().reloaded(settings, &in_use));
        self.cells.iter().for_each(|cell| cell.state.lock().0.reschedule(&policy));
        self.gate.lock().config = policy.sampling.clone();
        *self.policy.lock() = policy;
    }

    pub fn queues(&self) -> &[Queue] {
        &self.queues
    }

    /// `taken` says, for each item of the batch, whether the backend has it.
    pub fn finish_delivery(
        &self,
        place: usize,
        batch: &[Queued],
        taken: &[bool],
        lost: [u64; Loss::ALL.len()],
        wall: Millis,
    ) {
        let _turn = self.turn.read();
        if batch.iter().any(|queued| queued.item.record.is_some()) {
            let mut gate = self.gate.lock();
            gate.advance(wall);
            for (queued, taken) in batch.iter().zip(taken) {
                queued.item.record.into_iter().for_each(|record| gate.delivered(record, *taken));
            }
        }
        self.queues[place].finish(batch.iter().map(|queued| queued.id).collect(), lost);
    }

    fn sum(&self, figure: impl Fn(&Cell) -> &AtomicUsize) -> usize {
        self.cells.iter().map(|cell| figure(cell).load(Relaxed)).sum()
    }

    pub fn open_records(&self) -> usize {
        self.sum(|cell| &cell.open_records)
    }

    fn remembered_bytes(&self) -> usize {
        self.sum(|cell| &cell.remembered_bytes) + self.book_bytes.load(Relaxed)
    }

    fn queued_bytes(&self) -> usize {
        self.queues.iter().map(Queue::bytes).sum()
    }

    /// The memory that outlives a request.
    pub fn held(&self) -> usize {
        self.sum(|cell| &cell.open_bytes) + Origin::held_bytes() + self.remembered_bytes() + self.queued_bytes()
    }

    /// What open records will take once they are in the queues, where they cannot be refused.
    fn open_claim(&self, policy: &Policy) -> usize {
        self.sum(|cell| &cell.open_bytes) * policy.routes.copies
            + self.open_records() * policy.routes.decision_exporters * DECISION_BYTES
            + Origin::held_bytes()
    }

    pub fn memory_used(&self) -> usize {
        self.held() + self.admitted.total() + self.in_flight.total() + self.unstored.total() + self.connections.total()
    }

    pub fn has_room_to_read(&self) -> bool {
        self.memory_used() <= self.shares.usable
    }
}
