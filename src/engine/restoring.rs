//! An engine that is being put together from what storage kept.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::keeper::{Disk, Entry, Keeper};
use super::state::State;
use super::step::Core;
use super::untold::Untold;
use super::{Engine, Seed};
use crate::config::{Settings, Storage};
use crate::memory::Meter;
use crate::record::memo::Memo;
use crate::record::restate::ShardEntry;
use crate::route::item::Item;
use crate::route::queue::{Queue, QueueEntry};
use crate::time::Moment;
use crate::tray::Tray;

pub struct Restoring {
    state: State,
    /// A checkpoint puts old memos among new ones, and they must be remembered in order.
    memos: Vec<Memo>,
    queues: BTreeMap<Arc<str>, Backlog>,
    untold: Untold,
}

#[derive(Default)]
struct Backlog {
    items: BTreeMap<u64, Arc<Item>>,
    next_id: u64,
}

impl Restoring {
    pub fn new(settings: &Settings, storage: &Storage, seed: Seed, now: Moment) -> Self {
        let mut state = State::new(settings, seed, now);
        state.disk = Some(Disk::new(storage.max_size as usize, &state.meters.unstored));
        state.gate.get_mut().room = state.room_to_remember();
        let (memos, queues, untold) = Default::default();
        Self { state, memos, queues, untold }
    }

    /// Counts the memory of the origins that entries refer to.
    pub fn origins_meter(&self) -> Meter {
        self.state.meters.origins.clone()
    }

    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Replica(replica) => self.state.replica = replica,
            Entry::Shard(ShardEntry::Memo(memo)) => self.memos.push(memo),
            Entry::Shard(entry) => {
                self.state.shard_of(entry.id()).restore(entry, self.state.arrivals.fetch_add(1, Relaxed))
            }
            Entry::Book(entry) => self.state.gate.get_mut().restore(entry),
            Entry::History(entry) => _ = self.state.quality.get_mut().apply(&entry),
            Entry::Queue { exporter, entry } => {
                let backlog = self.queues.entry(exporter).or_default();
                match entry {
                    QueueEntry::Queued { id, item } => {
                        backlog.next_id = backlog.next_id.max(id + 1);
                        backlog.items.insert(id, item);
                    }
                    QueueEntry::Finished { ids } => ids.iter().for_each(|id| drop(backlog.items.remove(id))),
                }
            }
            Entry::Untold(entry) => self.untold.restore(entry),
            Entry::Course(entry) => self.state.stats.decided.get_mut().course.restore(entry),
        }
    }

    /// From here on, every change is kept for storage.
    pub fn finish(self, read: Moment) -> (Engine, Keeper) {
        let Self { mut state, mut memos, mut queues, mut untold } = self;
        memos.sort_by_key(|memo| memo.at);
        let latest = state.gate.get_mut().book.now().max(memos.last().map(|memo| memo.at.into()).unwrap_or_default());
        state.ahead_by = latest.since(read.steady);
        memos.into_iter().for_each(|memo| state.shard_of(memo.key.id).restore(ShardEntry::Memo(memo), 0));

        queues.retain(|_, backlog| !backlog.items.is_empty());
        for name in queues.keys() {
            if state.queues.iter().all(|queue| queue.name != *name) {
                let fault = "no exporter has this name; its spans are kept until one has".to_owned();
                state.queues.push_mut(Queue::new(name, false)).deliveries(|deliveries| deliveries.fault = Some(fault));
            }
        }
        for queue in &state.queues {
            let Backlog { items, next_id } = queues.remove(&queue.name).unwrap_or_default();
            queue.restore(items, next_id);
        }

        // Some were still waiting for word of their record.
        let unfiled =
            Vec::from_iter(untold.iter().filter(|report| !state.gate.get_mut().book.has_seen(report)).cloned());
        state.gate.get_mut().entries = Tray::on();
        state.quality.get_mut().start_storing();
        state.inherit_scores(read);
        if let Some(fleet) = &state.fleet {
            untold.resume(state.moment(read).steady);
            *fleet.untold.lock() = untold;
        }
        let core = Core::new(state);
        core.step(read, |step| {
            let now = step.now.steady;
            (0..step.state.cells.len()).for_each(|place| {
                step.in_shard(place, |shard, policy, out| {
                    shard.resume(policy, now);
                    out.wanted.extend(shard.wanted());
                })
            });
            unfiled.into_iter().for_each(|report| step.file(report, true));
        });
        (Engine(core.clone()), Keeper(core))
    }
}
