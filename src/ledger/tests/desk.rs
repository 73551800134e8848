//! Engines that are driven by hand: one alone, or three that share a Valkey.

use std::time::{Duration, Instant};

use prost::Message;

use super::valkey::Valkey;
use crate::clock;
use crate::config::{self, Settings};
use crate::engine::status::Status;
use crate::engine::{Asked, Engine};
use crate::ledger::Ledger;
use crate::otlp::scan;
use crate::record::Key;
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report};
use crate::sampling::verdict::Verdict;
use crate::service::random_seed;
use crate::span_builder::{self, Span, SpanExt};
use crate::time::{DAY, MINUTE, Millis, Moment, SECOND};

pub struct Replica {
    pub engine: Engine,
    pub ledger: Option<Ledger>,
}

pub struct Desk {
    pub replicas: Vec<Replica>,
    pub valkey: Option<Valkey>,
    settings: Settings,
    /// Each record, question and report goes to the next replica.
    turn: usize,
    /// How far the engines' steady time has been moved ahead.
    passed: Millis,
}

pub fn key(id: &str) -> Key {
    Key { id: RecordId::of(id), tenant: 0 }
}

/// Attributes are named without TruLens's prefix. A `parent` of 0 is none.
pub fn span(trace: &str, id: u8, parent: u8, attributes: &[(&str, &str)]) -> Span {
    let id_of_trace = RecordId::of(&format!("trace {trace}")).0.to_vec();
    let span = span_builder::span(0, u64::from_be_bytes([id; 8])).change(|span| span.trace_id = id_of_trace);
    let span = if parent == 0 { span } else { span.under(u64::from_be_bytes([parent; 8])) };
    attributes.iter().fold(span, |span, (key, text)| span.with(&format!("ai.observability.{key}"), *text))
}

impl Replica {
    pub fn take(&self, span: Span) {
        let (request, policy) = (span_builder::request([span]).encode_to_vec(), self.engine.intake().policy());
        let scanned = scan::scan(&request, &Default::default(), &policy.keys).unwrap();
        self.engine.intake().ingest(&scanned, &policy, clock::now()).unwrap();
    }
}

impl Desk {
    /// `sampling` is that section of the configuration.
    pub async fn new(valkey: Option<Valkey>, sampling: &str) -> Self {
        // Valkey's clock cannot be set, and no test may span two days.
        let to_midnight = DAY - clock::now().wall.0 % DAY;
        if to_midnight < 2 * MINUTE {
            tokio::time::sleep(Duration::from_millis(to_midnight + SECOND)).await;
        }
        let ledger = valkey.as_ref().map_or("null".into(), |valkey| format!("{{url: '{}'}}", valkey.url()));
        let exporters = "{file: {path: unused, records: chosen}}";
        let settings =
            config::from_yaml(&format!("{{sampling: {sampling}, ledger: {ledger}, exporters: {exporters}}}"));
        let count = if valkey.is_some() { 3 } else { 1 };
        let mut desk = Self { replicas: Vec::new(), valkey, settings, turn: 0, passed: 0 };
        (0..count).for_each(|_| desk.add_replica());
        desk
    }

    pub fn add_replica(&mut self) {
        let engine = Engine::new(&self.settings, random_seed(), clock::now());
        let ledger = self
            .settings
            .ledger
            .as_ref()
            .map(|ledger| Ledger::new(ledger, engine.member().unwrap(), Default::default()).unwrap());
        self.replicas.push(Replica { engine, ledger });
    }

    pub fn reload(&mut self, sampling: &str) {
        self.settings.sampling = config::from_yaml(&format!("sampling: {sampling}")).sampling;
        self.replicas.iter().for_each(|replica| replica.engine.reload(&self.settings));
    }

    /// Returns when every replica follows it.
    pub async fn set_ledger_clock(&mut self, time: Millis) {
        let ahead = time as i64 - clock::now().wall.0 as i64;
        self.valkey().run::<()>(&["SET", super::CLOCK_AHEAD, &ahead.to_string()]);
        self.share().await;
    }

    /// Also what goes only every few seconds.
    pub async fn share_everything(&mut self) {
        for _ in 0..3 {
            self.replicas.iter_mut().filter_map(|replica| replica.ledger.as_mut()).for_each(Ledger::hurry);
            self.share().await;
        }
    }

    pub fn valkey(&mut self) -> &mut Valkey {
        self.valkey.as_mut().unwrap()
    }

    fn next(&mut self) -> usize {
        self.turn += 1;
        self.turn % self.replicas.len()
    }

    /// Enough rounds for a note to reach every replica, and for what that changes to reach them too.
    pub async fn share(&mut self) {
        for _ in 0..4 {
            for ledger in self.replicas.iter_mut().filter_map(|replica| replica.ledger.as_mut()) {
                while ledger.round().await.unwrap() {}
            }
        }
    }

