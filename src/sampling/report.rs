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
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Content {
    Cost { amount: Money, source: CostSource },
    Score { metric: Name, value: f64 },
}

impl Report {
    pub fn id_of(parts: &[&[u8]]) -> u64 {
        u64::from_be_bytes(digest(parts))
    }
}

/// What is known of the record that a report is about.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Subject {
    /// The report names no record.
    Nothing,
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
