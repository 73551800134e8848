//! One exporter's queue, and the count of what became of its spans.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::item::{Cargo, Item, encoded_size};
use crate::store::entry::{Entry, Log};

/// How many items of other senders a batch may pass over.
const LOOKAHEAD: usize = 256;

/// Why spans that were accepted will never reach an exporter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Refused,
    Rejected,
    TooLarge,
    RetriesExhausted,
    Backlog,
}

impl Loss {
    pub const ALL: [Self; 5] = [Self::Refused, Self::Rejected, Self::TooLarge, Self::RetriesExhausted, Self::Backlog];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Rejected => "rejected",
            Self::TooLarge => "too_large",
            Self::RetriesExhausted => "retries_exhausted",
            Self::Backlog => "exporter_backlog",
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub queued_spans: u64,
    pub sent_spans: u64,
    pub lost_spans: [u64; Loss::ALL.len()],
    /// Metrics and logs requests.
    pub lost_requests: u64,
    pub failures: u64,
    /// What went wrong in the latest attempt, if it failed.
    pub fault: Option<String>,
}

#[derive(Clone)]
pub struct Queued {
    pub id: u64,
    /// The journal's commit that holds it.
    pub commit: u64,
    pub item: Arc<Item>,
}

pub struct Queue {
    pub name: String,
    /// With `when_full: throttle`, the bytes past which it has a backlog.
    backlog_from: Option<usize>,
    bytes: AtomicUsize,
    state: Mutex<State>,
    pub filled: Notify,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Queued>,
    sending: BTreeMap<u64, Arc<Item>>,
    next_id: u64,
    tally: Tally,
    log: Log,
}

impl Queue {
    pub fn new(name: String, backlog_from: Option<usize>) -> Self {
        Self { name, backlog_from, bytes: AtomicUsize::new(0), state: Mutex::default(), filled: Notify::new() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog_from.is_some_and(|from| self.bytes() >= from)
    }

    pub fn has_waiting(&self) -> bool {
        !self.state.lock().waiting.is_empty()
    }

    pub fn tally<T>(&self, with: impl FnOnce(&mut Tally) -> T) -> T {
        with(&mut self.state.lock().tally)
    }

    pub fn push(&self, items: impl Iterator<Item = Item>, commit: u64) {
        let state = &mut *self.state.lock();
        for item in items {
            if self.has_backlog() && !item.essential {
                state.tally.lost_spans[Loss::Backlog as usize] += item.pieces().len() as u64;
                state.tally.lost_requests += u64::from(matches!(item.cargo, Cargo::Whole { .. }));
                continue;
            }
            let id = state.next_id;
            state.log.add(|| self.entry(id, &item));
            self.append(state, Queued { id, commit, item: Arc::new(item) });
        }
        self.filled.notify_one();
    }

    fn append(&self, state: &mut State, queued: Queued) {
        self.bytes.fetch_add(queued.item.memory(), Relaxed);
        state.tally.queued_spans += queued.item.pieces().len() as u64;
        state.next_id = state.next_id.max(queued.id + 1);
        state.waiting.push_back(queued);
    }

    /// The oldest item, and those that can share its request of `size` bytes. They count as held until finished.
    pub fn take(&self, size: usize) -> Vec<Queued> {
        let state = &mut *self.state.lock();
        let Some(first) = state.waiting.pop_front() else { return Vec::new() };
        let mut room = size.saturating_sub(encoded_size(first.item.pieces()));
        let (mut batch, mut passed_over) = (vec![first], Vec::new());
        while passed_over.len() < LOOKAHEAD
            && let Some(next) = state.waiting.pop_front()
        {
            if !next.item.shares_request_with(&batch[0].item) {
                passed_over.push(next);
            } else if let Some(left) = room.checked_sub(encoded_size(next.item.pieces())) {
                room = left;
                batch.push(next);
            } else {
                passed_over.push(next);
                break;
            }
        }
        passed_over.into_iter().rev().for_each(|queued| state.waiting.push_front(queued));
        state.sending.extend(batch.iter().map(|queued| (queued.id, queued.item.clone())));
        batch
    }

    /// Lets go of items that were sent or lost, and counts them in the same step.
    pub fn finish(&self, ids: Vec<u64>, lost: [u64; Loss::ALL.len()]) {
        let state = &mut *self.state.lock();
        let mut spans = 0;
        for item in ids.iter().filter_map(|id| state.sending.remove(id)) {
            self.bytes.fetch_sub(item.memory(), Relaxed);
            spans += item.pieces().len() as u64;
        }
        state.tally.queued_spans -= spans;
        state.tally.sent_spans += spans - lost.iter().sum::<u64>();
        state.tally.lost_spans.iter_mut().zip(lost).for_each(|(total, more)| *total += more);
        state.log.add(|| Entry::Finished { exporter: Cow::Borrowed(&self.name), ids });
        if state.waiting.len() < state.waiting.capacity() / 8 {
            state.waiting.shrink_to(1024);
        }
    }

    fn entry<'a>(&'a self, id: u64, item: &'a Item) -> Entry<'a> {
        Entry::Queued { exporter: Cow::Borrowed(&self.name), id, item: Cow::Borrowed(item) }
    }

    pub fn swap_log(&self, log: Log) -> Log {
        std::mem::replace(&mut self.state.lock().log, log)
    }

    pub fn snapshot<E>(&self, mut write: impl FnMut(Entry<'_>) -> Result<(), E>) -> Result<(), E> {
        let state = self.state.lock();
        let waiting = state.waiting.iter().map(|queued| (&queued.id, &queued.item));
        state.sending.iter().chain(waiting).try_for_each(|(id, item)| write(self.entry(*id, item)))
    }

    pub fn restore(&self, id: u64, item: Item) {
        self.append(&mut self.state.lock(), Queued { id, commit: 0, item: Arc::new(item) });
    }
}
