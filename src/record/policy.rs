//! The settings that grouping follows, prepared once for each configuration.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::config::{Records, Settings};
use crate::export::route::Routes;
use crate::otlp::keys::{APP_NAME, Keys};
use crate::sampling::SamplingConfig;
use crate::time::{self, Millis};

/// Kept even with no open record, since a request that is being read may still open one.
const GENERATIONS_KEPT: usize = 16;

pub struct Policy {
    pub records: Records,
    pub sampling: Arc<SamplingConfig>,
    pub keys: Keys,
    pub routes: Routes,
    /// The highest rate that a record of an unknown app could get.
    pub ceiling: f64,
    /// Whether a stated app name is also the record's app.
    pub stated_name_is_app: bool,
    /// With a ledger, how long a record may wait for it.
    pub patience: Option<Millis>,
    /// Counts reloads from 1. Records read from storage have 0.
    pub generation: u16,
    earlier: Vec<(u16, Arc<SamplingConfig>)>,
}

impl Policy {
    pub fn new(settings: &Settings) -> Self {
        Self {
            records: settings.records.clone(),
            sampling: Arc::new(settings.sampling.clone()),
            keys: Keys::new(&settings.records, &settings.sampling),
            routes: Routes::new(&settings.exporters).stored(settings.storage.is_some()),
            ceiling: settings.sampling.ceiling(),
            stated_name_is_app: settings.records.app_attributes.first().is_some_and(|key| key == APP_NAME),
            patience: settings.ledger.as_ref().map(|ledger| time::millis(ledger.patience)),
            generation: 1,
            earlier: Vec::new(),
        }
    }

    /// `in_use` has the generations of the open records, whose rates must not rise.
    pub fn reloaded(&self, settings: &Settings, in_use: &BTreeSet<u16>) -> Self {
        let earlier = [(self.generation, self.sampling.clone())].into_iter().chain(self.earlier.iter().cloned());
        let kept = earlier.enumerate().filter(|(age, (known, _))| *age < GENERATIONS_KEPT || in_use.contains(known));
        Self {
            generation: self.generation.checked_add(1).unwrap_or(1),
            earlier: kept.map(|(_, generation)| generation).collect(),
            ..Self::new(settings)
        }
    }

    /// The sampling settings of an earlier generation.
    pub fn superseded(&self, generation: u16) -> Option<&SamplingConfig> {
        self.earlier.iter().find(|(known, _)| *known == generation).map(|(_, sampling)| &**sampling)
    }

    pub fn in_fleet(&self) -> bool {
        self.patience.is_some()
    }
}
