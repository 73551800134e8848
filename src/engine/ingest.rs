//! Takes a request in whole, or not at all.

use std::sync::atomic::Ordering::Relaxed;

use super::step::Step;
use super::{Count, Engine};
use crate::config::Signal;
use crate::memory::{Lease, allocated};
use crate::otlp::origin::Forwarded;
use crate::otlp::scan::{Scanned, Span};
use crate::record::{Arrival, Key, Policy, read_reports};
use crate::sampling::account::RecordId;
use crate::time::Millis;

/// At worst a span opens a record and a context of its own.
const SPAN_BYTES: usize = 600;

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum NotTaken {
    #[error("evalsieve is full, because an exporter is behind or many records are open; send this again shortly")]
    Full,
    #[error("the request is too large for memory_limit_mib or storage.max_size_mib; send smaller batches")]
    TooLarge,
    #[error("evalsieve cannot write to its storage directory; send this again shortly")]
    Storage,
}

impl Engine {
    /// `policy` is the one whose keys the request was scanned with.
    pub fn ingest(&self, scanned: &Scanned<'_>, policy: &std::sync::Arc<Policy>, wall: Millis) -> Result<(), NotTaken> {
        let spans = &scanned.spans;
        let payload: usize = spans.iter().map(|span| allocated(span.bytes.len())).sum();
        let cost = payload * policy.routes.copies + spans.len() * SPAN_BYTES;
        self.relieve(policy, cost, wall);
        let admitted = self.admit(cost, policy);
        let taken = self.step(wall, |step| {
            step.policy = policy.clone();
            match &admitted {
                Ok(_) => step.take(scanned),
                Err(refusal) if !step.take_reports_alone(spans) => return Err(*refusal),
                Err(_) => {}
            }
            Ok(())
        });
        let counts = match taken {
            Ok(()) => {
                self.count(Count::SpansInvalid, scanned.rejected);
                Count::SpansAccepted
            }
            Err(NotTaken::Full) => Count::SpansRefusedFull,
            Err(NotTaken::TooLarge) => Count::SpansRefusedTooLarge,
            Err(NotTaken::Storage) => Count::SpansRefusedStorage,
        };
        self.count(counts, spans.len() as u64);
        taken
    }

    /// Takes a metrics or logs request.
    pub fn pass_through(
        &self,
        signal: Signal,
        request: &[u8],
        headers: &Forwarded,
        wall: Millis,
    ) -> Result<(), NotTaken> {
        let policy = self.policy();
        let is_metrics = signal == Signal::Metrics;
        if !policy.routes.takes(signal) {
            if self.count(if is_metrics { Count::MetricsDropped } else { Count::LogsDropped }, 1) == 0 {
                let signal = signal.as_str();
                tracing::info!("{signal} are acknowledged and dropped: no exporter has `{signal}` in its `signals`");
            }
            return Ok(());
        }
        let _admitted = self.admit(allocated(request.len()), &policy)?;
        self.step(wall, |step| policy.routes.whole(signal, request, headers, &mut step.out.items));
        self.count(if is_metrics { Count::MetricsPassed } else { Count::LogsPassed }, 1);
        Ok(())
    }

    fn admit(&self, cost: usize, policy: &Policy) -> Result<Lease, NotTaken> {
        if cost > self.shares.largest_request {
            return Err(NotTaken::TooLarge);
        }
        if self.commits.fault().is_some() {
            return Err(NotTaken::Storage);
        }
        let lease = self.admitted.lease(cost);
        let others =
            self.open_claim(policy) + self.remembered_bytes() + self.queued_bytes() + self.admitted.total() - cost;
        // A request larger than the room that is ever free must still get in when there is little else.
        let fits = others + cost.min(self.shares.capacity / 2) <= self.shares.capacity;
        if fits { Ok(lease) } else { Err(NotTaken::Full) }
    }
}

impl Step<'_> {
    fn take(&mut self, scanned: &Scanned<'_>) {
        let (engine, now, all) = (self.engine, self.now, &scanned.spans[..]);
        let Some(origin) = scanned.origins.first() else { return };
        let (tenant, first_serial) =
            (Key::tenant_of(&origin.headers), engine.arrivals.fetch_add(all.len() as u32, Relaxed));
        let serial = |span: &Span<'_>| first_serial.wrapping_add(all.element_offset(span).unwrap_or(0) as u32);

        let runs = all.chunk_by(|a, b| a.trace == b.trace);
        let mut runs: Vec<_> = runs.map(|run| (Key::hash(RecordId(run[0].trace)), run)).collect();
        runs.sort_by_key(|(hash, _)| Key::order(*hash));
        let shard_of = |(hash, _): &(u64, _)| Key::shard(*hash, engine.cells.len());
        let (mut spans, mut stated) = (Vec::new(), Vec::new());
        for runs in runs.chunk_by(|a, b| shard_of(a) == shard_of(b)) {
            self.in_shard(shard_of(&runs[0]), |shard, policy, out| {
                for trace in runs.chunk_by(|a, b| a.0 == b.0 && a.1[0].trace == b.1[0].trace) {
                    spans.clear();
                    spans.extend(trace.iter().flat_map(|(_, run)| *run));
                    let key = Key { id: RecordId(spans[0].trace), tenant };
                    let arrival = Arrival { policy, origins: &scanned.origins, now, serial: serial(spans[0]) };
                    shard.take_trace(key, &mut spans, &arrival, &mut stated, out);
                }
            });
        }

        stated.sort_by_key(|(id, span)| (u128::from_le_bytes(id.0), serial(span)));
        for record in stated.chunk_by(|a, b| a.0 == b.0) {
            spans.clear();
            spans.extend(record.iter().map(|(_, span)| *span));
            self.in_shard_of(record[0].0, |shard, policy, out| {
                let arrival = Arrival { policy, origins: &scanned.origins, now, serial: serial(spans[0]) };
                shard.take_stated(Key { id: record[0].0, tenant }, &spans, &arrival, out);
            });
        }
    }

    /// A full service still counts costs; when the request comes again they count once.
    /// Returns whether that leaves nothing of the request to keep.
    fn take_reports_alone(&mut self, spans: &[Span<'_>]) -> bool {
        let mut evaluation: Vec<&Span<'_>> = spans.iter().filter(|span| span.is_evaluation()).collect();
        evaluation.sort_by_key(|span| span.trace);
        evaluation.chunk_by(|a, b| a.trace == b.trace).for_each(|trace| read_reports(trace, &mut self.out));
        spans.is_empty() || evaluation.len() == spans.len() && !self.policy.routes.keeps_everything
    }
}
