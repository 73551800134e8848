//! One step of the engine, and the carrying out of its effects.

use std::sync::Arc;

use parking_lot::{MutexGuard, RwLock};

use super::Count;
use super::state::State;
use crate::record::{Filed, Key, Output, Policy, Shard};
use crate::sampling::account::RecordId;
use crate::sampling::gate::Gate;
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report, Subject};
use crate::time::Moment;

/// Roughly an entry that waits for storage.
const ENTRY_BYTES: usize = 400;

/// What the handles share. Only this can begin a step, and a step sees only the state, so none begins inside another.
pub(super) struct Core {
    /// Held for reading by each step, so that a commit never has half of one.
    turn: RwLock<()>,
    state: State,
}

pub(super) struct Step<'a> {
    pub state: &'a State,
    pub policy: Arc<Policy>,
    pub now: Moment,
    pub out: Output,
    /// Bytes that storage has yet to take.
    pub unstored: usize,
}

impl std::ops::Deref for Core {
    type Target = State;
    fn deref(&self) -> &State {
        &self.state
    }
}

impl Core {
    pub fn new(state: State) -> Arc<Self> {
        Arc::new(Self { turn: RwLock::new(()), state })
    }

    pub fn step<T>(&self, read: Moment, work: impl FnOnce(&mut Step<'_>) -> T) -> T {
        let (_turn, state) = (self.turn.read(), &self.state);
        let out = Output { notes: state.tray_for_notes(), ..Output::default() };
        let mut step = Step { state, policy: state.policy(), now: state.moment(read), out, unstored: 0 };
        let result = work(&mut step);
        step.carry_out();
        result
    }

    /// No step runs meanwhile.
    pub fn pause<T>(&self, work: impl FnOnce(&State) -> T) -> T {
        let _turn = self.turn.write();
        work(&self.state)
    }
}

impl<'a> Step<'a> {
    pub fn in_shard<T>(&mut self, place: usize, work: impl FnOnce(&mut Shard, &Policy, &mut Output) -> T) -> T {
        let cell = &self.state.cells[place];
        let shard = &mut *cell.shard.lock();
        let entries = shard.entries().len();
        let result = work(shard, &self.policy, &mut self.out);
        self.unstored += (shard.entries().len() - entries) * ENTRY_BYTES;
        cell.publish(shard);
        result
    }

    pub fn in_shard_of<T>(&mut self, id: RecordId, work: impl FnOnce(&mut Shard, &Policy, &mut Output) -> T) -> T {
        self.in_shard(self.state.place_of(self.state.order_of(id)), work)
    }

    pub fn gate(&self) -> MutexGuard<'a, Gate> {
        self.state.gate_at(self.now)
    }

    /// Matches a report with its record, and hands it back if that is unknown.
    pub fn try_to_file(&mut self, report: Report, received_here: bool) -> Option<Report> {
        let id = report.record.unwrap_or(RecordId([0; 16]));
        self.in_shard_of(id, |shard, policy, out| shard.file(report, received_here, policy, out))
    }

    pub fn file(&mut self, report: Report, received_here: bool) {
        let unknown = self.try_to_file(report, received_here).and_then(|report| self.park(report, received_here));
        self.out.filed.extend(unknown.map(|report| Filed::unmatched(report, received_here)));
    }

    /// A cost that names only a trace with several records goes to the oldest chosen one that lacks it.
    fn readdress(&mut self, report: Report) -> Report {
        let (Some(trace), &Content::Cost { source, .. }) = (report.record, &report.content) else { return report };
        let chosen = self.in_shard_of(trace, |shard, _, _| shard.chosen_in(trace, report.tenant));
        if chosen.is_empty() {
            return report;
        }
        let gate = self.gate();
        let account = |key: &Key| gate.book.account(&key.id.of_tenant(key.tenant));
        let has_begun = |key: &&Key| account(key).is_some_and(|account| account.has_evaluation_of(source));
        let lacks = |key: &&Key| account(key).is_none_or(|account| account.reported() == Money::ZERO);
        let payee = chosen.iter().find(has_begun).or_else(|| chosen.iter().find(lacks)).or(chosen.last());
        Report { record: payee.map(|key| key.id), ..report }
    }

    fn carry_out(mut self) {
        let (state, now) = (self.state, self.now);
        for key in std::mem::take(&mut self.out.wanted) {
            self.look_again(key);
        }
        while !self.out.errands.is_empty() {
            for errand in std::mem::take(&mut self.out.errands) {
                self.in_shard_of(errand.addressee(), |shard, policy, out| {
                    shard.take_errand(errand, policy, now.steady, out)
                });
            }
        }
        for report in std::mem::take(&mut self.out.reports).into_iter().filter(|_| state.offline.is_none()) {
            let report = self.readdress(report);
            self.share(&report);
            self.file(report, true);
        }
        if !self.out.late.is_empty() {
            self.note_second_looks();
        }
        self.keep_scores();
        self.tell();
        let Output { mut items, filed, rulings, outside, .. } = self.out;
        if !outside.is_empty() {
            let tallies = &mut *state.stats.decided.lock();
            outside.iter().for_each(|fate| tallies.outside.count(fate));
        }
        for Filed { report, subject, ours, received_here } in filed {
            let is_stray = subject == Subject::Other && report.record.is_some_and(|id| state.find(id).is_none());
            let fresh = state.gate_at(now).report(report, subject, ours);
            let counted = if fresh { Count::CostCounted } else { Count::CostRepeated };
            state.stats.count(counted, u64::from(received_here));
            state.stats.count(Count::CostForUnknown, u64::from(ours && fresh && is_stray));
        }
        if !rulings.is_empty() {
            if !state.stats.decided.lock().course.covers(now.wall) {
                state.follow_course(&state.gate_at(now), now.wall);
            }
            state.stats.decided(&rulings, now.wall);
            if let Some(offline) = &state.offline {
                offline.rulings.lock().extend(rulings.into_iter().map(|ruling| (now.wall, ruling)));
            }
        }
        let commit = state.disk.as_ref().map(|disk| disk.add(self.unstored)).unwrap_or_default();
        while let Some(&(place, _)) = items.first() {
            let own = items.extract_if(.., |(other, _)| *other == place).map(|(_, item)| item);
            state.queues[place].push(own, commit, || state.lag(place));
        }
    }
}
