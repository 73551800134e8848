//! What the input's scores say of the records that a replay chose.

use serde_json::{Value, json};

use crate::cli::scores::{alarm_lines, score_table};
use crate::engine::Historian;
use crate::engine::status::Counts;
use crate::quality::{Alarm, Query, Row};
use crate::time::Moment;

pub struct Scored {
    rows: Vec<Row>,
    /// All that rose.
    alarms: Vec<Alarm>,
    reports: Counts,
}

impl Scored {
    pub fn of(historian: &Historian, end: Moment) -> Self {
        let alarms = historian.risen(end);
        let rows = historian.rows(&Query::between(0..end.wall.0 + 1), end).flatten().collect();
        Self { rows, alarms, reports: historian.with(|quality| quality.digest(end.wall.0).reports) }
    }

    pub fn added_to(&self, mut summary: Value) -> Value {
        summary["scores"] = json!(self.rows);
        summary["alarms"] = json!(self.alarms);
        summary["score_reports"] = json!(self.reports);
        summary
    }

    pub fn after(&self, tables: String) -> String {
        let sections = [tables, score_table(&self.rows, &[], &[]), alarm_lines(&self.alarms)];
        Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty())).join("\n\n")
    }
}
