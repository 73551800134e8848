//! What an exporter sends next, how much of it and when, and what each answer means for what was sent.
//!
//! It knows an item only by its id, its size and its flow: the items that may share a request. Each flow backs off
//! alone. The courier does the sending, and tells it the time.

mod answer;
mod flow;
mod line;
mod rules;
mod run;
#[cfg(test)]
mod tests;
mod window;

use std::collections::{BTreeMap, BTreeSet};

pub use answer::{About, Answer, Outage};
pub use flow::LINGER;
pub use rules::Rules;

use self::flow::{Flow, Sent};
use self::line::Entry;
use self::rules::Context;
use super::queue::Loss;
use crate::time::{Millis, Steady};

/// For all flows together. Those that are failing get half, so that tenants who hang cannot hold up the others.
const MOST_REQUESTS: usize = 8;
/// No request is begun while this many full ones' bytes are under way: one more than a single flow may have.
const MOST_BATCHES: usize = flow::MOST_REQUESTS + 1;
/// Past this many flows, one that is well and empty is forgotten at once. A forwarded header may differ every time.
const REMEMBERED_FLOWS: usize = 1024;

pub struct Schedule<Key> {
    context: Context,
    flows: BTreeMap<Key, Booked>,
    /// When each flow next needs attention: those that are well, and those that are failing.
    agendas: [BTreeSet<(Slot, Key)>; 2],
    turn: u64,
    /// Under way, counted as `agendas` are.
    requests: [usize; 2],
    bytes_under_way: usize,
    /// The flows that are failing while they hold something.
    stuck: BTreeSet<Key>,
}

/// Flows that are due together take turns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Slot {
    due: Steady,
    turn: u64,
}

struct Booked {
    flow: Flow,
    /// Its agenda, and its place there.
    place: Option<(usize, Slot)>,
}

/// The items of one request. It must be handed back, with the answer.
pub struct Batch<Key> {
    pub key: Key,
    sent: Sent,
    agenda: usize,
}

impl<Key> Batch<Key> {
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.sent.entries.iter().map(|entry| entry.id)
    }

    /// Its items will never again share a request, as one that has gone in part cannot.
    pub fn keep_alone(&mut self, now: Steady) {
        self.sent.entries.iter_mut().for_each(|entry| entry.charged(now).company = 1);
    }
}

impl<Key: Ord + Clone> Schedule<Key> {
    /// `seed` is for the jitter of waits.
    pub fn new(rules: Rules, seed: u64) -> Self {
        let (flows, agendas, requests, stuck) = Default::default();
        Self { context: Context::new(rules, seed), flows, agendas, turn: 0, requests, bytes_under_way: 0, stuck }
    }

    /// Ids must count up. An item that cannot `share` a request goes alone, as must all others of its flow.
    pub fn add(&mut self, key: &Key, id: u64, size: usize, can_share: bool, now: Steady) {
        if !self.flows.contains_key(key) {
            self.flows.insert(key.clone(), Booked { flow: Flow::new(can_share), place: None });
        }
        self.change(key, now, |flow, _| flow.add(Entry::new(id, size, now)));
    }

    /// Call it until it gives `None`, and again at [`Self::wake`] or after any change.
    pub fn next(&mut self, now: Steady) -> Option<Batch<Key>> {
        loop {
            let (agenda, (_, key)) = self.first().filter(|(_, (slot, _))| slot.due <= now)?;
            let key = key.clone();
            self.unbook(&key);
            if let Some(sent) = self.change(&key, now, |flow, context| flow.next(context, now)).flatten() {
                self.requests[agenda] += 1;
                self.bytes_under_way += sent.own.bytes;
                return Some(Batch { key, sent, agenda });
            }
        }
    }

    /// `None` if only an answer or a new item can change anything.
    pub fn wake(&self) -> Option<Steady> {
        self.first().map(|(_, (slot, _))| slot.due)
    }

    /// With [`Answer::Taken`] or [`Answer::Dropped`] the items are the caller's to finish. Otherwise they come again,
    /// from [`Self::next`] or [`Self::take_lost`].
    pub fn answered(&mut self, Batch { key, sent, agenda }: Batch<Key>, answer: Answer, took: Millis, now: Steady) {
        self.requests[agenda] -= 1;
        self.bytes_under_way -= sent.own.bytes;
        self.change(&key, now, |flow, context| flow.answered(sent, answer, took, context, now));
    }

    /// The items that have been given up since the last call.
    pub fn take_lost(&mut self) -> Vec<(u64, Loss)> {
        std::mem::take(&mut self.context.lost)
    }

