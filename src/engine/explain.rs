//! Why a record was or was not evaluated, in figures and in plain words.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::Observer;
use crate::record::Finding;
use crate::record::memo::Memo;
use crate::route::fate::{ClosedBy, Outcome};
use crate::sampling::EvalDecisionReason;
use crate::sampling::account::{RecordId, as_trace_id};
use crate::sampling::draw::draw;
use crate::sampling::verdict::{Cause, Verdict};
use crate::time::{Millis, Moment, SECOND};

const STATES_IDS: &str =
    "the trace's spans state their own record ids, in ai.observability.record_id; ask for one of those";

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Decided,
    Open,
    /// A trace that was seen, and is no record.
    NotARecord,
    #[default]
    Unknown,
}

#[derive(Debug, Default, Serialize)]
pub struct Explanation {
    pub record_id: String,
    pub state: State,
    pub explanation: String,
    pub app: Option<String>,
    pub h: Option<f64>,
    #[serde(flatten)]
    pub stamp: Option<Stamped>,
    #[serde(flatten)]
    pub limit: Option<Limit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spans: Option<usize>,
    /// For a trace, those of its records that have ids of their own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub records: Vec<String>,
    /// For a record that has had a second look, the decision before that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first: Option<Stamped>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_until_ms: Option<Millis>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scores: BTreeMap<String, f64>,
}

#[derive(Debug, Serialize)]
pub struct Stamped {
    sample_rate: f64,
    pub eval_decision_reason: EvalDecisionReason,
    sampled: bool,
    closed_by: Option<&'static str>,
    rule: Option<String>,
    configured_rate: Option<f64>,
    detail: Option<&'static str>,
    at_ms: Millis,
}

/// The limit that refused the record, as it stood then.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Limit {
    Throttle { per_app: bool, throttle: u32 },
    Budget { per_app: bool, limit_usd: f64, spent_usd: f64, reserved_usd: f64, needed_usd: f64 },
}

impl super::state::State {
    pub fn find(&self, id: RecordId) -> Option<Finding> {
        let policy = self.policy();
        self.shard_of(id).find(id, &policy)
    }

    /// Adds what has followed the decision, or still may.
    fn with_sequel(&self, mut about: Explanation, memo: &Memo, now: Moment) -> Explanation {
        let policy = self.policy();
        let kept = self.shard_of(memo.key.id).kept_until(memo, &policy, now.steady);
        if let Some((until, has_feedback)) = kept {
            let unheeded = has_feedback && memo.fate.late().is_none();
            let feedback = if unheeded { ". Its feedback gives it no rate above its draw" } else { "" };
            let left = in_time(until.since(now.steady).div_ceil(SECOND));
            about.explanation += &format!("{feedback}. It is kept for a second look for {left} more");
            about.kept_until_ms = Some(now.wall.0 + until.since(now.steady));
        } else if policy.keep_skipped > 0 && memo.fate.verdict().is_some_and(|verdict| !verdict.is_chosen()) {
            about.explanation += ". It is not kept: no rule could choose it, or it ran out of time or room";
        }
        let quality = self.quality.lock();
        let scores = quality.scores_of(memo.key.id, memo.key.tenant);
        Explanation { scores: scores.map(|grade| (grade.metric.to_string(), grade.value)).collect(), ..about }
    }

    /// The id that a caller means: the one given if a record has it, or else that of the trace which it spells.
    pub fn id_meant(&self, id: &str) -> String {
        let is_known = |id: &str| self.find(RecordId::of(id)).is_some() || self.quality.lock().knows(RecordId::of(id));
        // An id in upper case may be that of a record which is yet to come.
        let is_meant = |trace: &String| trace != id && !is_known(id) && (trace.len() < id.len() || is_known(trace));
        as_trace_id(id).filter(is_meant).unwrap_or_else(|| id.to_owned())
    }

    pub fn record_named(&self, id: &str) -> RecordId {
        RecordId::of(&self.id_meant(id))
    }
}

