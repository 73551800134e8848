//! What tells one record from another.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::otlp::origin::Forwarded;
use crate::sampling::account::RecordId;
use crate::sampling::draw::digest;

/// Senders choose their ids, so tables hash them with a seed that senders do not know.
static HASHER: LazyLock<Seeded> = LazyLock::new(Default::default);

#[cfg(not(test))]
type Seeded = foldhash::fast::RandomState;
/// The hash orders the shards, and a seeded test must see the same order each time.
#[cfg(test)]
type Seeded = foldhash::fast::FixedState;

/// Keys are hashed on the id alone: a cost report or a question names a record, but not its tenant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    pub id: RecordId,
    /// Stands for the values of the forwarded headers; 0 for none.
    pub tenant: u32,
}

impl Key {
    pub fn tenant_of(headers: &Forwarded) -> u32 {
        let parts: Vec<&[u8]> =
            headers.iter().flat_map(|(name, value)| [name.as_bytes(), b":", value, b"\n"]).collect();
        if parts.is_empty() { 0 } else { u32::from_be_bytes(digest(&parts)) }
    }

    pub fn hash(id: RecordId) -> u64 {
        HASHER.hash_one(u128::from_le_bytes(id.0))
    }

    /// Uses bits that the tables inside a shard do not.
    pub fn shard(hash: u64, shards: usize) -> usize {
        ((u128::from(Self::order(hash)) * shards as u128) >> 64) as usize
    }

    /// Sorts hashes by their shard.
    pub fn order(hash: u64) -> u64 {
        hash.rotate_left(16)
    }
}
