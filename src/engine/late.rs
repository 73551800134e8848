//! The engine's side of a second look: its verdict, its figures, and the room that kept records may have.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

use super::feedback::FeedbackOutcome;
use super::scoring::decided;
use super::state::State;
use super::status::{Counts, Reasons, reasons};
use super::step::{Core, Step};
use super::{Intake, Observer};
use crate::memory::Bulk;
use crate::record::{Key, Policy};
use crate::sampling::Counters;
use crate::time::{Moment, SECOND};

/// Going a little below the limit lets many requests pass before the next has to make room.
const LET_GO_BESIDES: usize = 64;

#[derive(Default)]
pub(super) struct LateTallies {
    pub second_looks: Counters,
    pub feedback: [u64; FeedbackOutcome::NAMES.len()],
    pub crowded_out: u64,
}

/// The status's `late`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LateStatus {
    pub keep_skipped_seconds: u64,
    pub kept: usize,
    /// Their payload, and what finds it.
    pub kept_bytes: usize,
    /// How far back the kept records reach.
    pub kept_horizon_seconds: u64,
    /// Records that were let go before their time, for lack of room.
    pub crowded_out: u64,
    /// Of second looks. The status's own are those of first decisions.
    pub decisions: Reasons,
    pub feedback: Counts,
}

impl Observer {
    pub(super) fn late(&self, now: Moment) -> LateStatus {
        let (mut kept, mut oldest, mut remembered) = (0, now.steady, u32::MAX);
        for shard in self.0.cells.iter().map(|cell| cell.shard.lock()) {
            kept += shard.kept_records();
            oldest = oldest.min(shard.kept_since().unwrap_or(oldest));
            remembered = remembered.min(shard.horizons(now.steady)[1]);
        }
        let (keep_skipped, tallies) = (self.0.policy().keep_skipped, self.0.stats.decided.lock());
        LateStatus {
            keep_skipped_seconds: keep_skipped / SECOND,
            kept,
            kept_bytes: self.0.kept_bulk().total(),
            // A record whose decision has been forgotten gets no second look.
            kept_horizon_seconds: (now.steady.since(oldest).min(keep_skipped) / SECOND).min(remembered.into()),
            crowded_out: tallies.late.crowded_out,
            decisions: reasons([&tallies.late.second_looks].into_iter()),
            feedback: FeedbackOutcome::NAMES.map(str::to_owned).into_iter().zip(tallies.late.feedback).collect(),
        }
    }
}

impl Step<'_> {
    pub fn look_again(&mut self, key: Key) {
        let (state, now) = (self.state, self.now);
        self.in_shard_of(key.id, |shard, policy, out| {
            let sampled = shard.second_look(key, policy, now.steady).map(|look| {
                let (app, mut gate) = (look.app, state.gate_at(now));
                let sampled = gate.sample_late(look);
                state.hold_to_limits(&mut gate, sampled, app, policy)
            });
            match (sampled, &state.fleet) {
                (Some((_, Some(ticket))), Some(fleet)) => {
                    drop(shard.claim_late(key, ticket, policy, now.steady).map(|claim| fleet.claim_at_once(claim)));
                }
                (sampled, _) => shard.decide_late(key, sampled.map(|(verdict, _)| verdict), policy, now.steady, out),
            }
        });
    }

    /// A record that is chosen late joins the history with no weight, so that its scores and costs find it.
    pub fn note_second_looks(&mut self) {
        let (state, wall, looks) = (self.state, self.now.wall, std::mem::take(&mut self.out.late));
        let chosen = looks.iter().filter(|look| look.fate.is_chosen());
        let chosen = Vec::from_iter(chosen.filter_map(|look| decided(look, &self.policy.no_app)));
        state.with_quality(|quality| quality.decided(&chosen, wall.0));
        let mut tallies = state.stats.decided.lock();
        looks.iter().filter_map(|look| look.fate.verdict()).for_each(|it| tallies.late.second_looks.add(it.reason, 1));
        tallies.list(&looks, wall);
        if let Some(offline) = &state.offline {
            offline.rulings.lock().extend(looks.into_iter().map(|look| (wall, look)));
        }
    }
}

impl State {
    /// In memory and on disk. A journal holds their index twice.
    fn weigh_kept(&self, bulk: Bulk) -> [usize; 2] {
        [self.memory_of(bulk), self.disk.as_ref().map_or(0, |_| bulk.payload + 2 * bulk.index)]
    }

    /// In memory and on disk. It is none by the time that anything else is short of room.
    fn room_for_kept(&self, kept: Bulk, incoming: Bulk) -> [usize; 2] {
        let in_memory = self.memory_used().saturating_sub(self.memory_of(kept)) + self.memory_of(incoming);
        let on_disk = self.disk.as_ref().map_or(0, |disk| {
            let coming = incoming.payload + self.meters.unstored.total() + self.meters.admitted.total();
            let others = self.held().payload.saturating_sub(kept.payload) + incoming.payload;
            // Dead payload takes room until its file is gone, so a quarter of the disk is left free for that delay.
            let ebb = (disk.room() / 4 * 3).saturating_sub(disk.occupied() + coming) * 2;
            (disk.room() / 2).saturating_sub(others).min(ebb)
        });
        [(self.shares.usable / 8 * 5).saturating_sub(in_memory), on_disk]
    }
}

impl Core {
    /// Lets the oldest kept records go, before anything else has to make room.
    #[inline]
    pub fn give_way(&self, policy: &Policy, incoming: Bulk, now: Moment) {
        if policy.keep_skipped > 0 {
            self.let_kept_go(incoming, now);
        }
    }

    fn let_kept_go(&self, incoming: Bulk, now: Moment) {
        let passes =
            |kept, room: [usize; 2]| self.weigh_kept(kept).into_iter().zip(room).any(|(used, room)| used > room);
        if !passes(self.kept_bulk(), self.room_for_kept(self.kept_bulk(), incoming)) {
            return;
        }
        // Waiting for another thread is better than being refused before it is done.
        let _alone = self.giving_way.lock();
        let mut kept = self.kept_bulk();
        let room = self.room_for_kept(kept, incoming).map(|room| room - room / LET_GO_BESIDES);
        self.step(now, |step| {
            let oldest_of = |place: usize| Some(Reverse((self.cells[place].shard.lock().kept_since()?, place)));
            let (mut oldest, mut records) = (BinaryHeap::from_iter((0..self.cells.len()).filter_map(oldest_of)), 0);
            while passes(kept, room)
                && let Some(Reverse((_, place))) = oldest.pop()
            {
                let (Bulk { index, payload }, is_record) =
                    step.in_shard(place, |shard, _, out| shard.let_oldest_go(out));
                kept = Bulk { index: kept.index.saturating_sub(index), payload: kept.payload.saturating_sub(payload) };
                records += u64::from(is_record);
                oldest.extend(oldest_of(place));
            }
            self.stats.decided.lock().late.crowded_out += records;
        });
    }
}

impl Intake {
    /// Whether the memory has room for this many more bytes of a request that is being read.
    pub fn finds_memory(&self, bytes: usize, now: impl FnOnce() -> Moment) -> bool {
        let fits = || self.0.memory_used() + bytes <= self.0.shares.usable;
        fits() || {
            self.0.give_way(&self.policy(), Bulk::index(bytes), now());
            fits()
        }
    }
}
