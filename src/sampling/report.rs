//! What evaluators send back: costs and scores.

use super::account::{CostSource, RecordId};
use super::draw::digest;
use super::money::Money;
use crate::name::Name;
use crate::time::Day;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Report {
    /// The same for a report that is sent twice.
    pub id: u64,
    pub record: Option<RecordId>,
    pub content: Content,
    /// Stands for the forwarded headers that it came with, until it is matched, and then for its record's. 0 for none.
    pub tenant: u32,
    /// The app of the span that it came on, if it names no record.
    pub sender: Option<Name>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Content {
    Cost { amount: Money, source: CostSource },
    Score { metric: Name, value: f64 },
}

impl Report {
    pub fn new(id: u64, record: Option<RecordId>, content: Content) -> Self {
        Self { id, record, content, tenant: 0, sender: None }
    }

    pub fn id_of(parts: &[&[u8]]) -> u64 {
        u64::from_be_bytes(digest(parts))
    }
}

/// What is known of the record that a report is about.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Subject {
    /// The report names no record.
    Nothing,
    /// The report names no record, and came from this app, which has had one today.
    App(Name),
    Chosen {
        app: Option<Name>,
        day: Day,
        rate: f64,
        /// The same for the turns of one conversation.
        cluster: u64,
    },
    /// Skipped, forgotten or never seen.
    Other,
}
