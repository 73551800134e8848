//! Counts the traces that fall outside `records.match`, and notices when all of them do.

use std::collections::BTreeMap;

use crate::name::Name;
use crate::route::fate::{Fate, Outcome};
use crate::sampling::book::OTHER_APPS;

/// Apps that come after this many are counted together, which bounds the metric's labels.
const MAX_APPS: usize = 250;
/// Health checks may well come before an app's first request, but seldom this many.
const SUSPICIOUS_RUN: u64 = 100;

#[derive(Default)]
pub(super) struct Outside(BTreeMap<Option<Name>, Tally>);

#[derive(Default)]
struct Tally {
    traces: u64,
    /// How many of the latest lacked only an LLM span.
    run: u64,
}

impl Outside {
    pub fn count(&mut self, fate: &Fate) {
        let has_room = self.0.len() < MAX_APPS || self.0.contains_key(&fate.app);
        let tally = self.0.entry(if has_room { fate.app.clone() } else { Some(Name::new(OTHER_APPS)) }).or_default();
        tally.traces += 1;
        tally.run = if fate.outcome == (Outcome::Outside { awaits_llm: true }) { tally.run + 1 } else { 0 };
    }

    pub fn by_app(&self) -> BTreeMap<String, u64> {
        self.0.iter().map(|(app, tally)| (app.as_deref().unwrap_or_default().to_owned(), tally.traces)).collect()
    }

    pub fn has_run_without_llm(&self) -> bool {
        self.0.values().any(|tally| tally.run >= SUSPICIOUS_RUN)
    }
}
