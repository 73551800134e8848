//! What a step does differently in a fleet: claims wait for the ledger, and notes and reports are passed on.
//!
//! The rest of the engine calls these whether it is in one or not. The ledger's own side is in `member`.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::state::State;
use super::step::Step;
use super::untold::Untold;
use crate::memory::Shares;
use crate::record::fleet::{Claim, Note};
use crate::record::{Closable, Closed, Filed, Policy, Shard};
use crate::sampling::gate::Ticket;
use crate::sampling::report::Report;
use crate::sampling::verdict::Verdict;
use crate::time::{Millis, SECOND, Steady};
use crate::tray::Tray;

/// How long a report waits to hear of its record from another replica.
const PARKED_FOR: Millis = 2 * SECOND;
/// Roughly a note, a claim or a parked report. Each kind may take a twentieth of the memory.
const ENTRY_BYTES: usize = 300;

#[derive(Default)]
pub(super) struct Fleet {
    capacity: usize,
    /// Rung when a caller is waiting for an answer.
    pub urgent: Notify,
    pub is_up: AtomicBool,
    pub warning: Mutex<Option<String>>,
    /// Whether this replica has heard all that the others have said.
    pub has_heard_all: AtomicBool,
    pub unbudgeted_elsewhere: AtomicU64,
    pub outbox: Mutex<Outbox>,
    pub untold: Mutex<Untold>,
}

#[derive(Default)]
pub(super) struct Outbox {
    pub claims: VecDeque<Pending>,
    pub notes: Vec<Note>,
    /// Notes were dropped, so all that can be told again should be.
    pub overflowed: bool,
    pub parked: VecDeque<(Steady, Report, bool)>,
}

pub struct Pending {
    pub claim: Claim,
    /// Dropping it wakes the caller.
    _waiter: Option<oneshot::Sender<()>>,
}

impl Fleet {
    pub fn new(shares: Shares) -> Self {
        Self { capacity: shares.usable / 20 / ENTRY_BYTES, ..Self::default() }
    }

    pub fn is_crowded(&self) -> bool {
        self.outbox.lock().claims.len() >= self.capacity
    }

    /// Leaves a closed record to the ledger, unless its verdict is final here: then that is handed back.
    pub fn claim(
        &self,
        shard: &mut Shard,
        closed: Closed,
        (verdict, ticket): (Verdict, Option<Ticket>),
        policy: &Policy,
        now: Steady,
    ) -> Option<Verdict> {
        if ticket.is_none() && !(verdict.needs_limits() && shard.may_be_chosen_elsewhere(closed)) {
            return Some(verdict);
        }
        let claim = shard.claim(closed, verdict, ticket, policy, now);
        self.outbox.lock().claims.push_back(Pending { claim, _waiter: None });
        None
    }

    /// For a caller, who should ask again when the receiver ends.
    pub fn claim_at_once(&self, claim: Claim) -> oneshot::Receiver<()> {
        let (waiter, waiting) = oneshot::channel();
        self.outbox.lock().claims.push_back(Pending { claim, _waiter: Some(waiter) });
        self.urgent.notify_one();
        waiting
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
}

impl State {
    pub fn tray_for_notes(&self) -> Tray<Note> {
        self.fleet.as_ref().map_or_else(Tray::default, |_| Tray::on())
    }

    pub fn has_heard_all(&self) -> bool {
        self.fleet.as_ref().is_none_or(|fleet| fleet.has_heard_all.load(Relaxed))
    }

    /// Visits each record that could be closed early, with whether spans here wait for another replica to decide it.
    /// Those may be context spans, which lie in another shard.
    pub fn census(&self, mut visit: impl FnMut(Closable<'_>, bool)) {
        let mut awaited = HashSet::new();
        for cell in self.cells.iter().filter(|_| self.fleet.is_some()) {
            awaited.extend(cell.shard.lock().awaited_by_contexts());
        }
        for cell in &self.cells {
            for record in cell.shard.lock().census() {
                let waits = record.defers && (record.holds_payload || awaited.contains(&record.key.id));
                visit(record, waits);
            }
        }
    }
}

impl Step<'_> {
    /// Passes on a report that came here.
    pub fn share(&mut self, report: &Report) {
        let Some(fleet) = &self.state.fleet else { return };
        let mut untold = fleet.untold.lock();
        untold.add(report.clone(), self.now.steady);
        untold.keep_latest(fleet.capacity);
        self.out.notes.add(|| Note::Report(report.clone()));
    }

    /// A report on an unknown record waits a moment for word of it. It is handed back if it cannot.
    pub fn park(&self, report: Report, received_here: bool) -> Option<Report> {
        let Some(fleet) = &self.state.fleet else { return Some(report) };
        let parked = &mut fleet.outbox.lock().parked;
        if parked.len() >= fleet.capacity {
            return Some(report);
        }
        parked.push_back((self.now.steady + PARKED_FOR, report, received_here));
        None
    }

    pub fn file_parked_reports(&mut self) {
        let Some(fleet) = &self.state.fleet else { return };
        let due = {
            let parked = &mut fleet.outbox.lock().parked;
            Vec::from_iter(parked.drain(..parked.partition_point(|(until, ..)| *until <= self.now.steady)))
        };
        for (_, report, received_here) in due {
            let Some(report) = self.try_to_file(report, received_here) else { continue };
            // A record that was chosen before this replica started is in the history, and in another's books.
            let is_booked = report.record.is_some_and(|id| self.state.quality.lock().knows(id));
            self.out.filed.push(Filed { ours: received_here && !is_booked, ..Filed::unmatched(report, received_here) });
        }
    }

    pub fn tell(&mut self) {
        self.state.fleet.iter().for_each(|fleet| fleet.tell(self.out.notes.take()));
    }
}
