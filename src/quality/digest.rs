//! What the status says of scores, beside today's rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Quality;
use super::door::{MAX_METRICS_OF_AN_APP, MAX_SCORED_APPS, Outcome};
use super::query::Query;
use super::totals::{Total, TotalKey};
use super::vocabulary::{MAX_VALUES, OTHER_VALUES};
use super::watch::Alarm;
use crate::time::Millis;

/// Fewer answers than this, and the records that the judge gave up on could move the mean far.
const ENOUGH_ANSWERED: f64 = 0.8;
/// A judge that has stopped affects every app, and one line can say so.
const APPS_NAMED: usize = 5;

pub struct Digest {
    pub alarms: Vec<Alarm>,
    /// Scores since the start, by outcome.
    pub reports: BTreeMap<String, u64>,
    pub holdings: Holdings,
    pub totals: Vec<(TotalKey, Total)>,
    /// They hold no figures, so that each can be logged once.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Holdings {
    pub used_bytes: usize,
    pub limit_bytes: usize,
    /// Scores whose records are not yet decided.
    pub pending: usize,
    /// What had to go early today or yesterday, for lack of room: `records`, `hours` or `days`.
    pub shed: Vec<String>,
}

impl Quality {
    pub fn today(&self, now: Millis) -> Query {
        Query::between(self.zone.start_of(self.zone.day_of(now))..now + 1)
    }

    pub fn digest(&self, now: Millis) -> Digest {
        let outcomes = Outcome::FINAL.iter().map(|outcome| outcome.as_str().to_owned());
        Digest {
            alarms: self.alarms(now),
            reports: outcomes.zip(self.outcomes).collect(),
            holdings: Holdings {
                used_bytes: self.bytes(),
                limit_bytes: 2 * self.room.sealed,
                pending: self.waiting.len(),
                shed: self.shed_lately().map(|(kind, _)| kind.to_owned()).collect(),
            },
            totals: self.totals.0.iter().map(|(key, total)| (key.clone(), *total)).collect(),
            warnings: self.warnings(now),
        }
    }

    /// Since the start.
    pub fn scores_with(&self, outcome: Outcome) -> u64 {
        self.outcomes[outcome as usize]
    }

    fn shed_lately(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let (today, yesterday) = (self.shortage, self.shortage_yesterday);
        let kinds = [
            (today.records || yesterday.records, "records", "take a score for less than a day after they are chosen"),
            (today.hours || yesterday.hours, "hours", "are kept by the hour for less than eight days"),
            (today.days || yesterday.days, "days", "are kept for less than scores.keep_days"),
        ];
        kinds.into_iter().filter(|(applies, ..)| *applies).map(|(_, kind, effect)| (kind, effect))
    }

    pub fn warnings(&self, now: Millis) -> Vec<String> {
        let today = self.today(now);
        let unanswered = self.answered_at_all(&today, now).filter(|(_, share)| *share < ENOUGH_ANSWERED);
        let unanswered = list(unanswered.map(|(app, _)| &**app)).map(|apps| {
            format!(
                "over a fifth of today's chosen records of {apps} got no score within sampling.cost_settle, so the \
                 means speak only for the rest; check that the judge is running, and what it fails on"
            )
        });
        let overflowed = self.apps.iter().filter(|(_, app)| app.vocabulary.overflowed && !app.series.is_empty());
        let overflowed = list(overflowed.map(|(app, _)| &**app)).map(|apps| {
            format!(
                "the labels of {apps} took too many values today, and the rest are kept as {OTHER_VALUES}; give \
                 scores.by attributes with at most {MAX_VALUES} values a day"
            )
        });
        let over_limit = (self.scores_with(Outcome::OverLimit) > 0).then(|| {
            format!(
                "some scores were over_limit: an app may have {MAX_METRICS_OF_AN_APP} metrics besides those in \
                 scores.metrics, {MAX_SCORED_APPS} apps may have scores, and memory bounds those that wait for a decision"
            )
        });
        let shed = self.shed_lately().map(|(kind, effect)| {
            let subject = if kind == "records" { "records" } else { "scores" };
            format!("the history of scores is full, so the largest apps' {subject} {effect}; raise memory_limit_mib")
        });
        [unanswered, overflowed, over_limit].into_iter().flatten().chain(shed).collect()
    }
}

/// `None` for no apps.
fn list<'a>(mut apps: impl Iterator<Item = &'a str>) -> Option<String> {
    let named = Vec::from_iter(apps.by_ref().take(APPS_NAMED).map(|app| format!("{app:?}"))).join(", ");
    (!named.is_empty()).then(|| if apps.next().is_some() { format!("{named} and other apps") } else { named })
}
