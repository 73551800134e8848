//! The real controller, with a made-up judge that reports each cost and score a minute late.

use std::collections::{BTreeSet, VecDeque};
use std::f64::consts::TAU;
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::traffic::{Record, Traffic};
use crate::config::{self, MIB};
use crate::name::Name;
use crate::sampling::EvalDecisionReason;
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::config::SamplingConfig;
use crate::sampling::figures::Figures;
use crate::sampling::gate::{Candidate, Gate};
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report, Subject};
use crate::sampling::restate::{BookCursor, BookEntry};
use crate::sampling::rules::Facts;
use crate::sampling::verdict::Verdict;
use crate::sampling::worth::Sample;
use crate::time::{DAY, HOUR, MINUTE, Millis, Wall, WallFollower};
use crate::tray::Tray;

/// A UTC midnight.
const START: Millis = 20_000 * DAY;
pub const PRICE: f64 = 0.004;
pub const APPS: [&str; 8] = ["noisy", "quiet", "c", "d", "e", "f", "g", "h"];

#[derive(Clone, Copy)]
pub struct Judge {
    /// The mean cost of a record, by the time since midnight.
    pub price: fn(Millis) -> f64,
    /// Of the log-normal distribution around that mean.
    pub spread: f64,
    /// Without record ids no price is learned, so with no estimate nothing is reserved.
    pub names_records: bool,
}

impl Judge {
    pub const USUAL: Self = Self { price: |_| PRICE, spread: 0.5, names_records: true };
    pub const FIXED_PRICE: Self = Self { spread: 0.0, ..Self::USUAL };
    pub const DOLLAR: Self = Self { price: |_| 1.0, ..Self::FIXED_PRICE };
}

pub struct Simulation {
    pub gate: Gate,
    pub rng: SmallRng,
    pub judge: Judge,
    /// The start of the day that times are counted from.
    pub midnight: Millis,
    apps: [Name; 8],
    reports: VecDeque<(Millis, Report, Subject)>,
    serial: u64,
    clock: WallFollower,
}

pub struct Chosen {
    pub record: Record,
    pub weight: f64,
    pub cost: Money,
}

/// What became of a day's records.
#[derive(Default)]
pub struct Outcome {
    pub records: Vec<Record>,
    /// What each of them got.
    pub rates: Vec<f64>,
    reasons: Vec<EvalDecisionReason>,
    pub chosen: Vec<Chosen>,
}

const ROOM: usize = 50 * MIB;

fn config(sampling: &str) -> Arc<SamplingConfig> {
    Arc::new(config::from_yaml(&format!("sampling: {{{sampling}}}")).sampling)
}

impl Simulation {
    /// `sampling` is that section of a configuration.
    pub fn new(sampling: &str, judge: Judge, seed: u64) -> Self {
        let (gate, rng) = (Gate::new(config(sampling), ROOM), SmallRng::seed_from_u64(seed));
        Self {
            gate,
            rng,
            judge,
            midnight: START,
            apps: APPS.map(Name::new),
            reports: VecDeque::new(),
            serial: 0,
            clock: WallFollower::default(),
        }
    }

    /// Counts times from this date's UTC midnight.
    pub fn on(self, date: &str) -> Self {
        let midnight: jiff::Timestamp = format!("{date}T00:00:00Z").parse().unwrap();
        Self { midnight: midnight.as_millisecond() as Millis, ..self }
    }

    pub fn with_storage(mut self) -> Self {
        self.gate.entries = Tray::on();
        self
    }

    pub fn reload(&mut self, sampling: &str) {
        self.gate.reconfigure(config(sampling));
    }

    /// A new controller reads back the old one's changes, or else its restated book.
    pub fn restart(&mut self, sampling: &str, from_checkpoint: bool) {
        let restate = |gate: &Gate, entries: &mut Tray<BookEntry>| {
            let mut cursor = Some(BookCursor::default());
            while let Some(from) = cursor {
                cursor = gate.restate(from, 100, |entry| entries.add(|| entry));
            }
        };
        let mut stored = std::mem::take(&mut self.gate.entries);
        if from_checkpoint {
            stored = Tray::on();
            restate(&self.gate, &mut stored);
        }
        let (mut gate, mut entries) = (Gate::new(config(sampling), ROOM), Tray::on());
        stored.take().into_iter().for_each(|entry| gate.restore(entry));
        restate(&gate, &mut entries);
        gate.entries = entries;
        self.gate = gate;
    }

    pub fn advance(&mut self, at: Millis) {
        let wall = self.midnight + at;
        while let Some((due, report, subject)) = self.reports.pop_front_if(|(due, ..)| *due <= wall) {
            self.gate.advance(self.clock.follow(Wall(due)));
            assert!(self.gate.report(report, subject, true));
        }
        self.gate.advance(self.clock.follow(Wall(wall)));
    }

    /// Decides a record, and has it judged if it is chosen. Returns what that will cost.
    pub fn offer(&mut self, record: &Record) -> (Verdict, Money) {
        self.advance(record.at);
        self.serial += 1;
        let (id, config) = (RecordId(u128::from(self.serial).to_le_bytes()), self.gate.config.clone());
        let verdict = self.gate.decide(&Candidate {
            record: id,
            app: Some(&self.apps[record.app]),
            version: config.fair.then(|| Name::new(&record.version.to_string())).as_ref(),
            draw: record.draw,
            by_conversation: config.by_conversation,
            rating: config.rate(&Facts { app: Some(APPS[record.app]), error: record.error, ..Facts::default() }),
            ceiling: 1.0,
            evaluators: 1,
        });
        let cost = if verdict.is_chosen() { self.evaluate(id, record, &verdict) } else { Money::ZERO };
        (verdict, cost)
    }

