//! What to say about a key that is not known.

use super::keys::{EXPORTER_TYPES, TOP};
use super::kind::{Key, Kind, names};

/// Keys of the Collector that have no place here, each with what to do in its stead.
const COLLECTOR_SECTIONS: &[(&str, &str)] = &[
    (
        "processors",
        "`sampling` takes the place of tail_sampling, `memory_limit_mib` that of memory_limiter, and batching \
         is built in; run other processors in a Collector in front",
    ),
    (
        "service",
        "there are no pipelines: every exporter is in use, and its `records`, `decisions` and `signals` say \
         what it gets; for the service's own metrics see `admin` and `telemetry`",
    ),
    (
        "extensions",
        "`admin` takes the place of health_check and zpages, `storage` that of file_storage, and \
         `bearer_tokens` and `headers` that of authenticators",
    ),
    ("connectors", "to route by app, give an exporter `apps`"),
];

const COLLECTOR_RECEIVER_KEYS: &[(&str, &str)] = &[
    ("auth", "use `receivers.otlp.bearer_tokens`, or `tls.client_ca_file`"),
    ("include_metadata", "name the headers to keep in `receivers.otlp.forward_headers`"),
    ("cors", "put a Collector or a proxy in front for browsers"),
];

const COLLECTOR_EXPORTER_KEYS: &[(&str, &str)] = &[
    (
        "sending_queue",
        "queues are bounded by `memory_limit_mib` and kept across restarts by `storage`; see also `when_full`",
    ),
    ("auth", "use `headers`, or `forward_headers`"),
    (
        "insecure_skip_verify",
        "trust the server's certificate with `ca_file`, and set `server_name_override` if its name differs",
    ),
    ("verbosity", "`debug` prints one line a decision; a `file` exporter shows whole spans"),
    ("format", "a `file` exporter always writes OTLP JSON lines"),
];

/// `password:hunter2`, with no space, is read as one key. Only its first word may be shown.
pub(super) fn safe_to_show(name: &str) -> &str {
    name.split([':', '=', ' ']).next().unwrap_or_default()
}

pub(super) fn unknown_key(parent: &str, name: &str, keys: &[Key]) -> String {
    if safe_to_show(name) != name {
        return "unknown key; write `key: value`, with a colon and a space".into();
    }
    if parent == "receivers" {
        return "the only receiver is `otlp`, over gRPC and HTTP; put a Collector in front for any other".into();
    }
    let collector_keys = match parent.split('.').next() {
        Some("") => COLLECTOR_SECTIONS,
        Some("receivers") => COLLECTOR_RECEIVER_KEYS,
        Some("exporters") => COLLECTOR_EXPORTER_KEYS,
        _ => &[],
    };
    if let Some((_, instead)) = collector_keys.iter().find(|(key, _)| *key == name) {
        return format!("this part of a Collector's configuration does not apply, so remove it: {instead}");
    }
    if let Some(close) = closest(name, keys.iter().map(|key| key.name)) {
        return format!("unknown key; did you mean `{close}`?");
    }
    // Wrong indentation leaves a key too high up. Exporters' keys are too common to place elsewhere.
    let below = home(name, keys).map(|home| format!("under `{home}`"));
    let elsewhere =
        || home(name, TOP).filter(|_| !parent.starts_with("exporters")).map(|home| format!("under `{home}`"));
    match below.or_else(elsewhere) {
        Some(home) => format!("unknown key here; there is one {home}. The keys here are {}", names(keys)),
        None => format!("unknown key; the keys here are {}", names(keys)),
    }
}

pub(super) fn unknown_exporter(name: &str) -> String {
    let written = name.split('/').next().unwrap_or_default();
    let types = || EXPORTER_TYPES.iter().map(|known| known.names[0]);
    match closest(written, types()) {
        Some(close) => format!("unknown exporter type; did you mean `{close}`?"),
        None => format!(
            "unknown exporter type; write TYPE or TYPE/name, where TYPE is one of {}. Reach other backends \
             through a Collector",
            types().collect::<Vec<_>>().join(", ")
        ),
    }
}

fn closest(name: &str, known: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    let name = name.to_lowercase();
    let likeness = |known: &str| {
        let is_part = name.len() >= 4 && known.contains(&name);
        strsim::normalized_damerau_levenshtein(&name, known).max(if is_part { 0.7 } else { 0.0 })
    };
    // Reversed, because the last of equals wins and the table lists the commoner keys first.
    let scored: Vec<_> = known.map(|known| (likeness(known), known)).filter(|(score, _)| *score >= 0.7).collect();
    scored.into_iter().rev().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, known)| known)
}

/// The path of the first section beneath these keys that has one of this name.
fn home(name: &str, keys: &[Key]) -> Option<String> {
    keys.iter().find_map(|key| match key.kind {
        Kind::Section(inner) if inner.iter().any(|key| key.name == name) => Some(key.name.to_owned()),
        Kind::Section(inner) => home(name, inner).map(|rest| format!("{}.{rest}", key.name)),
        _ => None,
    })
}
