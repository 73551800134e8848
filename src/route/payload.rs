//! The bytes that senders sent. They are copied once, shared by all that hold them, and with storage kept on disk.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use crate::memory::{Bulk, Lease};

/// A blob's own allocation, and the allocator's rounding of its bytes.
const BLOB_BYTES: usize = 128;

/// What one request brought for one record, or a whole request of another signal. It is stored and freed as one.
pub struct Blob {
    length: u32,
    /// It is likely to be sent within seconds, so storage leaves it in memory for a while too.
    pub leaves_soon: bool,
    residence: Mutex<Residence>,
}

/// Where a blob's bytes are. With neither, storage has lost them.
#[derive(Default)]
pub struct Residence {
    pub in_memory: Option<Bytes>,
    pub on_disk: Option<Stored>,
}

pub struct Stored {
    /// Where it was first written, which names it for good.
    pub id: Address,
    /// Where it is now: it moves out of a file that is mostly dead.
    pub address: Address,
    /// Keeps the file from being deleted.
    pub _pin: Lease,
}

/// Addresses only grow, so of two for one blob the greater is the later.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub file: u32,
    pub offset: u32,
}

impl Blob {
    pub fn in_memory(bytes: Bytes, leaves_soon: bool) -> Arc<Self> {
        let length = bytes.len() as u32;
        Arc::new(Self {
            length,
            leaves_soon,
            residence: Mutex::new(Residence { in_memory: Some(bytes), on_disk: None }),
        })
    }

    /// Storage has yet to say where it is.
    pub fn of_length(length: u32) -> Arc<Self> {
        Arc::new(Self { length, leaves_soon: false, residence: Mutex::default() })
    }

    pub fn len(&self) -> usize {
        self.length as usize
    }

    pub fn residence(&self) -> MutexGuard<'_, Residence> {
        self.residence.lock()
    }

    /// `None` when it must be read back.
    pub fn bytes(&self) -> Option<Bytes> {
        self.residence().in_memory.clone()
    }
}

/// A part of a blob.
#[derive(Clone)]
pub struct Payload {
    pub blob: Arc<Blob>,
    pub range: Range<u32>,
}

impl Payload {
    /// For bytes that are on their way out.
    pub fn whole(bytes: Bytes) -> Self {
        Self { range: 0..bytes.len() as u32, blob: Blob::in_memory(bytes, true) }
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    /// The first part stands for the blob itself.
    pub fn bulk(&self) -> Bulk {
        Bulk { index: if self.range.start == 0 { BLOB_BYTES } else { 0 }, payload: self.len() }
    }

    /// Takes in `next`, if that follows it in the same blob.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let follows = Arc::ptr_eq(&self.blob, &next.blob) && self.range.end == next.range.start;
        if follows {
            self.range.end = next.range.end;
        }
        follows
    }

    /// Its part of the blob's bytes.
    pub fn cut_from(&self, blob: &Bytes) -> Bytes {
        blob.slice(self.range.start as usize..self.range.end as usize)
    }
}
