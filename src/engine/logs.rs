//! Takes in a logs request: GenAI events join their records, and the rest passes through.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::step::{Core, Step};
use super::{Count, NotTaken};
use crate::memory::Bulk;
use crate::otlp::had::HadBy;
use crate::otlp::logs::{ScannedLogs, scan_logs};
use crate::otlp::origin::{Forwarded, Origin};
use crate::record::{Arrival, Key, Policy};
use crate::sampling::account::RecordId;
use crate::time::Moment;

/// At worst an event opens a record of its own.
const EVENT_BYTES: usize = 500;

impl Core {
    pub fn take_logs(
        &self,
        request: &[u8],
        headers: &Forwarded,
        handed_over: Option<HadBy>,
        policy: &Arc<Policy>,
        now: Moment,
    ) -> Result<(), NotTaken> {
        let routes = &policy.routes;
        let mut scanned = if routes.sorts_logs { scan_logs(request, headers) } else { ScannedLogs::default() };
        scanned.events.iter_mut().for_each(|event| event.had = event.had.max(handed_over.unwrap_or_default()));
        let index = scanned.events.len() * EVENT_BYTES + Origin::memory_of(&scanned.origins);
        let cost = Bulk { index, payload: request.len() };
        self.check(cost)?;
        self.relieve(policy, cost, now);
        let _admitted = self.admit(cost, policy)?;
        self.step(now, |step| {
            step.policy = policy.clone();
            step.unstored += request.len();
            // Of stored traffic, only records are wanted; and a replica that hands events over has passed them on.
            if self.offline.is_none() && handed_over.is_none() {
                routes.logs(request, &scanned.rest, headers, &mut step.out.items);
            }
            if routes.holds_logs {
                step.take_log_events(&scanned, Key::tenant_of(headers));
            }
        });
        self.stats.count(Count::LogEventsInvalid, scanned.malformed);
        Ok(())
    }
}

impl Step<'_> {
    fn take_log_events(&mut self, scanned: &ScannedLogs<'_>, tenant: u32) {
        let (state, now) = (self.state, self.now.steady);
        let origins = &state.origins.lock().keep(&scanned.origins)[..];
        let mut events = Vec::from_iter(&scanned.events);
        events.sort_by_key(|event| event.trace);
        for events in events.chunk_by(|a, b| a.trace == b.trace) {
            let (trace, serial) = (Key { id: RecordId(events[0].trace), tenant }, state.arrivals.fetch_add(1, Relaxed));
            self.in_shard_of(trace.id, |shard, policy, out| {
                shard.take_logs(trace, events, &Arrival { policy, origins, lender: None, now, serial }, out);
            });
        }
    }
}
