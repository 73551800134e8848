//! The one way in for scores, and what becomes of each.

use super::Quality;
use super::chosen::{Chosen, Grade};
use super::entry::HistoryEntry;
use super::index::Whereabouts;
use super::sums::Cluster;
use crate::config::Metric;
use crate::name::Name;
use crate::otlp::scan::{SpanId, TraceId};
use crate::sampling::account::RecordId;
use crate::time::Millis;

/// Far beyond any real scale, and small enough that weighted squares stay finite.
pub const MAX_SCORE: f64 = 1e15;
pub const MAX_METRICS_OF_AN_APP: usize = 100;
pub const MAX_SCORED_APPS: usize = 1000;
pub(super) const WAITING_BYTES: usize = 400;

#[derive(Debug, Clone, PartialEq)]
pub struct Score {
    /// The record's id, or its trace's.
    pub record: RecordId,
    /// Stands for the forwarded headers that the score came with.
    pub tenant: u32,
    /// The judged span, which tells apart the records of one trace.
    pub span: Option<SpanId>,
    pub metric: Name,
    pub reading: Reading,
}

/// What the judge said.
#[derive(Debug, Clone, PartialEq)]
pub enum Reading {
    Number(f64),
    /// A word, such as `pass`.
    Label(Name),
    /// It gave no verdict.
    Failed,
    Unreadable,
    /// People choose what they review, so no weight can make their scores speak for the rest.
    ByAPerson,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Counted,
    Repeated,
    Failed,
    Invalid,
    Unweighted,
    UnknownRecord,
    OverLimit,
    /// Its record is not yet decided. It gets one of the others then.
    Pending,
}

