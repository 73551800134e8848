//! What `storage` keeps across a restart or a crash, and that memory and disk stay within their limits.

mod files;
mod kills;
mod restart;
mod space;

use std::collections::BTreeSet;

use crate::support::*;

const JOURNAL: &str = "data/journal";

/// Storage in `data`, and one exporter to the backend.
fn stored(backend: &Backend, more: Value) -> Value {
    let exporters = json!({"otlp_http": backend.exporter(json!({"compression": "none"}))});
    merged(json!({"storage": {"directory": "data"}, "exporters": exporters}), more)
}

/// Delivery is at least once, so repeats are left out.
fn distinct(backend: &Backend) -> BTreeSet<(u64, u64)> {
    backend.spans().iter().filter(|span| !span.is_decision()).map(Span::numbers).collect()
}

#[track_caller]
fn wait_until_delivered(sieve: &Sieve) {
    wait_for("every record to be decided and delivered", || {
        let status = sieve.status();
        let is_empty = |exporter: &Value| exporter["queued_bytes"] == 0;
        status["records"]["open"] == 0 && status["exporters"].as_array().unwrap().iter().all(is_empty)
    });
}
