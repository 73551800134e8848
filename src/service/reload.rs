//! Taking up a changed configuration file.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::polling::{self, Polling};
use super::{Service, StartError, link};
use crate::config::{self, ConfigErrors, Exporter, Settings};
use crate::engine::Count;

const POLL: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
enum ReloadError {
    #[error(transparent)]
    Config(#[from] ConfigErrors),
    #[error("the file is empty, which would lift every limit")]
    Empty,
    #[error(transparent)]
    Start(#[from] StartError),
}

/// Watches a file's content, so that a swapped symlink counts as much as a write.
pub struct Watch {
    path: PathBuf,
    loaded: Option<Vec<u8>>,
}

impl Watch {
    /// Call it before loading the file, so that no change is missed.
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), loaded: read(path) }
    }

    /// Waits until the content differs, and has stopped changing.
    pub async fn changed(&mut self) {
        let mut seen = None;
        loop {
            tokio::time::sleep(POLL).await;
            let content = read(&self.path);
            if content.is_some() && content != self.loaded && content == seen {
                self.loaded = content;
                return;
            }
            seen = content;
        }
    }
}

/// A pipe can be read only once.
fn read(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| std::fs::read(path).ok())?
}

impl Service {
    pub fn reload(&mut self, watch: &mut Watch) {
        watch.loaded = read(&watch.path);
        let result = self.try_reload(watch);
        self.engine.count(if result.is_ok() { Count::ReloadsApplied } else { Count::ReloadsFailed });
        self.engine.note_reload(result.as_deref().map_err(ToString::to_string));
        match result {
            Ok(_) => tracing::info!("reloaded {}", watch.path.display()),
            Err(error) => tracing::error!("cannot reload, so the old configuration stays in force: {error}"),
        }
    }

    /// Returns the keys whose changes need a restart.
    fn try_reload(&mut self, watch: &Watch) -> Result<Vec<String>, ReloadError> {
        if watch.path.exists() && watch.loaded.as_ref().is_none_or(|content| content.trim_ascii().is_empty()) {
            return Err(ReloadError::Empty);
        }
        let config::Loaded { settings: new, warnings } = config::load(Some(&watch.path))?;
        let needing_restart = self.settings.changes_needing_restart(&new);
        let settings = self.reloadable_part(new);
        let links = settings.exporters.iter().map(link).collect::<Result<Vec<_>, _>>()?;
        let pollers = polling::pollers(&settings)?;
        self.grpc.iter().chain(&self.http).try_for_each(|port| port.renew_certificate()).map_err(StartError::from)?;

        self.couriers.iter().zip(links).for_each(|(courier, link)| courier.replace_link(link));
        self.receiver.tokens.set(&settings.receivers.bearer_tokens);
        self.admin.tokens.set(&settings.admin.bearer_tokens);
        self.admin.senders_need_token.store(!settings.receivers.bearer_tokens.is_empty(), Relaxed);
        self.engine.reload(&settings);
        self.polling.stop();
        self.polling = Polling::start(pollers, &self.engine);
        self.settings = settings;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if !needing_restart.is_empty() {
            tracing::warn!("these changes need a restart, and are not in force: {}", needing_restart.join(", "));
        }
        Ok(needing_restart)
    }

    fn reloadable_part(&self, new: Settings) -> Settings {
        let Settings { records, sampling, scores, sources, .. } = new;
        let mut settings = Settings { records, sampling, scores, sources, ..self.settings.clone() };
        settings.receivers.bearer_tokens = new.receivers.bearer_tokens;
        settings.admin.bearer_tokens = new.admin.bearer_tokens;
        for Exporter { name, route, destination, redaction } in new.exporters {
            // A new destination with the old route could get what its own route would keep from it.
            if let Some(old) = settings.exporters.iter_mut().find(|old| old.name == name && old.route == route) {
                (old.destination, old.redaction) = (destination, redaction);
            }
        }
        settings
    }
}
