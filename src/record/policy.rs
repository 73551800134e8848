//! The settings that grouping follows, prepared once for each configuration.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::fleet::Company;
use crate::config::{Label, Records, Settings};
use crate::name::Name;
use crate::otlp::keys::{APP_NAME, Keys};
use crate::route::Routes;
use crate::sampling::SamplingConfig;
use crate::time::{self, Millis};

/// Kept even with no open record, since a request that is being read may still open one.
const GENERATIONS_KEPT: usize = 16;

pub type Generation = std::num::NonZeroU16;

pub struct Policy {
    pub records: Records,
    pub sampling: Arc<SamplingConfig>,
    pub keys: Keys,
    /// The labels of `scores.by`.
    pub labels: Vec<Label>,
    /// What scores are kept under when a record has no app.
    pub no_app: Name,
    pub routes: Routes,
    /// The highest rate that a record of an unknown app could get.
    pub ceiling: f64,
    /// Whether a stated app name is also the record's app.
    pub stated_name_is_app: bool,
    /// Under this draw, a record will most likely be chosen whatever the rules find.
    pub usual_rate: f64,
    pub company: Company,
    /// Not so in a backfill, whose records are no sample.
    pub gives_weight: bool,
    pub keep_skipped: Millis,
    /// It has no exporters, and decides as if it had.
    pub is_replay: bool,
    /// Counts reloads.
    pub generation: Generation,
    earlier: Vec<(Generation, Arc<SamplingConfig>)>,
}

impl Policy {
    pub fn new(settings: &Settings) -> Self {
        Self {
            records: settings.records.clone(),
            sampling: Arc::new(settings.sampling.clone()),
            keys: Keys::new(&settings.records, &settings.sampling)
                .with_labels(&Vec::from_iter(settings.scores.by.iter().map(|label| label.attributes.clone()))),
            labels: settings.scores.by.clone(),
            no_app: Name::new(""),
            routes: Routes::new(&settings.exporters),
            ceiling: settings.sampling.ceiling(),
            stated_name_is_app: settings.records.app_attributes.first().is_some_and(|key| key == APP_NAME),
            usual_rate: SamplingConfig { rules: Vec::new(), ..settings.sampling.clone() }.ceiling(),
            company: match &settings.ledger {
                Some(ledger) => Company::Fleet { patience: time::millis(ledger.patience) },
                None => Company::Alone,
            },
            gives_weight: true,
            keep_skipped: time::millis(settings.records.keep_skipped),
            is_replay: false,
            generation: Generation::MIN,
            earlier: Vec::new(),
        }
    }

    /// `in_use` has the generations of the open records, whose rates must not rise.
    pub fn reloaded(&self, settings: &Settings, in_use: &BTreeSet<Generation>) -> Self {
        let earlier = [(self.generation, self.sampling.clone())].into_iter().chain(self.earlier.iter().cloned());
        let kept = earlier.enumerate().filter(|(age, (known, _))| *age < GENERATIONS_KEPT || in_use.contains(known));
        Self {
            generation: self.generation.checked_add(1).unwrap_or(Generation::MIN),
            earlier: kept.map(|(_, generation)| generation).collect(),
            ..Self::new(settings)
        }
    }

    /// The sampling settings of an earlier generation.
    pub fn superseded(&self, generation: Generation) -> Option<&SamplingConfig> {
        self.earlier.iter().find(|(known, _)| *known == generation).map(|(_, sampling)| &**sampling)
    }
}
