//! Closes records, on time or early, and gets each its verdict.

use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::oneshot;

use super::scoring::TENDED_EVERY;
use super::state::State;
use super::step::{Core, Step};
use super::{Engine, Intake, NotTaken};
use crate::memory::Bulk;
use crate::name::Name;
use crate::record::fleet::{Claim, Note, Settlement};
use crate::record::{Closed, Key, Output, Policy, Shard};
use crate::route::fate::ClosedBy;
use crate::route::queue::Lag;
use crate::sampling::gate::{Candidate, Gate, Sampled, Ticket};
use crate::sampling::verdict::{Cause, Verdict};
use crate::time::{Moment, Steady};

/// How many records are closed under one hold of a shard's lock.
const BATCH: usize = 256;
/// A queue's backlog shows only when a step ends, so one step closes no more than this part of the memory.
const STEPS_TO_FILL_MEMORY: usize = 16;
const CLOSED_EARLY_IN_A_STEP: usize = 16;

/// Gives a verdict from a candidate, and from when its root ended in nanoseconds.
pub type Judge = Box<dyn Fn(&Candidate<'_>, u64) -> Verdict + Send + Sync>;

pub enum Asked {
    Answered(Verdict),
    /// Ask again when this ends: the ledger will have answered, or patience run out.
    Waiting(oneshot::Receiver<()>),
}

impl Engine {
    /// Closes a batch of what is due in one shard, and returns whether more is.
    pub fn close_some(&self, shard: usize, now: Moment) -> bool {
        self.0.step(now, |step| step.close_due(shard))
    }

    pub fn close_due(&self, now: Moment) {
        (0..self.0.cells.len()).for_each(|shard| while self.close_some(shard, now) {});
    }

    pub fn next_deadline(&self) -> Option<Steady> {
        self.0.cells.iter().filter_map(|cell| cell.shard.lock().next_deadline()).min()
    }

    /// Settles accounts and turns the day, when no record has done so, and looks for problems.
    pub fn keep_time(&self, now: Moment) {
        self.0.step(now, |step| {
            step.file_parked_reports();
            step.settle_scores(step.now.wall.0);
            let (state, mut gate) = (step.state, step.gate());
            gate.room = state.room_to_remember();
            state.book_bytes.store(gate.book.bytes(), Relaxed);
            state.follow_course(&gate, step.now.wall);
        });
        if self.0.offline.is_none() {
            self.0.review(self.0.moment(now));
        }
        self.0.give_way(&self.0.policy(), Bulk::default(), now);
        self.0.tend_scores(now, TENDED_EVERY);
    }

    /// Closes all that is open, but for records that another replica is to decide while `deferring`.
    pub fn close_all(&self, deferring: bool, now: Moment) {
        let mut keys = Vec::new();
        self.0.census(|record, waits| keys.extend(Some(record.key).filter(|_| !(deferring && waits))));
        self.0.close_early(&keys, ClosedBy::Shutdown, now);
    }

    pub fn end_idle_contexts(&self, now: Moment) {
        self.0.end_idle_contexts(now);
    }
}

impl Core {
    pub fn end_idle_contexts(&self, now: Moment) {
        for place in 0..self.cells.len() {
            self.step(now, |step| step.in_shard(place, Shard::end_idle_contexts));
        }
    }

    pub fn close_early(&self, keys: &[Key], closed_by: ClosedBy, now: Moment) {
        for keys in keys.chunks(CLOSED_EARLY_IN_A_STEP) {
            self.step(now, |step| {
                let (state, now) = (step.state, step.now);
                for key in keys {
                    step.in_shard_of(key.id, |shard, policy, out| {
                        let closed = shard.close_early(*key, closed_by, policy, now.steady, out);
                        state.judge(shard, closed.as_slice(), policy, now, out);
                    });
                }
            });
        }
    }
}

impl State {
    fn judge(&self, shard: &mut Shard, closed: &[Closed], policy: &Policy, now: Moment, out: &mut Output) {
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
                let mut gate = self.gate_at(now);
                candidates.iter().map(|candidate| self.sample(&mut gate, candidate, policy, out)).collect()
            }
        };
        for (&closed, sampled) in closed.iter().zip(sampled) {
            let verdict = match &self.fleet {
                Some(fleet) => fleet.claim(shard, closed, sampled, policy, now.steady),
                None => Some(sampled.0),
            };
            verdict.into_iter().for_each(|verdict| shard.decide(closed, verdict, policy, now.steady, out));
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
        let sampled = gate.sample(candidate);
        if let Some(id) = candidate.by_conversation.then(|| candidate.draw.to_bits())
            && let Some(&state) = gate.book.conversations.get(&id)
        {
            out.notes.add(|| Note::Conversation { id, state });
        }
        self.hold_to_limits(gate, sampled, candidate.app, policy)
    }

    pub(super) fn hold_to_limits(
        &self,
        gate: &mut Gate,
        sampled: Sampled,
        app: Option<&Name>,
        policy: &Policy,
    ) -> (Verdict, Option<Ticket>) {
        let has_backlog = || policy.routes.throttling(app).any(|place| self.lag(place) > Lag::None);
        match sampled {
            Sampled::Decided(verdict) if verdict.is_chosen() && has_backlog() => {
                (verdict.skipped_for(Cause::ExporterBacklog), None)
            }
            Sampled::Decided(verdict) => (verdict, None),
            Sampled::Passed(ticket) if has_backlog() => (gate.conclude(ticket, Some(Cause::ExporterBacklog)), None),
            Sampled::Passed(ticket) if self.fleet.is_some() => (ticket.verdict.clone(), Some(ticket)),
            Sampled::Passed(ticket) => {
                let refusal = gate.refusal(&ticket);
                (gate.conclude(ticket, refusal), None)
            }
        }
    }
}

