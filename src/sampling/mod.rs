//! The sampling controller, which gives the same answers as `trulens.core.sampling` 2.16.
//!
//! The service decides with the same code.
//!
//! ```
//! use evalsieve::sampling::{EvalDecisionReason, SamplingConfig, SamplingController};
//!
//! let config = SamplingConfig::builder()
//!     .app_rates([("checkout", 1.0), ("search", 0.1)])
//!     .throttle(60)
//!     .cost_budget(20.0)
//!     .build()?;
//! let controller = SamplingController::new(config);
//!
//! assert!(controller.should_evaluate("record-1", Some("checkout")).sampled);
//!
//! controller.record_cost(20.0)?;
//! let decision = controller.should_evaluate("record-2", Some("checkout"));
//! assert_eq!(decision.eval_decision_reason, EvalDecisionReason::OverBudget);
//! assert_eq!(controller.counters().get(EvalDecisionReason::Evaluated), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod account;
pub(crate) mod book;
pub(crate) mod config;
mod controller;
pub(crate) mod conversation;
pub(crate) mod draw;
mod fair;
pub(crate) mod figures;
pub(crate) mod gate;
pub(crate) mod late;
pub(crate) mod money;
mod pacers;
pub(crate) mod pacing;
mod recent;
pub(crate) mod report;
pub(crate) mod restate;
pub(crate) mod rules;
pub(crate) mod scopes;
pub(crate) mod scores;
pub(crate) mod shape;
pub(crate) mod sharing;
pub(crate) mod spending;
#[cfg(test)]
mod tests;
pub(crate) mod today;
pub(crate) mod usage;
pub(crate) mod verdict;
pub(crate) mod versions;
pub(crate) mod worth;

pub use config::{SamplingConfig, SamplingConfigBuilder, SamplingConfigError};
pub use controller::{Counters, Decision, InvalidCost, SamplingController};
pub use verdict::EvalDecisionReason;
