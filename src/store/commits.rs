//! Waiting for changes to be on disk. Without storage nothing waits.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

#[derive(Debug, Clone, Default)]
struct Progress {
    stored: u64,
    fault: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
#[error("the storage directory cannot be written")]
pub struct NotStored;

/// Commits are numbered from 1.
#[derive(Default)]
pub struct Commits {
    /// The commit that will hold a change made now; 0 without storage.
    next: AtomicU64,
    progress: watch::Sender<Progress>,
    wanted: Mutex<bool>,
    wake: Condvar,
}

impl Commits {
    pub fn next(&self) -> u64 {
        self.next.load(SeqCst)
    }

    pub fn fault(&self) -> Option<String> {
        self.progress.borrow().fault.clone()
    }

    /// Waits until every change made so far is on disk, or the disk fails.
    pub async fn barrier(&self) -> Result<(), NotStored> {
        let commit = self.next();
        if self.wait(commit, |progress| progress.fault.is_some()).await { Ok(()) } else { Err(NotStored) }
    }

    /// Waits for one commit, however long the disk fails.
    pub async fn stored(&self, commit: u64) {
        self.wait(commit, |_| false).await;
    }

    async fn wait(&self, commit: u64, gives_up: impl Fn(&Progress) -> bool) -> bool {
        if commit == 0 || self.progress.borrow().stored >= commit {
            return true;
        }
        self.want();
        let mut progress = self.progress.subscribe();
        let reached = progress.wait_for(|progress| progress.stored >= commit || gives_up(progress)).await;
        reached.is_ok_and(|progress| progress.stored >= commit)
    }

    pub(super) fn want(&self) {
        *self.wanted.lock() = true;
        self.wake.notify_one();
    }

    pub(super) fn wait_until_wanted(&self, at_most: Duration) {
        let mut wanted = self.wanted.lock();
        self.wake.wait_while_for(&mut wanted, |wanted| !*wanted, at_most);
        *wanted = false;
    }

    /// Closes the commit that is filling, and returns its number. No change may be under way.
    pub fn begin(&self) -> u64 {
        self.next.fetch_add(1, SeqCst)
    }

    pub(super) fn end(&self, commit: u64, fault: Option<String>) {
        self.progress.send_modify(|progress| {
            progress.stored = if fault.is_none() { commit } else { progress.stored };
            progress.fault = fault;
        });
    }
}
