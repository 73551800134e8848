//! Defaults, listeners, storage, the ledger and telemetry.

use std::time::Duration;

use super::{assert_refused, with_env};
use crate::calendar::Calendar;
use crate::config::*;
use crate::sampling::SamplingConfig;
use crate::sampling::config::{Limits, Rates};
use crate::sampling::money::Money;
use crate::sampling::rules::Match;

#[test]
fn the_defaults() {
    let Loaded { settings, warnings } = load(None).unwrap();
    assert_eq!(warnings, [""; 0]);
    let listener = |endpoint: &str| {
        Some(Listener { endpoint: endpoint.into(), max_request_size: 64 * MIB, max_connection_age: None, tls: None })
    };
    let (grpc, http) = (listener("localhost:4317"), listener("localhost:4318"));
    assert_eq!(settings.receivers, Receivers { grpc, http, bearer_tokens: vec![], forward_headers: vec![] });
    let records = &settings.records;
    assert_eq!(
        [records.settle, records.remote_settle, records.idle, records.max_age],
        [5, 30, 300, 3600].map(Duration::from_secs)
    );
    assert_eq!((records.max_size, &records.matching), (64 * MIB, &Match::default()));
    assert_eq!(records.app_attributes, ["ai.observability.app_name", "service.name"]);
    assert_eq!(records.conversation_attributes, None);
    assert_eq!(settings.sampling, SamplingConfig::default());
    assert_eq!(settings.exporters, from_yaml("exporters: {debug: {records: none, decisions: all}}").exporters);
    assert_eq!(settings.memory_limit, 512 * MIB);
    assert_eq!(settings.admin, Admin { endpoint: "localhost:8888".into(), bearer_tokens: vec![] });
    assert_eq!((settings.storage, settings.ledger, settings.telemetry), (None, None, None));
}

#[test]
fn every_sampling_key_reaches_the_controller() {
    let settings = from_yaml(
        "sampling: {sample_rate: {shop: 0.5}, default_rate: 0, throttle: 60, cost_budget: 20, cost_estimate: 0.004,
                    cost_settle: 0s, pacing: true, sample_by: conversation, conversation_idle: 1h,
                    monthly_budget: 600, time_zone: ' europe/berlin', share: fair,
                    per_app: {shop: {throttle: 6, monthly_budget: 30}, '*': {cost_budget: 2.5}}}",
    );
    let expected = SamplingConfig {
        rates: Rates::PerApp([("shop".into(), 0.5)].into()),
        default_rate: Some(0.0),
        limits: Limits {
            throttle: Some(60),
            budget: Some(Money(20_000_000_000)),
            monthly: Some(Money(600_000_000_000)),
        },
        per_app: [
            ("shop".into(), Limits { throttle: Some(6), budget: None, monthly: Some(Money(30_000_000_000)) }),
            ("*".into(), Limits { throttle: None, budget: Some(Money(2_500_000_000)), monthly: None }),
        ]
        .into(),
        cost_estimate: Some(Money(4_000_000)),
        cost_settle: Duration::ZERO,
        pacing: true,
        fair: true,
        calendar: Calendar::named("Europe/Berlin").unwrap(),
        rules: vec![],
        by_conversation: true,
        conversation_idle: Duration::from_secs(3600),
    };
    assert_eq!(settings.sampling, expected);
}

#[test]
fn a_zone_must_be_known_and_fair_shares_need_pacing() {
    for (sampling, key, words) in [
        ("time_zone: Los Angeles", "time_zone", "did you mean `America/Los_Angeles`?"),
        ("time_zone: Europe/Berln", "time_zone", "did you mean `Europe/Berlin`?"),
        ("time_zone: '+01:00'", "time_zone", "give a name from the IANA database"),
        ("share: fair, throttle: 5", "share", "needs `pacing: true`"),
    ] {
        super::assert_refused(&format!("sampling: {{{sampling}}}"), &format!("sampling.{key}"), words);
    }
}

#[test]
fn naming_one_protocol_turns_the_other_off() {
    for (protocols, expected) in [
        ("{grpc: }", (true, false)),
        ("{http: {}}", (false, true)),
        ("{grpc: , http: }", (true, true)),
        ("{}", (true, true)),
    ] {
        let receivers = from_yaml(&format!("receivers: {{otlp: {{protocols: {protocols}}}}}")).receivers;
        assert_eq!((receivers.grpc.is_some(), receivers.http.is_some()), expected, "{protocols}");
    }
}

#[test]
fn a_listener_takes_its_size_and_tls() {
    let receivers = from_yaml(
        "receivers: {otlp: {bearer_tokens: [a, b], forward_headers: [X-Team, Authorization, x-team], protocols: {
            grpc: {max_recv_msg_size_mib: 4, tls: {cert_file: c, key_file: k, client_ca_file: ca}},
            http: {max_request_body_size: 2048}}}}",
    )
    .receivers;
    let grpc = receivers.grpc.unwrap();
    assert_eq!((grpc.max_request_size, receivers.http.unwrap().max_request_size), (4 * MIB, 2048));
    assert_eq!(
        grpc.tls,
        Some(ServerTls { cert_file: "c".into(), key_file: "k".into(), client_ca_file: Some("ca".into()) })
    );
    assert_eq!(receivers.bearer_tokens, ["a", "b"].map(Secret::new));
    assert_eq!(receivers.forward_headers, ["authorization", "x-team"]);
}

