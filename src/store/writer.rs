//! The thread that writes the journal: one sync for all the changes since the last.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::journal::{Journal, StoreError};
use crate::config::{MIB, Storage};
use crate::engine::Engine;
use crate::logging::warn_seldom;
use crate::memory::Lease;

/// Changes that nobody waits for, such as deliveries, are stored this often.
const UNASKED_EVERY: Duration = Duration::from_millis(200);
/// After this long without a change, space is given back sooner.
const QUIET: Duration = Duration::from_secs(2);
const CHECKPOINT_RETRY: Duration = Duration::from_secs(2);

pub struct Writer {
    engine: Arc<Engine>,
    journal: Journal,
    /// How far the journal grows past its checkpoint before it is worth replacing.
    slack: u64,
    /// Taken from the engine, and not yet on disk.
    pending: Vec<Vec<u8>>,
    pending_bytes: Lease,
    last_change: Instant,
    next_checkpoint: Instant,
}

pub struct Writing {
    engine: Arc<Engine>,
    stopping: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Writer {
    pub fn new(engine: Arc<Engine>, journal: Journal, storage: &Storage) -> Result<Self, StoreError> {
        let (slack, now) = ((storage.max_size / 4).min(64 * MIB as u64), Instant::now());
        let (pending, pending_bytes) = (Vec::new(), engine.unstored.lease(0));
        let mut writer =
            Self { engine, journal, slack, pending, pending_bytes, last_change: now, next_checkpoint: now };
        if writer.journal.is_new() {
            writer.checkpoint().map_err(|cause| StoreError::Io { path: storage.directory.clone(), cause })?;
        }
        Ok(writer)
    }

    pub fn start(mut self) -> Writing {
        let (engine, stopping) = (self.engine.clone(), Arc::new(AtomicBool::new(false)));
        let stops = stopping.clone();
        let thread = std::thread::spawn(move || {
            while !stops.load(SeqCst) {
                self.engine.commits.wait_until_wanted(UNASKED_EVERY);
                self.commit(self.is_checkpoint_due());
            }
            self.commit(true);
        });
        Writing { engine, stopping, thread }
    }

    #[cfg(test)]
    pub fn into_journal(self) -> Journal {
        self.journal
    }

    fn is_checkpoint_due(&self) -> bool {
        let Journal { length, checkpoint_length, .. } = self.journal;
        let held = self.engine.held() as u64;
        let has_grown = length > (3 * held).max(checkpoint_length + self.slack);
        let is_stale = length > checkpoint_length && length > 2 * held && self.last_change.elapsed() > QUIET;
        (has_grown || is_stale || !self.pending.is_empty()) && Instant::now() >= self.next_checkpoint
    }

    pub fn commit(&mut self, with_checkpoint: bool) {
        if with_checkpoint {
            let Err(error) = self.checkpoint() else { return };
            warn_seldom!("storage: cannot write a checkpoint, so space is not given back: {error}");
            self.next_checkpoint = Instant::now() + CHECKPOINT_RETRY;
        }
        let commit = self.engine.pause().take_changes(&mut self.pending);
        self.pending_bytes.set(self.pending.iter().map(Vec::capacity).sum());
        let mut fault = None;
        if !self.pending.is_empty() {
            self.last_change = Instant::now();
            fault = self.journal.append(&self.pending).err().map(|error| error.to_string());
        }
        self.end(commit, fault);
    }

    fn checkpoint(&mut self) -> io::Result<()> {
        let mut checkpoint = self.journal.begin_checkpoint()?;
        let paused = self.engine.pause();
        let commit = paused.take_changes(&mut self.pending);
        self.pending_bytes.set(self.pending.iter().map(Vec::capacity).sum());
        paused.snapshot(|entry| checkpoint.add(entry))?;
        drop(paused);
        self.journal.replace_with(checkpoint)?;
        self.end(commit, None);
        Ok(())
    }

    fn end(&mut self, commit: u64, fault: Option<String>) {
        match (self.engine.commits.fault(), &fault) {
            (None, Some(cause)) => {
                tracing::error!("storage: cannot write, so requests are refused until it can: {cause}")
            }
            (Some(_), None) => tracing::info!("storage: writing works again"),
            _ => {}
        }
        if fault.is_none() {
            self.pending.clear();
            self.pending_bytes.set(0);
        }
        self.engine.commits.end(commit, fault);
    }
}

impl Writing {
    /// Writes a last checkpoint, and unlocks the directory.
    pub fn stop(self) {
        self.stopping.store(true, SeqCst);
        self.engine.commits.want();
        if self.thread.join().is_err() {
            tracing::error!("storage: the writer failed; what was acknowledged is in the journal");
        }
    }
}
