//! One exporter's queue, and the count of what became of its spans.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::item::Item;
use crate::memory::{Bulk, SharedBulk};
use crate::redact::Removals;
use crate::time::Steady;
use crate::tray::Tray;

/// Why spans that were accepted will never reach an exporter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Refused,
    Rejected,
    TooLarge,
    RetriesExhausted,
    Backlog,
    /// Storage cannot read their payload back.
    Damaged,
}

impl Loss {
    pub const ALL: [Self; 6] =
        [Self::Refused, Self::Rejected, Self::TooLarge, Self::RetriesExhausted, Self::Backlog, Self::Damaged];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Rejected => "rejected",
            Self::TooLarge => "too_large",
            Self::RetriesExhausted => "retries_exhausted",
            Self::Backlog => "exporter_backlog",
            Self::Damaged => "damaged",
        }
    }
}

/// What became of an exporter's spans since the process started.
#[derive(Debug, Clone, Default)]
pub struct Deliveries {
    pub queued_spans: u64,
    pub sent_spans: u64,
    pub lost_spans: [u64; Loss::ALL.len()],
    /// Metrics and logs requests.
    pub lost_requests: u64,
    pub redacted: Removals,
    pub failures: u64,
    /// What is wrong, while the exporter is failing for any of its senders.
    pub fault: Option<String>,
    pub failing_since: Option<Steady>,
    /// When the oldest request that is still unanswered began.
    pub waiting_since: Option<Steady>,
    pub last_loss: Option<Steady>,
}

/// The number of one write to storage. They count up, and without storage they stand still.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Commit(pub u64);

#[derive(Clone)]
pub struct Queued {
    pub id: u64,
    /// It must not leave before this is on disk.
    pub commit: Commit,
    pub item: Arc<Item>,
}

impl From<(&u64, &(Commit, Arc<Item>))> for Queued {
    fn from((&id, (commit, item)): (&u64, &(Commit, Arc<Item>))) -> Self {
        Self { id, commit: *commit, item: item.clone() }
    }
}

/// A change to a queue, for storage.
pub enum QueueEntry {
    Queued { id: u64, item: Arc<Item> },
    Finished { ids: Vec<u64> },
}

/// How far behind an exporter with `when_full: throttle` is.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Lag {
    None,
    /// New records are skipped, and it takes only the spans of those that were chosen.
    Backlog,
    /// It does not even take their late spans.
    Overflow,
}

pub struct Queue {
    pub name: Arc<str>,
    /// With `when_full: throttle`, it gives way in place of senders.
    pub throttles: bool,
    bulk: SharedBulk,
    state: Mutex<State>,
    pub filled: Notify,
}

#[derive(Default)]
struct State {
    /// All that is not finished, whether it waits or is being sent.
    items: BTreeMap<u64, (Commit, Arc<Item>)>,
    /// Every item before this id has been taken.
    taken_until: u64,
    next_id: u64,
    deliveries: Deliveries,
    entries: Tray<QueueEntry>,
}

impl Queue {
    pub fn new(name: &str, throttles: bool) -> Self {
        let (bulk, state, filled) = Default::default();
        Self { name: name.into(), throttles, bulk, state, filled }
    }

    pub fn bulk(&self) -> Bulk {
        self.bulk.get()
    }

    pub fn is_empty(&self) -> bool {
        self.bulk() == Bulk::default()
    }

    pub fn deliveries<T>(&self, with: impl FnOnce(&mut Deliveries) -> T) -> T {
        with(&mut self.state.lock().deliveries)
    }

    pub fn push(&self, items: impl Iterator<Item = Item>, commit: Commit, lag: impl Fn() -> Lag) {
        let state = &mut *self.state.lock();
        for item in items {
            let is_taken = match lag() {
                Lag::None => true,
                Lag::Backlog => item.essential,
                Lag::Overflow => item.record.is_some(),
            };
            if !is_taken {
                state.deliveries.lost_spans[Loss::Backlog as usize] += item.spans();
                state.deliveries.lost_requests += u64::from(item.is_spanless());
                continue;
            }
            let (id, item) = (state.next_id, Arc::new(item));
            state.entries.add(|| QueueEntry::Queued { id, item: item.clone() });
            self.append(state, Queued { id, commit, item });
        }
        self.filled.notify_one();
    }

    fn append(&self, state: &mut State, Queued { id, commit, item }: Queued) {
        self.bulk.set(self.bulk() + item.bulk());
        state.deliveries.queued_spans += item.spans();
        state.next_id = state.next_id.max(id + 1);
        state.items.insert(id, (commit, item));
    }

    /// The oldest `count` items of those not taken before. They count as held until they are finished.
    pub fn take(&self, count: usize) -> Vec<Queued> {
        let state = &mut *self.state.lock();
        let taken = Vec::from_iter(state.items.range(state.taken_until..).take(count).map(Queued::from));
        state.taken_until = taken.last().map_or(state.taken_until, |last| last.id + 1);
        taken
    }

    /// Those of these items that are not finished.
    pub fn get(&self, ids: impl Iterator<Item = u64>) -> Vec<Queued> {
        let state = self.state.lock();
        ids.filter_map(|id| state.items.get_key_value(&id)).map(Queued::from).collect()
    }

    /// Lets go of items that were sent or lost, and counts them in the same step.
    pub fn finish(&self, ids: Vec<u64>, lost: [u64; Loss::ALL.len()]) {
        let state = &mut *self.state.lock();
        let mut spans = 0;
        for (_, item) in ids.iter().filter_map(|id| state.items.remove(id)) {
            self.bulk.set(self.bulk() - item.bulk());
            spans += item.spans();
        }
        let deliveries = &mut state.deliveries;
        deliveries.queued_spans -= spans;
        deliveries.sent_spans += spans - lost.iter().sum::<u64>();
        deliveries.lost_spans.iter_mut().zip(lost).for_each(|(total, more)| *total += more);
        state.entries.add(|| QueueEntry::Finished { ids });
    }

    /// Takes back what storage held, and notes every change from then on. No id below `next_id` is used again.
    pub fn restore(&self, items: BTreeMap<u64, Arc<Item>>, next_id: u64) {
        let state = &mut *self.state.lock();
        (state.entries, state.next_id) = (Tray::on(), next_id);
        items.into_iter().for_each(|(id, item)| self.append(state, Queued { id, commit: Commit::default(), item }));
    }

    pub fn take_entries(&self) -> Vec<QueueEntry> {
        self.state.lock().entries.take()
    }

    /// Up to `count` items from the id `from`, which were queued no later than the commit `until`.
    pub fn restate(&self, from: u64, count: usize, until: Commit) -> Vec<Queued> {
        let state = self.state.lock();
        let items = state.items.range(from..).take(count).take_while(|(_, (commit, _))| *commit <= until);
        items.map(Queued::from).collect()
    }
}
