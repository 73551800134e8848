//! How the memory limit is shared out, and the part of it that requests in flight hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mimalloc::sys::mi_option_purge_delay;

use crate::config::{MIB, Settings};

/// The program's code, its threads and the allocator's idle pages.
const BASELINE: usize = 14 * MIB;
/// A journal grows to three times what is held, and a checkpoint is written beside it.
const DISK_PER_HELD_BYTE: u64 = 5;

/// What the allocator takes for this many bytes, on average.
pub fn allocated(length: usize) -> usize {
    if length == 0 { 0 } else { length + length / 8 + 8 }
}

/// All in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Shares {
    pub limit: usize,
    /// For all that is counted, requests in flight included.
    pub usable: usize,
    /// For what stays after a request is answered.
    pub capacity: usize,
    /// The most that one request may add to that.
    pub largest_request: usize,
    /// For remembered decisions, and as much again for the budget's accounts.
    pub remembered: usize,
}

impl Shares {
    pub fn of(settings: &Settings) -> Self {
        let limit = settings.memory_limit;
        let usable = (limit / 10 * 9).saturating_sub(BASELINE).max(limit / 2);
        let in_memory = usable / 5 * 4;
        let disk = |part| settings.storage.as_ref().map_or(usize::MAX, |storage| (storage.max_size / part) as usize);
        let capacity = in_memory.min(disk(DISK_PER_HELD_BYTE));
        let largest_request = (usable / 2).min(disk(3));
        Self { limit, usable, capacity, largest_request, remembered: (limit / 10).min(capacity / 6) }
    }

    /// Past this, an exporter with `when_full: throttle` has a backlog.
    pub fn backlog(&self) -> usize {
        self.capacity / 4
    }

    /// Past this much that is not yet on disk, records wait to close: each is copied once more for the journal.
    pub fn unstored(&self) -> usize {
        self.capacity / 16
    }

    /// Each worker thread keeps about 2 MiB of partly used pages, which nothing counts.
    pub fn threads(&self) -> usize {
        (self.limit / (32 * MIB)).max(2)
    }

    /// Every batch in flight is also held encoded, and perhaps compressed.
    pub fn batch(&self) -> usize {
        self.usable / 64
    }
}

/// The allocator keeps freed pages for a while, which is faster, and is counted nowhere. When memory is short
/// it must give them back at once, though that about triples the CPU for each span.
pub struct IdlePages {
    is_short: bool,
}

impl IdlePages {
    /// Longer than a record usually stays open, so that the next record finds its pages still there.
    const KEPT_MS: std::ffi::c_long = 10_000;
    /// More than resident memory grows by between two looks at it.
    const MARGIN: usize = 128 * MIB;

    pub fn new() -> Self {
        mimalloc::option_set(mi_option_purge_delay, Self::KEPT_MS);
        Self { is_short: false }
    }

    pub fn follow(&mut self, used: usize, shares: &Shares) {
        // The gap keeps a steady load from switching back and forth.
        let is_filling = used > shares.usable / if self.is_short { 3 } else { 2 };
        let is_short = is_filling && resident().is_none_or(|resident| resident + Self::MARGIN > shares.limit);
        if is_short != self.is_short {
            self.is_short = is_short;
            mimalloc::collect(is_short);
            mimalloc::option_set(mi_option_purge_delay, if is_short { 0 } else { Self::KEPT_MS });
        }
    }
}

/// `None` where the system has no `/proc`.
fn resident() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<usize>().ok()? * 1024)
}

/// A total that leases add to.
#[derive(Debug, Clone, Default)]
pub struct Meter(Arc<AtomicUsize>);

impl Meter {
    pub fn total(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn lease(&self, bytes: usize) -> Lease {
        let mut lease = Lease { meter: self.clone(), bytes: 0 };
        lease.grow(bytes);
        lease
    }
}

/// Bytes that count until this is dropped.
#[derive(Debug)]
pub struct Lease {
    meter: Meter,
    bytes: usize,
}

impl Lease {
    pub fn grow(&mut self, bytes: usize) {
        self.meter.0.fetch_add(bytes, Relaxed);
        self.bytes += bytes;
    }

    pub fn set(&mut self, bytes: usize) {
        *self = self.meter.lease(bytes);
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.meter.0.fetch_sub(self.bytes, Relaxed);
    }
}
