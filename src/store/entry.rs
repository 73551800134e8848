//! What a journal holds. Every type in here, and every type that these hold, is part of the storage format.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::export::item::Item;
use crate::memory::{Lease, Meter};
use crate::otlp::origin::OriginTable;
use crate::record::fate::Memo;
use crate::record::spans::Delta;
use crate::record::{Key, context, open};
use crate::sampling::account::RecordId;
use crate::sampling::book::{Book, Change};
use crate::sampling::report::Report;
use crate::time::Millis;

#[derive(Serialize, Deserialize)]
pub enum Entry<'a> {
    /// This process's name in a fleet.
    Replica(u64),
    Shard(ShardEntry<'a>),
    Book(Box<Cow<'a, Book>>),
    Change {
        wall: Millis,
        change: Change,
    },
    Queued {
        exporter: Cow<'a, str>,
        id: u64,
        item: Cow<'a, Item>,
    },
    Finished {
        exporter: Cow<'a, str>,
        ids: Vec<u64>,
    },
    /// A report that other replicas may not have heard.
    Unshared(Cow<'a, Report>),
    /// They have now heard this many of the oldest.
    Shared {
        count: usize,
    },
}

#[derive(Serialize, Deserialize)]
pub enum ShardEntry<'a> {
    Open { head: Cow<'a, open::Head>, spans: Delta<'a> },
    Closed { key: Key },
    Context { head: Cow<'a, context::Head>, spans: Delta<'a> },
    ContextEnded { key: Key },
    Memo(Cow<'a, Memo>),
}

impl ShardEntry<'_> {
    pub fn id(&self) -> RecordId {
        match self {
            Self::Open { head, .. } => head.key.id,
            Self::Context { head, .. } => head.key.id,
            Self::Closed { key } | Self::ContextEnded { key } => key.id,
            Self::Memo(memo) => memo.key.id,
        }
    }
}

impl<'a> From<ShardEntry<'a>> for Entry<'a> {
    fn from(entry: ShardEntry<'a>) -> Self {
        Self::Shard(entry)
    }
}

/// Encoded entries that are not yet on disk. The default is switched off, and encodes nothing.
#[derive(Default)]
pub struct Log(Option<Box<Buffer>>);

/// Small sections are never copied to grow, and the allocator can use their room again at once.
const SECTION_BYTES: usize = 64 * 1024;

struct Buffer {
    /// Each has entries that can be read without any other section.
    sections: Vec<Vec<u8>>,
    filling: Vec<u8>,
    origins: OriginTable,
    lease: Lease,
}

impl Log {
    /// Its memory counts on `meter`.
    pub fn on(meter: &Meter) -> Self {
        let (sections, filling, origins) = Default::default();
        Self(Some(Box::new(Buffer { sections, filling, origins, lease: meter.lease(0) })))
    }

    #[inline]
    pub fn add<'a>(&mut self, entry: impl FnOnce() -> Entry<'a>) {
        if let Some(buffer) = &mut self.0 {
            buffer.add(&entry());
        }
    }

    pub fn into_sections(self) -> impl Iterator<Item = Vec<u8>> {
        let sections = self.0.into_iter().flat_map(|buffer| buffer.sections.into_iter().chain([buffer.filling]));
        sections.filter(|section| !section.is_empty())
    }
}

impl Buffer {
    fn add(&mut self, entry: &Entry<'_>) {
        let mut counted = self.filling.capacity();
        if self.filling.len() >= SECTION_BYTES / 4 * 3 {
            self.sections.push(std::mem::replace(&mut self.filling, Vec::with_capacity(SECTION_BYTES)));
            (self.origins, counted) = Default::default();
        }
        let Self { filling, origins, .. } = self;
        origins.during(|| postcard::to_io(entry, filling)).expect("entries encode, and a vector takes any bytes");
        if self.filling.capacity() > counted {
            self.lease.grow(self.filling.capacity() - counted);
        }
    }
}

pub fn read_section(mut section: &[u8], take: &mut impl FnMut(Entry<'_>)) -> postcard::Result<()> {
    let mut origins = OriginTable::default();
    while !section.is_empty() {
        let (entry, rest) = origins.during(|| postcard::take_from_bytes(section))?;
        take(entry);
        section = rest;
    }
    Ok(())
}
