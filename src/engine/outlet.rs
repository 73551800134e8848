//! The engine as one exporter's courier sees it.

use std::sync::Arc;

use super::Count;
use super::step::Core;
use crate::memory::{Lease, Shares};
use crate::route::queue::{Loss, Queue, Queued};
use crate::time::Moment;

#[derive(Clone)]
pub struct Outlet {
    pub(super) core: Arc<Core>,
    pub(super) place: usize,
}

impl Outlet {
    pub fn queue(&self) -> &Queue {
        &self.core.queues[self.place]
    }

    pub fn shares(&self) -> Shares {
        self.core.shares
    }

    /// Counts the memory of a request that is being sent.
    pub fn lease(&self, bytes: usize) -> Lease {
        self.core.meters.in_flight.lease(bytes)
    }

    /// How many spans senders have been refused for lack of room.
    pub fn refusals(&self) -> u64 {
        self.core.stats.get(Count::SpansRefusedFull)
    }

    /// Whether this queue stands in senders' way, or soon will. Once they have been refused, it aims lower.
    pub fn is_short_of_room(&self, were_senders_refused: bool) -> bool {
        !self.queue().throttles
            && self.core.is_fuller_than(if were_senders_refused { 0.5 } else { 0.75 }, &self.core.policy())
    }

    /// `taken` says, for each item of the batch, whether the backend has it.
    pub fn finish(&self, batch: &[Queued], taken: &[bool], lost: [u64; Loss::ALL.len()], now: Moment) {
        self.core.step(now, |step| {
            if batch.iter().any(|queued| queued.item.record.is_some()) {
                let mut gate = step.gate();
                for (queued, taken) in batch.iter().zip(taken) {
                    queued.item.record.into_iter().for_each(|record| gate.delivered(record, *taken));
                }
            }
            self.queue().finish(batch.iter().map(|queued| queued.id).collect(), lost);
        });
    }
}
