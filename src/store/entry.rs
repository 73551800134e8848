//! What a journal holds. Every type in here, and every type that these hold, is part of the storage format.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::export::item::Item;
use crate::otlp::origin::OriginTable;
use crate::record::fate::Memo;
use crate::record::spans::Delta;
use crate::record::{Key, context, open};
use crate::sampling::account::RecordId;
use crate::sampling::book::{Book, Change};
use crate::time::Millis;

#[derive(Serialize, Deserialize)]
pub enum Entry<'a> {
    /// This process's name in a fleet.
    Replica(u64),
    Shard(ShardEntry<'a>),
    Book(Cow<'a, Book>),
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

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    origins: OriginTable,
}

impl Log {
    pub fn on() -> Self {
        Self(Some(Box::default()))
    }

    #[inline]
    pub fn add<'a>(&mut self, entry: impl FnOnce() -> Entry<'a>) {
        if let Some(Buffer { bytes, origins }) = self.0.as_deref_mut() {
            origins.during(|| postcard::to_io(&entry(), bytes)).expect("entries encode, and a vector takes any bytes");
        }
    }

    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |buffer| buffer.bytes.len())
    }

    /// A section: entries that can be read without any other.
    pub fn into_section(self) -> Vec<u8> {
        self.0.map(|buffer| buffer.bytes).unwrap_or_default()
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
