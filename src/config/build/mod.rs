//! Makes settings of a checked document, and checks what concerns more than one key.
//!
//! A value that is missing here has been reported already, so a placeholder takes its place: the
//! settings are thrown away when there is any error.

mod connection;
mod exporters;
mod redaction;
mod rules;
mod sampling;
mod scores;
mod sources;

use std::path::PathBuf;
use std::time::Duration;

use super::errors::Problems;
use super::field::Field;
use super::{
    Admin, Handover, Ledger, Listener, MIB, Receivers, Records, Secret, ServerTls, Settings, Storage, Telemetry,
    address,
};

/// Without an end to connections, a replica that joins a fleet gets none of the senders that it was added for.
const CONNECTION_AGE_IN_FLEET: Duration = Duration::from_secs(300);

pub(super) fn settings(top: &Field, problems: &Problems) -> Settings {
    let settings = Settings {
        receivers: receivers(top.at("receivers").at("otlp"), top.at("ledger").at("url").is_set(), problems),
        records: records(top.at("records"), problems),
        sampling: sampling::config(top.at("sampling"), problems),
        scores: scores::config(top.at("scores"), problems),
        exporters: exporters::all(top.at("exporters"), problems),
        sources: sources::all(top.at("sources"), problems),
        memory_limit: top.at("memory_limit_mib").size(MIB),
        storage: storage(top.at("storage")),
        ledger: ledger(top.at("ledger"), problems),
        admin: admin(top.at("admin"), problems),
        telemetry: telemetry(top.at("telemetry"), problems),
    };
    check_listeners_differ(&settings, problems);
    rules::check_attribute_tests(&settings, problems);
    settings
}

/// Reads a text value further, reporting a failure under its key.
fn parsed<T, E: ToString>(field: &Field, problems: &Problems, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
    parse(field.text()?).map_err(|error| problems.error(&field.path, error.to_string())).ok()
}

fn path(field: &Field) -> Option<PathBuf> {
    field.text().map(PathBuf::from)
}

/// A list of apps. An empty one could be meant as none or as all.
fn apps(field: &Field, problems: &Problems) -> Option<Vec<String>> {
    if field.is_empty_list() {
        problems.error(&field.path, "names no app; name one, or leave the key out for every app");
    }
    field.is_set().then(|| field.texts())
}

fn receivers(otlp: &Field, in_fleet: bool, problems: &Problems) -> Receivers {
    let (grpc, http) = (otlp.at("protocols").at("grpc"), otlp.at("protocols").at("http"));
    let shared_age = otlp.at("max_connection_age").duration().or(in_fleet.then_some(CONNECTION_AGE_IN_FLEET));
    let listener = |protocol: &Field, max_request_size| {
        (protocol.written || !(grpc.written || http.written)).then(|| Listener {
            endpoint: parsed(protocol.at("endpoint"), problems, address::listen).unwrap_or_default(),
            max_request_size,
            max_connection_age: protocol
                .at("max_connection_age")
                .duration()
                .or(shared_age)
                .filter(|age| !age.is_zero()),
            tls: server_tls(protocol.at("tls")),
        })
    };
    Receivers {
        grpc: listener(grpc, grpc.at("max_recv_msg_size_mib").size(MIB)),
        http: listener(http, http.at("max_request_body_size").size(1)),
        bearer_tokens: connection::bearer_tokens(otlp.at("bearer_tokens"), problems),
        forward_headers: connection::forwarded_headers(otlp.at("forward_headers"), problems),
    }
}

fn server_tls(tls: &Field) -> Option<ServerTls> {
    Some(ServerTls {
        cert_file: path(tls.at("cert_file"))?,
        key_file: path(tls.at("key_file"))?,
        client_ca_file: path(tls.at("client_ca_file")),
    })
}

fn records(records: &Field, problems: &Problems) -> Records {
    let duration = |key| records.at(key).duration().unwrap_or_default();
    let conversation = records.at("conversation_attributes");
    Records {
        settle: duration("settle"),
        remote_settle: duration("remote_settle"),
        llm_wait: duration("llm_wait"),
        keep_skipped: duration("keep_skipped"),
        idle: duration("idle"),
        max_age: duration("max_age"),
        max_size: records.at("max_size_mib").size(MIB),
        matching: rules::matching(records.at("match"), problems),
        app_attributes: records.at("app_attributes").texts(),
        conversation_attributes: conversation.is_set().then(|| conversation.texts()),
    }
}

fn storage(storage: &Field) -> Option<Storage> {
    Some(Storage { directory: path(storage.at("directory"))?, max_size: storage.at("max_size_mib").size(MIB) as u64 })
}

fn ledger(ledger: &Field, problems: &Problems) -> Option<Ledger> {
    // A secret made from a file often ends in a line break.
    let password = ledger.at("password").text().map(|text| text.trim_end_matches(['\r', '\n']));
    let url = parsed(ledger.at("url"), problems, |url| address::ledger(url, password.filter(|text| !text.is_empty())));
    let is_plain = url.as_ref().map(Secret::expose).is_some_and(|url| url.starts_with("redis:"));
    let tls = connection::client_tls(ledger.at("tls"), is_plain.then_some("start the URL with rediss://"), problems);
    let handover = handover(ledger, problems);
    Some(Ledger {
        url: url?,
        prefix: ledger.at("prefix").text()?.to_owned(),
        patience: ledger.at("patience").duration()?,
        tls,
        handover,
    })
}

fn handover(ledger: &Field, problems: &Problems) -> Option<Handover> {
    let urls = parsed(ledger.at("handover"), problems, address::signal_urls);
    let is_plain = urls.as_ref().is_some_and(|[traces, ..]| traces.scheme_str() == Some("http"));
    let if_plain = is_plain.then_some("start ledger.handover with https://");
    let tls = connection::client_tls(ledger.at("handover_tls"), if_plain, problems);
    urls.map(|[traces, _, logs]| Handover { traces, logs, tls })
}

fn admin(admin: &Field, problems: &Problems) -> Admin {
    Admin {
        endpoint: parsed(admin.at("endpoint"), problems, address::listen).unwrap_or_default(),
        bearer_tokens: connection::bearer_tokens(admin.at("bearer_tokens"), problems),
    }
}

fn telemetry(telemetry: &Field, problems: &Problems) -> Option<Telemetry> {
    let endpoint = parsed(telemetry.at("endpoint"), problems, address::grpc_url);
    let headers = connection::headers(telemetry.at("headers"), true, problems);
    Some(Telemetry { endpoint: endpoint?, headers, interval: telemetry.at("interval").duration()? })
}

fn check_listeners_differ(settings: &Settings, problems: &Problems) {
    let Receivers { grpc, http, .. } = &settings.receivers;
    let endpoints = [
        grpc.as_ref().map(|grpc| ("receivers.otlp.protocols.grpc.endpoint", &grpc.endpoint)),
        http.as_ref().map(|http| ("receivers.otlp.protocols.http.endpoint", &http.endpoint)),
        Some(("admin.endpoint", &settings.admin.endpoint)),
    ];
    let endpoints: Vec<_> = endpoints.into_iter().flatten().collect();
    for (index, (key, endpoint)) in endpoints.iter().enumerate() {
        if let Some((other, taken)) = endpoints[..index].iter().find(|(_, taken)| address::overlap(endpoint, taken)) {
            problems.error(key, format!("{endpoint} is taken by {other} ({taken}); give each listener its own port"));
        }
    }
}
