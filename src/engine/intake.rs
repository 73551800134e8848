//! The engine as a receiver sees it. A request is taken in whole, or not at all.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::scoring::SPANS_IN_TRANSIT;
use super::step::{Core, Step};
use super::{Count, NotTaken};
use crate::config::Signal;
use crate::memory::{Bulk, Lease, Shares};
use crate::otlp::had::HadBy;
use crate::otlp::origin::{Forwarded, Origin};
use crate::otlp::scan::{Scanned, Span};
use crate::quality::Score;
use crate::record::{Arrival, BadReport, Key, Policy, read_reports};
use crate::sampling::account::RecordId;
use crate::sampling::report::Report;
use crate::time::Moment;

/// At worst a span opens a record and a context of its own.
const SPAN_BYTES: usize = 600;

#[derive(Clone)]
pub struct Intake(pub(super) Arc<Core>);

/// What a receiver should log of a request that was taken.
#[derive(Debug, Default, PartialEq)]
pub struct Receipt {
    /// Why a cost in it is not counted.
    pub bad_report: Option<BadReport>,
    /// No exporter takes its signal, and it is the first of that signal to be dropped.
    pub is_first_dropped: bool,
}

impl Intake {
    pub fn policy(&self) -> Arc<Policy> {
        self.0.policy()
    }

    pub fn shares(&self) -> Shares {
        self.0.shares
    }

    /// Counts the memory of a request that is being read.
    pub fn lease(&self, bytes: usize) -> Lease {
        self.0.meters.in_flight.lease(bytes)
    }

    pub fn count(&self, what: Count) {
        self.0.stats.count(what, 1);
    }

    pub fn id_meant(&self, id: &str) -> String {
        self.0.id_meant(id)
    }

    pub fn record_named(&self, id: &str) -> RecordId {
        self.0.record_named(id)
    }

    /// `policy` is the one whose keys the request was scanned with.
    pub fn ingest(&self, scanned: &Scanned<'_>, policy: &Arc<Policy>, now: Moment) -> Result<Receipt, NotTaken> {
        let taken = self.take(scanned, policy, now);
        let counted = match taken {
            Ok(_) => {
                self.0.stats.count(Count::SpansInvalid, scanned.rejected);
                Count::SpansAccepted
            }
            Err(NotTaken::Full | NotTaken::DiskFull) => Count::SpansRefusedFull,
            Err(NotTaken::TooLarge) => Count::SpansRefusedTooLarge,
            Err(NotTaken::Storage) => Count::SpansRefusedStorage,
        };
        self.0.stats.count(counted, scanned.spans.len() as u64);
        taken
    }

    fn take(&self, scanned: &Scanned<'_>, policy: &Arc<Policy>, now: Moment) -> Result<Receipt, NotTaken> {
        let (core, spans) = (&*self.0, &scanned.spans);
        let payload = spans.iter().map(|span| span.bytes.len()).sum();
        let cost = Bulk { index: spans.len() * SPAN_BYTES + Origin::memory_of(&scanned.origins), payload };
        core.check(cost)?;
        // An evaluator's spans leave nothing to keep, so even a full service takes them.
        let needs_room = spans.iter().any(|span| policy.routes.keeps_everything || !span.is_evaluation());
        let admitted = needs_room.then(|| {
            core.relieve(policy, cost, now);
            core.admit(cost, policy)
        });
        core.step(now, |step| {
            step.policy = policy.clone();
            if let Some(Err(refusal)) = admitted {
                if refusal == NotTaken::Full {
                    step.take_reports_alone(scanned);
                }
                return Err(refusal);
            }
            step.take(scanned);
            let tenant = scanned.origins.first().map_or(0, |origin| Key::tenant_of(&origin.headers));
            step.take_scores(Score::in_spans(spans, tenant), 0);
            step.unstored += scanned.request.map_or(payload, Bytes::len);
            core.stats.count(Count::CostInvalid, step.out.bad_reports.len() as u64);
            Ok(Receipt { bad_report: step.out.bad_reports.pop(), ..Receipt::default() })
        })
    }

