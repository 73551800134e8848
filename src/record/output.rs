//! The effects of a step, for the caller to carry out.

use std::sync::Arc;

use super::evaluation::BadReport;
use super::fate::Fate;
use super::note::{Note, Notice};
use crate::export::item::Item;
use crate::sampling::account::RecordId;
use crate::sampling::report::{Report, Subject};
use crate::store::entry::Log;

#[derive(Default)]
pub struct Output {
    /// Each with its exporter's place in the configuration.
    pub items: Vec<(usize, Item)>,
    pub notices: Vec<Notice>,
    /// For the other replicas; empty outside a fleet.
    pub notes: Vec<Note>,
    /// Read from evaluation spans, and still to be matched with their records.
    pub reports: Vec<Report>,
    pub bad_reports: Vec<BadReport>,
    /// Matched with their records, and ready for the book.
    pub filed: Vec<Filed>,
    pub decisions: Vec<Decision>,
    pub log: Log,
}

pub struct Filed {
    pub report: Report,
    pub subject: Subject,
    /// Whether this replica keeps the money.
    pub ours: bool,
    pub received_here: bool,
}

/// A decision that this process has just made.
#[derive(Debug, Clone)]
pub struct Decision {
    pub id: RecordId,
    /// The id as its spans or its caller gave it; `None` for a trace.
    pub stated_id: Option<Box<str>>,
    pub fate: Arc<Fate>,
}

impl Decision {
    pub fn record_id(&self) -> String {
        self.stated_id.as_deref().map_or_else(|| hex::encode(self.id.0), str::to_owned)
    }
}
