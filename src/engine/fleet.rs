//! The engine's side of a fleet: claims that wait for the ledger, and notes to and from other replicas.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::Engine;
use super::unshared::Unshared;
use crate::memory::Shares;
use crate::name::Name;
use crate::record::fate::Memo;
use crate::record::note::Note;
use crate::record::{Claim, Settlement};
use crate::sampling::figures::Share;
use crate::sampling::money::Money;
use crate::sampling::pacing::Peers;
use crate::sampling::report::Report;
use crate::sampling::verdict::Cause;
use crate::time::{Day, Millis, SECOND};

/// How long a report waits to hear of its record from another replica.
const PARKED_FOR: Millis = 2 * SECOND;
/// Roughly a note, a claim or a parked report. Each kind may take a twentieth of the memory.
const ENTRY_BYTES: usize = 300;

pub struct Fleet {
    /// This process's name on the ledger, which storage keeps.
    pub replica: u64,
    /// Woken when a caller is waiting for an answer.
    pub urgent: Notify,
    capacity: usize,
    up: AtomicBool,
    current: AtomicBool,
    unbudgeted_elsewhere: AtomicU64,
    outbox: Mutex<Outbox>,
    pub(super) unshared: Mutex<Unshared>,
}

#[derive(Default)]
struct Outbox {
    claims: VecDeque<Pending>,
    notes: Vec<Note>,
    /// Notes were dropped, so all that can be told again should be.
    overflowed: bool,
    parked: VecDeque<(Millis, Report, bool)>,
}

pub struct Pending {
    pub claim: Claim,
    /// Dropping it wakes the caller.
    _waiter: Option<oneshot::Sender<()>>,
}

pub enum Answer {
    /// Nothing refuses it, and no other replica has decided.
    Stands,
    Refused(Cause),
    Theirs(Memo),
}

/// This replica's figures, for one call to the ledger.
pub struct Standing {
    pub day: Day,
    pub shares: Vec<Share>,
    pub unbudgeted: Money,
}

impl Fleet {
    pub(super) fn new(replica: u64, shares: Shares) -> Self {
        let (urgent, up, current, unbudgeted_elsewhere, outbox, unshared) = Default::default();
        let capacity = shares.usable / 20 / ENTRY_BYTES;
        Self { replica, urgent, capacity, up, current, unbudgeted_elsewhere, outbox, unshared }
    }

    pub fn is_up(&self) -> bool {
        self.up.load(Relaxed)
    }

    /// Whether this replica has heard all that the others have said.
    pub fn is_current(&self) -> bool {
        self.current.load(Relaxed)
    }

    pub fn set_contact(&self, up: bool, current: bool) {
        self.up.store(up, Relaxed);
        self.current.store(current, Relaxed);
    }

    pub(super) fn unbudgeted_elsewhere(&self) -> Money {
        Money(self.unbudgeted_elsewhere.load(Relaxed))
    }

    pub fn has_claims(&self) -> bool {
        !self.outbox.lock().claims.is_empty()
    }

    pub fn has_parked_reports(&self) -> bool {
        !self.outbox.lock().parked.is_empty()
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.outbox.lock().claims.len() >= self.capacity
    }

    pub(super) fn submit(&self, claim: Claim, waiter: Option<oneshot::Sender<()>>) {
        let is_urgent = waiter.is_some();
        self.outbox.lock().claims.push_back(Pending { claim, _waiter: waiter });
        if is_urgent {
            self.urgent.notify_one();
        }
    }

    /// The oldest claims, no two for one record.
    pub fn take_claims(&self, at_most: usize) -> Vec<Pending> {
        let claims = &mut self.outbox.lock().claims;
        let mut records = HashSet::new();
        let distinct =
            claims.iter().take(at_most).take_while(|pending| records.insert(pending.claim.memo.key.id)).count();
        claims.drain(..distinct).collect()
    }

    pub fn return_claims(&self, claims: Vec<Pending>) {
        let mut outbox = self.outbox.lock();
        claims.into_iter().rev().for_each(|pending| outbox.claims.push_front(pending));
    }

    pub fn tell(&self, notes: Vec<Note>) {
        if notes.is_empty() {
            return;
        }
        let outbox = &mut *self.outbox.lock();
        outbox.notes.extend(notes);
        if outbox.notes.len() > self.capacity {
            outbox.overflowed = true;
            outbox.notes.clear();
        }
    }

    /// Returns the note that tells of it.
    pub(super) fn share(&self, report: &Report, now: Millis) -> Note {
        let mut unshared = self.unshared.lock();
        unshared.add(report.clone(), now);
        unshared.keep_latest(self.capacity);
        Note::Report(report.clone())
    }

    /// Puts notes that could not be told ahead of those made since.
    pub fn return_notes(&self, notes: Vec<Note>) {
        if !notes.is_empty() {
            let newer = std::mem::replace(&mut self.outbox.lock().notes, notes);
            self.tell(newer);
        }
    }

    /// With whether any were dropped since the last call.
    pub fn take_notes(&self) -> (Vec<Note>, bool) {
        let outbox = &mut *self.outbox.lock();
        (std::mem::take(&mut outbox.notes), std::mem::take(&mut outbox.overflowed))
    }

