//! The `exporters` section.

use std::time::Duration;

use super::{apps, connection, parsed, path, redaction};
use crate::config::errors::Problems;
use crate::config::field::{Field, Value};
use crate::config::kind::Transport;
use crate::config::{
    Compression, Destination, Exporter, MIB, Otlp, Protocol, Retry, Rotation, Route, Selection, Signal, WhenFull,
    address, keys,
};

/// A set of exporters is kept as the bits of one word.
const MAX_EXPORTERS: usize = 32;
const SIGNALS: [Signal; 3] = [Signal::Traces, Signal::Metrics, Signal::Logs];

pub(super) fn all(section: &Field, problems: &Problems) -> Vec<Exporter> {
    let entries = section.entries();
    if entries.is_empty() {
        let unset = Field { path: String::new(), written: false, value: Value::Unset };
        return exporter("debug", &unset, problems).into_iter().collect();
    }
    if entries.len() > MAX_EXPORTERS {
        problems.error(&section.path, format!("has {} exporters; the most is {MAX_EXPORTERS}", entries.len()));
    }
    for (index, (_, exporter)) in entries.iter().enumerate() {
        let Some(file) = path(exporter.at("path")) else { continue };
        if let Some((other, _)) =
            entries[..index].iter().find(|(_, other)| path(other.at("path")).as_ref() == Some(&file))
        {
            problems.error(&exporter.at("path").path, format!("{other} writes to the same file; give each its own"));
        }
    }
    entries.iter().filter_map(|(name, field)| exporter(name, field, problems)).collect()
}

fn exporter(name: &str, exporter: &Field, problems: &Problems) -> Option<Exporter> {
    let transport = keys::exporter_type(name)?.transport;
    let route = route(exporter, transport, problems);
    let destination = match transport {
        Transport::Debug => None,
        Transport::File => path(exporter.at("path"))
            .map(|path| Destination::File { path, rotation: rotation(exporter.at("rotation")) }),
        Transport::Grpc => otlp(exporter, grpc(exporter, problems), transport, problems),
        Transport::Http => otlp(exporter, Some(http(exporter, &route.signals, problems)), transport, problems),
    };
    let redaction = redaction::redaction(exporter.at("redact"), problems);
    // One whose destination has an error keeps its route, which a command for stored traffic may still need.
    Some(Exporter { name: name.to_owned(), route, destination: destination.unwrap_or(Destination::Debug), redaction })
}

fn route(exporter: &Field, transport: Transport, problems: &Problems) -> Route {
    let signals = signals(exporter, problems);
    let is_debug = transport == Transport::Debug;
    let selection = |key, default| {
        let field = exporter.at(key);
        if !signals.contains(&Signal::Traces) {
            if field.is("all") || field.is("chosen") {
                problems.warn(&field.path, "does nothing, because `signals` leaves out traces");
            }
            return Selection::None;
        }
        match field.text() {
            Some("all") => Selection::All,
            Some("chosen") => Selection::Chosen,
            Some(_) => Selection::None,
            None => default,
        }
    };
    let records = selection("records", if is_debug { Selection::None } else { Selection::Chosen });
    let decisions =
        selection("decisions", if is_debug || records == Selection::None { Selection::All } else { Selection::None });
    let mut apps = apps(exporter.at("apps"), problems);
    // Their order in the file is no change.
    apps.iter_mut().for_each(|apps| apps.sort());
    Route {
        records,
        decisions,
        apps,
        signals,
        stamp_all_spans: exporter.at("stamp_spans").is("all"),
        stamp_prefix: exporter.at("stamp_prefix").text().map(str::to_owned),
        attach_logs: exporter.at("attach_logs").flag().unwrap_or_default(),
        forward_headers: exporter.at("forward_headers").flag().unwrap_or_default(),
        when_full: if exporter.at("when_full").is("throttle") { WhenFull::Throttle } else { WhenFull::Refuse },
    }
}

fn signals(exporter: &Field, problems: &Problems) -> Vec<Signal> {
    let field = exporter.at("signals");
    if !field.is_set() {
        return vec![Signal::Traces];
    }
    if field.is_empty_list() {
        problems.error(&field.path, "names no signal; expected some of traces, metrics, logs");
    }
    let is_named = |signal: &Signal| field.items().iter().any(|item| item.is(signal.as_str()));
    SIGNALS.into_iter().filter(is_named).collect()
}