impl Intake {
    /// Decides for a caller. `id` is the text that `key` was made from.
    pub fn ask(&self, key: Key, id: &str, app: Option<&str>, now: Moment) -> Result<Asked, NotTaken> {
        let name = app.map(Name::new);
        self.0.step(now, |step| {
            let (state, now) = (step.state, step.now);
            step.in_shard_of(key.id, |shard, policy, out| {
                if let Some(verdict) = shard.answer(key) {
                    return Ok(Asked::Answered(verdict.clone()));
                }
                state.check(Bulk::default())?;
                if state.fleet.as_ref().is_some_and(|fleet| fleet.is_crowded()) {
                    return Err(NotTaken::Full);
                }
                let candidate = shard.candidate_asked(key, id, name.as_ref(), app.unwrap_or_default(), policy);
                let (verdict, ticket) = state.sample(&mut state.gate_at(now), &candidate, policy, out);
                let claim = shard.claim_asked(key, id, &candidate, verdict.clone(), now.steady);
                // Another replica, at another moment, might have paced it differently.
                if let Some(fleet) = state.fleet.as_ref().filter(|_| ticket.is_some() || verdict.cause.is_some()) {
                    let give_up = now.steady + policy.company.patience();
                    return Ok(Asked::Waiting(fleet.claim_at_once(Claim { ticket, give_up, ..claim })));
                }
                shard.settle(claim, Settlement::Ours(verdict.clone()), policy, now.steady, out);
                Ok(Asked::Answered(verdict))
            })
        })
    }
}

impl Step<'_> {
    /// Returns whether more may be due.
    fn close_due(&mut self, place: usize) -> bool {
        let (state, now) = (self.state, self.now);
        self.in_shard(place, |shard, policy, out| {
            let average = shard.open_bulk().total() / shard.open_records().max(1);
            let batch = (state.shares.capacity / STEPS_TO_FILL_MEMORY / average.max(1)).clamp(1, BATCH);
            let closed = shard.close_due(policy, now.steady, state.has_heard_all(), batch, out);
            state.judge(shard, &closed, policy, now, out);
            shard.end_due_contexts(policy, now.steady, out);
            shard.forget(policy, now.steady, state.room_to_remember() / state.cells.len());
            shard.expire_kept(policy, now.steady, BATCH)
                || shard.next_deadline().is_some_and(|deadline| deadline <= now.steady)
        })
    }
}
