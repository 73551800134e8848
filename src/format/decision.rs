//! Decisions, and the reports about them.

use std::sync::Arc;

use prost::{Message, Oneof};

use super::ids::{IdMessage, name, text};
use super::{number_in, numbered};
use crate::name::Name;
use crate::record::memo::{Memo, Second};
use crate::record::root::{RootTraits, Standing};
use crate::route::fate::{ClosedBy, Fate, Outcome};
use crate::sampling::EvalDecisionReason;
use crate::sampling::account::CostSource;
use crate::sampling::late::Late;
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report};
use crate::sampling::verdict::{Cause, Verdict};

const CLOSINGS: &[ClosedBy] = {
    use ClosedBy::*;
    &[Root, RemoteRoot, Idle, MaxAge, MaxSize, Memory, Shutdown]
};

#[derive(Clone, PartialEq, Message)]
pub struct MemoMessage {
    #[prost(message, required, tag = "1")]
    key: IdMessage,
    #[prost(fixed32, tag = "2")]
    at: u32,
    #[prost(double, tag = "3")]
    draw: f64,
    #[prost(fixed64, tag = "4")]
    root: u64,
    /// On the ledger.
    #[prost(message, optional, boxed, tag = "5")]
    pub fate: Option<Box<FateMessage>>,
    /// In a journal: its number in the frame.
    #[prost(uint32, tag = "6")]
    pub fate_number: u32,
    #[prost(fixed64, tag = "7")]
    root_end: u64,
    #[prost(uint32, tag = "8")]
    root_standing: u32,
    #[prost(fixed32, tag = "9")]
    root_digest: u32,
}

impl MemoMessage {
    /// The fate is left to the caller.
    pub fn of(memo: &Memo) -> Self {
        let Memo { key, at, draw, root, traits, fate: _ } = *memo;
        Self {
            key: key.into(),
            at: at.0,
            draw,
            root: u64::from_be_bytes(root),
            fate: None,
            fate_number: 0,
            root_end: traits.end,
            root_standing: traits.standing.0,
            root_digest: traits.digest,
        }
    }

