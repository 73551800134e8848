//! The engine as a fleet's ledger sees it: claims to settle, figures to state, and notes to and from other replicas.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::Notify;

use super::Historian;
use super::fleet::{Fleet, Pending};
use super::step::Core;
use crate::memory::Bulk;
use crate::name::Name;
use crate::record::Policy;
use crate::record::fleet::{Note, Settlement};
use crate::record::memo::Memo;
use crate::sampling::money::Money;
use crate::sampling::pacing::Peers;
use crate::sampling::shape::Hour;
use crate::sampling::sharing::{Contribution, Past, Reach};
use crate::sampling::today::Today;
use crate::sampling::usage::Spend;
use crate::sampling::verdict::Cause;
use crate::time::{Day, Millis, Moment, Wall};

#[derive(Clone)]
pub struct Member {
    pub(super) core: Arc<Core>,
    pub(super) fleet: Arc<Fleet>,
}

pub enum Answer {
    /// Nothing refuses it, and no other replica has decided.
    Stands,
    Refused(Cause),
    Theirs(Memo),
}

/// This replica's figures, for one call to the ledger.
pub struct Statement {
    pub today: Today,
    pub contributions: Vec<Contribution>,
    pub has_every_app: bool,
    pub unbudgeted: Money,
}

impl Member {
    /// This process's name on the ledger, which storage keeps.
    pub fn replica(&self) -> u64 {
        self.core.replica
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.core.policy()
    }

    pub fn historian(&self) -> Historian {
        Historian(self.core.clone())
    }

    /// Rung when a caller is waiting for an answer.
    pub fn urgent(&self) -> &Notify {
        &self.fleet.urgent
    }

    pub fn is_up(&self) -> bool {
        self.fleet.is_up.load(Relaxed)
    }

    pub fn set_contact(&self, is_up: bool, has_heard_all: bool) {
        self.fleet.is_up.store(is_up, Relaxed);
        self.fleet.has_heard_all.store(has_heard_all, Relaxed);
    }

    /// What is unsafe about the ledger's own settings.
    pub fn set_warning(&self, warning: Option<String>) {
        *self.fleet.warning.lock() = warning;
    }

    pub fn has_claims(&self) -> bool {
        !self.fleet.outbox.lock().claims.is_empty()
    }

    pub fn has_parked_reports(&self) -> bool {
        !self.fleet.outbox.lock().parked.is_empty()
    }

    /// The oldest claims, no two for one record, without those that another replica's word has settled meanwhile.
    pub fn take_claims(&self, at_most: usize) -> Vec<Pending> {
        let mut taken = {
            let (claims, mut records) = (&mut self.fleet.outbox.lock().claims, HashSet::new());
            let distinct = claims.iter().take(at_most).take_while(|pending| records.insert(pending.claim.memo.key.id));
            Vec::from_iter(claims.drain(..distinct.count()))
        };
        taken.retain(|Pending { claim, .. }| self.core.shard_of(claim.memo.key.id).awaits(claim));
        taken
    }

    pub fn return_claims(&self, claims: Vec<Pending>) {
        let mut outbox = self.fleet.outbox.lock();
        claims.into_iter().rev().for_each(|pending| outbox.claims.push_front(pending));
    }

    /// With whether any were dropped since the last call.
    pub fn take_notes(&self) -> (Vec<Note>, bool) {
        let mut outbox = self.fleet.outbox.lock();
        let (notes, overflowed) = (std::mem::take(&mut outbox.notes), std::mem::take(&mut outbox.overflowed));
        drop(outbox);
        (Note::without_outdated(notes), overflowed)
    }

    /// Puts notes that could not be told ahead of those made since.
    pub fn return_notes(&self, notes: Vec<Note>) {
        if !notes.is_empty() {
            let newer = std::mem::replace(&mut self.fleet.outbox.lock().notes, notes);
            self.fleet.tell(newer);
        }
    }

    /// Has a contribution for the app of each claim, or for every app if `wants_every_app`, given the day and
    /// this replica's overrun.
    pub fn statement(
        &self,
        claims: &[Pending],
        wants_every_app: impl Fn(Day, Money) -> bool,
        now: Moment,
    ) -> Statement {
        let claimed =
            BTreeSet::from_iter(claims.iter().flat_map(|pending| &pending.claim.ticket).map(|ticket| &ticket.scope));
        let mut gate = self.core.gate_at(self.core.moment(now));
        claimed.iter().for_each(|app| _ = gate.book.apps.entry(Name::clone(app)).or_default());
        let today = *gate.book.spending.today();
        let has_every_app = wants_every_app(today.day, gate.book.spending.line(today.day, None).own.overrun);
        let contributions = gate.contributions(|app| has_every_app || claimed.contains(app));
        Statement { today, contributions, has_every_app, unbudgeted: gate.book.unbudgeted }
    }

    pub fn follow_ledger_clock(&self, ledger: Wall, ours: Wall) {
        self.core.gate.lock().follow_clock(ledger.0 as i64 - ours.0 as i64);
    }