impl Outcome {
    pub const FINAL: [Self; 7] = [
        Self::Counted,
        Self::Repeated,
        Self::Failed,
        Self::Invalid,
        Self::Unweighted,
        Self::UnknownRecord,
        Self::OverLimit,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Counted => "counted",
            Self::Repeated => "repeated",
            Self::Failed => "failed",
            Self::Invalid => "invalid",
            Self::Unweighted => "unweighted",
            Self::UnknownRecord => "unknown_record",
            Self::OverLimit => "over_limit",
            Self::Pending => "pending",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Waiting {
    pub score: Score,
    /// When to look again for its record.
    pub until: Millis,
}

pub(super) type WaitingKey = (RecordId, u32, Name);

impl Waiting {
    pub(super) fn key(&self) -> WaitingKey {
        (self.score.record, self.score.tenant, self.score.metric.clone())
    }
}

impl Reading {
    /// `None` for what is no number, on any scale.
    pub fn number(&self, metric: &Metric) -> Option<f64> {
        let number = match self {
            Self::Number(number) => *number,
            Self::Label(word) => {
                let word = word.trim().to_lowercase();
                metric.words.get(&word).copied().or_else(|| match word.as_str() {
                    "true" | "yes" | "pass" => Some(1.0),
                    "false" | "no" | "fail" => Some(0.0),
                    other => other.parse().ok(),
                })?
            }
            Self::Failed | Self::Unreadable | Self::ByAPerson => return None,
        };
        (number.abs() <= MAX_SCORE).then_some(number)
    }
}

impl Quality {
    /// The open records that have this id, or are of this trace.
    pub(super) fn named(&self, name: RecordId) -> impl Iterator<Item = (&Whereabouts, &Chosen)> {
        let places = self.index.find(name);
        let records = places.filter_map(|place| Some((place, self.apps.get(&place.app)?.records.get(&place.slot)?)));
        records.filter(move |(_, record)| record.id == name || record.trace == name.0)
    }

    /// Its own tenant's record, if any. Among a trace's records, the one that it names, or the oldest that lacks it.
    pub(super) fn addressee(&self, score: &Score) -> Option<(&Whereabouts, &Chosen)> {
        self.named(score.record).min_by_key(|(place, record)| {
            let is_named = Some(record.root) == score.span;
            (record.tenant != score.tenant, !is_named, record.grade(&score.metric).is_some(), place.slot)
        })
    }

    /// The scores of a record that was chosen in the last day.
    pub fn scores_of(&self, id: RecordId, tenant: u32) -> impl Iterator<Item = &Grade> {
        let records = self.named(id).filter(move |(_, record)| record.id == id && record.tenant == tenant);
        records.flat_map(|(_, record)| &record.grades)
    }

    /// Whether the score would be counted as a repeat.
    pub fn has_had(&self, score: &Score) -> bool {
        self.addressee(score).is_some_and(|(_, record)| record.grade(&score.metric).is_some())
    }

    /// Whether a score for this record, or trace, would find it.
    pub fn knows(&self, record: RecordId) -> bool {
        self.named(record).next().is_some()
    }

    /// Counts a score, or says why not. `None` leaves that to the caller: the record is not among the chosen.
    pub fn take(&mut self, score: &Score, now: Millis) -> Option<Outcome> {
        let metric = self.config.metric(&score.metric);
        let in_range = |value: &f64| metric.range.is_none_or(|(low, high)| (low..=high).contains(value));
        let outcome = match score.reading.number(metric).filter(in_range) {
            Some(value) => self.count(score, value, now)?,
            None if score.reading == Reading::Failed => Outcome::Failed,
            None if score.reading == Reading::ByAPerson => Outcome::Unweighted,
            None => Outcome::Invalid,
        };
        Some(self.note(outcome))
    }

    fn count(&mut self, score: &Score, value: f64, now: Millis) -> Option<Outcome> {
        let (place, record) = self.addressee(score)?;
        if record.grade(&score.metric).is_some() {
            return Some(Outcome::Repeated);
        }
        let outcome = if record.has_weight() { Outcome::Counted } else { Outcome::Unweighted };
        let series = &self.apps.get(&place.app)?.series;
        let is_full = match series.len() {
            _ if !record.has_weight() => record.grades.len() >= MAX_METRICS_OF_AN_APP,
            0 => self.apps.values().filter(|app| !app.series.is_empty()).count() >= MAX_SCORED_APPS,
            metrics => metrics >= MAX_METRICS_OF_AN_APP && !series.contains_key(&score.metric),
        };
        // A metric that the configuration names cannot be crowded out.
        if is_full && (series.is_empty() || !self.config.metrics.contains_key(&score.metric)) {
            return Some(Outcome::OverLimit);
        }
        let grade = Grade { metric: score.metric.clone(), value, at: now, before: Cluster::default() };
        let (place, record) = (place.clone(), record.with_grades(vec![grade.clone()]));
        if record.has_weight() {
            self.totals.add(&place.app, &record, &grade);
        }
        self.grade(&place, grade);
        self.news.add(|| HistoryEntry::Chosen { app: place.app, record });
        self.make_room();
        Some(outcome)
    }

    /// Counts an outcome, and hands it back.
    pub fn note(&mut self, outcome: Outcome) -> Outcome {
        if let Some(count) = self.outcomes.get_mut(outcome as usize) {
            *count += 1;
        }
        outcome
    }

    /// Keeps a score until its record is chosen, or until [`Self::take_overdue`] hands it back.
    pub fn hold(&mut self, score: Score, until: Millis) -> Outcome {
        let number = score.reading.number(self.config.metric(&score.metric));
        let waiting =
            Waiting { score: Score { reading: number.map_or(score.reading, Reading::Number), ..score }, until };
        if self.waiting.contains_key(&waiting.key()) {
            return self.note(Outcome::Repeated);
        }
        if self.waiting.len() * WAITING_BYTES >= self.room.waiting {
            return self.note(Outcome::OverLimit);
        }
        self.next_overdue = self.next_overdue.min(until);
        self.news.add(|| HistoryEntry::Waits(waiting.clone()));
        self.waiting.insert(waiting.key(), waiting);
        Outcome::Pending
    }

    fn stop_waiting(&mut self, key: &WaitingKey) -> Option<Score> {
        let ((record, tenant, metric), waiting) = self.waiting.remove_entry(key)?;
        self.news.add(|| HistoryEntry::Waited { record, tenant, metric });
        Some(waiting.score)
    }

    fn waiting_for(&self, record: RecordId) -> impl Iterator<Item = &WaitingKey> {
        let first = (!self.waiting.is_empty()).then(|| (record, 0, Name::new("")));
        let later = first.into_iter().flat_map(|first| self.waiting.range(first..));
        later.map(|(key, _)| key).take_while(move |(id, ..)| *id == record)
    }

    /// Lets in the scores that waited for a record which has now been chosen.
    pub(super) fn admit_waiting(&mut self, id: RecordId, trace: TraceId, now: Millis) {
        for key in Vec::from_iter(self.waiting_for(id).chain(self.waiting_for(RecordId(trace))).cloned()) {
            if let Some(score) = self.stop_waiting(&key)
                && self.take(&score, now).is_none()
            {
                self.note(Outcome::UnknownRecord);
            }
        }
    }

    /// The same for a record that has no weight.
    pub(super) fn dismiss_waiting(&mut self, id: RecordId) {
        for key in Vec::from_iter(self.waiting_for(id).cloned()) {
            self.stop_waiting(&key);
            self.note(Outcome::Unweighted);
        }
    }

    /// The scores that have waited their time. Each must be taken, held again, or given an outcome.
    pub fn take_overdue(&mut self, now: Millis) -> Vec<Score> {
        if now < self.next_overdue {
            return Vec::new();
        }
        let overdue = self.waiting.iter().filter(|(_, waiting)| waiting.until <= now).map(|(key, _)| key.clone());
        let scores = Vec::from_iter(overdue).iter().filter_map(|key| self.stop_waiting(key)).collect();
        self.next_overdue = self.waiting.values().map(|waiting| waiting.until).min().unwrap_or(Millis::MAX);
        scores
    }
}
