//! Made-up LLM apps, which know how good each of their answers is.

use std::time::Duration;

use opentelemetry::KeyValue;
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::trace::Trace;
use crate::name::{Labels, Name};
use crate::otlp::keys::{APP_NAME, APP_VERSION, RECORD_ID, SPAN_TYPE};

/// Stands in for the answer's text: the judge reads its score from here.
pub const QUALITY: &str = "demo.quality";
const FAILED_QUALITY: f64 = 0.2;
const MODEL: &str = "made-up";
const QUALITY_SPREAD: f64 = 0.12;

/// Gives the same numbers from a seed on every machine.
pub type Dice = Xoshiro256PlusPlus;

#[derive(Clone, Copy)]
pub struct App {
    pub name: &'static str,
    /// The share of requests that fail.
    pub failures: f64,
    /// The mean score of those that do not.
    pub quality: f64,
    pub version: &'static str,
}

pub struct Request {
    pub app: &'static str,
    version: &'static str,
    pub id: String,
    pub failed: bool,
    pub quality: f64,
    duration: Duration,
}

impl App {
    pub fn request(&self, dice: &mut Dice) -> Request {
        self.request_that(dice.random_bool(self.failures), dice)
    }

    pub fn request_that(&self, failed: bool, dice: &mut Dice) -> Request {
        let usual = if failed { FAILED_QUALITY } else { self.quality };
        Request {
            app: self.name,
            version: self.version,
            id: format!("req-{:012x}", dice.random::<u64>() >> 16),
            failed,
            quality: usual + dice.random_range(-QUALITY_SPREAD..QUALITY_SPREAD),
            duration: Duration::from_millis(dice.random_range(300..4000)),
        }
    }
}

impl Request {
    /// As evalsieve reads them from its trace.
    pub fn labels(&self) -> Labels {
        [("model", MODEL), ("version", self.version)]
            .into_iter()
            .map(|(label, value)| (Name::new(label), Name::new(value)))
            .collect()
    }

    pub fn trace(&self) -> Trace {
        let record = [KeyValue::new(RECORD_ID, self.id.clone()), KeyValue::new(APP_NAME, self.app)];
        let root = [
            KeyValue::new(SPAN_TYPE, "record_root"),
            KeyValue::new(QUALITY, self.quality),
            KeyValue::new(APP_VERSION, self.version),
            KeyValue::new("gen_ai.request.model", MODEL),
        ];
        let call = [KeyValue::new("gen_ai.operation.name", "chat"), KeyValue::new("gen_ai.request.model", MODEL)];
        Trace {
            name: "answer",
            attributes: record.iter().cloned().chain(root).collect(),
            failed: self.failed,
            duration: self.duration,
            call: Some(record.into_iter().chain(call).collect()),
        }
    }
}