impl Observer {
    /// `app` only salts the draw of a record that is not known.
    pub fn explain(&self, id: &str, app: Option<&str>, now: Moment) -> Explanation {
        let (core, now) = (&self.0, self.0.moment(now));
        let records = as_trace_id(id).map(|trace| core.records_in(RecordId::of(&trace))).unwrap_or_default();
        let about = match core.find(core.record_named(id)) {
            Some(Finding::Remembered(memo)) => core.with_sequel(remembered(&memo, now), &memo, now),
            Some(Finding::Open { spans, has_root, app, draw, closes: (deadline, _), claimed }) => {
                let root = if has_root { "its root has arrived" } else { "no root yet" };
                let next = match deadline.since(now.steady).div_ceil(SECOND) {
                    _ if claimed => "waiting for the ledger".to_owned(),
                    seconds => format!("due in {seconds} s unless more come"),
                };
                let count = if spans == 1 { "1 span".to_owned() } else { format!("{spans} spans") };
                let here = if core.fleet.is_some() { " at this replica" } else { "" };
                Explanation {
                    state: State::Open,
                    explanation: format!("still open: {count}{here}, {root}; {next}"),
                    app: app.as_deref().map(str::to_owned),
                    h: Some(draw),
                    spans: Some(spans),
                    ..Explanation::default()
                }
            }
            None if !records.is_empty() => not_a_record(STATES_IDS, None),
            None => unknown(as_trace_id(id).as_deref().filter(|_| app.is_none()), id, app),
        };
        Explanation { record_id: id.to_owned(), records, ..about }
    }
}

fn unknown(trace_id: Option<&str>, id: &str, app: Option<&str>) -> Explanation {
    let h = draw(app.unwrap_or_default().as_bytes(), trace_id.unwrap_or(id).as_bytes());
    let salt = match (trace_id, app) {
        (None, None) => " with no app name (name the app for a record that states one)",
        _ => "",
    };
    let explanation = format!(
        "not known: it never arrived, or has been forgotten. It draws {}{salt}, so it is sampled at any rate above that",
        figure(h, 0.0)
    );
    Explanation { explanation, app: app.map(str::to_owned), h: Some(h), ..Explanation::default() }
}

fn remembered(memo: &Memo, now: Moment) -> Explanation {
    let app = memo.fate.app.as_deref().map(str::to_owned);
    let why = match &memo.fate.outcome {
        Outcome::Decided { verdict, closed_by, .. } => {
            return Explanation { app, ..decided(memo, verdict, *closed_by, now) };
        }
        Outcome::Outside { .. } => "the trace is outside records.match, so it got no decision",
        Outcome::Context { .. } => STATES_IDS,
        Outcome::Further { .. } => "the trace holds several requests; ask for one as TRACE-SPAN, by its root",
        Outcome::Evaluation => "the trace is an evaluator's own, and a judge is never judged",
    };
    not_a_record(why, app)
}

fn not_a_record(why: &str, app: Option<String>) -> Explanation {
    Explanation { state: State::NotARecord, explanation: format!("not a record: {why}"), app, ..Explanation::default() }
}

