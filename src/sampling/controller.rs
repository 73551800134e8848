//! The controller for use as a library.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::account::RecordId;
use super::config::SamplingConfig;
use super::draw::draw;
use super::gate::{Candidate, Gate};
use super::money::Money;
use super::verdict::EvalDecisionReason;
use crate::name::Name;
use crate::time::WallFollower;

/// The library's settings make no reservations, so its book stays nearly empty.
const BOOK_BYTES: usize = 1 << 20;

/// Decides which records are evaluated. Contribution one between threads: its limits hold across all of them.
pub struct SamplingController {
    config: Arc<SamplingConfig>,
    clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
    state: Mutex<(Gate, Counters, WallFollower)>,
}

/// The answer for one record.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// The rate applied. A chosen record stands for `1 / sample_rate` records.
    pub sample_rate: f64,
    /// Which check gave the answer.
    pub eval_decision_reason: EvalDecisionReason,
    /// Whether to evaluate the record.
    pub sampled: bool,
}

/// How many records got each reason.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counters([u64; 5]);

impl Counters {
    /// The number of records that got this reason.
    pub fn get(&self, reason: EvalDecisionReason) -> u64 {
        self.0[reason as usize]
    }

    pub(crate) fn add(&mut self, reason: EvalDecisionReason, count: u64) {
        self.0[reason as usize] += count;
    }
}

/// A cost that is negative or not finite.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
#[error("a cost must be a finite number of USD, 0 or more, not {0}")]
pub struct InvalidCost(pub(crate) f64);

impl SamplingController {
    /// A controller on the system's clock.
    pub fn new(config: SamplingConfig) -> Self {
        Self::with_clock(config, SystemTime::now)
    }

    /// A controller on your own clock, for tests and simulations.
    pub fn with_clock(config: SamplingConfig, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        let config = Arc::new(config);
        let state = Mutex::new((Gate::new(config.clone(), BOOK_BYTES), Counters::default(), WallFollower::default()));
        Self { config, clock: Box::new(clock), state }
    }

    /// Runs the checks in order: app scope, sample, throttle, budget.
    ///
    /// Ask once for each record: every call that passes sampling takes a slot of the throttle.
    pub fn should_evaluate(&self, record_id: &str, app_name: Option<&str>) -> Decision {
        let app = app_name.map(Name::new);
        let candidate = Candidate {
            record: RecordId::of(record_id),
            app: app.as_ref(),
            draw: draw(app_name.unwrap_or_default().as_bytes(), record_id.as_bytes()),
            version: None,
            by_conversation: false,
            rating: self.config.rate_by_app(app_name),
            ceiling: 1.0,
            evaluators: 0,
        };
        let (gate, counters, follower) = &mut *self.state.lock();
        gate.advance(follower.follow((self.clock)().into()));
        let verdict = gate.decide(&candidate);
        counters.add(verdict.reason, 1);
        Decision { sample_rate: verdict.rate, eval_decision_reason: verdict.reason, sampled: verdict.is_chosen() }
    }

    /// Adds to the cost of the current UTC day.
    ///
    /// # Errors
    /// A negative or non-finite amount is refused, and nothing is added.
    pub fn record_cost(&self, usd: f64) -> Result<(), InvalidCost> {
        let amount = Money::from_usd(usd).ok_or(InvalidCost(usd))?;
        let (gate, _, follower) = &mut *self.state.lock();
        gate.advance(follower.follow((self.clock)().into()));
        gate.book.add_cost(amount);
        Ok(())
    }

    /// The decisions made since the controller was created.
    pub fn counters(&self) -> Counters {
        self.state.lock().1
    }
}

impl fmt::Debug for SamplingController {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SamplingController").field("config", &self.config).finish_non_exhaustive()
    }
}