    /// The other replicas' spend and demand in each scope, as they were `heard` by the ledger's clock.
    pub fn set_peers(
        &self,
        (day, hour): (Day, Hour),
        scopes: Vec<(Option<Name>, Spend, Peers)>,
        unbudgeted: Money,
        heard: Wall,
    ) {
        let mut gate = self.core.gate.lock();
        for (scope, spend, peers) in scopes {
            gate.hear_spend(scope.as_ref(), day, spend, heard);
            if day == gate.book.day() {
                gate.set_peers(scope.as_ref(), hour, peers);
            }
        }
        self.fleet.unbudgeted_elsewhere.store(unbudgeted.0, Relaxed);
    }

    pub fn today(&self, now: Moment) -> Today {
        *self.core.gate_at(self.core.moment(now)).book.spending.today()
    }

    pub fn reach(&self, whole: bool) -> Reach {
        self.core.gate.lock().reach(whole)
    }

    pub fn take_past(&self, theirs: Past, reach: &Reach) {
        self.core.gate.lock().take_past(theirs, reach);
    }

    pub fn past(&self, reach: &Reach) -> Past {
        self.core.gate.lock().past(reach)
    }

    pub fn own_spend(&self, day: Day) -> Vec<(Option<Name>, Spend)> {
        self.core.gate.lock().own_spend(day)
    }

    pub fn hear_spend(&self, day: Day, others: Vec<(Option<Name>, Spend)>, heard: Wall) {
        let mut gate = self.core.gate.lock();
        others.into_iter().for_each(|(scope, spend)| gate.hear_spend(scope.as_ref(), day, spend, heard));
    }

    pub fn settle(&self, answers: Vec<(Pending, Answer)>, now: Moment) {
        self.core.step(now, |step| {
            let (state, now) = (step.state, step.now);
            for (pending, answer) in answers {
                let mut claim = pending.claim;
                step.in_shard_of(claim.memo.key.id, |shard, policy, out| {
                    let Some(verdict) = claim.memo.fate.verdict().filter(|_| shard.awaits(&claim)).cloned() else {
                        return;
                    };
                    let conclude = |ticket, refusal| state.gate_at(now).conclude(ticket, refusal);
                    let settlement = match (answer, claim.ticket.take()) {
                        (Answer::Theirs(memo), _) => Settlement::Theirs(memo),
                        (_, None) => Settlement::Ours(verdict),
                        (Answer::Stands, Some(ticket)) => Settlement::Ours(conclude(ticket, None)),
                        (Answer::Refused(cause), Some(ticket)) => Settlement::Ours(conclude(ticket, Some(cause))),
                    };
                    shard.settle(claim, settlement, policy, now.steady, out);
                });
            }
        });
    }

    /// Skips the records that have waited too long for the ledger, or with `all` every one that waits.
    pub fn give_up_claims(&self, all: bool, now: Moment) {
        let steady = self.core.moment(now).steady;
        let overdue = {
            let claims = &mut self.fleet.outbox.lock().claims;
            let (overdue, waiting): (VecDeque<_>, _) =
                claims.drain(..).partition(|pending| all || pending.claim.give_up <= steady);
            *claims = waiting;
            overdue
        };
        let refused = |pending| (pending, Answer::Refused(Cause::LedgerUnavailable));
        self.settle(overdue.into_iter().map(refused).collect(), now);
    }

    /// Takes in what another replica has said.
    pub fn hear(&self, notes: Vec<Note>, now: Moment) {
        self.core.step(now, |step| {
            let (now, mut gate) = (step.now.steady, step.gate());
            let today = gate.book.day();
            let fates =
                notes.iter().filter_map(|note| if let Note::Memo(memo) = note { Some(&memo.fate) } else { None });
            let decided = fates
                .filter(|fate| fate.verdict().is_some_and(|verdict| verdict.needs_limits() && verdict.day == today));
            BTreeSet::from_iter(decided.map(|fate| fate.app.as_ref()))
                .into_iter()
                .for_each(|app| gate.hear_of_app(app));
            drop(gate);
            for note in notes {
                match note {
                    Note::Part(part) => {
                        step.in_shard_of(part.key.id, |shard, policy, out| shard.take_part(*part, policy, now, out))
                    }
                    Note::Late(part) => step
                        .in_shard_of(part.key.id, |shard, policy, out| shard.take_late_part(*part, policy, now, out)),
                    Note::Memo(memo) => {
                        step.in_shard_of(memo.key.id, |shard, policy, out| shard.take_memo(memo, policy, now, out))
                    }
                    Note::Report(report) => step.file(report, false),
                    Note::Conversation { id, state } => step.gate().merge_conversation(id, state),
                }
            }
        });
        self.core.relieve(&self.policy(), Bulk::default(), now);
    }

    /// What other replicas may have missed of the last `span` milliseconds.
    pub fn retell(&self, span: Millis, now: Moment) -> Vec<Note> {
        let (policy, since, mut notes) = (self.policy(), self.core.moment(now).steady - span, Vec::new());
        self.core.cells.iter().for_each(|cell| cell.shard.lock().retell(&policy, since, &mut notes));
        notes.extend(self.fleet.untold.lock().iter().cloned().map(Note::Report));
        notes
    }

    /// The other replicas have heard the reports that came more than `age` milliseconds ago.
    pub fn forget_told_reports(&self, age: Millis, now: Moment) {
        self.core.step(now, |step| self.fleet.untold.lock().forget_before(step.now.steady - age));
    }
}