fn decided(memo: &Memo, verdict: &Verdict, closed_by: Option<ClosedBy>, now: Moment) -> Explanation {
    let stamped = |verdict: &Verdict, at| Stamped {
        sample_rate: verdict.rate,
        eval_decision_reason: verdict.reason,
        sampled: verdict.is_chosen(),
        closed_by: closed_by.map(ClosedBy::as_str),
        rule: verdict.rule.as_deref().map(str::to_owned),
        configured_rate: verdict.configured_rate,
        detail: verdict.detail(),
        at_ms: (now.wall_at(at).0 + SECOND / 2) / SECOND * SECOND,
    };
    let limit = match verdict.cause {
        Some(Cause::Throttle { of_app, limit }) => Some(Limit::Throttle { per_app: of_app, throttle: limit }),
        Some(Cause::Budget { of_app, spent, reserved, needed, limit }) => Some(Limit::Budget {
            per_app: of_app,
            limit_usd: limit.usd(),
            spent_usd: spent.usd(),
            reserved_usd: reserved.usd(),
            needed_usd: needed.usd(),
        }),
        _ => None,
    };
    let mut explanation = in_words(verdict, memo.draw);
    if let Some(late) = &verdict.late {
        let what = if verdict.is_chosen() { "chosen late, with weight 0" } else { "on a second look" };
        let (after, first) = (in_time(late.seconds_after.into()), in_words(&late.first, memo.draw));
        explanation = format!("{what}, {after} after its first decision, {explanation}. At first, {first}");
    }
    Explanation {
        state: State::Decided,
        explanation,
        h: Some(memo.draw),
        stamp: Some(stamped(verdict, memo.at.into())),
        first: verdict.late.as_ref().map(|late| stamped(&late.first, memo.first_decided())),
        limit,
        ..Explanation::default()
    }
}

fn in_words(verdict: &Verdict, h: f64) -> String {
    let origin = match verdict.configured_rate {
        Some(configured) if configured > verdict.rate => format!(", paced from {}", figure(configured, verdict.rate)),
        Some(configured) if configured < verdict.rate => {
            format!(", raised from {} by an earlier turn", figure(configured, verdict.rate))
        }
        _ => String::new(),
    };
    let sampling = format!(
        "{}drew {}, rate {} (rule {}{origin})",
        if verdict.by_conversation { "its conversation " } else { "" },
        figure(h, verdict.rate),
        figure(verdict.rate, h),
        verdict.rule.as_deref().unwrap_or("default"),
    );
    let whose = |of_app| if of_app { "the app's " } else { "" };
    let limit = match verdict.cause {
        None if verdict.reason == EvalDecisionReason::NotConfigured => {
            return "evaluated outside every limit (not configured): its app is missing from sampling.sample_rate"
                .into();
        }
        None if verdict.late.as_ref().is_some_and(|late| late.gave_way) => match verdict.reason {
            EvalDecisionReason::Throttled => "throttled: the rest of the throttle is left for first decisions".into(),
            _ => "over budget: the rest of today's budget is left for first decisions".into(),
        },
        None if verdict.is_chosen() => return format!("evaluated: {sampling}"),
        None | Some(Cause::Paced) => return format!("not sampled: {sampling}"),
        Some(Cause::Throttle { of_app, limit }) => {
            format!(
                "throttled: the last minute had used {}throttle of {limit}",
                if of_app { "the app's " } else { "the " }
            )
        }
        Some(Cause::ConversationThrottled) => {
            "throttled: the throttle refused an earlier turn of its conversation".into()
        }
        Some(Cause::ExporterBacklog) => "throttled: an exporter with when_full: throttle had a backlog".into(),
        Some(Cause::LedgerUnavailable) => "throttled: the ledger did not answer within ledger.patience".into(),
        Some(Cause::Budget { of_app, spent, reserved, needed, limit }) => {
            let needed = if needed.0 > 0 { format!(", and it needed {needed}") } else { String::new() };
            format!("over budget: {spent} spent and {reserved} reserved of {}{limit}{needed}", whose(of_app))
        }
    };
    format!("{limit}; {sampling}")
}

fn in_time(seconds: u64) -> String {
    humantime::format_duration(Duration::from_secs(seconds)).to_string()
}

/// Two decimals, or as many as show it to be neither zero, one nor `other`.
fn figure(value: f64, other: f64) -> String {
    let looks_like =
        |digits: usize, other: f64| value != other && format!("{value:.digits$}") == format!("{other:.digits$}");
    let is_coarse = |digits: usize| {
        value > 0.0 && value < 10_f64.powi(1 - digits as i32) && format!("{value:.digits$}").parse() != Ok(value)
    };
    let digits =
        (2..12).find(|digits| !is_coarse(*digits) && ![other, 1.0].iter().any(|other| looks_like(*digits, *other)));
    format!("{value:.0$}", digits.unwrap_or(12))
}
