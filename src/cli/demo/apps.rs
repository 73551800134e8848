//! Made-up LLM apps, which know how good each of their answers is.

use std::time::Duration;

use opentelemetry::KeyValue;
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::trace::Trace;
use crate::otlp::keys::{APP_NAME, RECORD_ID, SPAN_TYPE};

/// Stands in for the answer's text: the judge reads its score from here.
pub const QUALITY: &str = "demo.quality";
const FAILED_QUALITY: f64 = 0.2;
const QUALITY_SPREAD: f64 = 0.12;

/// Gives the same numbers from a seed on every machine.
pub type Dice = Xoshiro256PlusPlus;

pub struct App {
    pub name: &'static str,
    /// The share of requests that fail.
    pub failures: f64,
    /// The mean score of those that do not.
    pub quality: f64,
}

pub struct Request {
    pub app: &'static str,
    pub id: String,
    pub failed: bool,
    pub quality: f64,
    duration: Duration,
}

impl App {
    pub fn request(&self, dice: &mut Dice) -> Request {
        let failed = dice.random_bool(self.failures);
        let usual = if failed { FAILED_QUALITY } else { self.quality };
        Request {
            app: self.name,
            id: format!("req-{:012x}", dice.random::<u64>() >> 16),
            failed,
            quality: usual + dice.random_range(-QUALITY_SPREAD..QUALITY_SPREAD),
            duration: Duration::from_millis(dice.random_range(300..4000)),
        }
    }
}

impl Request {
    pub fn trace(&self) -> Trace {
        let record = [KeyValue::new(RECORD_ID, self.id.clone()), KeyValue::new(APP_NAME, self.app)];
        let root = [KeyValue::new(SPAN_TYPE, "record_root"), KeyValue::new(QUALITY, self.quality)];
        let call = [KeyValue::new("gen_ai.operation.name", "chat"), KeyValue::new("gen_ai.request.model", "made-up")];
        Trace {
            name: "answer",
            attributes: record.iter().cloned().chain(root).collect(),
            failed: self.failed,
            duration: self.duration,
            call: Some(record.into_iter().chain(call).collect()),
        }
    }
}
