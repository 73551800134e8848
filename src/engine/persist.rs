//! The engine's side of storage: handing over its changes and its state, and taking them back.

use std::borrow::Cow;
use std::collections::BTreeMap;

use parking_lot::RwLockWriteGuard;

use super::Engine;
use crate::config::Storage;
use crate::export::item::Item;
use crate::export::queue::Queue;
use crate::store::entry::{Entry, Log};
use crate::store::{Journal, StoreError};
use crate::time::Millis;

/// While this lives, no step runs.
pub struct Paused<'a> {
    engine: &'a Engine,
    _turn: RwLockWriteGuard<'a, ()>,
}

impl Engine {
    /// Takes back what the directory holds, and logs every change from then on.
    pub fn open_storage(&mut self, storage: &Storage, wall: Millis) -> Result<Journal, StoreError> {
        let mut queued = BTreeMap::<String, BTreeMap<u64, Item>>::new();
        let journal = Journal::open(&storage.directory, |entry| match entry {
            Entry::Replica(replica) => self.fleet.replica = replica,
            Entry::Shard(entry) => {
                let arrival = self.arrivals.get_mut();
                *arrival = arrival.wrapping_add(1);
                let arrival = *arrival;
                self.cells[self.shard_of(entry.id())].state.lock().0.restore(entry, arrival);
            }
            Entry::Book(book) => self.gate.get_mut().book = book.into_owned(),
            Entry::Change { wall, change } => self.gate.get_mut().restore(wall, change),
            Entry::Queued { exporter, id, item } => {
                drop(queued.entry(exporter.into()).or_default().insert(id, item.into_owned()))
            }
            Entry::Finished { exporter, ids } => {
                let items = queued.entry(exporter.into()).or_default();
                ids.iter().for_each(|id| drop(items.remove(id)));
            }
            Entry::Unshared(report) => self.fleet.unshared.get_mut().add(report.into_owned(), wall),
            Entry::Shared { count } => self.fleet.unshared.get_mut().forget_oldest(count),
        })?;
        for (exporter, items) in queued.into_iter().filter(|(_, items)| !items.is_empty()) {
            self.restore_queue(exporter, items);
        }
        for place in 0..self.cells.len() {
            self.step(wall, |step| {
                let now = step.now;
                step.in_shard(place, |shard, policy, _| shard.resume(policy, now));
            });
        }
        self.gate.get_mut().changes = Some(Vec::new());
        self.pause().take_changes(&mut Vec::new());
        self.refile_reports(wall);
        Ok(journal)
    }

    /// Some were still waiting for word of their record.
    fn refile_reports(&self, wall: Millis) {
        let mut reports = Vec::from_iter(self.fleet.unshared.lock().iter().cloned());
        reports.retain(|report| !self.gate.lock().book.has_seen(report));
        self.step(wall, |step| reports.into_iter().for_each(|report| step.file(report, true, true)));
        if !self.policy().in_fleet() {
            self.fleet.unshared.lock().keep_latest(0);
        }
    }

    fn restore_queue(&mut self, exporter: String, items: BTreeMap<u64, Item>) {
        let place = self.queues.iter().position(|queue| queue.name == exporter).unwrap_or_else(|| {
            let spans: usize = items.values().map(|item| item.pieces().len()).sum();
            tracing::warn!(
                exporter,
                "storage holds {spans} spans for an exporter that is no longer configured; they are kept until \
                 one has that name again"
            );
            let parked = Queue::new(exporter, None);
            parked.tally(|tally| tally.fault = Some("no exporter has this name; its spans are kept".into()));
            self.queues.push(parked);
            self.queues.len() - 1
        });
        items.into_iter().for_each(|(id, item)| self.queues[place].restore(id, item));
    }

    pub fn pause(&self) -> Paused<'_> {
        Paused { engine: self, _turn: self.turn.write() }
    }
}

impl Paused<'_> {
    /// Adds the changes since the last call to `sections`, and returns the number of the commit that they make.
    pub fn take_changes(&self, sections: &mut Vec<Vec<u8>>) -> u64 {
        let engine = self.engine;
        let fresh = || Log::on(&engine.unstored);
        let mut book = fresh();
        for (wall, change) in engine.gate.lock().changes.iter_mut().flat_map(std::mem::take) {
            book.add(|| Entry::Change { wall, change });
        }
        let shards = engine.cells.iter().map(|cell| std::mem::replace(&mut cell.state.lock().1, fresh()));
        let reports = std::mem::replace(&mut engine.fleet.unshared.lock().log, fresh());
        let logs = shards.chain(engine.queues.iter().map(|queue| queue.swap_log(fresh()))).chain([book, reports]);
        sections.extend(logs.flat_map(Log::into_sections));
        engine.commits.begin()
    }

    pub fn snapshot<E>(&self, mut write: impl FnMut(Entry<'_>) -> Result<(), E>) -> Result<(), E> {
        let engine = self.engine;
        write(Entry::Replica(engine.fleet.replica))?;
        write(Entry::Book(Box::new(Cow::Borrowed(&engine.gate.lock().book))))?;
        engine.fleet.unshared.lock().iter().try_for_each(|report| write(Entry::Unshared(Cow::Borrowed(report))))?;
        engine.cells.iter().try_for_each(|cell| cell.state.lock().0.snapshot(&mut write))?;
        engine.queues.iter().try_for_each(|queue| queue.snapshot(&mut write))
    }
}
