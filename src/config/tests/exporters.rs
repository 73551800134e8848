use std::time::Duration;

use super::assert_refused;
use crate::config::*;

fn exporter(entry: &str) -> Exporter {
    from_yaml(&format!("exporters: {{{entry}}}")).exporters.remove(0)
}

fn otlp(entry: &str) -> Otlp {
    match exporter(entry).destination {
        Destination::Otlp(otlp) => *otlp,
        other => panic!("{other:?}"),
    }
}

fn uri(text: &str) -> http::Uri {
    text.parse().unwrap()
}

#[test]
fn they_keep_their_names_and_order() {
    let settings = from_yaml("exporters: {otlphttp/z: {endpoint: 'http://a'}, debug: , otlp/a/b: {endpoint: 'a:1'}}");
    let names: Vec<_> = settings.exporters.iter().map(|exporter| exporter.name.as_str()).collect();
    assert_eq!(names, ["otlphttp/z", "debug", "otlp/a/b"]);
}

#[test]
fn the_two_switches_have_defaults() {
    use Selection::{All, Chosen, None};
    for (entry, expected) in [
        ("file: {path: f}", (Chosen, None)),
        ("file: {path: f, records: all}", (All, None)),
        ("file: {path: f, records: none}", (None, All)),
        ("file: {path: f, records: none, decisions: chosen}", (None, Chosen)),
        ("debug: ", (None, All)),
        ("debug: {records: chosen}", (Chosen, All)),
        ("otlp: {endpoint: 'a:1', signals: [metrics]}", (None, None)),
    ] {
        let route = exporter(entry).route;
        assert_eq!((route.records, route.decisions), expected, "{entry}");
    }
}

#[test]
fn every_key_of_a_route() {
    let entry = "otlp: {endpoint: 'a:1', records: all, decisions: chosen, apps: [b, a], signals: [logs, traces, logs],
                        stamp_spans: all, stamp_prefix: meta., forward_headers: true, when_full: throttle}";
    let expected = Route {
        records: Selection::All,
        decisions: Selection::Chosen,
        apps: Some(vec!["a".into(), "b".into()]),
        signals: vec![Signal::Traces, Signal::Logs],
        stamp_all_spans: true,
        stamp_prefix: Some("meta.".into()),
        attach_logs: false,
        forward_headers: true,
        when_full: WhenFull::Throttle,
    };
    assert_eq!(exporter(entry).route, expected);
}

#[test]
fn otlp_defaults_and_their_overrides() {
    let seconds = Duration::from_secs;
    let defaults = Otlp {
        protocol: Protocol::Grpc { endpoint: uri("https://a:1") },
        headers: vec![],
        compression: Some(crate::config::Compression::Gzip),
        proxy: None,
        timeout: seconds(30),
        tls: ClientTls::default(),
        retry: Some(Retry {
            initial_interval: seconds(1),
            max_interval: seconds(30),
            max_elapsed_time: None,
            hold_refused: seconds(3600),
        }),
        max_request_size: 4 * MIB - 64 * 1024,
        sends_any_span: false,
    };
    assert_eq!(otlp("otlp_grpc: {endpoint: 'a:1'}"), defaults);
    let entry = "otlp_grpc: {endpoint: 'a:1', headers: {X-Key: \"k\\n\", left-out: }, compression: none, timeout: 2s,
        max_request_size: 5000, tls: {ca_file: ca, cert_file: c, key_file: k, server_name_override: b},
        retry_on_failure: {initial_interval: 1m, max_elapsed_time: 5m, hold_refused: 0s}}";
    let expected = Otlp {
        headers: vec![("x-key".parse().unwrap(), Secret::new("k"))],
        compression: None,
        timeout: seconds(2),
        tls: ClientTls {
            ca_file: Some("ca".into()),
            identity: Some(("c".into(), "k".into())),
            server_name_override: Some("b".into()),
        },
        retry: Some(Retry {
            initial_interval: seconds(60),
            max_interval: seconds(60),
            max_elapsed_time: Some(seconds(300)),
            hold_refused: Duration::ZERO,
        }),
        max_request_size: 5000,
        ..defaults
    };
    assert_eq!(otlp(entry), expected);
    assert_eq!(otlp("otlp: {endpoint: 'a:1', retry_on_failure: {enabled: false}}").retry, None);
}

#[test]
fn a_proxys_credentials_are_kept_apart_from_its_address() {
    for (written, url, credentials) in [
        ("proxy:3128", "http://proxy:3128", None),
        ("https://proxy/", "https://proxy", None),
        ("http://me%40corp:p@ss%2F1@[::1]:8080", "http://[::1]:8080", Some("me@corp:p@ss/1")),
    ] {
        let proxy = otlp(&format!("otlp: {{endpoint: 'a:1', proxy_url: '{written}'}}")).proxy.unwrap();
        assert_eq!((proxy.url, proxy.credentials), (uri(url), credentials.map(Secret::new)));
    }
}

#[test]
fn a_proxy_in_the_environment_is_not_used_and_draws_a_warning() {
    let warnings = |more: &str| {
        let text = format!("exporters:\n  otlp:\n    endpoint: a:1\n    {more}");
        super::with_env(&text, &[("HTTPS_PROXY", "http://me:SECRET@proxy:3128")]).unwrap().warnings.concat()
    };
    assert!(warnings("").ends_with("set `proxy_url: ${env:HTTPS_PROXY}`"));
    assert_eq!(warnings("proxy_url: ${env:HTTPS_PROXY}"), "");
}

