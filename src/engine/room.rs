//! Whether there is room for a request, in memory and on disk, and making some by closing records early.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::state::State;
use super::step::Core;
use crate::memory::{Bulk, Lease, allocated};
use crate::name::Name;
use crate::record::Policy;
use crate::route::fate::ClosedBy;
use crate::route::queue::{Lag, Queue};
use crate::time::Moment;

/// What a decision span will take in a queue.
const DECISION_BYTES: usize = 400;
/// Remembered decisions may take this part of the disk, and the budget's accounts as much again.
const DISK_PER_REMEMBERED_BYTE: usize = 24;

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum NotTaken {
    #[error("evalsieve is full, because an exporter is behind or many records are open; send this again shortly")]
    Full,
    #[error("evalsieve's storage is full, because an exporter is behind or many records are open; send this again")]
    DiskFull,
    #[error("the request is too large for memory_limit_mib or storage.max_size_mib; send smaller batches")]
    TooLarge,
    #[error("evalsieve cannot write to its storage directory; send this again shortly")]
    Storage,
}

#[derive(Clone, Copy, PartialEq)]
enum Medium {
    Memory,
    Disk,
}

/// How one medium is used now, in bytes.
struct Use {
    /// All but what is remembered, and what throttling exporters hold: senders are never refused for those.
    room: usize,
    /// What open records will take once they are in the queues, where they cannot be refused.
    open: usize,
    queued: usize,
}

impl Use {
    /// What open records may keep when a request of this weight comes.
    fn allowed_open(&self, incoming: usize) -> usize {
        (self.room / 4 * 3).min(self.room.saturating_sub(incoming)).max(self.room / 4)
    }

    /// A request larger than the room that is ever free must still get in when there is little else.
    fn fits(&self, open: usize, incoming: usize) -> bool {
        open + self.queued + incoming.min(self.room / 2) <= self.room
    }
}

impl State {
    fn media(&self) -> impl Iterator<Item = Medium> {
        [Medium::Memory].into_iter().chain(self.disk.as_ref().map(|_| Medium::Disk))
    }

    fn weigh(&self, bulk: Bulk, medium: Medium) -> usize {
        match medium {
            Medium::Memory if self.disk.is_some() => bulk.index,
            Medium::Memory => bulk.index + allocated(bulk.payload),
            Medium::Disk => bulk.payload,
        }
    }

    pub fn memory_of(&self, bulk: Bulk) -> usize {
        self.weigh(bulk, Medium::Memory)
    }

    fn capacity(&self, medium: Medium) -> usize {
        match (&self.disk, medium) {
            // The rest is for what is dead, and not yet won back.
            (Some(disk), Medium::Disk) => disk.room() / 8 * 7,
            (Some(_), Medium::Memory) => self.shares.capacity - self.shares.cached(),
            (None, _) => self.shares.capacity,
        }
    }

    fn use_of(&self, medium: Medium, policy: &Policy) -> Use {
        let weigh = |bulk| self.weigh(bulk, medium);
        let [refusing, throttling] = [false, true].map(|throttles| {
            self.queues.iter().filter(|queue| queue.throttles == throttles).map(Queue::bulk).sum::<Bulk>()
        });
        // A record that has just closed is in both kinds of queue, and its one copy must not count against senders twice.
        let shared = refusing.payload.min(throttling.payload).min(self.capacity(medium) / 4);
        let decisions = self.open_records() * policy.routes.decision_exporters * DECISION_BYTES;
        Use {
            room: self.capacity(medium).saturating_sub(weigh(Bulk::index(self.remembered_bytes())) + weigh(throttling)),
            open: weigh(self.open_bulk() + Bulk::index(decisions + self.meters.origins.total())),
            queued: weigh(refusing - Bulk { index: 0, payload: shared }),
        }
    }

    /// For remembered decisions, and as much again for the budget's accounts.
    pub fn room_to_remember(&self) -> usize {
        let on_disk = self.disk.as_ref().map_or(usize::MAX, |disk| disk.usual_room() / DISK_PER_REMEMBERED_BYTE);
        self.shares.remembered.min(on_disk)
    }

    pub fn memory_used(&self) -> usize {
        let meters = &self.meters;
        let passing = [&meters.admitted, &meters.in_flight, &meters.unstored, &meters.cached, &meters.connections];
        self.weigh(self.held(), Medium::Memory) + passing.iter().map(|meter| meter.total()).sum::<usize>()
    }

    /// Exporters with `when_full: throttle` share a quarter of the memory, and a third of the disk.
    pub fn lag(&self, place: usize) -> Lag {
        let queue = &self.queues[place];
        if !queue.throttles {
            return Lag::None;
        }
        let sharing = self.queues.iter().filter(|queue| queue.throttles).count();
        let share = |medium| self.capacity(medium) / if medium == Medium::Disk { 3 } else { 4 } / sharing;
        let passes = |halves| self.media().any(|medium| self.weigh(queue.bulk(), medium) > share(medium) / 2 * halves);
        match () {
            () if passes(3) => Lag::Overflow,
            () if passes(2) => Lag::Backlog,
            () => Lag::None,
        }
    }

