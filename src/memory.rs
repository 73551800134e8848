//! How the memory limit is shared out, and the part of it that requests in flight hold.

use std::ops::{Add, Sub};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::config::{MIB, Settings};

/// The program's code, its threads and the allocator's idle pages.
const BASELINE: usize = 14 * MIB;

/// What the allocator takes for this many bytes, on average.
pub fn allocated(length: usize) -> usize {
    if length == 0 { 0 } else { length + length / 8 + 8 }
}

/// The bytes that something takes.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Bulk {
    /// What describes it and finds its payload, which is always in memory.
    pub index: usize,
    /// What senders sent: on disk with storage, and else in memory.
    pub payload: usize,
}

impl Bulk {
    pub fn index(index: usize) -> Self {
        Self { index, payload: 0 }
    }

    pub fn total(self) -> usize {
        self.index + self.payload
    }
}

impl Add for Bulk {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { index: self.index + other.index, payload: self.payload + other.payload }
    }
}

impl Sub for Bulk {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { index: self.index - other.index, payload: self.payload - other.payload }
    }
}

impl std::iter::Sum for Bulk {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// Set under its owner's lock, and read without it.
#[derive(Default)]
pub struct SharedBulk([AtomicUsize; 2]);

impl SharedBulk {
    pub fn get(&self) -> Bulk {
        Bulk { index: self.0[0].load(Relaxed), payload: self.0[1].load(Relaxed) }
    }

    pub fn set(&self, bulk: Bulk) {
        self.0[0].store(bulk.index, Relaxed);
        self.0[1].store(bulk.payload, Relaxed);
    }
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
        let capacity = usable / 5 * 4;
        Self { limit, usable, capacity, largest_request: usable / 2, remembered: (limit / 10).min(capacity / 6) }
    }

    /// For payload that is on disk already, and likely to be sent within seconds.
    pub fn cached(&self) -> usize {
        self.capacity / 8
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

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.meter.0.fetch_sub(self.bytes, Relaxed);
    }
}
