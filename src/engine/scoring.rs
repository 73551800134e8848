//! The engine's side of scores: it tells the history of each decision, and finds the record of a score.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::state::State;
use super::step::{Core, Step};
use super::{Intake, NotTaken, Observer};
use crate::config::Settings;
use crate::memory::{Bulk, Shares};
use crate::name::Name;
use crate::quality::{Alarm, DecidedRecord, Lot, Outcome, Quality, Query, Reading, Row, Score, Sums};
use crate::record::memo::Memo;
use crate::record::{Addressee, Finding, Key, Ruling};
use crate::sampling::EvalDecisionReason;
use crate::sampling::account::RecordId;
use crate::sampling::report::{Content, Report};
use crate::time::{MINUTE, Millis, Moment, SECOND};

/// In a fleet, word of a record takes two rounds of the ledger to come. This is ten times that.
pub const WORD_IN_TRANSIT: Millis = 2 * SECOND;
/// An SDK sends its logs every second and its spans every five, so a score in a log may come before its record.
pub(super) const SPANS_IN_TRANSIT: Millis = 10 * SECOND;
/// A decision lets in the scores that wait for it. This is for a record that ends without one here.
const LOOK_AGAIN: Millis = 2 * SECOND;
/// At the least. The service does it far more often, but a simulated clock would spend all its time on the alarm.
pub(super) const TENDED_EVERY: Millis = 10 * MINUTE;

/// The journal holds them once in its checkpoint and again in its changes, and payload needs the rest.
const DISK_PER_BYTE_OF_SCORES: usize = 48;

/// For whoever reads, shares or ages the history of scores.
#[derive(Clone)]
pub struct Historian(pub(super) Arc<Core>);

impl Historian {
    /// Every decision and score waits meanwhile, so the work must be short.
    pub fn with<T>(&self, work: impl FnOnce(&mut Quality) -> T) -> T {
        self.0.with_quality(work)
    }

    /// The bytes that one answer may take.
    pub fn room_to_answer(&self) -> usize {
        self.0.shares.remembered
    }

    /// The rows of each app in turn.
    pub fn rows<'a>(&'a self, query: &'a Query, now: Moment) -> impl Iterator<Item = Vec<Row>> {
        self.0.rows(query, now)
    }

    /// An offline engine's alarms, all that have risen by `now`.
    pub fn risen(&self, now: Moment) -> Vec<Alarm> {
        self.0.step(now, |step| step.settle_scores(Millis::MAX));
        self.0.tend_scores(now, 1);
        self.with(Quality::take_risen)
    }
}

impl Observer {
    pub fn historian(&self) -> Historian {
        Historian(self.0.clone())
    }
}

impl Intake {
    /// Takes a score that was posted or fetched. It does not wait for a record that is unknown.
    pub fn score(&self, score: Score, now: Moment) -> Result<Outcome, NotTaken> {
        self.0.check(Bulk::default())?;
        Ok(self.0.step(now, |step| step.take_score(score, 0)))
    }

    /// Whether a reading stands for a number, in or out of the metric's range.
    pub fn can_read(&self, metric: &str, reading: &Reading) -> bool {
        self.0.with_quality(|quality| reading.number(quality.config().metric(metric)).is_some())
    }

    /// Counts a score that was refused before it could be read.
    pub fn count_invalid_score(&self) {
        self.0.with_quality(|quality| quality.note(Outcome::Invalid));
    }

    /// Whether another replica may yet tell of a record that is unknown here.
    pub fn may_hear_of(&self, record: RecordId) -> bool {
        self.0.fleet.is_some() && !self.0.with_quality(|quality| quality.knows(record)) && self.0.find(record).is_none()
    }
}