    /// Hands the report back if there is no room.
    pub(super) fn park(&self, report: Report, received_here: bool, now: Millis) -> Option<Report> {
        let parked = &mut self.outbox.lock().parked;
        if parked.len() >= self.capacity {
            return Some(report);
        }
        parked.push_back((now + PARKED_FOR, report, received_here));
        None
    }

    pub(super) fn unpark(&self, now: Millis) -> Vec<(Report, bool)> {
        let parked = &mut self.outbox.lock().parked;
        let due = parked.partition_point(|(until, ..)| *until <= now);
        parked.drain(..due).map(|(_, report, received_here)| (report, received_here)).collect()
    }
}

impl Engine {
    /// Drops the claims that another replica's word has settled meanwhile.
    pub fn keep_awaited(&self, claims: &mut Vec<Pending>) {
        claims
            .retain(|Pending { claim, .. }| self.cells[self.shard_of(claim.memo.key.id)].state.lock().0.awaits(claim));
    }

    /// Has a share for the scope of each claim whose app has limits of its own.
    pub fn standing(&self, claims: &[Pending], wall: Millis) -> Standing {
        let mut gate = self.gate_at(wall);
        for ticket in claims.iter().filter_map(|pending| pending.claim.ticket.as_ref()) {
            gate.book.apps.entry(ticket.scope.clone()).or_default();
        }
        Standing { day: gate.book.day, shares: gate.shares(), unbudgeted: gate.book.unbudgeted }
    }

    /// `skew` is how many milliseconds the ledger's clock is ahead of `wall`.
    pub fn follow_ledger_clock(&self, skew: i64, wall: Millis) {
        self.gate.lock().follow_clock(skew, wall);
    }

    pub fn set_peers(&self, day: Day, scopes: Vec<(Option<Name>, Peers)>, unbudgeted: Money) {
        let mut gate = self.gate.lock();
        scopes.into_iter().for_each(|(scope, peers)| gate.set_peers(scope, day, peers));
        self.fleet.unbudgeted_elsewhere.store(unbudgeted.0, Relaxed);
    }

    pub fn settle(&self, answers: Vec<(Pending, Answer)>, wall: Millis) {
        self.step(wall, |step| {
            let now = step.now;
            for (Pending { mut claim, _waiter }, answer) in answers {
                step.in_shard_of(claim.memo.key.id, |shard, policy, out| {
                    let Some(verdict) = claim.memo.fate.verdict().filter(|_| shard.awaits(&claim)).cloned() else {
                        return;
                    };
                    let conclude = |ticket, refusal| self.gate_at(wall).conclude(ticket, refusal);
                    let settlement = match (answer, claim.ticket.take()) {
                        (Answer::Theirs(memo), _) => Settlement::Theirs(memo),
                        (_, None) => Settlement::Ours(verdict),
                        (Answer::Stands, Some(ticket)) => Settlement::Ours(conclude(ticket, None)),
                        (Answer::Refused(cause), Some(ticket)) => Settlement::Ours(conclude(ticket, Some(cause))),
                    };
                    shard.settle(claim, settlement, policy, now, out);
                });
            }
        });
    }

    /// Skips the records that have waited too long for the ledger, or with `all` every one that waits.
    pub fn give_up_claims(&self, all: bool, wall: Millis) {
        let now = self.clock.lock().advance(wall);
        let overdue = {
            let claims = &mut self.fleet.outbox.lock().claims;
            let (overdue, waiting): (VecDeque<_>, _) =
                claims.drain(..).partition(|pending| all || pending.claim.give_up <= now);
            *claims = waiting;
            overdue
        };
        self.settle(
            overdue.into_iter().map(|pending| (pending, Answer::Refused(Cause::LedgerUnavailable))).collect(),
            wall,
        );
    }

    /// Takes in what another replica has said.
    pub fn hear(&self, notes: Vec<Note>, wall: Millis) {
        self.step(wall, |step| {
            let now = step.now;
            for note in notes {
                match note {
                    Note::Part(part) => {
                        step.in_shard_of(part.key.id, |shard, policy, out| shard.take_part(*part, policy, now, out))
                    }
                    Note::Memo(memo) => {
                        step.in_shard_of(memo.key.id, |shard, policy, out| shard.take_memo(memo, policy, now, out))
                    }
                    Note::Report(report) => step.file(report, false, true),
                    Note::Conversation { id, state } => self.gate_at(wall).merge_conversation(id, state),
                }
            }
        });
        self.relieve(&self.policy(), 0, wall);
    }

    /// What other replicas may have missed of the last `span` milliseconds.
    pub fn retell(&self, span: Millis) -> Vec<Note> {
        let (policy, since, mut notes) = (self.policy(), self.clock.lock().now().saturating_sub(span), Vec::new());
        self.cells.iter().for_each(|cell| cell.state.lock().0.retell(&policy, since, &mut notes));
        notes.extend(self.fleet.unshared.lock().iter().cloned().map(Note::Report));
        notes
    }

    /// The other replicas have heard the reports that came more than `age` milliseconds ago.
    pub fn forget_shared_reports(&self, age: Millis, wall: Millis) {
        self.step(wall, |step| self.fleet.unshared.lock().forget_before(step.now.saturating_sub(age)));
    }
}
