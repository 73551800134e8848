//! Replicas that share a ledger: real processes, and a real Valkey.

mod faults;
mod fitness;
mod handover;
mod history;
mod late;
mod requests;
mod security;
mod sharing;
mod sources;
mod upgrade;
#[path = "../../../src/ledger/tests/valkey.rs"]
mod valkey;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use self::valkey::Valkey;
use crate::support::*;

const SPANS_A_RECORD: u64 = 4;

struct Fleet {
    replicas: Vec<Sieve>,
    config: Value,
    /// Gets chosen records, and every decision span.
    judge: Backend,
    /// Gets every span.
    store: Backend,
    valkey: Valkey,
    random: StdRng,
    sent: BTreeSet<(u64, u64)>,
}

/// Odd traces are records themselves. Even ones hold a TruLens record, beneath the context span 1.
fn record_id(trace: u64) -> String {
    if trace.is_multiple_of(2) { format!("record-{trace}") } else { trace_hex(trace) }
}

fn record_span(trace: u64, id: u64) -> Span {
    let span = if id == 1 { span(trace, 1) } else { span(trace, id).under(id - 1).during(id, 1000 - id) };
    match id {
        2 if trace.is_multiple_of(2) => span.of_record("shop", &record_id(trace)).with(SPAN_TYPE, "record_root"),
        3.. if trace.is_multiple_of(2) => span.of_record("shop", &record_id(trace)),
        _ => span,
    }
}

fn whole(traces: impl IntoIterator<Item = u64>) -> impl Iterator<Item = (u64, u64)> {
    traces.into_iter().flat_map(|trace| (1..=SPANS_A_RECORD).map(move |id| (trace, id)))
}

fn wait_for_ledger(replica: &Sieve, is_up: bool) {
    wait_for("the ledger's health to change", || replica.status()["ledger"]["up"] == is_up);
}

impl Fleet {
    fn start(config: Value) -> Self {
        Self::start_with(config, Sieve::start)
    }

    fn start_with(config: Value, start: fn(Value) -> Sieve) -> Self {
        avoid_midnight();
        let (judge, store, valkey) = (Backend::start(), Backend::start(), Valkey::start());
        let exporters = json!({
            "otlp_http/judge": judge.exporter(json!({"decisions": "all"})),
            "otlp_grpc/store": store.exporter(json!({"records": "all"})),
        });
        let config = merged(json!({"ledger": {"url": valkey.url()}, "exporters": exporters}), config);
        let replicas: Vec<_> = (0..3).map(|_| start(config.clone())).collect();
        replicas.iter().for_each(|replica| wait_for_ledger(replica, true));
        Self { replicas, config, judge, store, valkey, random: StdRng::seed_from_u64(6), sent: BTreeSet::new() }
    }

    /// Sends each span to a random replica.
    fn scatter(&mut self, spans: impl IntoIterator<Item = Span>) {
        let mut requests = vec![Vec::new(); self.replicas.len()];
        for span in spans {
            self.sent.insert(span.numbers());
            requests[self.random.random_range(0..self.replicas.len())].push(span);
        }
        self.replicas.iter().zip(requests).for_each(|(replica, spans)| replica.send(spans));
    }

    /// Sends each record's innermost span, which ends first, and waits until every replica has word of it.
    fn begin_with(&mut self, traces: Range<u64>, innermost: impl Fn(Span) -> Span) {
        self.scatter(traces.clone().map(|trace| innermost(record_span(trace, SPANS_A_RECORD))));
        for replica in &self.replicas {
            for trace in traces.clone() {
                wait_for("word of the record", || replica.explain(&record_id(trace))["state"] == "open");
            }
        }
    }

    fn begin(&mut self, traces: Range<u64>) {
        self.begin_with(traces, |span| span);
    }

    fn finish(&mut self, traces: Range<u64>) {
        self.scatter(whole(traces).filter(|(_, id)| *id < SPANS_A_RECORD).map(|(trace, id)| record_span(trace, id)));
    }

    fn run(&mut self, traces: Range<u64>) {
        self.begin(traces.clone());
        self.finish(traces);
        self.wait_until_delivered();
    }

    fn wait_until_delivered(&self) {
        self.replicas.iter().for_each(Sieve::wait_until_delivered);
    }

    fn wait_for_figure(&self, pointer: &str, expected: f64) {
        self.replicas.iter().for_each(|replica| replica.wait_for_figure(pointer, expected));
    }

    /// Stops the fleet, and checks that the store has every span, that each record has one decision span, and that
    /// the judge has just the chosen records, whole. Returns each trace's reason, or its detail if it has one.
    #[track_caller]
    fn outcome(&mut self, allows_repeats: bool) -> BTreeMap<u64, String> {
        self.wait_until_delivered();
        self.replicas.iter_mut().for_each(Sieve::stop);
        let arrived = |backend: &Backend| {
            let mut spans = backend.spans();
            spans.retain(|span| span.name != "evalsieve.stamp");
            spans.sort_by_key(Span::numbers);
            if allows_repeats {
                spans.dedup();
            }
            spans.into_iter().partition::<Vec<_>, _>(Span::is_decision)
        };
        let numbers = |spans: &[Span]| Vec::from_iter(spans.iter().map(Span::numbers));
        assert_eq!(numbers(&arrived(&self.store).1), Vec::from_iter(self.sent.iter().copied()));

        let (decisions, judged) = arrived(&self.judge);
        let traces = BTreeSet::from_iter(self.sent.iter().map(|(trace, _)| *trace));
        let decided = Vec::from_iter(decisions.iter().map(Span::record_id));
        assert_eq!(decided, Vec::from_iter(traces.into_iter().map(record_id)));
        let chosen = decisions.iter().filter(|span| span.get(SAMPLED) == true).map(|span| span.numbers().0);
        assert_eq!(numbers(&judged), Vec::from_iter(whole(chosen)));

        let why = |span: &Span| Some(span.get("evalsieve.detail")).filter(Value::is_string).unwrap_or(span.get(REASON));
        decisions.iter().map(|span| (span.numbers().0, why(span).as_str().unwrap().to_owned())).collect()
    }
}

fn tally(outcome: &BTreeMap<u64, String>) -> Vec<(&str, usize)> {
    let reasons = BTreeSet::from_iter(outcome.values());
    reasons.into_iter().map(|reason| (&**reason, outcome.values().filter(|each| *each == reason).count())).collect()
}
