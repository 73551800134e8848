//! Metrics and logs that pass through, and the service's own metrics and log.

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;

use crate::support::*;

const GRPC_METRICS: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
const GRPC_LOGS: &str = "/opentelemetry.proto.collector.logs.v1.LogsService/Export";

fn metrics() -> Vec<u8> {
    std::fs::read(crate::captures::captures().join("metrics-body.pb")).unwrap()
}

fn logs_json() -> Value {
    let record = json!({"timeUnixNano": "1767225600000000000", "severityNumber": 9, "body": {"stringValue": "hello"}});
    json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]})
}

fn logs() -> Vec<u8> {
    serde_json::from_str::<ExportLogsServiceRequest>(&logs_json().to_string()).unwrap().encode_to_vec()
}

fn bodies(backend: &Backend, path: &str) -> Vec<Vec<u8>> {
    backend.received().into_iter().filter(|received| received.path == path).map(|it| it.body.into()).collect()
}

#[test]
fn metrics_and_logs_pass_untouched_to_the_exporters_that_name_them() {
    let exporters = json!({
        "otlp_grpc/evaluator": {"signals": ["traces", "metrics", "logs"]},
        "otlp_http/store": {"signals": ["logs"], "headers": {"x-api-key": "key"}},
    });
    let mut rig = Rig::start(json!({"exporters": exporters}));
    for (path, method, body) in [("/v1/metrics", GRPC_METRICS, metrics()), ("/v1/logs", GRPC_LOGS, logs())] {
        rig.grpc().post(method, "application/grpc", grpc_frame(false, &body)).ok();
        rig.http().header("content-encoding", "gzip").post(path, PROTOBUF, gzip(&body)).ok();
    }
    rig.http().post_json("/v1/logs", logs_json()).ok();
    rig.send([span(1, 1)]);
    assert_eq!([rig.figure("/signals/metrics/passed"), rig.figure("/signals/logs/passed")], [2.0, 3.0]);
    rig.stop();
    assert_eq!(bodies(&rig.evaluator, GRPC_METRICS), vec![metrics(); 2]);
    assert_eq!(bodies(&rig.evaluator, GRPC_LOGS), vec![logs(); 3]);
    assert_eq!(bodies(&rig.store, "/v1/logs"), vec![logs(); 3]);
    assert_eq!((rig.store.received().len(), rig.audit.received().len()), (3, 1));
    assert_eq!(rig.store.received()[0].headers["x-api-key"], "key");
}

#[test]
fn with_no_exporter_for_them_they_are_acknowledged_counted_and_mentioned_once() {
    let sieve = Sieve::start(json!({}));
    (0..3).for_each(|_| drop(sieve.http().post("/v1/metrics", PROTOBUF, metrics()).ok()));
    assert_eq!(sieve.status()["signals"]["metrics"], json!({"dropped": 3, "passed": 0}));
    assert_eq!(sieve.log().matches("metrics are acknowledged and dropped").count(), 1);
}

#[test]
fn a_backend_that_refuses_metrics_still_gets_its_spans() {
    let mut rig = Rig::start(json!({"exporters": {"otlp_http/store": {"signals": ["traces", "metrics"]}}}));
    rig.store.set(Mode::Refuse);
    rig.http().post("/v1/metrics", PROTOBUF, metrics()).ok();
    rig.wait_for_figure("/exporters/1/lost_requests", 1);
    rig.store.set(Mode::Accept);
    rig.send([span(1, 1)]);
    rig.stop();
    assert_eq!(rig.store.numbers(), [(1, 1)]);
}

#[test]
fn the_services_own_metrics_go_to_the_telemetry_endpoint() {
    let backend = Backend::start();
    let telemetry = json!({"endpoint": backend.url(), "interval": "50ms", "headers": {"x-api-key": "key"}});
    let mut sieve = Sieve::start(holding(json!({"telemetry": telemetry})));
    let latest = |name: &str| {
        let request = ExportMetricsServiceRequest::decode(&bodies(&backend, GRPC_METRICS).pop()?[..]).unwrap();
        let metric = request.resource_metrics[0].scope_metrics[0].metrics.iter().find(|metric| metric.name == name)?;
        let points = json!(metric)["sum"]["dataPoints"].take();
        Some(points.as_array()?.iter().filter_map(|point| point["asDouble"].as_f64()).sum::<f64>())
    };
    sieve.send([span(1, 1), span(1, 2).under(1)]);
    wait_for("the count of spans", || latest("evalsieve.spans.accepted") == Some(2.0));
    assert_eq!(backend.received()[0].headers["x-api-key"], "key");
    sieve.stop();
    assert_eq!(latest("evalsieve.decisions"), Some(1.0), "the last figures are sent at the stop");
}

