//! How soon the disk loses what kept records held. Files are shared, so left alone they would outlast those.

use crate::time::{MINUTE, Millis, SECOND};

#[derive(Clone, Copy)]
pub struct Erasure {
    /// A payload file is filled for no longer, so that all in it dies at about one time.
    pub fill_for: Millis,
    /// A file that has held something this long is vacated as soon as it holds anything dead.
    pub overdue_after: Millis,
    /// Between the checkpoints that do that, and that drop feedback from the journal.
    pub sweep_every: Millis,
}

impl Erasure {
    /// `None` where nothing is kept.
    pub fn after(keep_skipped: Millis) -> Option<Self> {
        let step = (keep_skipped / 16).clamp(2 * SECOND, 10 * MINUTE);
        (keep_skipped > 0).then(|| Self {
            fill_for: step,
            overdue_after: keep_skipped + 2 * step,
            sweep_every: step.max(MINUTE),
        })
    }
}