    /// Ends every wait, and forgets all that was learned about the backend.
    pub fn restart(&mut self, rules: Rules, now: Steady) {
        self.context.restart(rules);
        self.change_all(now, |flow| flow.restart(now));
    }

    /// From now on no wait is long, unless the backend asks for it.
    pub fn hurry(&mut self, now: Steady) {
        self.context.is_hurried = true;
        self.change_all(now, |flow| flow.hurry(now));
    }

    /// Whether some flow has been refused for so long that it must give way to senders.
    pub fn may_shed(&self, now: Steady) -> bool {
        self.stuck.iter().any(|key| self.flows[key].flow.oldest_to_shed(now).is_some())
    }

    /// Gives up the oldest items of such flows, `count` at most.
    pub fn shed(&mut self, count: usize, now: Steady) {
        let oldest = |key: &Key| Some((self.flows[key].flow.oldest_to_shed(now)?, key.clone()));
        let mut fronts = BTreeSet::from_iter(self.stuck.iter().filter_map(oldest));
        for _ in 0..count {
            let Some((id, key)) = fronts.pop_first() else { break };
            let next = self.change(&key, now, |flow, context| {
                flow.shed(id, context);
                flow.oldest_to_shed(now)
            });
            fronts.extend(next.flatten().map(|id| (id, key)));
        }
    }

    /// Since when the flow's requests have been failing. One bad record among good ones is no failure.
    pub fn failing_since(&self, key: &Key) -> Option<Steady> {
        self.flows.get(key)?.flow.failing_since()
    }

    /// The same, for the flow that has been failing longest of those that hold something.
    pub fn stuck_since(&self) -> Option<Steady> {
        self.stuck.iter().filter_map(|key| self.failing_since(key)).min()
    }

    /// Whether the flow is being kept back because its endpoint refuses it.
    pub fn is_held(&self, key: &Key) -> bool {
        self.flows.get(key).is_some_and(|booked| booked.flow.is_held())
    }

    fn first(&self) -> Option<(usize, &(Slot, Key))> {
        let (rules, [well, failing]) = (&self.context.rules, self.requests);
        let most = if rules.in_order { 1 } else { MOST_REQUESTS };
        if well + failing >= most || self.bytes_under_way / MOST_BATCHES >= rules.batch_size {
            return None;
        }
        let open = self.agendas.iter().enumerate().take(if failing < MOST_REQUESTS / 2 { 2 } else { 1 });
        open.filter_map(|(agenda, flows)| Some((agenda, flows.first()?))).min_by_key(|(_, (slot, _))| *slot)
    }

    fn unbook(&mut self, key: &Key) {
        if let Some((agenda, slot)) = self.flows.get_mut(key).and_then(|booked| booked.place.take()) {
            self.agendas[agenda].remove(&(slot, key.clone()));
        }
    }

    fn change_all(&mut self, now: Steady, change: impl Fn(&mut Flow)) {
        for key in Vec::from_iter(self.flows.keys().cloned()) {
            self.change(&key, now, |flow, _| change(flow));
        }
    }

    /// Changes a flow, and books it for when it is next due.
    fn change<T>(&mut self, key: &Key, now: Steady, change: impl FnOnce(&mut Flow, &mut Context) -> T) -> Option<T> {
        let is_crowded = self.flows.len() > REMEMBERED_FLOWS;
        let Booked { flow, place } = self.flows.get_mut(key)?;
        let result = change(flow, &mut self.context);
        let (is_failing, is_empty) = (flow.failing_since().is_some(), flow.is_empty());
        if is_failing && !is_empty {
            self.stuck.insert(key.clone());
        } else {
            self.stuck.remove(key);
        }
        let (agenda, due) = (usize::from(is_failing), flow.due(&self.context).map(|due| due.max(now)));
        if is_empty && (is_crowded || due == Some(now)) {
            self.unbook(key);
            self.flows.remove(key);
        } else if place.map(|(agenda, slot)| (agenda, slot.due.max(now))) != due.map(|due| (agenda, due)) {
            self.turn += 1;
            let slot = due.map(|due| Slot { due, turn: self.turn });
            if let Some((agenda, slot)) = std::mem::replace(place, slot.map(|slot| (agenda, slot))) {
                self.agendas[agenda].remove(&(slot, key.clone()));
            }
            self.agendas[agenda].extend(slot.map(|slot| (slot, key.clone())));
        }
        Some(result)
    }
}