#[test]
fn a_json_log_is_json_to_its_last_line() {
    let backend = Backend::in_mode(Mode::Refuse);
    let config =
        json!({"sampling": {"sample_rate": {"shop": 1}}, "exporters": {"otlp_http": backend.exporter(json!({}))}});
    let mut sieve = Sieve::start_in(Folder::new(config), &["--log-format", "json"]);
    sieve.send([span(1, 1)]);
    sieve.configure(json!({"sampling": {"sample_rate": 2, "throttle": 0}}));
    sieve.wait_for_log("cannot reload");
    sieve.stop();
    let failed_start = sieve.folder.run(&["--config", CONFIG_FILE, "--log-format", "json"]);
    assert_eq!(failed_start.code, Some(2));

    let log = sieve.log() + &failed_start.stderr;
    let lines = Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).expect(line)));
    assert!(lines.iter().all(|line| ["timestamp", "level", "message"].iter().all(|key| line[key].is_string())));
    assert!(lines.iter().any(|line| line["exporter"] == "otlp_http" && line["level"] == "WARN"));
    assert_contains(lines.last().unwrap()["message"].as_str().unwrap(), "sampling.throttle");
}

#[test]
fn no_prompt_or_secret_is_ever_shown() {
    let backend = Backend::in_mode(Mode::Down);
    let config = json!({
        "receivers": {"otlp": {"bearer_tokens": ["HUSH-token"], "forward_headers": ["x-team-key"]}},
        "telemetry": {"endpoint": backend.url(), "interval": "20ms", "headers": {"x-api-key": "HUSH-telemetry"}},
        "exporters": {
            "debug": {"records": "all", "decisions": "all"},
            "otlp_grpc": backend.exporter(json!({"headers": {"x-api-key": "HUSH-grpc"}, "forward_headers": true})),
            "otlp_http": backend.exporter(json!({"traces_endpoint": format!("{}/HUSH?key=HUSH", backend.url())})),
        },
    });
    let mut sieve = Sieve::start_in(Folder::new(config.clone()), &["--log-level", "trace"]);
    let sender = sieve.http().bearer("HUSH-token").header("x-team-key", "HUSH-team");
    let secretive = |span: Span| span.with("input.value", "HUSH-prompt").change(|span| span.name = "HUSH-name".into());
    let mut shown = vec![
        sender.post_json("/v1/traces", json!({"resourceSpans": [{"scopeSpans": "HUSH-prompt"}]})).text(),
        sender
            .post_json("/v1/traces", json!({"resourceSpans": [{"scopeSpans": [{"spans": [{"kind": "HUSH"}]}]}]}))
            .text(),
        sender.post("/v1/traces", PROTOBUF, "HUSH-prompt").text(),
        sender.post_json("/v1/costs", json!({"HUSH": "HUSH"})).text(),
        sender.export(&request([span(1, 1), span(2, 0)].map(secretive))).ok().text(),
        sieve.http().bearer("HUSH-wrong").export(&request([])).text(),
    ];
    wait_for("both exporters to fail", || sieve.log().matches("the exporter is failing").count() == 2);
    shown.extend([sieve.status().to_string(), sieve.explain(&trace_hex(1)).to_string()]);
    backend.set(Mode::Refuse);
    sieve.wait_for_figure("/spans/lost", 2);
    shown.extend([sieve.status().to_string(), sieve.admin().get("/metrics").text()]);
    let broken =
        json!({"exporters": {"otlp_grpc": {"headers": {"x-api-key": "HUSH\nHUSH"}, "endpoint": "ftp://HUSH@"}}});
    sieve.configure(merged(config, broken));
    sieve.wait_for_log("cannot reload");
    sieve.stop();
    shown.extend([sieve.log(), sieve.stdout()]);
    shown.iter().for_each(|text| assert!(!text.to_uppercase().contains("HUSH"), "{text}"));
}

#[test]
fn metrics_and_logs_are_written_as_json_too() {
    let all = json!(["traces", "metrics", "logs"]);
    let exporters = json!({
        "otlp_http/store": {"signals": all, "encoding": "json"},
        "file": {"path": "archive.jsonl", "signals": all},
    });
    let mut rig = Rig::start(json!({"exporters": exporters}));
    rig.http().post("/v1/metrics", PROTOBUF, metrics()).ok();
    rig.http().post("/v1/logs", PROTOBUF, logs()).ok();
    rig.stop();
    let sent = ["/v1/logs", "/v1/metrics"].map(|path| String::from_utf8(bodies(&rig.store, path).concat()).unwrap());
    assert_eq!(serde_json::from_str::<Value>(&sent[0]).unwrap(), logs_json());
    assert!(sent[1].starts_with(r#"{"resourceMetrics":[{"#) && sent[1].contains("dataPoints"), "{}", sent[1]);
    let archive = rig.folder.read("archive.jsonl");
    let mut lines = Vec::from_iter(archive.lines());
    lines.sort_unstable();
    assert_eq!(lines, sent);
}
