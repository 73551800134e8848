//! What its journal and its ledger both hold.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::format::ids::{name, text};
use crate::name::Name;
use crate::record::Key;
use crate::record::memo::{Memo, Second};
use crate::record::open::Basis;
use crate::record::spans::Mark;
use crate::record::tops::TopKind;
use crate::route::fate::{ClosedBy, Fate, Outcome};
use crate::sampling::EvalDecisionReason;
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::conversation::Conversation;
use crate::sampling::money::Money;
use crate::sampling::pacing::Pace;
use crate::sampling::report::{Content, Report};
use crate::sampling::verdict::{Cause, Verdict};

/// A variant with no fields is its number, so these stand for enums.
pub const BASES: [Basis; 5] =
    [Basis::Unsalted, Basis::RecordForNow, Basis::Record, Basis::Conversation, Basis::Answered];
pub const TOP_KINDS: [TopKind; 3] = [TopKind::Orphan, TopKind::RemoteParent, TopKind::Root];
pub const CLOSINGS: [ClosedBy; 7] = {
    use ClosedBy::*;
    [Root, RemoteRoot, Idle, MaxAge, MaxSize, Memory, Shutdown]
};

/// A value that the first release did not have is written as the table's first.
pub fn number<T: PartialEq>(table: &[T], value: T) -> u8 {
    table.iter().position(|known| *known == value).unwrap_or(0) as u8
}

pub fn value<T: Copy>(table: &[T], number: u8) -> T {
    *table.get(usize::from(number)).unwrap_or(&table[0])
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct KeyV1([u8; 16], u32);

impl From<Key> for KeyV1 {
    fn from(key: Key) -> Self {
        Self(key.id.0, key.tenant)
    }
}

impl From<KeyV1> for Key {
    fn from(KeyV1(id, tenant): KeyV1) -> Self {
        Self { id: RecordId(id), tenant }
    }
}

pub type RankV1 = (u8, u64, [u8; 8]);
pub type MarkV1 = ([u8; 8], [u8; 8], u32);

pub fn marks(marks: Vec<MarkV1>) -> Vec<Mark> {
    marks.into_iter().map(|(id, parent, bits)| Mark { id, parent, bits, digest: 0 }).collect()
}

#[derive(Serialize, Deserialize)]
pub struct MemoV1 {
    key: KeyV1,
    at: u32,
    draw: f64,
    root: [u8; 8],
    app: Option<String>,
    pub outcome: OutcomeV1,
}

#[derive(Serialize, Deserialize)]
pub enum OutcomeV1 {
    Decided { verdict: VerdictV1, closed_by: Option<u8>, ours: bool },
    Outside { awaits_llm: bool },
    Context { chosen: bool },
    Evaluation,
}

#[derive(Serialize, Deserialize)]
pub struct VerdictV1 {
    reason: u8,
    rate: f64,
    configured_rate: Option<f64>,
    rule: Option<String>,
    by_conversation: bool,
    cause: Option<CauseV1>,
    day: u32,
}

#[derive(Serialize, Deserialize)]
pub enum CauseV1 {
    Paced,
    Throttle { of_app: bool, limit: u32 },
    ConversationThrottled,
    Budget { of_app: bool, spent: u64, reserved: u64, needed: u64, limit: u64 },
    ExporterBacklog,
    LedgerUnavailable,
}

impl From<&Memo> for MemoV1 {
    fn from(memo: &Memo) -> Self {
        let outcome = match &memo.fate.outcome {
            Outcome::Decided { verdict, closed_by, ours, .. } => OutcomeV1::Decided {
                verdict: VerdictV1 {
                    reason: number(&EvalDecisionReason::ALL, verdict.reason),
                    rate: verdict.rate,
                    configured_rate: verdict.configured_rate,
                    rule: text(&verdict.rule),
                    by_conversation: verdict.by_conversation,
                    cause: verdict.cause.map(Into::into),
                    day: verdict.day,
                },
                closed_by: closed_by.map(|closed_by| number(&CLOSINGS, closed_by)),
                ours: *ours,
            },
            &Outcome::Outside { awaits_llm } => OutcomeV1::Outside { awaits_llm },
            // No note of a further record is written for that release, and no claim holds one.
            &Outcome::Context { chosen } | &Outcome::Further { chosen } => OutcomeV1::Context { chosen },
            Outcome::Evaluation => OutcomeV1::Evaluation,
        };
        let app = text(&memo.fate.app);
        Self { key: memo.key.into(), at: memo.at.0, draw: memo.draw, root: memo.root, app, outcome }
    }
}

impl From<MemoV1> for Memo {
    fn from(memo: MemoV1) -> Self {
        let outcome = match memo.outcome {
            OutcomeV1::Decided { verdict, closed_by, ours } => Outcome::Decided {
                verdict: Verdict {
                    reason: value(&EvalDecisionReason::ALL, verdict.reason),
                    rate: verdict.rate,
                    configured_rate: verdict.configured_rate,
                    rule: name(verdict.rule),
                    by_conversation: verdict.by_conversation,
                    cause: verdict.cause.map(Into::into),
                    day: verdict.day,
                    late: None,
                },
                closed_by: closed_by.map(|closed_by| value(&CLOSINGS, closed_by)),
                ours,
                requests: 1.0,
            },
            OutcomeV1::Outside { awaits_llm } => Outcome::Outside { awaits_llm },
            OutcomeV1::Context { chosen } => Outcome::Context { chosen },
            OutcomeV1::Evaluation => Outcome::Evaluation,
        };
        let fate = Arc::new(Fate { app: name(memo.app), outcome });
        Self {
            key: memo.key.into(),
            at: Second(memo.at),
            draw: memo.draw,
            root: memo.root,
            traits: Default::default(),
            fate,
        }
    }
}

impl From<Cause> for CauseV1 {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Paced => Self::Paced,
            Cause::Throttle { of_app, limit } => Self::Throttle { of_app, limit },
            Cause::ConversationThrottled => Self::ConversationThrottled,
            Cause::Budget { of_app, spent, reserved, needed, limit, .. } => {
                Self::Budget { of_app, spent: spent.0, reserved: reserved.0, needed: needed.0, limit: limit.0 }
            }
            Cause::ExporterBacklog => Self::ExporterBacklog,
            Cause::LedgerUnavailable => Self::LedgerUnavailable,
        }
    }
}

