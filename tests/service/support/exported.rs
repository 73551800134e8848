//! Exporting to a backend, and reading what it took.

use std::collections::BTreeMap;

use super::*;

impl Backend {
    /// The settings of an `otlp_http` or `otlp_grpc` exporter to here that retries quickly, with `more` on top.
    pub fn exporter(&self, more: Value) -> Value {
        let retry = json!({"initial_interval": "20ms", "max_interval": "100ms"});
        merged(json!({"endpoint": self.url(), "retry_on_failure": retry}), more)
    }

    pub fn requests(&self) -> Vec<ExportTraceServiceRequest> {
        self.received().iter().filter(|request| request.is_traces()).map(Received::traces).collect()
    }

    /// In order of arrival.
    pub fn spans(&self) -> Vec<Span> {
        self.requests().iter().flat_map(spans_of).cloned().collect()
    }

    /// The trace and span numbers of what it took, sorted.
    pub fn numbers(&self) -> Vec<(u64, u64)> {
        let mut numbers: Vec<_> = self.spans().iter().map(Span::numbers).collect();
        numbers.sort();
        numbers
    }

    /// The decision spans by record id. A record that has two fails the test.
    #[track_caller]
    pub fn decisions(&self) -> BTreeMap<String, Span> {
        let mut decisions = BTreeMap::new();
        for span in self.spans().into_iter().filter(Span::is_decision) {
            let id = span.record_id();
            assert!(decisions.insert(id.clone(), span).is_none(), "{id} was decided twice");
        }
        decisions
    }

    /// Waits for at least this many.
    #[track_caller]
    pub fn wait_for_spans(&self, count: usize) -> Vec<Span> {
        wait_for_some(&format!("{count} spans"), || Some(self.spans()).filter(|spans| spans.len() >= count))
    }
}
