//! One step of the engine, and the carrying out of its effects.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{MutexGuard, RwLockReadGuard};

use super::{Count, Engine};
use crate::logging::warn_seldom;
use crate::record::{Filed, Key, Output, Policy, Shard};
use crate::sampling::account::RecordId;
use crate::sampling::gate::Gate;
use crate::sampling::report::{Content, Report};
use crate::time::Millis;

pub(super) struct Step<'a> {
    pub engine: &'a Engine,
    pub policy: Arc<Policy>,
    /// For waits. It never goes back.
    pub now: Millis,
    /// For the day.
    pub wall: Millis,
    pub out: Output,
    _turn: RwLockReadGuard<'a, ()>,
}

impl Engine {
    pub(super) fn step<T>(&self, wall: Millis, work: impl FnOnce(&mut Step<'_>) -> T) -> T {
        let _turn = self.turn.read();
        let now = if self.offline.is_some() { wall } else { self.clock.lock().advance(wall) };
        let mut step = Step { engine: self, policy: self.policy(), now, wall, out: Output::default(), _turn };
        let result = work(&mut step);
        step.carry_out();
        result
    }

    pub(super) fn shard_of(&self, id: RecordId) -> usize {
        Key::shard(Key::hash(id), self.cells.len())
    }

    pub(super) fn gate_at(&self, wall: Millis) -> MutexGuard<'_, Gate> {
        let mut gate = self.gate.lock();
        gate.advance(wall);
        gate
    }

    /// Takes a cost or a score that was posted.
    pub fn report(&self, report: Report, wall: Millis) {
        self.step(wall, |step| step.out.reports.push(report));
    }
}

impl Step<'_> {
    /// A shard's changes are logged under its lock, so the journal has them in their true order.
    pub fn in_shard<T>(&mut self, place: usize, work: impl FnOnce(&mut Shard, &Policy, &mut Output) -> T) -> T {
        let cell = &self.engine.cells[place];
        let (shard, log) = &mut *cell.state.lock();
        std::mem::swap(log, &mut self.out.log);
        let result = work(shard, &self.policy, &mut self.out);
        std::mem::swap(log, &mut self.out.log);
        cell.open_records.store(shard.open_records(), Relaxed);
        cell.open_bytes.store(shard.open_bytes(), Relaxed);
        cell.remembered_bytes.store(shard.remembered_bytes(), Relaxed);
        result
    }

    pub fn in_shard_of<T>(&mut self, id: RecordId, work: impl FnOnce(&mut Shard, &Policy, &mut Output) -> T) -> T {
        self.in_shard(self.engine.shard_of(id), work)
    }

    /// In a fleet, a report on an unknown record waits a moment for word of it, if `may_wait`.
    pub fn file(&mut self, report: Report, received_here: bool, may_wait: bool) {
        let id = report.record.unwrap_or(RecordId([0; 16]));
        let mut unknown = self.in_shard_of(id, |shard, policy, out| shard.file(report, received_here, policy, out));
        if may_wait && self.policy.in_fleet() {
            unknown = unknown.and_then(|report| self.engine.fleet.park(report, received_here, self.now));
        }
        self.out.filed.extend(unknown.map(|report| Filed::unmatched(report, received_here)));
    }

    fn carry_out(mut self) {
        let (engine, now) = (self.engine, self.now);
        while !self.out.notices.is_empty() {
            for notice in std::mem::take(&mut self.out.notices) {
                self.in_shard_of(notice.addressee(), |shard, policy, out| shard.take_notice(notice, policy, now, out));
            }
        }
        for report in std::mem::take(&mut self.out.reports).into_iter().filter(|_| engine.offline.is_none()) {
            if self.policy.in_fleet() {
                self.out.notes.push(engine.fleet.share(&report, now));
            }
            self.file(report, true, true);
        }
        let Output { mut items, notes, bad_reports, filed, decisions, .. } = self.out;
        for fault in bad_reports.into_iter().filter(|_| engine.offline.is_none()) {
            warn_seldom!("a cost on an evaluation span is not counted: {fault}");
            engine.count(Count::CostInvalid, 1);
        }
        for Filed { report, subject, ours, received_here } in filed {
            let is_cost = matches!(report.content, Content::Cost { .. });
            let fresh = engine.gate_at(self.wall).report(report, subject, ours);
            engine.count(
                if fresh { Count::CostCounted } else { Count::CostRepeated },
                u64::from(is_cost && received_here),
            );
        }
        engine.fleet.tell(notes);
        if !decisions.is_empty() {
            engine.stats.decided(&decisions, self.wall);
            if let Some(offline) = &engine.offline {
                offline.decisions.lock().extend(decisions.into_iter().map(|decision| (now, decision)));
            }
        }
        while let Some(&(place, _)) = items.first() {
            let own = items.extract_if(.., |(other, _)| *other == place).map(|(_, item)| item);
            engine.queues[place].push(own, engine.commits.next());
        }
    }
}