    pub fn with(&self, fate: Arc<Fate>) -> Memo {
        let traits =
            RootTraits { end: self.root_end, standing: Standing(self.root_standing), digest: self.root_digest };
        Memo { key: self.key.into(), at: Second(self.at), draw: self.draw, root: self.root.to_be_bytes(), traits, fate }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct FateMessage {
    #[prost(string, optional, tag = "1")]
    app: Option<String>,
    #[prost(oneof = "OutcomeMessage", tags = "2, 3, 4, 5, 6")]
    outcome: Option<OutcomeMessage>,
}

#[derive(Clone, PartialEq, Oneof)]
enum OutcomeMessage {
    #[prost(message, tag = "2")]
    Decided(DecidedMessage),
    /// Whether it awaits an LLM span.
    #[prost(bool, tag = "3")]
    Outside(bool),
    /// Whether the record was chosen.
    #[prost(bool, tag = "4")]
    Context(bool),
    #[prost(message, tag = "5")]
    Evaluation(()),
    /// Whether the record was chosen.
    #[prost(bool, tag = "6")]
    Further(bool),
}

#[derive(Clone, PartialEq, Message)]
struct DecidedMessage {
    #[prost(uint32, tag = "1")]
    reason: u32,
    #[prost(double, tag = "2")]
    rate: f64,
    #[prost(double, optional, tag = "3")]
    configured_rate: Option<f64>,
    #[prost(string, optional, tag = "4")]
    rule: Option<String>,
    #[prost(bool, tag = "5")]
    by_conversation: bool,
    #[prost(uint32, tag = "6")]
    day: u32,
    #[prost(uint32, optional, tag = "7")]
    closed_by: Option<u32>,
    #[prost(bool, tag = "8")]
    ours: bool,
    #[prost(message, optional, tag = "9")]
    cause: Option<CauseMessage>,
    /// Absent for 1.
    #[prost(double, optional, tag = "20")]
    requests: Option<f64>,
    #[prost(message, optional, boxed, tag = "30")]
    late: Option<Box<LateMessage>>,
}

#[derive(Clone, PartialEq, Message)]
struct LateMessage {
    #[prost(message, required, tag = "1")]
    first: DecidedMessage,
    #[prost(uint32, tag = "2")]
    seconds_after: u32,
    #[prost(bool, tag = "3")]
    gave_way: bool,
}

impl DecidedMessage {
    /// The rest of the outcome is left to the caller.
    fn of(verdict: &Verdict) -> Self {
        let late = verdict.late.as_deref().map(|&Late { ref first, seconds_after, gave_way }| {
            Box::new(LateMessage { first: Self::of(first), seconds_after, gave_way })
        });
        Self {
            reason: number_in(&EvalDecisionReason::ALL, verdict.reason),
            rate: verdict.rate,
            configured_rate: verdict.configured_rate,
            rule: text(&verdict.rule),
            by_conversation: verdict.by_conversation,
            day: verdict.day,
            cause: verdict.cause.map(Into::into),
            late,
            ..Self::default()
        }
    }

    fn verdict(self) -> Option<Verdict> {
        let late = self.late.and_then(|late| {
            let LateMessage { first, seconds_after, gave_way } = *late;
            Some(Arc::new(Late { first: first.verdict()?, seconds_after, gave_way }))
        });
        Some(Verdict {
            reason: numbered(&EvalDecisionReason::ALL, self.reason)?,
            rate: self.rate,
            configured_rate: self.configured_rate,
            rule: name(self.rule),
            by_conversation: self.by_conversation,
            cause: self.cause.and_then(CauseMessage::read),
            day: self.day,
            late,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
struct CauseMessage {
    #[prost(uint32, tag = "1")]
    kind: u32,
    #[prost(bool, tag = "2")]
    of_app: bool,
    #[prost(uint64, tag = "3")]
    limit: u64,
    #[prost(uint64, tag = "4")]
    spent: u64,
    #[prost(uint64, tag = "5")]
    reserved: u64,
    #[prost(uint64, tag = "6")]
    needed: u64,
}

impl From<&Fate> for FateMessage {
    fn from(fate: &Fate) -> Self {
        let outcome = match &fate.outcome {
            Outcome::Decided { verdict, closed_by, ours, requests } => OutcomeMessage::Decided(DecidedMessage {
                closed_by: closed_by.map(|closed_by| number_in(CLOSINGS, closed_by)),
                ours: *ours,
                requests: Some(*requests).filter(|requests| *requests != 1.0),
                ..DecidedMessage::of(verdict)
            }),
            Outcome::Outside { awaits_llm } => OutcomeMessage::Outside(*awaits_llm),
            Outcome::Context { chosen } => OutcomeMessage::Context(*chosen),
            Outcome::Further { chosen } => OutcomeMessage::Further(*chosen),
            Outcome::Evaluation => OutcomeMessage::Evaluation(()),
        };
        Self { app: text(&fate.app), outcome: Some(outcome) }
    }
}

impl FateMessage {
    pub fn read(self) -> Option<Fate> {
        let outcome = match self.outcome? {
            OutcomeMessage::Decided(decided) => Outcome::Decided {
                closed_by: decided.closed_by.map(|number| numbered(CLOSINGS, number).unwrap_or(ClosedBy::Idle)),
                ours: decided.ours,
                requests: decided.requests.unwrap_or(1.0),
                verdict: decided.verdict()?,
            },
            OutcomeMessage::Outside(awaits_llm) => Outcome::Outside { awaits_llm },
            OutcomeMessage::Context(chosen) => Outcome::Context { chosen },
            OutcomeMessage::Further(chosen) => Outcome::Further { chosen },
            OutcomeMessage::Evaluation(()) => Outcome::Evaluation,
        };
        Some(Fate { app: name(self.app), outcome })
    }
}

impl From<Cause> for CauseMessage {
    fn from(cause: Cause) -> Self {
        let plain = |kind| Self { kind, ..Self::default() };
        match cause {
            Cause::Paced => plain(0),
            Cause::Throttle { of_app, limit } => Self { of_app, limit: limit.into(), ..plain(1) },
            Cause::ConversationThrottled => plain(2),
            Cause::Budget { of_app, spent, reserved, needed, limit } => {
                Self { kind: 3, of_app, limit: limit.0, spent: spent.0, reserved: reserved.0, needed: needed.0 }
            }
            Cause::ExporterBacklog => plain(4),
            Cause::LedgerUnavailable => plain(5),
        }
    }
}

impl CauseMessage {
    fn read(self) -> Option<Cause> {
        let [spent, reserved, needed, limit] = [self.spent, self.reserved, self.needed, self.limit].map(Money);
        Some(match self.kind {
            0 => Cause::Paced,
            1 => Cause::Throttle { of_app: self.of_app, limit: self.limit as u32 },
            2 => Cause::ConversationThrottled,
            3 => Cause::Budget { of_app: self.of_app, spent, reserved, needed, limit },
            4 => Cause::ExporterBacklog,
            5 => Cause::LedgerUnavailable,
            _ => return None,
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct ReportMessage {
    #[prost(fixed64, tag = "1")]
    id: u64,
    #[prost(message, optional, tag = "2")]
    record: Option<IdMessage>,
    #[prost(oneof = "ContentMessage", tags = "3, 4")]
    content: Option<ContentMessage>,
    #[prost(fixed32, tag = "5")]
    tenant: u32,
    #[prost(string, optional, tag = "6")]
    sender: Option<String>,
}

#[derive(Clone, PartialEq, Oneof)]
enum ContentMessage {
    #[prost(message, tag = "3")]
    Cost(CostMessage),
    #[prost(message, tag = "4")]
    Score(ScoreMessage),
}

#[derive(Clone, Copy, PartialEq, Message)]
struct CostMessage {
    #[prost(uint64, tag = "1")]
    amount: u64,
    /// Absent for a cost that was posted.
    #[prost(fixed64, optional, tag = "2")]
    evaluation: Option<u64>,
    #[prost(bool, tag = "3")]
    is_on_root: bool,
}

#[derive(Clone, PartialEq, Message)]
struct ScoreMessage {
    #[prost(string, tag = "1")]
    metric: String,
    #[prost(double, tag = "2")]
    value: f64,
}

impl From<&Report> for ReportMessage {
    fn from(report: &Report) -> Self {
        let content = match &report.content {
            Content::Cost { amount, source } => {
                let (evaluation, is_on_root) = match *source {
                    CostSource::Posted => (None, false),
                    CostSource::EvaluationRoot(id) => (Some(id), true),
                    CostSource::EvaluationPart(id) => (Some(id), false),
                };
                ContentMessage::Cost(CostMessage { amount: amount.0, evaluation, is_on_root })
            }
            Content::Score { metric, value } => {
                ContentMessage::Score(ScoreMessage { metric: metric.to_string(), value: *value })
            }
        };
        Self {
            id: report.id,
            record: report.record.map(Into::into),
            content: Some(content),
            tenant: report.tenant,
            sender: text(&report.sender),
        }
    }
}

impl ReportMessage {
    pub fn read(self) -> Option<Report> {
        let content = match self.content? {
            ContentMessage::Cost(CostMessage { amount, evaluation, is_on_root }) => {
                let on_span = if is_on_root { CostSource::EvaluationRoot } else { CostSource::EvaluationPart };
                Content::Cost { amount: Money(amount), source: evaluation.map_or(CostSource::Posted, on_span) }
            }
            ContentMessage::Score(ScoreMessage { metric, value }) => {
                Content::Score { metric: Name::new(&metric), value }
            }
        };
        Some(Report {
            id: self.id,
            record: self.record.map(Into::into),
            content,
            tenant: self.tenant,
            sender: name(self.sender),
        })
    }
}