    fn evaluate(&mut self, id: RecordId, record: &Record, verdict: &Verdict) -> Money {
        self.gate.delivered(id, true);
        let Judge { price, spread, names_records } = self.judge;
        let normal = (-2.0 * (1.0 - self.rng.random::<f64>()).ln()).sqrt() * (TAU * self.rng.random::<f64>()).cos();
        let amount = Money::from_usd(price(record.at) * (spread * normal - spread * spread / 2.0).exp()).unwrap();
        let (due, app) = (self.midnight + record.at + MINUTE, Some(self.apps[record.app].clone()));
        let subject = Subject::Chosen { app, day: verdict.day, rate: verdict.rate, cluster: record.draw.to_bits() };
        let cost = Content::Cost { amount, source: CostSource::Posted };
        let cost = Report::new(2 * self.serial, names_records.then_some(id), cost);
        self.reports.push_back((due, cost, if names_records { subject.clone() } else { Subject::Nothing }));
        let score = Content::Score { metric: Name::new("quality"), value: record.score };
        self.reports.push_back((due, Report::new(2 * self.serial + 1, Some(id), score), subject));
        amount
    }

    pub fn play(&mut self, records: Vec<Record>) -> Outcome {
        let (mut rates, mut reasons, mut chosen) = (Vec::new(), Vec::new(), Vec::new());
        for record in &records {
            let (verdict, cost) = self.offer(record);
            rates.push(verdict.rate);
            reasons.push(verdict.reason);
            if verdict.is_chosen() {
                chosen.push(Chosen { record: *record, weight: 1.0 / verdict.rate, cost });
            }
        }
        Outcome { records, rates, reasons, chosen }
    }

    /// How many are chosen, of records that come at once and pass any rate.
    pub fn rush(&mut self, at: Millis, app: usize, records: usize) -> usize {
        self.play(vec![Record { at, app, ..Record::default() }; records]).chosen.len()
    }

    /// Stops in the day's last millisecond; later times count from the next midnight.
    pub fn whole_day(&mut self, records: Vec<Record>) -> Outcome {
        let outcome = self.play(records);
        self.advance(DAY - 1);
        self.midnight += DAY;
        outcome
    }

    pub fn day(&mut self, traffic: &Traffic) -> Outcome {
        let records = traffic.day(&mut self.rng);
        self.whole_day(records)
    }

    /// One day, with the traffic of each app in turn.
    pub fn records_of_apps(&mut self, apps: &[Traffic]) -> Vec<Record> {
        let mut records = Vec::new();
        for (app, traffic) in apps.iter().enumerate() {
            records.extend(traffic.day(&mut self.rng).into_iter().map(|record| Record { app, ..record }));
        }
        records.sort_by_key(|record| record.at);
        records
    }

    pub fn day_of_apps(&mut self, apps: &[Traffic]) -> Outcome {
        let records = self.records_of_apps(apps);
        self.whole_day(records)
    }

    pub fn figures(&self, app: Option<usize>) -> Figures {
        let app = app.map(|app| &self.apps[app]);
        self.gate.figures(app).at(app)
    }

    /// Spent and reserved today, in USD.
    pub fn spend(&self) -> (f64, f64) {
        let spend = self.gate.book.spending.spend(None);
        (spend.spent.usd(), spend.reserved.usd())
    }
}

impl Outcome {
    pub fn extend(&mut self, more: Self) {
        self.records.extend(more.records);
        self.rates.extend(more.rates);
        self.reasons.extend(more.reasons);
        self.chosen.extend(more.chosen);
    }

    /// What the judge billed, in USD.
    pub fn cost(&self) -> f64 {
        self.chosen.iter().fold(Money::ZERO, |sum, chosen| sum + chosen.cost).usd()
    }

    pub fn hours_with_evaluations(&self) -> usize {
        BTreeSet::from_iter(self.chosen.iter().map(|chosen| chosen.record.at / HOUR)).len()
    }

    pub fn hours_with_records(&self) -> usize {
        BTreeSet::from_iter(self.records.iter().map(|record| record.at / HOUR)).len()
    }

    pub fn worth(&self, affordable: f64) -> f64 {
        let mut sample = Sample::default();
        self.reasons.iter().zip(&self.rates).for_each(|(reason, rate)| sample.add(*reason, *rate));
        sample.effective() / sample.best(Some(affordable))
    }

    pub fn weighted_count(&self) -> f64 {
        self.chosen.iter().map(|chosen| chosen.weight).sum()
    }

    /// As a share of the true count.
    pub fn count_error(&self) -> f64 {
        self.weighted_count() / self.records.len() as f64 - 1.0
    }

    pub fn true_mean(&self, of: fn(&Record) -> f64) -> f64 {
        self.records.iter().map(of).sum::<f64>() / self.records.len() as f64
    }

    pub fn weighted_mean(&self, of: fn(&Record) -> f64) -> f64 {
        self.chosen.iter().map(|chosen| chosen.weight * of(&chosen.record)).sum::<f64>() / self.weighted_count()
    }

    pub fn only(&self, keep: impl Fn(&Record) -> bool) -> Self {
        let chosen = self.chosen.iter().filter(|chosen| keep(&chosen.record)).map(|chosen| Chosen { ..*chosen });
        let kept = (0..self.records.len()).filter(|place| keep(&self.records[*place]));
        let (records, rates, reasons) =
            kept.map(|place| (self.records[place], self.rates[place], self.reasons[place])).collect();
        Self { records, rates, reasons, chosen: chosen.collect() }
    }
}

#[track_caller]
pub fn assert_within(figure: f64, low: f64, high: f64) {
    assert!((low..=high).contains(&figure), "{figure} is not between {low} and {high}");
}
