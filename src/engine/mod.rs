//! The whole pipeline between the sockets: shards of records, the controller, and the export queues.
//!
//! It does no I/O and reads no clock, so the service, `replay`, `backfill` and the tests all run this code. Whoever
//! owns the [`Engine`] keeps its time, and hands each driver the one handle that it needs.

pub mod course;
mod decide;
pub mod explain;
pub mod feedback;
pub mod fleet;
pub mod handover;
mod intake;
pub mod keeper;
pub mod late;
mod logs;
pub mod member;
mod outlet;
mod outside;
pub mod problems;
mod restoring;
mod room;
mod scoring;
pub mod sourcing;
mod state;
mod stats;
pub mod status;
mod step;
#[cfg(test)]
pub mod tests;
mod trace_records;
pub mod untold;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use decide::{Asked, Judge};
pub use intake::Intake;
pub use outlet::Outlet;
pub use restoring::Restoring;
pub use room::NotTaken;
pub use scoring::{Historian, WORD_IN_TRANSIT};
pub use state::{Meters, SHARDS, Seed};
pub use stats::Count;

use self::member::Member;
use self::state::{Cell, Offline, State};
use self::step::Core;
use crate::config::Settings;
use crate::memory::Shares;
use crate::record::{Policy, Ruling};
use crate::route::queue::Queue;
use crate::time::{Moment, Wall};

#[derive(Clone)]
pub struct Engine(Arc<Core>);

/// For the admin port: it reads, and changes nothing.
#[derive(Clone)]
pub struct Observer(Arc<Core>);

impl Engine {
    /// With storage, see [`Restoring`].
    pub fn new(settings: &Settings, seed: Seed, now: Moment) -> Self {
        Self(Core::new(State::new(settings, seed, now)))
    }

    /// For stored traffic. `judge` decides in the controller's place, and neither storage nor a ledger is used.
    pub fn offline(settings: &Settings, judge: Option<Judge>) -> Self {
        let settings = Settings { ledger: None, ..settings.clone() };
        let mut policy = Policy::new(&settings);
        policy.gives_weight = judge.is_none();
        policy.is_replay = true;
        policy.keep_skipped = if judge.is_none() { policy.keep_skipped } else { 0 };
        let offline = Some(Offline { judge, rulings: Default::default() });
        let mut state = State::new(&settings, Seed::default(), Moment::default());
        state.gate.get_mut().is_unbroken = true;
        Self(Core::new(State { cells: [Cell::default()].into(), policy: Arc::new(policy).into(), offline, ..state }))
    }

    pub fn intake(&self) -> Intake {
        Intake(self.0.clone())
    }

    /// `place` is the exporter's in the configuration.
    pub fn outlet(&self, place: usize) -> Outlet {
        Outlet { core: self.0.clone(), place }
    }

    pub fn observer(&self) -> Observer {
        Observer(self.0.clone())
    }

    pub fn historian(&self) -> Historian {
        Historian(self.0.clone())
    }

    /// `None` with no ledger.
    pub fn member(&self) -> Option<Member> {
        self.0.fleet.clone().map(|fleet| Member { core: self.0.clone(), fleet })
    }

    pub fn shares(&self) -> Shares {
        self.0.shares
    }

    pub fn meters(&self) -> &Meters {
        &self.0.meters
    }

    pub fn memory_used(&self) -> usize {
        self.0.memory_used()
    }

    pub fn open_records(&self) -> usize {
        self.0.open_records()
    }

    /// In the configuration's order; then any that only storage knows.
    pub fn queues(&self) -> &[Queue] {
        &self.0.queues
    }

    pub fn count(&self, what: Count) {
        self.0.stats.count(what, 1);
    }

    /// Looks while no step is under way: within one, a record may be neither open nor queued.
    pub fn between_steps<T>(&self, look: impl FnOnce() -> T) -> T {
        self.0.pause(|_| look())
    }

    /// An offline engine's decisions since the last call, with their times.
    pub fn take_rulings(&self) -> Vec<(Wall, Ruling)> {
        self.0.offline.as_ref().map(|offline| std::mem::take(&mut *offline.rulings.lock())).unwrap_or_default()
    }

    /// The exporters and their routes must be as they were.
    pub fn reload(&self, settings: &Settings) {
        self.0.pause(|state| {
            let mut in_use = BTreeSet::new();
            state.cells.iter().for_each(|cell| in_use.extend(cell.shard.lock().generations()));
            let policy = Arc::new(state.policy().reloaded(settings, &in_use));
            state.cells.iter().for_each(|cell| cell.shard.lock().reschedule(&policy));
            state.gate.lock().reconfigure(policy.sampling.clone());
            state.quality.lock().reload(settings);
            *state.policy.lock() = policy;
        });
    }
}
