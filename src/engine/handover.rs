//! The engine as a handover sees it. The caller stops the timers and the ledger's rounds first, so that no record is
//! decided here while its spans are on their way to another replica.

use super::member::Member;
use crate::record::Holder;
use crate::route::held::Held;
use crate::time::Moment;

pub type Undecided = (Holder, Held);

impl Member {
    pub fn undecided(&self, shard: usize) -> Vec<Undecided> {
        self.core.cells[shard].shard.lock().undecided().map(|(holder, held)| (holder, held.clone())).collect()
    }

    pub fn undecided_spans(&self) -> usize {
        self.core.cells.iter().map(|cell| cell.shard.lock().undecided().count()).sum()
    }

    pub fn handed_over(&self, shard: usize, spans: &[Undecided], now: Moment) {
        self.core.step(now, |step| {
            let now = step.now.steady;
            step.in_shard(shard, |shard, policy, out| {
                for run in spans.chunk_by(|a, b| a.0 == b.0) {
                    shard.handed_over(run[0].0, &run.iter().map(|(_, held)| held.id).collect(), policy, now, out);
                }
            });
        });
    }

    pub fn leave_running_records(&self, now: Moment) {
        for shard in 0..self.core.cells.len() {
            self.core
                .step(now, |step| step.in_shard(shard, |shard, policy, out| shard.leave_running_records(policy, out)));
        }
    }
}
