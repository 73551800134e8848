//! References to payload, and the origins and fates that a journal's frame spells out once and then numbers.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::fast::RandomState;
use prost::Message;

use super::decision::FateMessage;
use super::journal::{Finder, Placer};
use super::labels::LabelSets;
use crate::otlp::origin::{Forwarded, Origin, Origins, Parts};
use crate::route::fate::{Fate, Fates};
use crate::route::payload::{Address, Payload};

#[derive(Clone, Copy, PartialEq, Message)]
pub struct PayloadMessage {
    /// The blob's id, which is where it was first written.
    #[prost(uint64, tag = "1")]
    blob: u64,
    #[prost(uint64, optional, tag = "2")]
    moved_to: Option<u64>,
    #[prost(uint32, tag = "3")]
    blob_length: u32,
    #[prost(uint32, tag = "4")]
    start: u32,
    #[prost(uint32, tag = "5")]
    length: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct OriginMessage {
    #[prost(bytes = "bytes", tag = "1")]
    resource: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    scope: Bytes,
    #[prost(message, repeated, tag = "3")]
    headers: Vec<HeaderMessage>,
    /// The number of an earlier origin, whose resource and headers stand in for these.
    #[prost(uint32, optional, tag = "4")]
    like: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct HeaderMessage {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

pub fn header_messages(headers: &Forwarded) -> Vec<HeaderMessage> {
    headers.iter().cloned().map(|(name, value)| HeaderMessage { name, value }).collect()
}

pub fn forwarded(headers: Vec<HeaderMessage>) -> Forwarded {
    Arc::new(headers.into_iter().map(|HeaderMessage { name, value }| (name, value)).collect())
}

fn number_of(address: Address) -> u64 {
    u64::from(address.file) << 32 | u64::from(address.offset)
}

fn address_of(number: u64) -> Address {
    Address { file: (number >> 32) as u32, offset: number as u32 }
}

/// Numbers things by their addresses in memory, so the entries must outlive it.
pub struct Writing<'a> {
    placer: &'a mut dyn Placer,
    origins: HashMap<usize, u32, RandomState>,
    resources: HashMap<(usize, usize), u32, RandomState>,
    fates: HashMap<usize, u32, RandomState>,
    pub label_sets: LabelSets,
    /// To be written before the entry that first refers to them.
    pub new_origins: Vec<OriginMessage>,
    pub new_fates: Vec<FateMessage>,
}

impl<'a> Writing<'a> {
    pub fn new(placer: &'a mut dyn Placer) -> Self {
        let (origins, resources, fates, label_sets, new_origins, new_fates) = Default::default();
        Self { placer, origins, resources, fates, label_sets, new_origins, new_fates }
    }

    pub fn payload(&mut self, Payload { blob, range }: &Payload) -> PayloadMessage {
        let (id, address) = self.placer.place(blob);
        let (moved_to, blob_length) = ((address != id).then(|| number_of(address)), blob.len() as u32);
        PayloadMessage { blob: number_of(id), moved_to, blob_length, start: range.start, length: range.len() as u32 }
    }

    pub fn origin(&mut self, origin: &Origin) -> u32 {
        let next = self.origins.len() as u32;
        *self.origins.entry(origin.address()).or_insert_with(|| {
            let shared = (origin.resource.as_ptr().addr(), Arc::as_ptr(&origin.headers).addr());
            let scope = origin.scope.clone();
            self.new_origins.push(match *self.resources.entry(shared).or_insert(next) {
                like if like != next => OriginMessage { scope, like: Some(like), ..OriginMessage::default() },
                _ => OriginMessage {
                    resource: origin.resource.clone(),
                    scope,
                    headers: header_messages(&origin.headers),
                    like: None,
                },
            });
            next
        })
    }

    pub fn fate(&mut self, fate: &Arc<Fate>) -> u32 {
        let next = self.fates.len() as u32;
        *self.fates.entry(Arc::as_ptr(fate).addr()).or_insert_with(|| {
            self.new_fates.push((&**fate).into());
            next
        })
    }
}

pub struct Reading<'a> {
    pub finder: &'a mut dyn Finder,
    pub kept_origins: &'a mut Origins,
    pub kept_fates: &'a mut Fates,
    pub label_sets: &'a mut LabelSets,
    pub origins: Vec<Origin>,
    /// `None` for a kind that a later release added.
    pub fates: Vec<Option<Arc<Fate>>>,
}

impl Reading<'_> {
    pub fn payload(&mut self, message: PayloadMessage) -> Option<Payload> {
        let PayloadMessage { blob, moved_to, blob_length, start, length } = message;
        let blob = self.finder.find(address_of(blob), address_of(moved_to.unwrap_or(blob)), blob_length);
        let end = start.checked_add(length).filter(|end| *end as usize <= blob.len())?;
        Some(Payload { blob, range: start..end })
    }

    pub fn add_origin(&mut self, OriginMessage { resource, scope, headers, like }: OriginMessage) {
        let origin = match like.and_then(|like| self.origin(like)) {
            Some(like) => like.with_scope(scope),
            None => Parts { resource, scope, headers: forwarded(headers) }.into(),
        };
        self.origins.extend(self.kept_origins.keep(&[origin]));
    }

    pub fn origin(&self, number: u32) -> Option<Origin> {
        self.origins.get(number as usize).cloned()
    }

    pub fn add_fate(&mut self, fate: FateMessage) {
        self.fates.push(fate.read().map(|fate| self.kept_fates.share(fate).0));
    }

    pub fn fate(&self, number: u32) -> Option<Arc<Fate>> {
        self.fates.get(number as usize)?.clone()
    }
}