impl From<CauseV1> for Cause {
    fn from(cause: CauseV1) -> Self {
        match cause {
            CauseV1::Paced => Self::Paced,
            CauseV1::Throttle { of_app, limit } => Self::Throttle { of_app, limit },
            CauseV1::ConversationThrottled => Self::ConversationThrottled,
            CauseV1::Budget { of_app, spent, reserved, needed, limit } => {
                let [spent, reserved, needed, limit] = [spent, reserved, needed, limit].map(Money);
                Self::Budget { of_app, spent, reserved, needed, limit }
            }
            CauseV1::ExporterBacklog => Self::ExporterBacklog,
            CauseV1::LedgerUnavailable => Self::LedgerUnavailable,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReportV1 {
    id: u64,
    record: Option<[u8; 16]>,
    content: ContentV1,
}

#[derive(Serialize, Deserialize)]
enum ContentV1 {
    Cost { amount: u64, source: CostSourceV1 },
    Score { metric: String, value: f64 },
}

#[derive(Serialize, Deserialize)]
enum CostSourceV1 {
    Posted,
    EvaluationRoot(u64),
    EvaluationPart(u64),
}

impl From<&Report> for ReportV1 {
    fn from(report: &Report) -> Self {
        let content = match &report.content {
            Content::Cost { amount, source } => ContentV1::Cost {
                amount: amount.0,
                source: match *source {
                    CostSource::Posted => CostSourceV1::Posted,
                    CostSource::EvaluationRoot(id) => CostSourceV1::EvaluationRoot(id),
                    CostSource::EvaluationPart(id) => CostSourceV1::EvaluationPart(id),
                },
            },
            Content::Score { metric, value } => ContentV1::Score { metric: metric.to_string(), value: *value },
        };
        Self { id: report.id, record: report.record.map(|record| record.0), content }
    }
}

impl From<ReportV1> for Report {
    fn from(report: ReportV1) -> Self {
        let content = match report.content {
            ContentV1::Cost { amount, source } => Content::Cost {
                amount: Money(amount),
                source: match source {
                    CostSourceV1::Posted => CostSource::Posted,
                    CostSourceV1::EvaluationRoot(id) => CostSource::EvaluationRoot(id),
                    CostSourceV1::EvaluationPart(id) => CostSource::EvaluationPart(id),
                },
            },
            ContentV1::Score { metric, value } => Content::Score { metric: Name::new(&metric), value },
        };
        Self::new(report.id, report.record.map(RecordId), content)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ConversationV1 {
    pace: [f64; 2],
    highest: [f64; 2],
    admitted: Option<bool>,
}

impl From<&Conversation> for ConversationV1 {
    fn from(state: &Conversation) -> Self {
        Self { pace: state.pace.0, highest: state.highest, admitted: state.admitted }
    }
}

impl From<ConversationV1> for Conversation {
    fn from(ConversationV1 { pace, highest, admitted }: ConversationV1) -> Self {
        Self { pace: Pace::checked(pace), highest, admitted }
    }
}
