//! The effects of a step, for the caller to carry out.

use std::sync::Arc;

use super::errand::Errand;
use super::evaluation::BadReport;
use super::fleet::Note;
use super::key::Key;
use crate::name::Labels;
use crate::otlp::scan::{SpanId, TraceId};
use crate::route::Items;
use crate::route::fate::Fate;
use crate::sampling::account::RecordId;
use crate::sampling::report::{Report, Subject};
use crate::tray::Tray;

#[derive(Default)]
pub struct Output {
    pub items: Items,
    pub errands: Vec<Errand>,
    /// For the other replicas.
    pub notes: Tray<Note>,
    /// Read from evaluation spans, and still to be matched with their records.
    pub reports: Vec<Report>,
    pub bad_reports: Vec<BadReport>,
    /// Matched with their records, and ready for the book.
    pub filed: Vec<Filed>,
    pub rulings: Vec<Ruling>,
    /// Kept records that a rule now wants.
    pub wanted: Vec<Key>,
    /// Their second looks.
    pub late: Vec<Ruling>,
    /// Of the traces that have just been found outside `records.match`.
    pub outside: Vec<Arc<Fate>>,
    /// Records that were decided for a caller, and whose spans have now closed.
    pub described: Vec<Ruling>,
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
pub struct Ruling {
    pub id: RecordId,
    /// The id as its spans or its caller gave it; `None` for a trace's first record.
    pub stated_id: Option<Box<str>>,
    pub fate: Arc<Fate>,
    pub outline: Outline,
}

/// What the history of scores keeps of a record, besides its fate.
#[derive(Debug, Clone)]
pub struct Outline {
    pub tenant: u32,
    /// All zeros, like the root, while no span has come.
    pub trace: TraceId,
    pub root: SpanId,
    pub draw: f64,
    pub labels: Labels,
}

impl Ruling {
    pub fn record_id(&self) -> String {
        self.stated_id.as_deref().map_or_else(|| hex::encode(self.id.0), str::to_owned)
    }
}
