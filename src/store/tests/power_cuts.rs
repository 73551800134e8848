//! Power cuts at any write, on a disk that is small, is reclaimed all the time, and is now and then filled by another.
//!
//! `POWER_CUTS=1000 cargo test --lib power_cuts` makes a longer run.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::StoredRig;
use super::disk::SimulatedDisk;
use crate::config::{MIB, Settings};
use crate::engine::tests::rig::{self, DECISIONS, JUDGE, Sending, record_id, span};
use crate::time::{MINUTE, SECOND};

const STORE: usize = 2;
const SPANS: u64 = 3;
const CUTS_A_RUN: u64 = 10;
const VOLUME: u64 = MIB as u64;

#[derive(Clone, Copy, PartialEq)]
enum Request {
    Span {
        trace: u64,
        id: u64,
    },
    /// A cost of a dollar, and a score.
    Judgement {
        trace: u64,
    },
}

struct Run {
    rng: SmallRng,
    disk: SimulatedDisk,
    stored: StoredRig,
    traces: u64,
    /// Senders try again until they are acknowledged.
    unacknowledged: Vec<Request>,
    received: [BTreeSet<(u64, u64)>; 3],
    /// Each record's reason and rate.
    stamps: BTreeMap<u64, String>,
    judged: BTreeSet<u64>,
}

/// Each start has a lower rate, so a record that was decided again would show it in its stamp.
fn settings(start: u64) -> Settings {
    rig::settings(&format!(
        "  debug/store: {{records: all, decisions: none}}
storage: {{directory: unused}}
sampling: {{sample_rate: 0.{}, rules: [{{name: errors, match: {{error: true}}, sample_rate: 1}}]}}",
        60 - start
    ))
}

impl Request {
    fn sending(self) -> Sending {
        match self {
            Self::Span { trace, id } => span(trace, id, id - 1).weighing(9000),
            Self::Judgement { trace } => {
                let root = span(1_000_000 + trace, 1, 0).with("ao.span_type", "eval_root");
                let root = root.with("ao.eval.target_record_id", record_id(trace)).with("ao.cost.cost", 1.0);
                root.with("ao.eval_root.metric_name", "tone").with("ao.eval_root.score", 0.5)
            }
        }
    }
}

impl Run {
    fn new(seed: u64) -> Self {
        let disk = SimulatedDisk::default();
        disk.set_capacity(VOLUME);
        let stored = StoredRig::open(&disk, &settings(0), 0).unwrap();
        let (traces, unacknowledged, received, stamps, judged) = Default::default();
        Self { rng: SmallRng::seed_from_u64(seed), disk, stored, traces, unacknowledged, received, stamps, judged }
    }

    fn send(&mut self) {
        let count = self.rng.random_range(1..6).min(self.unacknowledged.len());
        let request = self.unacknowledged[..count].iter().map(|request| request.sending());
        if self.stored.rig.try_send(request).is_ok() && self.stored.commit() {
            self.unacknowledged.drain(..count);
        }
    }

    /// Nothing leaves before it is stored.
    fn deliver(&mut self, place: usize) {
        if !self.stored.commit() {
            return;
        }
        for span in self.stored.rig.deliver(place).into_iter().filter(|span| span.trace() <= self.traces) {
            let (trace, reason) = (span.trace(), span.get("eval_decision_reason"));
            self.received[place].extend((!span.only_bears_stamp()).then(|| (trace, span.id())));
            if !reason.is_null() {
                let stamp = format!("{reason} {}", span.get("sample_rate"));
                assert_eq!(
                    *self.stamps.entry(trace).or_insert(stamp.clone()),
                    stamp,
                    "trace {trace} was decided twice"
                );
            }
            if place == JUDGE && span.id() == 1 && self.judged.insert(trace) {
                self.unacknowledged.push(Request::Judgement { trace });
            }
        }
    }

    fn wait(&mut self, time: u64) {
        self.stored.rig.at(self.stored.rig.now + time);
        self.stored.commit();
    }

    fn step(&mut self, judge_is_up: bool) {
        let (place, time) = (self.rng.random_range(0..3), self.rng.random_range(0..4) * SECOND);
        match self.rng.random_range(0..40) {
            0..10 if self.unacknowledged.len() < 20 => {
                self.traces += 1;
                self.unacknowledged.extend((1..=SPANS).rev().map(|id| Request::Span { trace: self.traces, id }));
            }
            0..22 => self.send(),
            22..30 => self.wait(time),
            30..38 if place != JUDGE || judge_is_up => self.deliver(place),
            38 => self.disk.set_capacity(0),
            _ => self.disk.set_capacity(VOLUME),
        }
    }

    fn cut_power(&mut self, start: u64) {
        self.disk = self.disk.after_power_cut(self.rng.random());
        self.stored = StoredRig::open(&self.disk, &settings(start), self.stored.rig.now).unwrap();
        self.stored.writer.slice = self.rng.random_range(4..100);
    }
}

#[test]
fn no_acknowledged_span_cost_or_score_is_lost_and_no_record_is_decided_twice() {
    let cuts = std::env::var("POWER_CUTS").map_or(100, |cuts| cuts.parse().unwrap());
    for seed in 0..cuts / CUTS_A_RUN {
        let mut run = Run::new(seed);
        for start in 1..=CUTS_A_RUN {
            run.disk.die_after(run.rng.random_range(1..400));
            let judge_is_up = run.rng.random_bool(0.4);
            for _ in 0..1000 {
                run.step(judge_is_up);
                if run.disk.is_dead() {
                    break;
                }
            }
            run.cut_power(start);
        }
        run.disk.set_capacity(VOLUME);
        for _ in 0..100 {
            run.send();
            run.wait(2 * SECOND);
            (0..3).for_each(|place| run.deliver(place));
        }
        assert!(run.unacknowledged.is_empty(), "seed {seed}: it never recovered");

        let whole = |trace| (1..=SPANS).map(move |id| (trace, id));
        let chosen = run.stamps.iter().filter(|(_, stamp)| stamp.starts_with("\"evaluated")).map(|(trace, _)| *trace);
        assert_eq!(run.received[STORE], (1..=run.traces).flat_map(whole).collect(), "seed {seed}");
        assert_eq!(run.received[JUDGE], chosen.flat_map(whole).collect(), "seed {seed}");
        assert_eq!(run.received[DECISIONS].len() as u64, run.traces, "seed {seed}");
        let (status, judged) = (run.stored.rig.status(), run.judged.len());
        assert_eq!(
            (status.budget.limits.spent_usd, status.scores[0].count),
            (judged as f64, judged as u64),
            "seed {seed}"
        );
        assert_eq!(status.storage.unwrap().damaged, 0, "seed {seed}");

        (0..3).for_each(|_| run.wait(MINUTE));
        assert_eq!(run.disk.size_of("payload-"), 0, "seed {seed}");
    }
}
