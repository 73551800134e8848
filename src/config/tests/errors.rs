use super::{assert_refused, errors_of, with_env};

#[test]
fn every_error_is_shown_at_once() {
    let errors = errors_of(
        "sampling: {sample_rte: 1, throttle: 0, rules: [{name: default, match: {}, sample_rate: 2}]}
exporters: {otlp: {endpoint: 'ftp://a'}, file: }
admin: {endpoint: 'localhost:4317'}",
    );
    let mut keys: Vec<_> =
        errors.lines().map(|line| line.strip_prefix("my.yaml: ").unwrap().split(": ").next().unwrap()).collect();
    keys.sort_unstable();
    let expected = [
        "admin.endpoint",
        "exporters.file.path",
        "exporters.otlp.endpoint",
        "sampling.rules[0].name",
        "sampling.rules[0].sample_rate",
        "sampling.sample_rte",
        "sampling.throttle",
    ];
    assert_eq!(keys, expected);
}

#[test]
fn a_bad_value_is_told_what_would_be_right() {
    for (key, values, words) in [
        ("sample_rate", &["1.5", "-0.1", "10%", "'0,1'", ".nan", "NaN", "[1]"][..], "a rate from 0 to 1"),
        ("throttle", &["0", "1.5", "-1", "1e10", "{a: 1}"], "a whole number from 1"),
        ("cost_budget", &["0", "-5", "$20", "inf", "1e999"], "USD above 0"),
        ("pacing", &["yes", "1"], "true or false"),
        ("sample_by", &["trace"], "one of record, conversation"),
        ("rules", &["{name: a}"], "a list"),
    ] {
        for value in values {
            assert_refused(&format!("sampling: {{{key}: {value}}}"), &format!("sampling.{key}"), words);
        }
    }
    assert_refused("memory_limit_mib: 15", "memory_limit_mib", "from 16");
    assert_refused("storage: /var/lib/evalsieve", "storage", "directory, max_size_mib");
    assert_refused("sampling: {sample_rate: {shop: }}", "sampling.sample_rate.shop", "has no value");
    assert_refused("sampling: {sample_rate: {'*': 0.1}}", "sampling.sample_rate.*", "default_rate");
    assert!(errors_of("just words").starts_with("my.yaml: expected a map with the keys receivers, "));
}

#[test]
fn an_unknown_key_gets_a_suggestion() {
    for (text, key, words) in [
        ("sampling: {samplerate: 1}", "sampling.samplerate", "did you mean `sample_rate`?"),
        ("sampling: {budget: 1}", "sampling.budget", "did you mean `cost_budget`?"),
        ("Exporters: {}", "Exporters", "did you mean `exporters`?"),
        ("throttle: 1", "throttle", "under `sampling`"),
        ("receivers: {otlp: {grpc: }}", "receivers.otlp.grpc", "under `protocols`"),
        ("sampling: {settle_time: 1s}", "sampling.settle_time", "the keys here are sample_rate, "),
        ("admin: {max_age: 1s}", "admin.max_age", "under `records`"),
        ("exporters: {otlp-http/a: }", "exporters.otlp-http/a", "did you mean `otlp_http`?"),
        ("exporters: {evaluator: }", "exporters.evaluator", "TYPE/name"),
    ] {
        assert_refused(text, key, words);
    }
}

#[test]
fn a_collector_file_is_told_what_does_not_apply() {
    let errors = errors_of(
        "receivers: {otlp: {protocols: {grpc: {include_metadata: true}}}, jaeger: {}}
processors: {tail_sampling: {decision_wait: '${env:UNSET}'}}
extensions: {health_check: {}}
connectors: {routing: {}}
exporters: {otlp: {endpoint: 'a:1', sending_queue: {}, tls: {insecure_skip_verify: true}}, kafka: {}}
service: {pipelines: {}}",
    );
    let expected = [
        ("receivers.otlp.protocols.grpc.include_metadata", "forward_headers"),
        ("receivers.jaeger", "the only receiver is `otlp`"),
        ("processors", "`sampling`"),
        ("extensions", "`admin`"),
        ("connectors", "`apps`"),
        ("exporters.otlp.sending_queue", "`storage`"),
        ("exporters.otlp.tls.insecure_skip_verify", "`ca_file`"),
        ("exporters.kafka", "through a Collector"),
        ("service", "no pipelines"),
    ];
    assert_eq!(errors.lines().count(), expected.len(), "{errors}");
    for (key, instead) in expected {
        let is_advice = |line: &str| line.starts_with(&format!("my.yaml: {key}: ")) && line.contains(instead);
        assert!(errors.lines().any(is_advice), "{key}\n{errors}");
    }
}

#[test]
fn no_error_shows_a_secret() {
    for text in [
        "admin: {bearer_tokens: ['Bearer hunter2']}",
        "admin: {bearer_tokens: ['${hunter2!}']}",
        "admin: {bearer_tokens: ['${env:UNSET}hunter2']}",
        "admin: {bearer_tokens: {hunter2: 1}}",
        "ledger: 'redis://:hunter2@cache'",
        "ledger: {url: 'redis://:hunter2@cache:port'}",
        "ledger: {url: 'redis://:hunter2#@cache'}",
        "ledger: {url: 'redis://cache', password:hunter2}",
        "ledger: {url: 'redis://cache', password: !hunter2 }",
        "ledger: {url: 'redis://cache', password: *hunter2 }",
        "ledger: {url: 'redis://cache', password: !!int hunter2 }",
        "exporters: {otlp_http: {endpoint: 'https://me:hunter2@host'}}",
        "exporters: {otlp_http: {endpoint: 'host?key=hunter2'}}",
        "exporters: {otlp: {endpoint: 'a:1', headers: 'key=hunter2'}}",
        "exporters: {otlp: {endpoint: 'a:1', headers: {key=hunter2}}}",
        "exporters: {otlp: {endpoint: 'a:1', headers: {key: \"hunter2\\nx\"}}}",
        "exporters: {otlp: {endpoint: 'a:1', headers: [{name: key, value: hunter2}]}}",
        "receivers: {otlp: {forward_headers: ['authorization: hunter2']}}",
        "sampling: {throttle: '${env:SECRET}'}",
    ] {
        let errors = with_env(text, &[("SECRET", "hunter2")]).expect_err(text);
        assert!(!format!("{errors} {errors:?}").contains("hunter2"), "{text}\n{errors}");
    }
}

#[test]
fn settings_show_no_secret_when_debugged() {
    let text = "{admin: {bearer_tokens: hunter2}, ledger: {url: 'redis://a', password: hunter2},
                 exporters: {otlp: {endpoint: 'a:1', headers: {key: hunter2}}}}";
    assert!(!format!("{:?}", with_env(text, &[]).unwrap()).contains("hunter2"));
}

#[test]
fn a_no_break_space_after_a_colon_is_named() {
    assert_refused("sampling:\n  sample_rate:\u{a0}0.1", "sampling", "no-break space");
    assert!(errors_of("sampling:\n  sample_rate:\u{a0}0.1\n  throttle: 5").contains("no-break space"));
}