    /// Takes a metrics or logs request.
    pub fn pass_through(
        &self,
        signal: Signal,
        request: &[u8],
        headers: &Forwarded,
        now: Moment,
    ) -> Result<Receipt, NotTaken> {
        let (core, policy) = (&*self.0, self.policy());
        let [passed, dropped] = match signal {
            Signal::Metrics => [Count::MetricsPassed, Count::MetricsDropped],
            _ => [Count::LogsPassed, Count::LogsDropped],
        };
        let scores = if signal == Signal::Logs { Score::in_logs(request, Key::tenant_of(headers)) } else { Vec::new() };
        if !scores.is_empty() {
            core.check(Bulk::default())?;
            core.step(now, |step| step.take_scores(scores, SPANS_IN_TRANSIT));
        }
        if !policy.routes.takes(signal) {
            return Ok(Receipt { is_first_dropped: core.stats.count(dropped, 1) == 0, ..Receipt::default() });
        }
        if signal == Signal::Logs {
            core.take_logs(request, headers, None, &policy, now)?;
            self.count(passed);
            return Ok(Receipt::default());
        }
        let cost = Bulk { index: 0, payload: request.len() };
        core.check(cost)?;
        core.give_way(&policy, cost, now);
        let _admitted = core.admit(cost, &policy)?;
        core.step(now, |step| {
            step.unstored += request.len();
            policy.routes.metrics(request, headers, &mut step.out.items);
        });
        self.count(passed);
        Ok(Receipt::default())
    }

    /// Takes the log events of a replica that is stopping. It has counted them, and any scores in them.
    pub fn take_over_logs(&self, request: &[u8], headers: &Forwarded, had: HadBy, now: Moment) -> Result<(), NotTaken> {
        self.0.take_logs(request, headers, Some(had), &self.policy(), now)
    }

    /// Takes a cost that was posted.
    pub fn report(&self, report: Report, now: Moment) -> Result<(), NotTaken> {
        self.0.check(Bulk::default())?;
        self.0.step(now, |step| step.out.reports.push(report));
        Ok(())
    }
}

impl Step<'_> {
    fn take(&mut self, scanned: &Scanned<'_>) {
        let (state, now, all) = (self.state, self.now.steady, &scanned.spans[..]);
        let origins = &state.origins.lock().keep(&scanned.origins)[..];
        let Some(origin) = origins.first() else { return };
        let (tenant, first_serial) =
            (Key::tenant_of(&origin.headers), state.arrivals.fetch_add(all.len() as u32, Relaxed));
        let lender = scanned.request.filter(|_| state.disk.is_some());
        let serial = |span: &Span<'_>| first_serial.wrapping_add(all.element_offset(span).unwrap_or(0) as u32);

        let runs = all.chunk_by(|a, b| a.trace == b.trace);
        let mut runs: Vec<_> = runs.map(|run| (state.order_of(RecordId(run[0].trace)), run)).collect();
        runs.sort_unstable_by_key(|(order, run)| (*order, run.as_ptr()));
        let shard_of = |(order, _): &(u64, _)| state.place_of(*order);
        let (mut spans, mut stated) = (Vec::new(), Vec::new());
        for runs in runs.chunk_by(|a, b| shard_of(a) == shard_of(b)) {
            self.in_shard(shard_of(&runs[0]), |shard, policy, out| {
                for trace in runs.chunk_by(|a, b| a.0 == b.0 && a.1[0].trace == b.1[0].trace) {
                    spans.clear();
                    spans.extend(trace.iter().flat_map(|(_, run)| *run));
                    let key = Key { id: RecordId(spans[0].trace), tenant };
                    let arrival = Arrival { policy, origins, lender, now, serial: serial(spans[0]) };
                    shard.take_trace(key, &mut spans, &arrival, &mut stated, out);
                }
            });
        }

        stated.sort_by_key(|(id, span)| (u128::from_le_bytes(id.0), serial(span)));
        for record in stated.chunk_by(|a, b| a.0 == b.0) {
            spans.clear();
            spans.extend(record.iter().map(|(_, span)| *span));
            self.in_shard_of(record[0].0, |shard, policy, out| {
                let arrival = Arrival { policy, origins, lender, now, serial: serial(spans[0]) };
                shard.take_stated(Key { id: record[0].0, tenant }, &spans, &arrival, out);
            });
        }
    }

    /// Short of memory, it still counts costs, so that the budget holds. When the request comes again they count once.
    fn take_reports_alone(&mut self, Scanned { spans, origins, .. }: &Scanned<'_>) {
        let tenant = origins.first().map_or(0, |origin| Key::tenant_of(&origin.headers));
        let mut evaluation: Vec<&Span<'_>> = spans.iter().filter(|span| span.is_evaluation()).collect();
        evaluation.sort_by_key(|span| span.trace);
        evaluation.chunk_by(|a, b| a.trace == b.trace).for_each(|trace| read_reports(trace, tenant, &mut self.out));
    }
}