pub(super) fn decided<'a>(ruling: &'a Ruling, no_app: &'a Name) -> Option<DecidedRecord<'a>> {
    let verdict = ruling.fate.verdict()?;
    Some(DecidedRecord {
        id: ruling.id,
        tenant: ruling.outline.tenant,
        trace: ruling.outline.trace,
        root: ruling.outline.root,
        app: ruling.fate.app.as_ref().unwrap_or(no_app),
        labels: &ruling.outline.labels,
        cluster: ruling.outline.draw.to_bits(),
        rate: verdict.rate,
        requests: ruling.fate.requests(),
        lot: match verdict.reason {
            EvalDecisionReason::Evaluated | EvalDecisionReason::NotConfigured => Lot::Chosen,
            EvalDecisionReason::NotSampled => Lot::NotSampled,
            EvalDecisionReason::Throttled | EvalDecisionReason::OverBudget => Lot::Cut,
        },
    })
}

impl State {
    /// For the last day's chosen records, and as much again for older scores.
    pub fn room_for_scores(settings: &Settings, shares: Shares) -> usize {
        let on_disk = settings.storage.as_ref().map(|storage| storage.max_size as usize / DISK_PER_BYTE_OF_SCORES);
        shares.remembered.min(on_disk.unwrap_or(usize::MAX))
    }

    pub fn with_quality<T>(&self, work: impl FnOnce(&mut Quality) -> T) -> T {
        let quality = &mut *self.quality.lock();
        let result = work(quality);
        self.quality_bytes.store(quality.bytes(), Relaxed);
        result
    }

    pub fn rows<'a>(&'a self, query: &'a Query, now: Moment) -> impl Iterator<Item = Vec<Row>> {
        let mut after = None;
        std::iter::from_fn(move || {
            let quality = self.quality.lock();
            let (app, rows) = quality.next_rows(query, after.as_ref(), now.wall.0)?;
            // Decisions that have been waiting go before the next app.
            parking_lot::MutexGuard::unlock_fair(quality);
            after = Some(app);
            Some(rows)
        })
    }

    pub fn tend_scores(&self, now: Moment, every: Millis) {
        while self.with_quality(|quality| quality.tend(now.wall.0, every)) {}
    }

    /// Takes over the day's scores from a directory of the first release.
    pub fn inherit_scores(&mut self, now: Moment) {
        let gate = self.gate.get_mut();
        let at = now.wall.0.min((Millis::from(gate.book.day()) + 1) * crate::time::DAY - 1);
        for ((app, metric), old) in std::mem::take(&mut gate.book.scores).series {
            let sums =
                Sums { count: old.count as i64, weight: old.b, total: old.a, aa: old.aa, ab: old.ab, bb: old.bb };
            self.quality.get_mut().inherit(app, metric, sums, at);
        }
    }
}