fn rotation(rotation: &Field) -> Option<Rotation> {
    let limit = |key| rotation.at(key).whole().filter(|limit| *limit > 0);
    rotation.written.then(|| Rotation {
        max_size: rotation.at("max_megabytes").size(MIB) as u64,
        max_backups: limit("max_backups").map(|backups| backups as usize),
        max_age: limit("max_days").map(|days| Duration::from_secs(days * 24 * 3600)),
    })
}

fn grpc(exporter: &Field, problems: &Problems) -> Option<Protocol> {
    let insecure = exporter.at("tls").at("insecure").flag().unwrap_or_default();
    let endpoint = parsed(exporter.at("endpoint"), problems, |text| address::grpc(text, insecure))?;
    Some(Protocol::Grpc { endpoint })
}

fn http(exporter: &Field, signals: &[Signal], problems: &Problems) -> Protocol {
    let base = exporter.at("endpoint");
    let mut beneath_base = parsed(base, problems, address::signal_urls).into_iter().flatten();
    let [traces, metrics, logs] = SIGNALS.map(|signal| {
        let key = format!("{}_endpoint", signal.as_str());
        let own = exporter.at(&key);
        if signals.contains(&signal) && !own.is_set() && !base.is_set() {
            problems.error(&base.path, format!("has no value; give a base URL here, or the whole URL as `{key}`"));
        } else if !signals.contains(&signal) && own.is_set() {
            problems.warn(&own.path, format!("does nothing, because `signals` leaves out {}", signal.as_str()));
        }
        parsed(own, problems, address::whole_url).or(beneath_base.next())
    });
    Protocol::Http { traces, metrics, logs, json: exporter.at("encoding").is("json") }
}

fn otlp(
    exporter: &Field,
    protocol: Option<Protocol>,
    transport: Transport,
    problems: &Problems,
) -> Option<Destination> {
    let uris: Vec<_> = match &protocol {
        Some(Protocol::Grpc { endpoint }) => vec![endpoint],
        Some(Protocol::Http { traces, metrics, logs, .. }) => [traces, metrics, logs].into_iter().flatten().collect(),
        None => Vec::new(),
    };
    let uses_tls = uris.iter().copied().any(address::is_tls);
    let insecure = exporter.at("tls").at("insecure");
    if uses_tls && insecure.flag() == Some(true) {
        problems.warn(&insecure.path, "does nothing: an https:// endpoint uses TLS, and its certificate is checked");
    }
    let proxy = connection::proxy(exporter.at("proxy_url"), problems);
    let proxy_uses_tls = proxy.as_ref().is_some_and(|proxy| address::is_tls(&proxy.url));
    let if_plain = (!uses_tls && !proxy_uses_tls && !uris.is_empty()).then_some("start the endpoint with https://");
    let tls = connection::client_tls(exporter.at("tls"), if_plain, problems);
    let headers = connection::headers(exporter.at("headers"), transport == Transport::Grpc, problems);
    let retry = retry(exporter.at("retry_on_failure"), problems);
    Some(Destination::Otlp(Box::new(Otlp {
        protocol: protocol?,
        headers,
        compression: [Compression::Gzip, Compression::Zstd]
            .into_iter()
            .find(|it| exporter.at("compression").is(it.as_str())),
        timeout: exporter.at("timeout").duration()?,
        tls,
        proxy,
        retry,
        max_request_size: exporter.at("max_request_size").size(1),
        sends_any_span: transport == Transport::Http && !exporter.at("max_request_size").written,
    })))
}

fn retry(retry: &Field, problems: &Problems) -> Option<Retry> {
    let (initial, max) = (retry.at("initial_interval"), retry.at("max_interval"));
    let (initial_interval, max_interval) = (initial.duration()?, max.duration()?);
    if initial.written && max.written && initial_interval > max_interval {
        problems.error(&max.path, "must be at least initial_interval");
    }
    // Where only one is given, the other's default gives way to it.
    let initial_interval = if initial.written { initial_interval } else { initial_interval.min(max_interval) };
    retry.at("enabled").flag()?.then(|| Retry {
        initial_interval,
        max_interval: max_interval.max(initial_interval),
        max_elapsed_time: retry.at("max_elapsed_time").duration().filter(|limit| !limit.is_zero()),
        hold_refused: retry.at("hold_refused").duration().unwrap_or_default(),
    })
}
