//! Which changes a running service cannot take up.

use super::{Exporter, Listener, Route, Settings};

impl Settings {
    /// The keys that differ and are read only at start. Empty when `new` can be put in force by a reload.
    pub fn changes_needing_restart(&self, new: &Settings) -> Vec<String> {
        // Taken apart so that a new section cannot be forgotten here.
        let Self {
            receivers,
            records: _,
            sampling: _,
            scores: _,
            exporters,
            sources: _,
            memory_limit,
            storage,
            ledger,
            admin,
            telemetry,
        } = self;
        let others = [
            ("receivers.otlp.forward_headers", receivers.forward_headers != new.receivers.forward_headers),
            ("memory_limit_mib", *memory_limit != new.memory_limit),
            ("storage", *storage != new.storage),
            ("ledger", *ledger != new.ledger),
            ("admin.endpoint", admin.endpoint != new.admin.endpoint),
            ("telemetry", *telemetry != new.telemetry),
        ];
        let mut changes = [
            listener_changes("grpc", "max_recv_msg_size_mib", receivers.grpc.as_ref(), new.receivers.grpc.as_ref()),
            listener_changes("http", "max_request_body_size", receivers.http.as_ref(), new.receivers.http.as_ref()),
            exporter_changes(exporters, &new.exporters),
            changed("", &others),
        ]
        .concat();
        // Its default follows the ledger, which is then the key that was changed.
        changes.retain(|key| ledger.is_some() == new.ledger.is_some() || !key.ends_with(".max_connection_age"));
        changes
    }
}

fn changed(prefix: &str, keys: &[(&str, bool)]) -> Vec<String> {
    keys.iter().filter(|(_, differs)| *differs).map(|(key, _)| format!("{prefix}{key}")).collect()
}

fn listener_changes(protocol: &str, size_key: &str, old: Option<&Listener>, new: Option<&Listener>) -> Vec<String> {
    let section = format!("receivers.otlp.protocols.{protocol}");
    match (old, new) {
        (None, None) => Vec::new(),
        (Some(old), Some(new)) => changed(
            &format!("{section}."),
            &[
                ("endpoint", old.endpoint != new.endpoint),
                (size_key, old.max_request_size != new.max_request_size),
                ("max_connection_age", old.max_connection_age != new.max_connection_age),
                ("tls", old.tls != new.tls),
            ],
        ),
        _ => vec![section],
    }
}

fn exporter_changes(old: &[Exporter], new: &[Exporter]) -> Vec<String> {
    let kept_or_removed = old.iter().flat_map(|old| match new.iter().find(|new| new.name == old.name) {
        Some(new) => route_changes(&old.name, &old.route, &new.route),
        None => vec![format!("exporters.{}", old.name)],
    });
    let added = new.iter().filter(|new| old.iter().all(|old| old.name != new.name));
    kept_or_removed.chain(added.map(|new| format!("exporters.{}", new.name))).collect()
}

fn route_changes(name: &str, old: &Route, new: &Route) -> Vec<String> {
    let Route {
        records,
        decisions,
        apps,
        signals,
        stamp_all_spans,
        stamp_prefix,
        attach_logs,
        forward_headers,
        when_full,
    } = old;
    let keys = [
        ("records", *records != new.records),
        ("decisions", *decisions != new.decisions),
        ("apps", *apps != new.apps),
        ("signals", *signals != new.signals),
        ("stamp_spans", *stamp_all_spans != new.stamp_all_spans),
        ("stamp_prefix", *stamp_prefix != new.stamp_prefix),
        ("attach_logs", *attach_logs != new.attach_logs),
        ("forward_headers", *forward_headers != new.forward_headers),
        ("when_full", *when_full != new.when_full),
    ];
    changed(&format!("exporters.{name}."), &keys)
}
