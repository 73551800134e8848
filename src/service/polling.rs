//! Starts and stops the sources.

use tokio::task::JoinSet;

use super::StartError;
use crate::config::{Settings, Source};
use crate::engine::Engine;
use crate::sources::Poller;

/// The sources run until this is dropped.
pub struct Polling(JoinSet<()>);

/// All that can fail is done here, so that a bad reload leaves the old sources running.
pub fn pollers(settings: &Settings) -> Result<Vec<Poller>, StartError> {
    let poller = |source: &Source| {
        Poller::new(source, settings.memory_limit)
            .map_err(|cause| StartError::Source { name: source.name.clone(), cause })
    };
    settings.sources.iter().map(poller).collect()
}

impl Polling {
    pub fn start(pollers: Vec<Poller>, engine: &Engine) -> Self {
        let inquirers = engine.inquirers(pollers.iter().map(Poller::name));
        Self(pollers.into_iter().zip(inquirers).map(|(poller, inquirer)| poller.run(inquirer)).collect())
    }

    pub fn stop(&mut self) {
        self.0.abort_all();
    }
}