impl Step<'_> {
    /// Tells the history of this step's decisions, and then gives it the step's scores.
    pub fn keep_scores(&mut self) {
        let (state, now) = (self.state, self.now);
        if !self.out.rulings.is_empty() || !self.out.described.is_empty() {
            let no_app = &self.policy.no_app;
            let records = Vec::from_iter(self.out.rulings.iter().filter_map(|ruling| decided(ruling, no_app)));
            let described = self.out.described.iter().filter_map(|ruling| decided(ruling, no_app));
            state.with_quality(|quality| {
                quality.decided(&records, now.wall.0);
                described.filter(|record| record.lot == Lot::Chosen).for_each(|record| quality.describe(&record));
            });
        }
        let is_score = |filed: &mut crate::record::Filed| matches!(filed.report.content, Content::Score { .. });
        for filed in Vec::from_iter(self.out.filed.extract_if(.., is_score)) {
            self.take_first_release_score(filed.report);
        }
        if state.offline.is_some() {
            self.settle_scores(now.wall.0);
            state.tend_scores(now, TENDED_EVERY);
        }
    }

    /// From a replica of that release, or from its directory. It passed on TruLens's -1 as a score.
    fn take_first_release_score(&mut self, report: Report) {
        let is_counted = self.gate().book.has_seen(&report);
        if let (Some(record), Content::Score { metric, value }, false) = (report.record, report.content, is_counted) {
            let reading = if value == -1.0 { Reading::Failed } else { Reading::Number(value) };
            self.take_score(Score { record, tenant: 0, span: None, metric, reading }, 0);
        }
    }

    /// Whether the first release had counted this score, as posted, in the sums that were inherited from it.
    fn was_posted_before(&self, score: &Score) -> bool {
        let id = Report::id_of(&[b"posted score", &score.record.0, score.metric.as_bytes()]);
        let content = Content::Score { metric: score.metric.clone(), value: 0.0 };
        self.state.gate.lock().book.has_seen(&Report::new(id, Some(score.record), content))
    }

    /// The one way in. A score whose record is unknown waits for it for `patience` milliseconds.
    pub fn take_score(&mut self, score: Score, patience: Millis) -> Outcome {
        let (state, now) = (self.state, self.now);
        if self.was_posted_before(&score) {
            return state.with_quality(|quality| quality.note(Outcome::Repeated));
        }
        let is_number = || state.with_quality(|it| score.reading.number(it.config().metric(&score.metric)).is_some());
        let named = Key { id: score.record, tenant: score.tenant };
        let addressee = score.span.and_then(|span| state.shard_of(named.id).addressee(named, span));
        let score = match addressee.filter(|_| is_number()) {
            None => score,
            Some(Addressee::Chosen(record)) => Score { record, ..score },
            Some(Addressee::Skipped) => return state.with_quality(|quality| quality.note(Outcome::Unweighted)),
            Some(Addressee::Undecided(record)) => {
                return state.with_quality(|quality| quality.hold(Score { record, ..score }, now.wall.0 + LOOK_AGAIN));
            }
            Some(Addressee::Unknown { trace, own_id }) => {
                let score = Score { record: trace, ..score };
                if patience > 0 && state.with_quality(|quality| quality.has_had(&score)) {
                    let waiting = Score { record: own_id, ..score };
                    return state.with_quality(|quality| quality.hold(waiting, now.wall.0 + patience));
                }
                score
            }
        };
        if let Some(outcome) = state.with_quality(|quality| quality.take(&score, now.wall.0)) {
            return outcome;
        }
        let finding = state.find(score.record);
        // A decision reaches the history a moment after its shard has it, or a round after another replica has.
        let is_fresh = |memo: &Memo| now.steady.since(memo.at.into()) < WORD_IN_TRANSIT + SECOND;
        let is_behind = !state.has_heard_all() && state.fleet.as_ref().is_some_and(|fleet| fleet.is_up.load(Relaxed));
        state.with_quality(|quality| match finding {
            Some(Finding::Open { .. }) => quality.hold(score, now.wall.0 + LOOK_AGAIN),
            Some(Finding::Remembered(memo)) if memo.fate.is_chosen() && is_fresh(&memo) => {
                quality.take(&score, now.wall.0).unwrap_or_else(|| quality.hold(score, now.wall.0 + LOOK_AGAIN))
            }
            Some(Finding::Remembered(memo)) if memo.fate.is_chosen() => {
                self.adopt(quality, &memo);
                quality.take(&score, now.wall.0).unwrap_or_else(|| quality.note(Outcome::UnknownRecord))
            }
            Some(Finding::Remembered(_)) => quality.note(Outcome::Unweighted),
            None if patience > 0 || is_behind || quality.is_catching_up => {
                quality.hold(score, now.wall.0 + patience.max(LOOK_AGAIN))
            }
            None => quality.note(Outcome::UnknownRecord),
        })
    }

    /// For a record that the first release chose.
    fn adopt(&self, quality: &mut Quality, memo: &Memo) {
        let ruling = Ruling { id: memo.key.id, stated_id: None, fate: memo.fate.clone(), outline: memo.outline() };
        if let Some(record) = decided(&ruling, &self.policy.no_app) {
            quality.adopt(&record, self.now.wall_at(memo.at.into()).0);
        }
    }

    /// Takes the scores that a request holds.
    pub fn take_scores(&mut self, scores: Vec<Score>, patience: Millis) {
        let patience = patience.max(if self.state.fleet.is_some() { WORD_IN_TRANSIT } else { 0 });
        scores.into_iter().for_each(|score| _ = self.take_score(score, patience));
    }

    /// Looks again for the records of the scores that have waited until `time`.
    pub fn settle_scores(&mut self, time: Millis) {
        for score in self.state.with_quality(|quality| quality.take_overdue(time)) {
            self.take_score(score, 0);
        }
    }
}
