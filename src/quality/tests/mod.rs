//! `SIMULATIONS=long cargo test --release --lib quality -- --nocapture` prints the figures that the docs give.

mod alarms;
mod door;
mod history;
mod intervals;
mod queries;
mod scale;
mod sharing;
mod versions;

use std::collections::BTreeMap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Alarm, DecidedRecord, Lot, Outcome, Quality, Query, Reading, Row, Score};
use crate::config::{self, MIB, Settings};
use crate::name::{Labels, Name};
use crate::sampling::account::RecordId;
use crate::time::{DAY, Millis};

/// A UTC midnight.
const START: Millis = 20_000 * DAY;

type Dice = Xoshiro256PlusPlus;

/// The quick size of a simulation, or the long one if that is asked for.
fn size<T>(quick: T, long: T) -> T {
    if std::env::var("SIMULATIONS").is_ok_and(|size| size == "long") { long } else { quick }
}

fn dice(seed: u64) -> Dice {
    Dice::seed_from_u64(seed)
}

/// How a judge scores answers of a given mean quality.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Judge {
    PassFail,
    /// Whole marks out of ten, which mostly lie near the mean.
    Graded,
}

impl Judge {
    fn score(self, mean: f64, dice: &mut Dice) -> f64 {
        match self {
            Self::PassFail => f64::from(dice.random::<f64>() < mean),
            Self::Graded => {
                let (bytes, cut) = (dice.random::<u128>().to_le_bytes(), 256.0 * mean + dice.random::<f64>() - 1.0);
                bytes[..10].iter().filter(|byte| f64::from(**byte) <= cut).count() as f64 / 10.0
            }
        }
    }
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(label, value)| (Name::new(label), Name::new(value))).collect()
}

fn version(value: &str) -> Labels {
    labels(&[("version", value)])
}

fn id(number: u64) -> RecordId {
    RecordId(u128::from(number).to_be_bytes())
}

fn score(record: RecordId, metric: &str, value: f64) -> Score {
    Score { record, tenant: 0, span: None, metric: Name::new(metric), reading: Reading::Number(value) }
}

/// One replica's history, with a clock.
struct Rig {
    quality: Quality,
    settings: Settings,
    now: Millis,
    app: Name,
    serial: u64,
}

impl Rig {
    fn new() -> Self {
        Self::with(|_| {}, 50 * MIB, 1)
    }

    fn with(edit: impl FnOnce(&mut Settings), room: usize, process: u64) -> Self {
        let mut settings = config::from_yaml("");
        edit(&mut settings);
        let quality = Quality::new(&settings, room, process);
        Self { quality, settings, now: START, app: Name::new("shop"), serial: process << 32 }
    }

    fn decide_as(&mut self, labels: &Labels, edit: impl FnOnce(&mut DecidedRecord<'_>)) -> RecordId {
        self.serial += 1;
        let id = id(self.serial);
        let mut record = DecidedRecord {
            id,
            tenant: 0,
            trace: id.0,
            root: self.serial.to_be_bytes(),
            app: &self.app,
            labels,
            cluster: self.serial,
            rate: 1.0,
            requests: 1.0,
            lot: Lot::Chosen,
        };
        edit(&mut record);
        self.quality.decided(std::slice::from_ref(&record), self.now);
        record.id
    }

    fn choose(&mut self, labels: &Labels) -> RecordId {
        self.decide_as(labels, |_| {})
    }

    fn take(&mut self, record: RecordId, metric: &str, value: f64) -> Option<Outcome> {
        self.quality.take(&score(record, metric, value), self.now)
    }

    /// Chooses a record, and gives it a score for `quality`.
    fn judge(&mut self, labels: &Labels, value: f64) -> RecordId {
        let record = self.choose(labels);
        assert_eq!(self.take(record, "quality", value), Some(Outcome::Counted));
        record
    }

    /// Returns the alarms that rose.
    fn tend(&mut self) -> Vec<Alarm> {
        self.quality.tend(self.now, 0);
        while self.quality.tend(self.now, 1) {}
        self.quality.take_risen()
    }

    fn rows(&self, query: &str) -> Vec<Row> {
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let query = Query::parse(pairs, &self.settings.scores, self.quality.zone(), self.now).unwrap();
        let first = self.quality.next_rows(&query, None, self.now);
        let apps = std::iter::successors(first, |(app, _)| self.quality.next_rows(&query, Some(app), self.now));
        apps.flat_map(|(_, rows)| rows).collect()
    }

    /// The count of each row, by its value of one field.
    fn counts(&self, field: &str, query: &str) -> BTreeMap<String, u64> {
        let rows = self.rows(&format!("by={field}&{query}"));
        rows.into_iter().map(|row| (row.by[field].clone().unwrap_or_default(), row.count)).collect()
    }
}

#[track_caller]
fn assert_near(figure: f64, expected: f64) {
    assert!((figure - expected).abs() < 1e-9, "{figure} is not {expected}");
}
