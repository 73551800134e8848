//! One commit: payload first and then the journal, each with one sync. And when room is won back.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::commits::Signals;
use super::erasure::Erasure;
use super::journal::Journal;
use super::payload::{Occupancy, PayloadFiles};
use super::volume::Volume;
use crate::config::MIB;
use crate::engine::keeper::{Changes, Cursor, Keeper, Space};
use crate::format;
use crate::logging::warn_seldom;
use crate::memory::Lease;
use crate::time::{Millis, SECOND, Steady};

const KIB: u64 = 1024;
/// How many entries of a checkpoint go with one commit. Steps wait while they are gathered, and senders until they are
/// written.
const SLICE: usize = 512;
/// After this long without a change, any room is worth winning back.
const QUIET: Millis = 2 * SECOND;
/// Most payload is gone by this age, so a younger file is left to die by itself unless room is short.
const SETTLED: Millis = 15 * SECOND;
const CHECKPOINT_RETRY: Millis = 2 * SECOND;
const VOLUME_FULL: &str = "the volume is full; free some of it, or make it larger";

pub struct Writer {
    pub(super) signals: Arc<Signals>,
    keeper: Keeper,
    volume: Arc<dyn Volume>,
    journal: Journal,
    payload: PayloadFiles,
    max_size: u64,
    /// What the directory could grow to: `max_size`, or less on a smaller volume.
    limit: u64,
    pub(super) slice: usize,
    /// Where the checkpoint under way has come to.
    cursor: Option<Cursor>,
    is_checkpointing: bool,
    /// The journal's length when its checkpoint was complete.
    checkpoint_end: u64,
    /// Encoded, and not yet on disk.
    frames: VecDeque<(Vec<u8>, Lease)>,
    last_change: Steady,
    next_checkpoint: Steady,
    last_sweep: Steady,
    pub(super) fault: Option<String>,
}

impl Writer {
    pub(super) fn new(
        keeper: Keeper,
        volume: Arc<dyn Volume>,
        (journal, payload): (Journal, PayloadFiles),
        max_size: u64,
    ) -> Self {
        let (signals, now) = (Arc::new(Signals::new(keeper.clone())), payload.now);
        let mut writer = Self {
            signals,
            keeper,
            volume,
            journal,
            payload,
            max_size,
            limit: max_size,
            slice: SLICE,
            cursor: None,
            is_checkpointing: false,
            checkpoint_end: 0,
            frames: VecDeque::new(),
            last_change: now,
            next_checkpoint: now,
            last_sweep: now,
            fault: None,
        };
        writer.report_space(None);
        writer
    }

    /// Whether the next commit should follow at once.
    pub fn is_busy(&self) -> bool {
        self.is_checkpointing && self.frames.is_empty()
    }

    /// Returns whether all that had changed is on disk.
    pub fn commit(&mut self, now: Steady) -> bool {
        self.payload.now = now;
        let erasure = Erasure::after(self.keeper.keep_skipped());
        self.payload.fill_for = erasure.map_or(Millis::MAX, |erasure| erasure.fill_for);
        let dead = self.payload.dead();
        let is_stuck = !self.frames.is_empty();
        if !is_stuck && !self.is_checkpointing && now >= self.next_checkpoint {
            let sweep = erasure.filter(|erasure| now.since(self.last_sweep) >= erasure.sweep_every);
            self.last_sweep = if sweep.is_some() { now } else { self.last_sweep };
            self.checkpoint_if_due(now.since(self.last_change) >= QUIET, sweep);
        }
        let cursor = if is_stuck { &mut None } else { &mut self.cursor };
        let Changes { commit, entries, lease } = self.keeper.take_changes(cursor, self.slice);
        if !entries.is_empty() {
            self.frames.push_back((format::journal::encode(&entries, &mut self.payload), lease));
            self.last_change = if self.is_checkpointing { self.last_change } else { now };
        }
        let written = self.write();
        // Before anyone is answered, so that their next request finds the memory and the room as they are.
        drop(entries);
        self.report_space(written.as_ref().err());
        self.signals.end(commit, written.is_ok());
        if written.is_ok() {
            if let Err(error) = self.tidy(dead) {
                warn_seldom!("storage: cannot delete a file, so its room is not given back: {error}");
            }
            self.report_space(None);
        }
        written.is_ok()
    }

    fn write(&mut self) -> io::Result<()> {
        self.payload.flush()?;
        self.payload.let_go(&self.keeper.meters().cached, self.keeper.shares().cached());
        while let Some((body, _)) = self.frames.front() {
            self.journal.append(body)?;
            self.frames.pop_front();
        }
        Ok(())
    }

