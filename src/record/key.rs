//! What tells one record from another.

use crate::otlp::origin::Forwarded;
use crate::sampling::account::RecordId;
use crate::sampling::draw::digest;

/// Tables hash the id alone, since a report may name a record without its tenant. Senders choose ids, so with a seed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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
}
