//! Waiting for changes to be on disk.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use crate::engine::keeper::Keeper;
use crate::route::queue::Commit;

#[derive(Debug, Clone, Copy, Default)]
struct Progress {
    stored: Commit,
    is_failing: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
#[error("the storage directory cannot be written")]
pub struct NotStored;

/// The default is for a process without storage, where nothing waits.
#[derive(Clone, Default)]
pub struct Commits(pub(super) Option<Arc<Signals>>);

/// Between the writer and those who wait for it.
pub(super) struct Signals {
    keeper: Keeper,
    progress: watch::Sender<Progress>,
    wanted: Mutex<bool>,
    wake: Condvar,
}

impl Commits {
    /// Waits until every change made so far is on disk, or the disk fails.
    pub async fn barrier(&self) -> Result<(), NotStored> {
        let Some(signals) = &self.0 else { return Ok(()) };
        if signals.wait(signals.keeper.filling(), true).await { Ok(()) } else { Err(NotStored) }
    }

    /// Waits for one commit, however long the disk fails.
    pub async fn stored(&self, commit: Commit) {
        if let Some(signals) = &self.0 {
            signals.wait(commit, false).await;
        }
    }
}

impl Signals {
    pub fn new(keeper: Keeper) -> Self {
        let (progress, wanted, wake) = Default::default();
        Self { keeper, progress, wanted, wake }
    }

    async fn wait(&self, commit: Commit, gives_up: bool) -> bool {
        if self.progress.borrow().stored >= commit {
            return true;
        }
        self.want();
        let mut progress = self.progress.subscribe();
        let reached = progress.wait_for(|progress| progress.stored >= commit || gives_up && progress.is_failing).await;
        reached.is_ok_and(|progress| progress.stored >= commit)
    }

    pub fn want(&self) {
        *self.wanted.lock() = true;
        self.wake.notify_one();
    }

    pub fn wait_until_wanted(&self, at_most: Duration) {
        let mut wanted = self.wanted.lock();
        self.wake.wait_while_for(&mut wanted, |wanted| !*wanted, at_most);
        *wanted = false;
    }

    pub fn end(&self, commit: Commit, is_stored: bool) {
        self.progress.send_modify(|progress| {
            *progress = Progress { stored: if is_stored { commit } else { progress.stored }, is_failing: !is_stored }
        });
    }
}