#[test]
fn listening_addresses() {
    for (written, bound) in [
        (":9000", "0.0.0.0:9000"),
        ("[::1]:0", "[::1]:0"),
        ("fd00::7:9000", "[fd00::7]:9000"),
        ("pod-1.svc:1", "pod-1.svc:1"),
    ] {
        assert_eq!(from_yaml(&format!("admin: {{endpoint: '{written}'}}")).admin.endpoint, bound);
    }
    for written in ["9000", "localhost", "http://localhost:9000", "localhost:65536", "localhost:9000/", "a b:1"] {
        assert_refused(&format!("admin: {{endpoint: '{written}'}}"), "admin.endpoint", "expected host:port");
    }
}

#[test]
fn two_listeners_cannot_share_a_port() {
    for endpoint in ["localhost:4318", "127.0.0.1:4318", ":4318", "[::]:4318"] {
        assert_refused(&format!("admin: {{endpoint: '{endpoint}'}}"), "admin.endpoint", "protocols.http.endpoint");
    }
    assert_eq!(from_yaml("admin: {endpoint: '127.0.0.2:4318'}").admin.endpoint, "127.0.0.2:4318");
    let any_port = "{admin: {endpoint: ':0'}, receivers: {otlp: {protocols: {http: {endpoint: ':0'}}}}}";
    assert_eq!(from_yaml(any_port).admin.endpoint, "0.0.0.0:0");
}

#[test]
fn storage_and_telemetry() {
    let settings =
        from_yaml("{storage: {directory: data}, telemetry: {endpoint: 'http://otel:4317', headers: {K: v}}}");
    assert_eq!(settings.storage, Some(Storage { directory: "data".into(), max_size: 4096 << 20 }));
    let headers = vec![("k".parse().unwrap(), Secret::new("v"))];
    let endpoint = "http://otel:4317".parse().unwrap();
    assert_eq!(settings.telemetry, Some(Telemetry { endpoint, headers, interval: Duration::from_secs(60) }));
    assert_refused("storage: {}", "storage.directory", "is missing");
    assert_refused("telemetry: {endpoint: 'otel:4317'}", "telemetry.endpoint", "http://");
}

#[test]
fn ledger_urls() {
    let ledger = from_yaml("ledger: {url: 'valkey://cache:6379/2'}").ledger.unwrap();
    assert_eq!(ledger.url.expose(), "redis://cache:6379/2");
    assert_eq!((ledger.prefix.as_str(), ledger.patience), ("evalsieve", Duration::from_secs(60)));
    let ledger = from_yaml("ledger: {url: 'valkeys://cache', password: '', tls: {ca_file: ca}}").ledger.unwrap();
    assert_eq!((ledger.url.expose(), ledger.tls.ca_file), ("rediss://cache", Some("ca".into())));
    for url in ["cache:6379", "http://cache", "redis://", "redis://cache/db", "rediss://cache#insecure"] {
        assert_refused(&format!("ledger: {{url: '{url}'}}"), "ledger.url", "expected redis://");
    }
    assert_refused("ledger: {url: 'redis://:a@cache', password: b}", "ledger.url", "not both");
    assert_refused("ledger: {url: 'redis://cache', tls: {ca_file: ca}}", "ledger.tls", "rediss://");
}

#[test]
fn the_redis_client_reads_back_any_password() {
    let password = "p@ss:/w%41rd #?&+$$é";
    let text = "ledger: {url: 'redis://me@cache', password: '${env:P}'}";
    let ledger = with_env(text, &[("P", &format!("{password}\n"))]).unwrap().settings.ledger.unwrap();
    let info: redis::ConnectionInfo = ledger.url.expose().parse().unwrap();
    assert_eq!((info.redis_settings().username(), info.redis_settings().password()), (Some("me"), Some(password)));
}

#[test]
fn connections_end_with_age_in_a_fleet_unless_told_otherwise() {
    let ledger = "ledger: {url: 'redis://a'}";
    for (otlp, more, seconds) in [
        ("", "", [None, None]),
        ("", ledger, [Some(300), Some(300)]),
        ("max_connection_age: 0s", ledger, [None, None]),
        ("max_connection_age: 1m, protocols: {http: , grpc: {max_connection_age: 9s}}", "", [Some(9), Some(60)]),
    ] {
        let receivers = from_yaml(&format!("receivers: {{otlp: {{{otlp}}}}}\n{more}")).receivers;
        assert_eq!([receivers.grpc, receivers.http].map(|it| Some(it?.max_connection_age?.as_secs())), seconds);
    }
}
