//! Takes feedback on a record, and says what came of it.

use super::state::State;
use super::{Intake, NotTaken};
use crate::memory::Bulk;
use crate::otlp::feedback::Feedback;
use crate::record::Key;
use crate::record::feedback::{BadFeedback, News, Prospect};
use crate::sampling::EvalDecisionReason;
use crate::sampling::account::RecordId;
use crate::time::Moment;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FeedbackOutcome {
    ChosenLate,
    AlreadyChosen,
    Open,
    /// No rule wants it, or its draw is not under the rate.
    NotSampled,
    Throttled,
    OverBudget,
    /// The ledger, or the replica that decided the record, has yet to answer.
    Pending,
    NotKept,
    UnknownRecord,
    Invalid,
}

impl FeedbackOutcome {
    pub const NAMES: [&str; Self::Invalid as usize + 1] = [
        "chosen_late",
        "already_chosen",
        "open",
        "not_sampled",
        "throttled",
        "over_budget",
        "pending",
        "not_kept",
        "unknown_record",
        "invalid",
    ];

    pub fn state(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::UnknownRecord | Self::Invalid => "unknown",
            _ => "decided",
        }
    }

    pub fn is_sampled(self) -> bool {
        matches!(self, Self::ChosenLate | Self::AlreadyChosen)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum FeedbackRefused {
    #[error(transparent)]
    Bad(#[from] BadFeedback),
    #[error(transparent)]
    NotTaken(#[from] NotTaken),
}

/// Feedback that has been taken. In a fleet, its outcome may take a few rounds of the ledger.
#[derive(Debug)]
pub struct TakenFeedback {
    key: Key,
    news: News,
    was_chosen: bool,
}

impl State {
    /// An app cannot tell whether its request was the first of its trace.
    fn record_fed_back_on(&self, id: &str) -> RecordId {
        let named = self.record_named(id);
        if self.find(named).is_some() {
            return named;
        }
        let is_first = |&(trace, root): &(_, _)| self.shard_of(RecordId(trace)).has_root(RecordId(trace), root);
        let first = RecordId::spelled_further(id).filter(is_first).map(|(trace, _)| RecordId(trace));
        first.unwrap_or(named)
    }
}

impl Intake {
    /// Taking the same feedback again does no harm.
    pub fn feedback(
        &self,
        id: &str,
        tenant: u32,
        feedback: &Feedback,
        now: Moment,
    ) -> Result<TakenFeedback, FeedbackRefused> {
        let (core, key) = (&self.0, Key { id: self.0.record_fed_back_on(id), tenant });
        core.check(Bulk::default())?;
        core.relieve(&self.policy(), Bulk::index(feedback.0.len()), now);
        core.step(now, |step| {
            let now = step.now.steady;
            step.unstored += feedback.0.len();
            step.in_shard_of(key.id, |shard, policy, out| {
                let was_chosen = matches!(shard.prospect(key, &News::default(), policy, now), Prospect::Chosen { .. });
                Ok(TakenFeedback { key, news: shard.take_feedback(key, feedback, policy, now, out)?, was_chosen })
            })
        })
    }

    /// With whether word from the rest of the fleet could still change it.
    pub fn outcome_of(&self, taken: &TakenFeedback, now: Moment) -> (FeedbackOutcome, bool) {
        let (policy, now) = (self.policy(), self.0.moment(now).steady);
        let prospect = self.0.shard_of(taken.key.id).prospect(taken.key, &taken.news, &policy, now);
        let outcome = match prospect {
            Prospect::Unknown => FeedbackOutcome::UnknownRecord,
            Prospect::Open => FeedbackOutcome::Open,
            Prospect::Chosen { is_late: true } if !taken.was_chosen => FeedbackOutcome::ChosenLate,
            Prospect::Chosen { .. } => FeedbackOutcome::AlreadyChosen,
            Prospect::Pending => FeedbackOutcome::Pending,
            Prospect::Kept(Some(EvalDecisionReason::Throttled)) => FeedbackOutcome::Throttled,
            Prospect::Kept(Some(EvalDecisionReason::OverBudget)) => FeedbackOutcome::OverBudget,
            Prospect::Kept(_) => FeedbackOutcome::NotSampled,
            Prospect::NotKept => FeedbackOutcome::NotKept,
        };
        (outcome, prospect == Prospect::Pending || prospect == Prospect::Unknown && self.0.fleet.is_some())
    }

    pub fn count_feedback(&self, outcome: FeedbackOutcome) {
        self.0.stats.decided.lock().late.feedback[outcome as usize] += 1;
    }
}
