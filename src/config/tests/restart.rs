use crate::config::from_yaml;

fn changes(old: &str, new: &str) -> Vec<String> {
    from_yaml(old).changes_needing_restart(&from_yaml(new))
}

#[test]
fn policy_tokens_and_destinations_reload() {
    let old = "exporters: {otlp: {endpoint: 'a:1', apps: [a, b]}, file: {path: a}}";
    let new = "{sampling: {throttle: 1}, records: {idle: 1s}, admin: {bearer_tokens: a}, receivers: {otlp: \
               {bearer_tokens: b}},
                exporters: {file: {path: b}, otlp: {endpoint: 'b:2', headers: {k: v}, apps: [b, a]}}}";
    assert_eq!(changes(old, new), [""; 0]);
}

#[test]
fn each_other_change_is_named_by_its_key() {
    let protocols = |text| format!("receivers: {{otlp: {{protocols: {{{text}}}}}}}");
    let debug = |text| format!("exporters: {{debug: {{{text}}}}}");
    for (new, key) in [
        (protocols("grpc: "), "receivers.otlp.protocols.http"),
        (protocols("http: , grpc: {endpoint: ':1'}"), "receivers.otlp.protocols.grpc.endpoint"),
        (protocols("http: , grpc: {max_recv_msg_size_mib: 1}"), "receivers.otlp.protocols.grpc.max_recv_msg_size_mib"),
        (protocols("grpc: , http: {tls: {cert_file: c, key_file: k}}"), "receivers.otlp.protocols.http.tls"),
        ("receivers: {otlp: {forward_headers: a}}".into(), "receivers.otlp.forward_headers"),
        ("memory_limit_mib: 16".into(), "memory_limit_mib"),
        ("storage: {directory: d}".into(), "storage"),
        ("ledger: {url: 'redis://a'}".into(), "ledger"),
        ("admin: {endpoint: ':1'}".into(), "admin.endpoint"),
        ("telemetry: {endpoint: 'http://a'}".into(), "telemetry"),
        ("exporters: {debug: , debug/2: }".into(), "exporters.debug/2"),
        (debug("records: all"), "exporters.debug.records"),
        (debug("decisions: chosen"), "exporters.debug.decisions"),
        (debug("apps: a"), "exporters.debug.apps"),
        (debug("signals: [traces, logs]"), "exporters.debug.signals"),
        (debug("stamp_spans: all"), "exporters.debug.stamp_spans"),
        (debug("stamp_prefix: a"), "exporters.debug.stamp_prefix"),
        (debug("forward_headers: true"), "exporters.debug.forward_headers"),
        (debug("when_full: throttle"), "exporters.debug.when_full"),
    ] {
        assert_eq!(changes("", &new), [key]);
        assert_eq!(changes(&new, ""), [key]);
    }
}