#[test]
fn a_grpc_endpoint_uses_tls_unless_told_otherwise() {
    for (written, insecure, expected) in [
        ("a:4317", false, "https://a:4317"),
        ("a:4317", true, "http://a:4317"),
        ("a:443", false, "https://a"),
        ("dns:///a:4317", true, "http://a:4317"),
        ("[::1]:4317", true, "http://[::1]:4317"),
        ("http://a:4317/", false, "http://a:4317"),
        ("https://a", true, "https://a"),
    ] {
        let protocol = otlp(&format!("otlp: {{endpoint: '{written}', tls: {{insecure: {insecure}}}}}")).protocol;
        assert_eq!(protocol, Protocol::Grpc { endpoint: uri(expected) }, "{written}");
    }
}

#[test]
fn an_http_endpoint_is_a_base_that_each_signal_may_override() {
    let entry =
        "otlp_http: {endpoint: 'https://a/otel/?k=v', metrics_endpoint: 'http://b/m', signals: [traces, metrics]}";
    let [traces, metrics, logs] =
        ["https://a/otel/v1/traces?k=v", "http://b/m", "https://a/otel/v1/logs?k=v"].map(|text| Some(uri(text)));
    assert_eq!(otlp(entry).protocol, Protocol::Http { traces, metrics, logs, json: false });
    let traces_alone = Protocol::Http { traces: Some(uri("http://a/in")), metrics: None, logs: None, json: true };
    assert_eq!(otlp("otlp_http: {traces_endpoint: 'http://a/in', encoding: json}").protocol, traces_alone);
}

#[test]
fn naming_rotation_turns_it_on() {
    let rotation =
        |max_mib: u64, max_backups, max_age| Some(Rotation { max_size: max_mib << 20, max_backups, max_age });
    for (written, rotation) in [
        ("", None),
        ("rotation: ", rotation(100, Some(100), None)),
        (
            "rotation: {max_megabytes: 1, max_days: 2, max_backups: 0}",
            rotation(1, None, Some(Duration::from_secs(172_800))),
        ),
    ] {
        let destination = exporter(&format!("file: {{path: f, {written}}}")).destination;
        assert_eq!(destination, Destination::File { path: "f".into(), rotation });
    }
}

#[test]
fn mistakes_are_refused() {
    for (entry, key, words) in [
        ("otlp: ", "otlp.endpoint", "is missing"),
        ("otlp: 'a:1'", "otlp", "a map with the keys endpoint"),
        ("otlp/: {endpoint: 'a:1'}", "otlp/", "TYPE/name"),
        ("otlp: {endpoint: a}", "otlp.endpoint", "host:port"),
        ("otlp: {endpoint: 'http://a/v1/traces'}", "otlp.endpoint", "over HTTP"),
        ("otlp: {endpoint: 'a:1', encoding: json}", "otlp.encoding", "unknown key"),
        ("otlp: {endpoint: 'a:1', compression: snappy}", "otlp.compression", "gzip, zstd, none"),
        ("otlp: {endpoint: 'a:1', proxy_url: 'socks5://p:1'}", "otlp.proxy_url", "expected http://"),
        ("otlp: {endpoint: 'a:1', proxy_url: 'http://me:12/34@p:1'}", "otlp.proxy_url", "%2F"),
        ("otlp: {endpoint: 'a:1', apps: []}", "otlp.apps", "names no app"),
        ("otlp: {endpoint: 'a:1', signals: []}", "otlp.signals", "names no signal"),
        ("otlp: {endpoint: 'a:1', tls: {cert_file: c}}", "otlp.tls.key_file", "both"),
        ("otlp: {endpoint: 'a:1', tls: {server_name_override: 'a:1'}}", "otlp.tls.server_name_override", "host name"),
        ("otlp: {endpoint: 'http://a:1', tls: {ca_file: c}}", "otlp.tls", "would not use TLS"),
        ("otlp: {endpoint: 'a:1', headers: {k: a, K: b}}", "otlp.headers.K", "twice"),
        ("otlp: {endpoint: 'a:1', headers: {k: é}}", "otlp.headers.k", "ASCII"),
        ("otlp: {endpoint: 'a:1', headers: {k-bin: a}}", "otlp.headers.k-bin", "binary"),
        ("otlp: {endpoint: 'a:1', headers: {Content-Type: a}}", "otlp.headers.Content-Type", "remove it"),
        (
            "otlp: {endpoint: 'a:1', retry_on_failure: {initial_interval: 2s, max_interval: 1s}}",
            "otlp.retry_on_failure.max_interval",
            "at least",
        ),
        ("otlp_http: ", "otlp_http.endpoint", "traces_endpoint"),
        ("otlp_http: {endpoint: 'a:4318'}", "otlp_http.endpoint", "http://"),
        ("otlp_http: {endpoint: 'http://a/v1/traces/'}", "otlp_http.endpoint", "`traces_endpoint`"),
        ("otlp_http: {traces_endpoint: 'http://a', signals: [traces, logs]}", "otlp_http.endpoint", "logs_endpoint"),
        ("file/a: {path: f}, file/b: {path: f}", "file/b.path", "file/a writes to the same file"),
    ] {
        assert_refused(&format!("exporters: {{{entry}}}"), &format!("exporters.{key}"), words);
    }
}

#[test]
fn there_may_be_32() {
    let many = |count| format!("exporters:\n{}", (0..count).map(|n| format!("  debug/{n}:\n")).collect::<String>());
    assert_eq!(from_yaml(&many(32)).exporters.len(), 32);
    assert_refused(&many(33), "exporters", "the most is 32");
}