    fn tidy(&mut self, dead: Vec<u32>) -> io::Result<()> {
        if self.is_checkpointing && self.cursor.is_none() {
            (self.is_checkpointing, self.checkpoint_end) = (false, self.journal.length);
            self.payload.vacate(&[]);
            self.journal
                .end_checkpoint()
                .inspect_err(|_| self.next_checkpoint = self.payload.now + CHECKPOINT_RETRY)?;
        }
        dead.into_iter().try_for_each(|number| self.payload.remove(number))?;
        self.journal.reserve(self.headroom());
        self.payload.reserve();
        Ok(())
    }

    fn headroom(&self) -> u64 {
        (self.limit / 256).clamp(16 * KIB, MIB as u64)
    }

    fn occupied(&self) -> u64 {
        self.journal.size() + self.payload.size()
    }

    /// The rest is for a checkpoint, and for the blobs that it moves.
    fn room(&self) -> u64 {
        self.limit - self.limit / 16 - (self.keeper.index_bytes() as u64).min(self.limit / 4)
    }

    fn report_space(&mut self, error: Option<&io::Error>) {
        let (occupied, free) = (self.occupied(), self.volume.free_bytes().unwrap_or(u64::MAX));
        self.limit = self.max_size.min(occupied.saturating_add(free));
        // Small enough that losing or vacating one is a small part of the whole.
        self.payload.file_size = (self.limit / 64).clamp(32 * KIB, 16 * MIB as u64);
        let fault = error.map(ToString::to_string).or_else(|| (free < self.headroom()).then(|| VOLUME_FULL.to_owned()));
        match (&self.fault, &fault) {
            (None, Some(cause)) => {
                tracing::error!("storage: cannot write, so requests are refused until it can: {cause}")
            }
            (Some(_), None) => tracing::info!("storage: writing works again"),
            _ => {}
        }
        self.fault = fault.clone();
        self.keeper.set_space(Space { room: self.room() as usize, occupied: occupied as usize, fault });
    }

    fn checkpoint_if_due(&mut self, is_quiet: bool, sweep: Option<Erasure>) {
        let (index, is_short) = (self.keeper.index_bytes() as u64, self.occupied() > self.room() / 4 * 3);
        // A restart reads it all, so it is bounded by the memory too.
        let slack = (self.limit / 64).min(self.keeper.shares().limit as u64 / 8).min(32 * MIB as u64);
        let (length, slack) = (self.journal.length, if is_quiet { 0 } else { slack });
        let has_grown = length > (2 * index).max(self.checkpoint_end + slack);

        let (sparse, gain) = self.sparse_files(index, is_short, sweep);
        let worth = if is_short { self.limit / 64 } else { (2 * index).max(self.payload.file_size) };
        let wins_room = gain > if is_quiet { index } else { worth };
        let erases = sweep.is_some() && (length > self.checkpoint_end || !sparse.is_empty());
        if has_grown || wins_room || erases || !self.journal.is_complete() {
            self.begin_checkpoint(&sparse);
        }
    }

    /// The files most worth vacating, as far as there is room to, and how many bytes that would win.
    fn sparse_files(&self, index: u64, is_short: bool, sweep: Option<Erasure>) -> (Vec<u32>, u64) {
        let is_sparse = |file: &Occupancy| match is_short {
            _ if sweep.is_some_and(|erasure| file.age_of_oldest >= erasure.overdue_after) => true,
            true => file.live < file.size / 16 * 15 && (file.age >= SETTLED || !file.was_vacated),
            false => file.live < file.size / 2 && file.age >= SETTLED,
        };
        let mut sparse = Vec::from_iter(self.payload.occupancy().filter(is_sparse));
        sparse.sort_by_key(|file| file.live * 1024 / file.size);
        // Requests may fill all the rest meanwhile.
        let mut spare = (self.limit / 16).min(self.limit.saturating_sub(self.occupied() + index)) / 4 * 3;
        sparse.retain(|file| spare.checked_sub(file.live).map(|left| spare = left).is_some());
        (sparse.iter().map(|file| file.number).collect(), sparse.iter().map(|file| file.size - file.live).sum())
    }

    pub(super) fn begin_checkpoint(&mut self, vacating: &[u32]) {
        if let Err(error) = self.journal.begin_checkpoint() {
            self.next_checkpoint = self.payload.now + CHECKPOINT_RETRY;
            return warn_seldom!("storage: cannot begin a checkpoint, so room is not given back: {error}");
        }
        self.payload.vacate(vacating);
        (self.cursor, self.is_checkpointing) = (Some(Cursor::default()), true);
    }

    /// Commits until any checkpoint is complete, and returns whether it is.
    pub(super) fn finish_checkpoint(&mut self, now: Steady) -> bool {
        while self.commit(now) {
            if !self.is_checkpointing {
                return true;
            }
        }
        false
    }

    pub(super) fn close(mut self, now: Steady) {
        // As after a quiet while: the second round deletes what the first one's changes have freed.
        let quiet = now + SETTLED;
        self.finish_checkpoint(now);
        self.finish_checkpoint(quiet);
        self.next_checkpoint = quiet + CHECKPOINT_RETRY;
        self.commit(quiet);
    }
}
