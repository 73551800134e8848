//! What the controller answers.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::late::Late;
use super::money::Money;
use crate::name::Name;
use crate::time::Day;

/// Why a record is or is not evaluated. There are only ever these five.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EvalDecisionReason {
    /// Sampled, and within every limit.
    Evaluated,
    /// The app is missing from the per-app rates, so it is evaluated outside every limit.
    NotConfigured,
    /// Its draw was not below the rate.
    NotSampled,
    /// The last minute's evaluations had reached the throttle.
    Throttled,
    /// Today's cost had reached the budget.
    OverBudget,
}

impl EvalDecisionReason {
    pub(crate) const ALL: [Self; 5] =
        [Self::Evaluated, Self::NotConfigured, Self::NotSampled, Self::Throttled, Self::OverBudget];

    /// TruLens's spelling, such as `not_sampled`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Evaluated => "evaluated",
            Self::NotConfigured => "not_configured",
            Self::NotSampled => "not_sampled",
            Self::Throttled => "throttled",
            Self::OverBudget => "over_budget",
        }
    }

    pub(crate) fn is_chosen(self) -> bool {
        matches!(self, Self::Evaluated | Self::NotConfigured)
    }
}

impl fmt::Display for EvalDecisionReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A decision with the figures behind it. Nothing in it is particular to one record, so records share it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Verdict {
    pub reason: EvalDecisionReason,
    /// The rate that was really applied.
    pub rate: f64,
    /// Set where pacing or a conversation may have moved the rate.
    pub configured_rate: Option<f64>,
    pub rule: Option<Name>,
    pub by_conversation: bool,
    pub cause: Option<Cause>,
    pub day: Day,
    /// Set if it is that of a second look.
    pub late: Option<Arc<Late>>,
}

impl Verdict {
    pub fn not_configured(day: Day) -> Self {
        Self {
            reason: EvalDecisionReason::NotConfigured,
            rate: 1.0,
            configured_rate: None,
            rule: None,
            by_conversation: false,
            cause: None,
            day,
            late: None,
        }
    }

    pub fn is_chosen(&self) -> bool {
        self.reason.is_chosen()
    }

    /// Whether its app is in scope.
    pub fn needs_limits(&self) -> bool {
        self.reason != EvalDecisionReason::NotConfigured
    }

    /// The value of `evalsieve.detail`.
    pub fn detail(&self) -> Option<&'static str> {
        if self.late.is_some() && self.is_chosen() {
            return Some("late");
        }
        match self.cause? {
            Cause::Paced => Some("paced"),
            Cause::ExporterBacklog => Some("exporter_backlog"),
            Cause::LedgerUnavailable => Some("ledger_unavailable"),
            Cause::Throttle { .. } | Cause::ConversationThrottled | Cause::Budget { .. } => None,
        }
    }

    pub fn skipped_for(self, cause: Cause) -> Self {
        let reason = match cause {
            Cause::Paced => EvalDecisionReason::NotSampled,
            Cause::Budget { .. } => EvalDecisionReason::OverBudget,
            _ => EvalDecisionReason::Throttled,
        };
        Self { reason, cause: Some(cause), ..self }
    }
}

/// What skipped a record whose draw was below its configured rate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    Paced,
    Throttle {
        of_app: bool,
        limit: u32,
    },
    /// The throttle refused an earlier turn.
    ConversationThrottled,
    Budget {
        of_app: bool,
        spent: Money,
        reserved: Money,
        needed: Money,
        limit: Money,
    },
    ExporterBacklog,
    LedgerUnavailable,
}
