//! Ids and names. Ids are numbers here, so that writing one allocates nothing.

use prost::Message;

use crate::name::Name;
use crate::record::Key;
use crate::sampling::account::RecordId;

/// A record's or a trace's id, and in a key its tenant.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct IdMessage {
    #[prost(fixed64, tag = "1")]
    high: u64,
    #[prost(fixed64, tag = "2")]
    low: u64,
    #[prost(fixed32, tag = "3")]
    tenant: u32,
}

impl IdMessage {
    pub fn of(id: [u8; 16]) -> Self {
        let id = u128::from_be_bytes(id);
        Self { high: (id >> 64) as u64, low: id as u64, tenant: 0 }
    }

    pub fn bytes(self) -> [u8; 16] {
        (u128::from(self.high) << 64 | u128::from(self.low)).to_be_bytes()
    }
}

impl From<RecordId> for IdMessage {
    fn from(id: RecordId) -> Self {
        Self::of(id.0)
    }
}

impl From<IdMessage> for RecordId {
    fn from(id: IdMessage) -> Self {
        Self(id.bytes())
    }
}

impl From<Key> for IdMessage {
    fn from(key: Key) -> Self {
        Self { tenant: key.tenant, ..key.id.into() }
    }
}

impl From<IdMessage> for Key {
    fn from(id: IdMessage) -> Self {
        Self { id: id.into(), tenant: id.tenant }
    }
}

pub fn text(name: &Option<Name>) -> Option<String> {
    name.as_deref().map(str::to_owned)
}

pub fn name(text: Option<String>) -> Option<Name> {
    text.as_deref().map(Name::new)
}
