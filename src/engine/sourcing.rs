//! The engine as a source sees it: which records to ask about, and how each answer counts once.
//!
//! A source reads the same judgments again and again. The book remembers their ids for a day, as it does those of
//! costs, so storage keeps them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::state::State;
use super::step::{Core, Step};
use super::{Count, Engine, NotTaken};
use crate::memory::Bulk;
use crate::name::Name;
use crate::otlp::scan::{SpanId, TraceId};
use crate::quality::{Awaited, Outcome, Reading, Score};
use crate::record::Finding;
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report, Subject};
use crate::time::{Millis, Moment};

/// What a platform holds about one trace, under one metric.
#[derive(Debug, Clone, PartialEq)]
pub struct Judgment {
    /// The platform's own.
    pub id: String,
    pub trace: TraceId,
    pub span: Option<SpanId>,
    pub metric: Name,
    /// `None` for a verdict that has been withdrawn, which was still paid for.
    pub reading: Option<Reading>,
    /// As the platform states it, which may be nonsense.
    pub usd: Option<f64>,
}

/// A source's part of the status. Its counts are since the process started.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SourceStatus {
    pub name: String,
    pub up: bool,
    pub fault: Option<String>,
    pub requests: u64,
    pub failures: u64,
    pub rate_limited: u64,
    /// Those that were counted.
    pub scores: u64,
    pub failing_since_ms: Option<Millis>,
    /// When the request that is still unanswered began.
    pub waiting_since_ms: Option<Millis>,
}

pub(super) type SharedSourceStatus = Arc<Mutex<SourceStatus>>;

#[derive(Clone)]
pub struct Inquirer {
    core: Arc<Core>,
    status: SharedSourceStatus,
}

impl Engine {
    /// Makes these the sources. One that was among them before keeps its counts.
    pub fn inquirers<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<Inquirer> {
        let mut sources = self.0.sources.lock();
        let status = |name: &str| {
            let known = sources.iter().find(|status| status.lock().name == name).cloned();
            known.unwrap_or_else(|| Arc::new(SourceStatus { name: name.into(), up: true, ..Default::default() }.into()))
        };
        *sources = names.map(status).collect();
        sources.iter().map(|status| Inquirer { core: self.0.clone(), status: status.clone() }).collect()
    }
}

impl Inquirer {
    pub fn status<T>(&self, edit: impl FnOnce(&mut SourceStatus) -> T) -> T {
        edit(&mut self.status.lock())
    }

    /// Whether the fleet may have counted more than this replica has heard of yet.
    pub fn is_behind(&self) -> bool {
        let is_up = self.core.fleet.as_ref().is_some_and(|fleet| fleet.is_up.load(Relaxed));
        is_up && (!self.core.has_heard_all() || self.core.with_quality(|quality| quality.is_catching_up))
    }

    pub fn awaited(&self, decided: Range<Millis>) -> Vec<Awaited> {
        self.core.with_quality(|quality| quality.awaited(decided).collect())
    }

    /// False for a record that another replica decided.
    pub fn is_ours(&self, record: RecordId) -> bool {
        self.core.decided_here(record)
    }

    /// `platform` keeps apart the ids of different platforms. `tenant` is that of the record which was asked about.
    pub fn take(&self, platform: &str, judgment: Judgment, tenant: u32, now: Moment) -> Result<(), NotTaken> {
        self.core.check(Bulk::default())?;
        let id = Report::id_of(&[b"judgment", platform.as_bytes(), &judgment.trace, judgment.id.as_bytes()]);
        if self.core.step(now, |step| step.take_judgment(id, judgment, tenant)) == Some(Outcome::Counted) {
            self.status(|status| status.scores += 1);
        }
        Ok(())
    }
}

impl State {
    fn decided_here(&self, record: RecordId) -> bool {
        self.fleet.is_none() || matches!(self.find(record), Some(Finding::Remembered(memo)) if memo.fate.is_ours())
    }
}

impl Step<'_> {
    fn take_judgment(&mut self, id: u64, judgment: Judgment, tenant: u32) -> Option<Outcome> {
        let Judgment { trace, span, metric, reading, usd, .. } = judgment;
        let (state, is_withdrawn) = (self.state, reading.is_none());
        let mark = |id| Report::new(id, None, Content::Score { metric: Name::new(""), value: 0.0 });
        if self.gate().book.has_seen(&mark(id)) {
            return None;
        }
        let score =
            Score { record: RecordId(trace), tenant, span, metric, reading: reading.unwrap_or(Reading::Failed) };
        let (record, is_a_number) = state.with_quality(|quality| {
            let number = score.reading.number(quality.config().metric(&score.metric));
            Some((quality.record_for(&score)?.clone(), number.is_some()))
        })?;
        let scored_at = record.grade(&score.metric).map(|grade| grade.at);
        // Short of room the book forgets ids early. A score from that time is taken to be this one.
        let forgotten_until = {
            let gate = self.gate();
            gate.book.reports_forgotten_until(gate.room)
        };
        if scored_at.zip(forgotten_until).is_some_and(|(at, until)| at <= self.now.wall_at(until).0) {
            return None;
        }
        // The replica that decided a record reads its scores. Another takes only what it finds still there on a
        // second look, since that replica may be gone.
        let is_ours = state.decided_here(record.id);
        if !is_ours && (scored_at.is_some() || self.gate().report(mark(!id), Subject::Other, false)) {
            return None;
        }
        match usd.map(Money::from_usd) {
            Some(Some(amount)) => {
                let content = Content::Cost { amount, source: CostSource::Posted };
                self.out.reports.push(Report { tenant: record.tenant, ..Report::new(id, Some(record.id), content) });
            }
            amount => {
                state.stats.count(Count::CostInvalid, u64::from(is_ours && amount.is_some()));
                self.gate().report(mark(id), Subject::Other, false);
            }
        }
        let score = Score { record: record.id, tenant: record.tenant, span: Some(record.root), ..score };
        (!is_withdrawn && (is_ours || is_a_number)).then(|| self.take_score(score, 0))
    }
}
