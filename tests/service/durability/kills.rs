//! `kill -9` at random moments, under load, with backends that fail at random and a disk that is often full.
//!
//! `KILLS=1000 cargo test --test service kills::` makes a longer run.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{scope, sleep};
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

const RECORDS_A_REQUEST: u64 = 4;
const SPANS_A_RECORD: u64 = 3;
const COST: f64 = 100.0;
/// So small that reservations which become spent cannot hide a lost report.
const ESTIMATE: f64 = 0.001;

/// Senders that try again until they are acknowledged, wherever the service now listens.
struct Load {
    client: Mutex<Client>,
    is_over: AtomicBool,
    traces: AtomicU64,
    costs: AtomicU64,
    scores: AtomicU64,
}

/// Ends the senders when the test fails too.
struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

/// Odd traces are records themselves. Even ones state a record, beneath a context span.
fn record_span(trace: u64, id: u64) -> Span {
    let span = if id == 1 { span(trace, 1) } else { span(trace, id).under(id - 1).padded(2000) };
    match id {
        2 if trace.is_multiple_of(2) => span.of_record("shop", &format!("r{trace}")).with(SPAN_TYPE, "record_root"),
        3 if trace.is_multiple_of(2) => span.of_record("shop", &format!("r{trace}")),
        _ => span,
    }
}

impl Load {
    fn insist(&self, call: impl Fn(Client) -> Reply) {
        wait_for("an acknowledgement", || {
            let client = self.client.lock().clone();
            call(client).is_ok()
        });
        sleep(Duration::from_millis(5));
    }

    fn send_records(&self) {
        while !self.is_over.load(SeqCst) {
            let first = self.traces.fetch_add(RECORDS_A_REQUEST, SeqCst) + 1;
            for id in (1..=SPANS_A_RECORD).rev() {
                let request = request((first..first + RECORDS_A_REQUEST).map(|trace| record_span(trace, id)));
                self.insist(|client| client.export(&request));
            }
        }
    }

    /// For some of the records that the judge has got.
    fn send_scores(&self, judge: &Backend) {
        let mut scored = BTreeSet::new();
        while !self.is_over.load(SeqCst) {
            let latest = judge.received().pop().map(|request| request.traces()).unwrap_or_default();
            let chosen = spans_of(&latest).filter(|span| span.get(SAMPLED) == true).map(Span::record_id);
            for record in chosen.filter(|record| scored.insert(record.clone())).take(3) {
                let score = json!({"record_id": record, "metric": "tone", "score": 1});
                self.insist(|client| client.post_json("/v1/scores", score.clone()));
                self.scores.fetch_add(1, SeqCst);
            }
            sleep(Duration::from_millis(50));
        }
    }

    fn send_costs(&self) {
        while !self.is_over.load(SeqCst) {
            self.insist(|client| client.post_json("/v1/costs", json!({"usd": COST, "id": self.costs.load(SeqCst)})));
            self.costs.fetch_add(1, SeqCst);
        }
    }
}

#[test]
fn kills_lose_no_span_no_decision_no_cost_and_no_score() {
    let kills: u32 = std::env::var("KILLS").map_or(50, |kills| kills.parse().unwrap());
    avoid_midnight();
    let (judge, store) = (Backend::start(), Backend::start());
    // Each start has a lower rate, so a record that was decided again would show it in its stamp.
    let config = |start: u32| {
        json!({
            // So small that it fills up, and that kills fall in checkpoints and while payload moves.
            "storage": {"directory": "data", "max_size_mib": if kills > 50 { 64 } else { 4 }},
            "sampling": {"sample_rate": 0.8 - 0.5 * f64::from(start) / f64::from(kills), "cost_estimate": ESTIMATE},
            "exporters": {
                "otlp_http/judge": judge.exporter(json!({"decisions": "all"})),
                "otlp_grpc/store": store.exporter(json!({"records": "all"})),
            },
        })
    };
    let mut sieve = Sieve::start(config(0));
    let (is_over, traces, costs, scores) = Default::default();
    let load = Load { client: Mutex::new(sieve.http()), is_over, traces, costs, scores };
    let mut random = StdRng::seed_from_u64(5);
    scope(|threads| {
        let _ending = Ending(&load);
        threads.spawn(|| load.send_records());
        threads.spawn(|| load.send_records());
        threads.spawn(|| load.send_costs());
        threads.spawn(|| load.send_scores(&judge));
        for start in 1..=kills {
            wait_for("some load", || sieve.figure("/spans/accepted") > 0.0);
            for backend in [&judge, &store] {
                backend.set([Mode::Accept, Mode::Accept, Mode::Fail, Mode::Down][random.random_range(0..4)]);
                sleep(Duration::from_millis(random.random_range(0..150)));
            }
            sieve.kill();
            let acknowledged = load.costs.load(SeqCst) as f64 * COST;
            sieve.configure(config(start));
            sieve.restart();
            assert!(sieve.figure("/budget/spent_usd") > acknowledged - COST / 2.0, "cost went back at kill {start}");
            *load.client.lock() = sieve.http();
            [&judge, &store].iter().for_each(|backend| backend.set(Mode::Accept));
        }
    });
    sieve.wait_until_delivered();
    let committed = sieve.figure("/budget/spent_usd") + sieve.figure("/budget/reserved_usd");
    assert_eq!(sieve.figure("/scores/0/count"), load.scores.load(SeqCst) as f64);
    sieve.stop();

    let traces = load.traces.load(SeqCst);
    let whole = |trace: u64| (1..=SPANS_A_RECORD).map(move |id| (trace, id));
    assert_eq!(distinct(&store), (1..=traces).flat_map(whole).collect());

    let mut stamps = BTreeMap::new();
    for span in judge.spans().iter().chain(&store.spans()).filter(|span| !span.get(REASON).is_null()) {
        let (trace, stamp) = (span.numbers().0, (span.get(REASON), span.get(SAMPLE_RATE)));
        assert_eq!(*stamps.entry(trace).or_insert(stamp.clone()), stamp, "trace {trace} was decided twice");
    }
    assert_eq!(stamps.len() as u64, traces);
    let chosen: Vec<u64> = stamps.iter().filter(|(_, stamp)| stamp.0 == "evaluated").map(|(trace, _)| *trace).collect();
    assert!(!chosen.is_empty() && chosen.len() < stamps.len());
    assert_eq!(distinct(&judge), chosen.iter().copied().flat_map(whole).collect());

    let expected = load.costs.load(SeqCst) as f64 * COST + chosen.len() as f64 * ESTIMATE;
    assert!((committed - expected).abs() < ESTIMATE / 2.0, "{committed}, not {expected}");
}
