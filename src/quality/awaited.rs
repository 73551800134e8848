//! The chosen records as a source sees them: those for which a score may still come.

use std::ops::Range;

use super::{Chosen, Quality, Score};
use crate::name::Name;
use crate::otlp::scan::{SpanId, TraceId};
use crate::sampling::account::RecordId;
use crate::time::Millis;

#[derive(Debug, Clone, PartialEq)]
pub struct Awaited {
    pub id: RecordId,
    pub tenant: u32,
    pub trace: TraceId,
    pub root: SpanId,
    pub app: Name,
    /// When it was decided.
    pub at: Millis,
    /// Whether it has had a score, and one of each metric that its app's recent records have had.
    pub is_answered: bool,
}

impl Quality {
    /// The open records that were decided in a stretch of time, app by app. One with no spans is at no platform.
    pub fn awaited(&self, times: Range<Millis>) -> impl Iterator<Item = Awaited> {
        let slots = (times.start, 0)..(times.end.max(times.start), 0);
        self.apps.iter().flat_map(move |(name, app)| {
            let metrics = app.series.values().filter(|series| !series.open.all().is_empty()).count().max(1);
            let records = app.records.range(slots.clone()).map(|(_, record)| record);
            records.filter(|record| record.trace != TraceId::default()).map(move |record| {
                let Chosen { id, tenant, trace, root, at, .. } = *record;
                Awaited { id, tenant, trace, root, app: name.clone(), at, is_answered: record.grades.len() >= metrics }
            })
        })
    }

    /// The record that a score would go to.
    pub fn record_for(&self, score: &Score) -> Option<&Chosen> {
        self.addressee(score).map(|(_, record)| record)
    }
}