    /// Whether open records and queues take more than this share of the room, in any medium.
    pub fn is_fuller_than(&self, share: f64, policy: &Policy) -> bool {
        let mut uses = self.media().map(|medium| self.use_of(medium, policy));
        uses.any(|used| (used.open + used.queued) as f64 > used.room as f64 * share)
    }

    /// Refuses what no closing of records could help.
    pub fn check(&self, cost: Bulk) -> Result<(), NotTaken> {
        match &self.disk {
            _ if cost.index + allocated(cost.payload) > self.shares.largest_request => Err(NotTaken::TooLarge),
            Some(disk) if disk.fault().is_some() => Err(NotTaken::Storage),
            Some(disk) if cost.payload > disk.max_size / 2 => Err(NotTaken::TooLarge),
            _ => Ok(()),
        }
    }

    pub fn admit(&self, cost: Bulk, policy: &Policy) -> Result<Lease, NotTaken> {
        let (meters, weight) = (&self.meters, self.weigh(cost, Medium::Memory));
        let lease = meters.admitted.lease(cost.index + allocated(cost.payload));
        // What is on disk counts whether it is live or dead, until its file is gone.
        if self.disk.as_ref().is_some_and(|disk| !disk.takes(meters.unstored.total() + meters.admitted.total())) {
            return Err(NotTaken::DiskFull);
        }
        let memory = self.use_of(Medium::Memory, policy);
        let others = meters.admitted.total() - lease.bytes() + meters.unstored.total();
        if memory.fits(memory.open + others, weight) { Ok(lease) } else { Err(NotTaken::Full) }
    }
}

impl Core {
    /// When open records fill most of a medium, closes the oldest of the apps that hold most. It closes none for the
    /// sake of a request that would be refused all the same.
    pub fn relieve(&self, policy: &Policy, incoming: Bulk, now: Moment) {
        self.give_way(policy, incoming, now);
        let uses = || self.media().map(|medium| (medium, self.use_of(medium, policy), self.weigh(incoming, medium)));
        let is_crowded = |(_, used, incoming): &(Medium, Use, usize)| used.open > used.allowed_open(*incoming);
        let would_fit = |(_, used, incoming): (Medium, Use, usize)| {
            incoming == 0 || used.fits(used.open.min(used.allowed_open(incoming)), incoming)
        };
        if !uses().any(|used| is_crowded(&used)) || !uses().all(would_fit) {
            return;
        }
        let Some(_alone) = self.relieving.try_lock() else { return };
        self.end_idle_contexts(now);
        for (medium, used, incoming) in uses().filter(is_crowded) {
            // Going well below the limit makes the census rare.
            self.shed(used.open - used.allowed_open(incoming) / 8 * 7, medium, policy, now);
        }
    }

    fn shed(&self, mut excess: usize, medium: Medium, policy: &Policy, now: Moment) {
        let origins = self.meters.origins.total() / self.open_records().max(1);
        let besides = Bulk::index(origins + policy.routes.decision_exporters * DECISION_BYTES);
        let (mut apps, mut awaiting) = (HashMap::<Option<Name>, (usize, Vec<_>)>::new(), Vec::new());
        self.census(|record, waits_for_others| {
            let bytes = self.weigh(record.bulk + besides, medium);
            if bytes > 0 && record.awaits_llm {
                awaiting.push((record.opened, record.key, bytes));
            } else if bytes > 0 {
                let (total, records) = apps.entry(record.app.cloned()).or_default();
                *total += bytes;
                records.push((waits_for_others, record.opened, record.key, bytes));
            }
        });
        let mut apps: Vec<_> = apps.into_values().collect();
        apps.iter_mut().for_each(|(_, records)| records.sort_unstable_by_key(|record| Reverse((record.0, record.1))));
        let mut by_size: BinaryHeap<_> = apps.iter().enumerate().map(|(place, app)| (app.0, place)).collect();
        let mut keys = Vec::new();
        // Traces that only wait in case an LLM span comes go first.
        awaiting.sort_unstable_by_key(|(opened, ..)| Reverse(*opened));
        while excess > 0
            && let Some((_, key, bytes)) = awaiting.pop()
        {
            keys.push(key);
            excess = excess.saturating_sub(bytes);
        }
        while excess > 0
            && let Some((total, place)) = by_size.pop()
        {
            let Some((.., key, bytes)) = apps[place].1.pop() else { continue };
            keys.push(key);
            excess = excess.saturating_sub(bytes);
            by_size.push((total - bytes, place));
        }
        self.close_early(&keys, ClosedBy::Memory, now);
    }
}
