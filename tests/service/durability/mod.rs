//! What `storage` keeps across a restart or a crash, and that memory and disk stay within their limits.

mod files;
mod kills;
#[cfg(target_os = "linux")]
mod memory;
mod restart;
mod space;

use std::collections::BTreeSet;

use crate::support::*;

const VERSION_FILE: &str = "data/journal";

/// Storage in `data`, and one exporter to the backend.
fn stored(backend: &Backend, more: Value) -> Value {
    let exporters = json!({"otlp_http": backend.exporter(json!({"compression": "none"}))});
    merged(json!({"storage": {"directory": "data"}, "exporters": exporters}), more)
}

/// Delivery is at least once, so repeats are left out.
fn distinct(backend: &Backend) -> BTreeSet<(u64, u64)> {
    backend.spans().iter().filter(|span| !span.is_decision()).map(Span::numbers).collect()
}