    pub async fn share_until(&mut self, mut done: impl FnMut(&Self) -> bool) {
        let began = Instant::now();
        while !done(self) {
            assert!(began.elapsed() < Duration::from_secs(30), "the ledger does not answer");
            tokio::time::sleep(Duration::from_millis(5)).await;
            self.share().await;
        }
    }

    /// Sends a record of one span and closes it, so that its claim waits for a round.
    pub fn offer(&mut self, id: &str, attributes: &[(&str, &str)]) {
        let place = self.next();
        let stated = [("record_id", id), ("span_type", "record_root")];
        self.replicas[place].take(span(id, 1, 0, &[&stated, attributes].concat()));
        self.replicas[place].engine.close_all(true, clock::now());
    }

    /// The verdict that every replica comes to hold.
    pub async fn verdict(&mut self, id: &str) -> Verdict {
        let knows = |replica: &Replica| replica.engine.observer().explain(id, None, clock::now()).stamp.is_some();
        self.share_until(|desk| desk.replicas.iter().all(knows)).await;
        let answer = |replica: &Replica| match replica.engine.intake().ask(key(id), id, None, clock::now()) {
            Ok(Asked::Answered(verdict)) => verdict,
            _ => panic!("{id} is not decided"),
        };
        let verdicts: Vec<_> = self.replicas.iter().map(answer).collect();
        assert!(verdicts.iter().all(|verdict| *verdict == verdicts[0]), "{id}: {verdicts:?}");
        verdicts[0].clone()
    }

    pub async fn decide(&mut self, id: &str, app: &str) -> Verdict {
        self.offer(id, &[("app_name", app)]);
        self.verdict(id).await
    }

    /// Decides records one after another, and names their reasons.
    pub async fn reasons(&mut self, apps: &[&str]) -> Vec<&'static str> {
        let mut reasons = Vec::new();
        for app in apps {
            reasons.push(self.decide(&format!("record {}", self.turn), app).await.reason.as_str());
        }
        reasons
    }

    /// Asks every replica at once, as callers of `/v1/decide` might.
    pub async fn ask_all(&mut self, id: &str) -> Verdict {
        for replica in &self.replicas {
            replica.engine.intake().ask(key(id), id, Some("shop"), clock::now()).unwrap();
        }
        self.verdict(id).await
    }

    pub fn report(&mut self, report_id: u64, record: Option<&str>, usd: f64) {
        let content = Content::Cost { amount: Money::from_usd(usd).unwrap(), source: CostSource::Posted };
        let place = self.next();
        let report = Report::new(report_id, record.map(RecordId::of), content);
        self.replicas[place].engine.intake().report(report, clock::now()).unwrap();
    }

    /// The evaluator takes, or finally refuses, all that is queued. Returns the number of spans.
    pub fn deliver(&self, taken: bool) -> usize {
        let deliver = |Replica { engine, .. }: &Replica| {
            let batch = engine.queues()[0].take(usize::MAX);
            engine.outlet(0).finish(&batch, &vec![taken; batch.len()], Default::default(), clock::now());
            batch.iter().map(|queued| queued.item.spans() as usize).sum::<usize>()
        };
        self.replicas.iter().map(deliver).sum()
    }

    /// An engine's steady time never goes back. Valkey's cannot be moved, so its slots are made older.
    pub fn pass_a_minute(&mut self) {
        const SPAN: Millis = MINUTE + SECOND;
        self.passed += SPAN;
        let later = Moment { steady: clock::now().steady + self.passed, ..clock::now() };
        self.replicas.iter().for_each(|replica| replica.engine.keep_time(later));
        let Some(valkey) = &self.valkey else { return };
        let connection = &mut valkey.connection();
        for key in valkey.keys("*:slots:*") {
            let slots: Vec<Vec<u8>> = redis::cmd("ZRANGE").arg(&key).arg(0).arg(-1).query(connection).unwrap();
            for slot in slots {
                redis::cmd("ZINCRBY").arg(&key).arg(-(SPAN as i64)).arg(slot).exec(connection).unwrap();
            }
        }
    }

    /// Spent, reserved and unbudgeted, on which every replica must agree.
    pub async fn money(&mut self) -> [f64; 3] {
        self.share().await;
        let figures = |replica: &Replica| {
            let Status { budget, .. } = replica.engine.observer().status(clock::now());
            [budget.limits.spent_usd, budget.limits.reserved_usd, budget.unbudgeted_usd]
        };
        let all: Vec<_> = self.replicas.iter().map(figures).collect();
        assert!(all.iter().all(|each| *each == all[0]), "{all:?}");
        all[0]
    }
}
