//! Closes records, on time or early, and gets each its verdict.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::oneshot;

use super::step::Step;
use super::{DECISION_BYTES, Engine, NotTaken};
use crate::name::Name;
use crate::record::fate::ClosedBy;
use crate::record::note::Note;
use crate::record::{Closed, Key, Output, Policy, Settlement, Shard};
use crate::sampling::gate::{Candidate, Gate, Sampled, Ticket};
use crate::sampling::verdict::{Cause, Verdict};
use crate::time::Millis;

/// How many records are closed under one hold of a shard's lock.
const BATCH: usize = 256;

/// Gives a verdict from a candidate, and from when its root ended in nanoseconds.
pub type Judge = Box<dyn Fn(&Candidate<'_>, u64) -> Verdict + Send + Sync>;

pub enum Asked {
    Answered(Verdict),
    /// Ask again when this ends: the ledger will have answered, or patience run out.
    Waiting(oneshot::Receiver<()>),
}

impl Engine {
    /// Closes what is due in every `parts`th shard, starting from `part`.
    pub fn close_due(&self, part: usize, parts: usize, wall: Millis) {
        for place in (part..self.cells.len()).step_by(parts) {
            while self.step(wall, |step| step.close_due(place)) {}
        }
    }

    /// The same, but no faster than storage can take what that adds to the queues.
    pub async fn close_due_as_stored(&self, part: usize, parts: usize, clock: impl Fn() -> Millis) {
        for place in (part..self.cells.len()).step_by(parts) {
            let next_deadline = || self.cells[place].state.lock().0.next_deadline();
            loop {
                if self.unstored.total() > self.shares.unstored() && next_deadline().is_some_and(|due| due <= clock()) {
                    self.commits.stored(self.commits.next()).await;
                }
                if !self.step(clock(), |step| step.close_due(place)) {
                    break;
                }
                tokio::task::yield_now().await;
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Millis> {
        self.cells.iter().filter_map(|cell| cell.state.lock().0.next_deadline()).min()
    }

    /// Settles accounts and turns the day, when no record has done so.
    pub fn keep_time(&self, wall: Millis) {
        self.step(wall, |step| {
            for (report, received_here) in self.fleet.unpark(step.now) {
                step.file(report, received_here, false);
            }
            let gate = self.gate_at(wall);
            self.book_bytes.store(gate.book.bytes(), Relaxed);
            self.stats.note_spend(gate.figures(None).spend, wall);
        });
    }

    /// When open records fill most of the memory, closes the oldest of the apps that hold most.
    pub(super) fn relieve(&self, policy: &Policy, incoming: usize, wall: Millis) {
        let room = self.shares.capacity.saturating_sub(self.remembered_bytes());
        let allowed = (room / 4 * 3).min(room.saturating_sub(incoming)).max(room / 4);
        if self.open_claim(policy) <= allowed {
            return;
        }
        let Some(_alone) = self.relieving.try_lock() else { return };
        self.end_idle_contexts(wall);
        // Going well below the limit makes the census rare.
        let mut excess = self.open_claim(policy).saturating_sub(allowed / 8 * 7);
        let mut apps = HashMap::<Option<Name>, (usize, Vec<_>)>::new();
        self.census(|key, app, opened, bytes, defers| {
            let bytes = bytes * policy.routes.copies + policy.routes.decision_exporters * DECISION_BYTES;
            let (total, records) = apps.entry(app.cloned()).or_default();
            *total += bytes;
            records.push((defers, opened, key, bytes));
        });
        let mut apps: Vec<_> = apps.into_values().collect();
        apps.iter_mut()
            .for_each(|(_, records)| records.sort_unstable_by_key(|record| std::cmp::Reverse((record.0, record.1))));
        let mut by_size: std::collections::BinaryHeap<_> =
            apps.iter().enumerate().map(|(place, app)| (app.0, place)).collect();
        let mut keys = Vec::new();
        while excess > 0
            && let Some((total, place)) = by_size.pop()
        {
            let Some((.., key, bytes)) = apps[place].1.pop() else { continue };
            keys.push(key);
            excess = excess.saturating_sub(bytes);
            by_size.push((total - bytes, place));
        }
        self.close_early(&keys, ClosedBy::Memory, wall);
    }

    /// Closes all that is open, but for records that another replica is to decide while `deferring`.
    pub fn close_all(&self, deferring: bool, wall: Millis) {
        let mut keys = Vec::new();
        self.census(|key, _, _, _, defers| keys.extend(Some(key).filter(|_| !(deferring && defers))));
        self.close_early(&keys, ClosedBy::Shutdown, wall);
    }

    /// Visits [`Shard::census`] of each shard. Context spans, which lie in another shard than their record, also
    /// count as waiting for another replica's decision.
    fn census(&self, mut visit: impl FnMut(Key, Option<&Name>, Millis, usize, bool)) {
        let mut awaited = HashSet::new();
        if self.policy().in_fleet() {
            self.cells.iter().for_each(|cell| awaited.extend(cell.state.lock().0.awaited_by_contexts()));
        }
        for cell in &self.cells {
            let shard = &cell.state.lock().0;
            for (key, app, opened, bytes, defers) in shard.census() {
                visit(key, app, opened, bytes, defers || awaited.contains(&key.id) && shard.defers(key));
            }
        }
    }

    pub fn end_idle_contexts(&self, wall: Millis) {
        for place in 0..self.cells.len() {
            self.step(wall, |step| step.in_shard(place, Shard::end_idle_contexts));
        }
    }

    fn close_early(&self, keys: &[Key], closed_by: ClosedBy, wall: Millis) {
        for keys in keys.chunks(BATCH) {
            self.step(wall, |step| {
                let now = step.now;
                for key in keys {
                    step.in_shard_of(key.id, |shard, policy, out| {
                        let closed = shard.close_early(*key, closed_by, policy, now, out);
                        self.judge(shard, closed.as_slice(), policy, (now, wall), out);
                    });
                }
            });
        }
    }

    fn judge(
        &self,
        shard: &mut Shard,
        closed: &[Closed],
        policy: &Policy,
        (now, wall): (Millis, Millis),
        out: &mut Output,
    ) {
        if closed.is_empty() {
            return;
        }
        let candidates: Vec<_> = closed.iter().map(|closed| shard.candidate(*closed, policy)).collect();
        let sampled: Vec<_> = match self.offline.as_ref().and_then(|offline| offline.judge.as_ref()) {
            Some(judge) => closed
                .iter()
                .zip(&candidates)
                .map(|(closed, candidate)| (judge(candidate, shard.ended(*closed)), None))
                .collect(),
            None => {
                let mut gate = self.gate_at(wall);
                candidates.iter().map(|candidate| self.sample(&mut gate, candidate, policy, out)).collect()
            }
        };
        for (&closed, (verdict, ticket)) in closed.iter().zip(sampled) {
            if ticket.is_some() || policy.in_fleet() && verdict.needs_limits() && shard.may_be_chosen_elsewhere(closed)
            {
                self.fleet.submit(shard.claim(closed, verdict, ticket, policy, now), None);
            } else {
                shard.decide(closed, verdict, policy, now, out);
            }
        }
    }

    /// With a ticket, the verdict holds only if the fleet's ledger grants it.
    fn sample(
        &self,
        gate: &mut Gate,
        candidate: &Candidate<'_>,
        policy: &Policy,
        out: &mut Output,
    ) -> (Verdict, Option<Ticket>) {
        let has_backlog = || policy.routes.throttling(candidate.app).any(|place| self.queues[place].has_backlog());
        let sampled = gate.sample(candidate);
        if policy.in_fleet() && candidate.by_conversation {
            let id = candidate.draw.to_bits();
            out.notes.extend(gate.book.conversations.get(&id).map(|&state| Note::Conversation { id, state }));
        }
        match sampled {
            Sampled::Decided(verdict) if verdict.is_chosen() && has_backlog() => {
                (verdict.skipped_for(Cause::ExporterBacklog), None)
            }
            Sampled::Decided(verdict) => (verdict, None),
            Sampled::Passed(ticket) if has_backlog() => (gate.conclude(ticket, Some(Cause::ExporterBacklog)), None),
            Sampled::Passed(ticket) if policy.in_fleet() => (ticket.verdict.clone(), Some(ticket)),
            Sampled::Passed(ticket) => {
                let refusal = gate.refusal(&ticket);
                (gate.conclude(ticket, refusal), None)
            }
        }
    }

    /// Decides for a caller. `id` is the text that `key` was made from.
    pub fn ask(&self, key: Key, id: &str, app: Option<&str>, wall: Millis) -> Result<Asked, NotTaken> {
        let name = app.map(Name::new);
        self.step(wall, |step| {
            let now = step.now;
            step.in_shard_of(key.id, |shard, policy, out| {
                if let Some(verdict) = shard.answer(key) {
                    return Ok(Asked::Answered(verdict.clone()));
                }
                if self.commits.fault().is_some() {
                    return Err(NotTaken::Storage);
                }
                if self.fleet.is_crowded() {
                    return Err(NotTaken::Full);
                }
                let candidate = shard.candidate_asked(key, id, name.as_ref(), app.unwrap_or_default(), policy);
                let (verdict, ticket) = self.sample(&mut self.gate_at(wall), &candidate, policy, out);
                let mut claim = shard.claim_asked(key, id, &candidate, verdict.clone(), now);
                // Another replica, at another moment, might have paced it differently.
                if let Some(patience) = policy.patience.filter(|_| ticket.is_some() || verdict.cause.is_some()) {
                    let (waiter, waiting) = oneshot::channel();
                    (claim.ticket, claim.give_up) = (ticket, now + patience);
                    self.fleet.submit(claim, Some(waiter));
                    return Ok(Asked::Waiting(waiting));
                }
                shard.settle(claim, Settlement::Ours(verdict.clone()), policy, now, out);
                Ok(Asked::Answered(verdict))
            })
        })
    }
}

impl Step<'_> {
    /// Returns whether more may be due.
    fn close_due(&mut self, place: usize) -> bool {
        let (engine, now, wall) = (self.engine, self.now, self.wall);
        self.in_shard(place, |shard, policy, out| {
            let is_current = !policy.in_fleet() || engine.fleet.is_current();
            let average = shard.open_bytes() * policy.routes.copies / shard.open_records().max(1);
            let batch = (engine.shares.unstored() / average.max(1)).clamp(1, BATCH);
            let closed = shard.close_due(policy, now, is_current, batch, out);
            engine.judge(shard, &closed, policy, (now, wall), out);
            shard.end_due_contexts(policy, now, out);
            shard.forget(policy, now, engine.shares.remembered / engine.cells.len());
            shard.next_deadline().is_some_and(|deadline| deadline <= now)
        })
    }
}
