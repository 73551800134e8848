//! The bytes that senders sent. They are copied at most once, shared by all that hold them, and with storage kept on disk.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use crate::memory::{Bulk, Lease};
use crate::otlp::wire::{delimited_len, put_header};

/// Payload holds spans as this field of a `ScopeSpans` does, so that neighbours can be taken as one.
pub const SPAN_FIELD: u32 = 2;
/// A field's tag and the longest length.
const LONGEST_HEADER: usize = 11;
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
    pub in_memory: Option<Content>,
    pub on_disk: Option<Stored>,
}

#[derive(Clone)]
pub enum Content {
    Whole(Bytes),
    /// Spans that still lie in their request, and so keep all of it alive. Only for a blob that storage is about to take.
    InRequest {
        request: Bytes,
        spans: Arc<[Range<u32>]>,
    },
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

impl Content {
    fn len(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::InRequest { spans, .. } => spans.iter().map(|span| delimited_len(span.len())).sum(),
        }
    }

    /// The parts make up the blob's bytes, in order.
    pub fn try_for_each_part<E>(&self, mut take: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        match self {
            Self::Whole(bytes) => take(bytes),
            Self::InRequest { request, spans } => spans.iter().try_for_each(|span| {
                // The request's own header will not do: a sender may write a length in more bytes than it needs.
                let mut header = [0; LONGEST_HEADER];
                put_header(&mut &mut header[..], SPAN_FIELD, span.len());
                take(&header[..delimited_len(span.len()) - span.len()])?;
                take(&request[span.start as usize..span.end as usize])
            }),
        }
    }

    pub fn for_each_part(&self, mut take: impl FnMut(&[u8])) {
        let Ok(()) = self.try_for_each_part(|part| {
            take(part);
            Ok::<_, Infallible>(())
        });
    }

    fn to_bytes(&self) -> Bytes {
        if let Self::Whole(bytes) = self {
            return bytes.clone();
        }
        let mut bytes = Vec::with_capacity(self.len());
        self.for_each_part(|part| bytes.extend_from_slice(part));
        bytes.into()
    }
}

impl Blob {
    pub fn in_memory(content: Content, leaves_soon: bool) -> Arc<Self> {
        let length = content.len() as u32;
        Arc::new(Self {
            length,
            leaves_soon,
            residence: Mutex::new(Residence { in_memory: Some(content), on_disk: None }),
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
        self.residence().in_memory.as_ref().map(Content::to_bytes)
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
        Self { range: 0..bytes.len() as u32, blob: Blob::in_memory(Content::Whole(bytes), true) }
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
