//! A plain model of what each exporter is owed. It keeps every span, and shares no code with the engine but the hash.

use std::collections::BTreeMap;

use super::rig::{DECISIONS, draw_of};
use crate::sampling::draw::draw;
use crate::time::{Millis, SECOND};

pub const EVALUATORS: [usize; 2] = [1, 2];
/// It gets spans that will not be stamped at once.
const STORE: usize = 3;
const STAMPED: usize = 4;
pub const EXPORTERS: usize = 5;
/// The handler's span, around a record that states its id.
pub const CONTEXT: u64 = 100;

pub fn yaml(rates: Rates) -> String {
    format!(
        "  debug/team: {{records: chosen, decisions: none, apps: [team]}}
  debug/store: {{records: all, decisions: none}}
  debug/stamped: {{records: all, decisions: none, stamp_spans: all}}
records: {{idle: 40s, max_age: 1h}}
sampling:
  sample_rate: {}
  cost_estimate: 1
  rules: [{{name: errors, match: {{error: true}}, sample_rate: {}}}]",
        rates[0], rates[1]
    )
}

/// Without an error, and with one.
pub type Rates = [f64; 2];
/// Its trace and its id. A span that evalsieve makes has the id 0.
pub type SpanKey = (u64, u64);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Trace,
    Stated,
    Evaluation,
}

/// Span 1 is the root, and a lower id means a longer span.
#[derive(Debug, Clone, Copy)]
pub struct Planned {
    pub trace: u64,
    pub id: u64,
    pub parent: u64,
    pub kind: Kind,
    pub app: &'static str,
    pub error: bool,
}

struct Open {
    spans: BTreeMap<u64, Planned>,
    touched: Millis,
    rates: Rates,
}

#[derive(Default)]
pub struct Model {
    pub rates: Rates,
    open: BTreeMap<u64, Open>,
    /// Whether it was chosen, and the span that was stamped last.
    pub decided: BTreeMap<u64, (bool, u64)>,
    pub owed: [Vec<SpanKey>; EXPORTERS],
}

impl Model {
    pub fn open_records(&self) -> usize {
        self.open.len()
    }

    pub fn arrive(&mut self, span: Planned, now: Millis) {
        let key = (span.trace, span.id);
        if span.kind == Kind::Evaluation {
            self.owed[STORE].push(key);
            self.owed[STAMPED].push(key);
        } else if let Some((chosen, stamped)) = self.decided.get_mut(&span.trace) {
            if span.id != *stamped {
                *stamped = if span.id == 1 { 1 } else { *stamped };
                let chosen = *chosen;
                self.release(span, chosen, true);
            }
        } else {
            let rates = self.rates;
            let open = self.open.entry(span.trace).or_insert(Open { spans: BTreeMap::new(), touched: now, rates });
            if open.spans.insert(span.id, span).is_none() {
                open.touched = now;
                self.owed[STORE].extend((span.id != 1).then_some(key));
            }
        }
    }

    fn release(&mut self, span: Planned, chosen: bool, to_store: bool) {
        let gets = [false, chosen, chosen && span.app == "team", to_store, true];
        for (owed, _) in self.owed.iter_mut().zip(gets).filter(|(_, gets)| *gets) {
            owed.push((span.trace, span.id));
        }
    }

    pub fn close_due(&mut self, now: Millis) {
        let is_due = |open: &Open| open.touched + if open.spans.contains_key(&1) { 5 } else { 40 } * SECOND <= now;
        for (trace, open) in Vec::from_iter(self.open.extract_if(.., |_, open| is_due(open))) {
            // The longest span's parent is longer still, so it is absent.
            let top = *open.spans.values().next().unwrap();
            let error = usize::from(open.spans.values().any(|span| span.error));
            let draw = match top.kind {
                Kind::Stated => draw(top.app.as_bytes(), format!("record-{trace}").as_bytes()),
                _ => draw_of(trace),
            };
            let chosen = draw < open.rates[error].min(self.rates[error]);
            self.decided.insert(trace, (chosen, top.id));
            self.owed[DECISIONS].push((trace, 0));
            self.owed[STORE].extend((top.id != 1).then_some((trace, 0)));
            open.spans.into_values().for_each(|span| self.release(span, chosen, span.id == 1));
        }
    }
}
