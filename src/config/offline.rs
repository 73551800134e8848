//! A configuration for a command that works on stored traffic, where the service's secrets are seldom at hand.

use std::path::Path;

use super::errors::{ConfigErrors, Problems};
use super::{Settings, read, settings};

/// No such command uses these sections, or all of one.
const UNUSED: [&str; 7] = ["receivers", "exporters", "sources", "storage", "ledger", "admin", "telemetry"];

pub struct Offline {
    /// Where a variable is not set, they hold a placeholder.
    pub settings: Settings,
    unset: ConfigErrors,
}

impl Offline {
    pub fn load(path: &Path) -> Result<Self, ConfigErrors> {
        let problems = Problems::default();
        let settings = settings(&read(path)?, path, &|name| std::env::var(name).ok(), &problems)?;
        let unset = problems.take_unset_variables(path, &UNUSED);
        problems.into_warnings(path)?;
        Ok(Self { settings, unset })
    }

    /// Fails if this exporter needs a variable that is not set.
    pub fn require_exporter(&self, name: &str) -> Result<(), ConfigErrors> {
        self.unset.within(&format!("exporters.{name}")).map_or(Ok(()), Err)
    }
}
