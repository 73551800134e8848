//! Things that went wrong for the users of other tail samplers. The cases `long_agent`, `why` and
//! `unpriced_judge` are with the tests of `replay`, of `explain` and of the captures.

use prost::encoding::bytes::encode as put_bytes;
use tonic::Code;
use tonic_types::StatusExt;

use crate::support::*;

#[test]
fn streaming() {
    let [chosen, skipped] = [true, false].map(|sampled| trace_numbers(0.5, sampled).next().unwrap());
    let mut rig = Rig::start(json!({"sampling": {"sample_rate": 0.5}}));
    rig.send([span(chosen, 1), span(skipped, 1)]);
    rig.wait_for_decisions(2);
    rig.send([chosen, skipped].map(|trace| span(trace, 2).under(1).llm().during(500, 21_000)));
    rig.stop();
    assert_eq!(rig.evaluator.numbers(), [(chosen, 1), (chosen, 2)]);
    assert_eq!((rig.store.spans().len(), rig.audit.decisions().len()), (4, 2));
}

#[test]
fn streaming_with_llm_traces_only() {
    let mut rig = Rig::start(json!({"records": {"match": {"llm": true}, "idle": "100ms", "llm_wait": "100ms"}}));
    rig.send([span(1, 1)]);
    wait_for("the root to be set aside", || rig.explain(&trace_hex(1))["state"] == "not_a_record");
    rig.send([span(1, 2).under(1).llm()]);
    rig.wait_for_decisions(1);
    rig.stop();
    assert!(rig.evaluator.numbers().contains(&(1, 2)));
    assert_eq!((rig.store.numbers(), rig.audit.decisions().len()), (vec![(1, 1), (1, 2)], 1));
}

#[test]
fn remote_parent() {
    let mut rig = Rig::start(json!({"records": {"settle": "1h", "remote_settle": "50ms"}}));
    // The second trace's parent is absent too, but is not flagged as remote, and may yet come.
    rig.send([span(1, 3).under(2).llm(), span(1, 2).under_remote(99), span(2, 2).under(99)]);
    let spans = rig.evaluator.wait_for_spans(2);
    assert_eq!((spans[0].numbers(), spans[0].get(REASON)), ((1, 3), Value::Null));
    assert_eq!((spans[1].numbers(), spans[1].get(CLOSED_BY)), ((1, 2), json!("remote_root")));
    assert_eq!(rig.explain(&trace_hex(2))["state"], "open");
    rig.stop();
    assert_eq!(rig.store.spans().iter().find(|span| span.numbers() == (1, 2)), Some(&spans[1]));
}

#[test]
fn ancestors() {
    let rules = json!([{"name": "llm", "match": {"llm": true}, "sample_rate": 1}]);
    let mut rig = Rig::start(holding(json!({"sampling": {"sample_rate": 0, "rules": rules}})));
    for trace in [1, 2] {
        [span(trace, 3).under(2), span(trace, 1), span(trace, 2).under(1)].into_iter().for_each(|it| rig.send([it]));
    }
    rig.send([span(1, 4).under(3).llm()]);
    rig.stop();
    assert_eq!(rig.evaluator.numbers(), [(1, 1), (1, 2), (1, 3), (1, 4)]);
}

#[test]
fn ingress() {
    let mut rig =
        Rig::start(holding(json!({"sampling": {"sample_rate": {"checkout": 1, "proxy": 0, "translator": 0}}})));
    rig.http().export(&request_from("translator", [span(1, 4).under(2).llm().during(600, 700)])).ok();
    rig.http().export(&request_from("checkout", [span(1, 3).under(2).llm(), span(1, 2).under_remote(1)])).ok();
    rig.http().export(&request_from("proxy", [span(1, 1), span(2, 1)])).ok();
    rig.stop();
    let decisions = rig.audit.decisions();
    assert_eq!([1, 2].map(|trace| decisions[&trace_hex(trace)].get(APP_NAME)), ["checkout", "proxy"]);
    assert_eq!(rig.evaluator.numbers(), [(1, 1), (1, 2), (1, 3), (1, 4)]);
}

#[test]
fn giant() {
    let mut rig = Rig::start(holding(json!({"records": {"max_size_mib": 1}})));
    rig.send([span(2, 1)]);
    let grow =
        |rig: &Rig, ids: std::ops::Range<u64>| ids.for_each(|id| rig.send([span(1, id).under(1).padded(100_000)]));
    grow(&rig, 2..13);
    rig.wait_for_decisions(1);
    grow(&rig, 13..30);
    rig.send([span(1, 1)]);
    assert_eq!(rig.evaluator.wait_for_spans(29).len(), 29);
    assert_eq!(rig.explain(&trace_hex(2))["state"], "open");
    rig.settle();
    rig.stop();
    let decisions = rig.audit.decisions();
    assert_eq!([1, 2].map(|trace| decisions[&trace_hex(trace)].get(CLOSED_BY)), ["max_size", "root"]);
    assert_eq!(rig.evaluator.numbers(), Vec::from_iter((1..30).map(|id| (1, id)).chain([(2, 1)])));
}

#[test]
fn big_chosen() {
    let evaluator = Backend::in_mode(Mode::LimitSize(4 << 20));
    let exporters = json!({"otlp_grpc": evaluator.exporter(json!({"compression": "none"}))});
    let mut sieve = Sieve::start(json!({"exporters": exporters}));
    let children = Vec::from_iter((2..26).map(|id| span(1, id).under(1).padded(512 << 10)));
    sieve.grpc().export_grpc(&request([span(1, 1)].into_iter().chain(children.clone()))).ok();
    sieve.stop();
    let mut spans = evaluator.spans();
    assert_eq!(spans.pop().unwrap().numbers(), (1, 1));
    assert!(spans == children);
    assert!(evaluator.received().len() >= 4);
    assert_eq!(evaluator.turned_away(), 0);
}

#[test]
fn bad_text() {
    let prompt = |id| if id == 200 { "caf\u{7f}" } else { "café" };
    let spans = |prompt: &dyn Fn(u64) -> &'static str| {
        Vec::from_iter((2..514).map(|id| span(1, id).under(1).with("input.value", prompt(id))))
    };
    let mut body = request(spans(&prompt)).encode_to_vec();
    let cut = body.windows(4).position(|window| window == b"caf\x7f").unwrap();
    body[cut + 3] = "é".as_bytes()[0];

    let mut rig = Rig::start(json!({"exporters": {"otlp_http/store": {"encoding": "json"}}}));
    assert!(rig.http().post("/v1/traces", PROTOBUF, body).ok().body.is_empty());
    rig.stop();
    for backend in [&rig.evaluator, &rig.store] {
        let mut arrived = Vec::from_iter(backend.spans().into_iter().map(Span::unstamped));
        arrived.retain(|span| span.name != "evalsieve.stamp");
        arrived.sort_by_key(Span::numbers);
        assert!(arrived == spans(&|id| if id == 200 { "caf\u{FFFD}" } else { "café" }));
    }
}

#[test]
fn bad_id() {
    let mut rig = Rig::start(json!({}));
    type Spoil = fn(&mut Span);
    let faults: [(&str, Spoil); 7] = [
        ("trace id", |span| span.trace_id.clear()),
        ("trace id", |span| span.trace_id.fill(0)),
        ("trace id", |span| span.trace_id.truncate(15)),
        ("span id", |span| span.span_id.clear()),
        ("span id", |span| span.span_id.fill(0)),
        ("span id", |span| span.span_id.push(1)),
        ("parent span id", |span| span.parent_span_id = vec![1; 3]),
    ];
    for (trace, (cause, spoil)) in (1..).step_by(3).zip(faults) {
        let body = |trace| request([span(trace, 2).under(1), span(trace, 3).change(spoil), span(trace, 1)]);
        let (by_http, by_grpc) = (rig.http().export(&body(trace)).ok(), rig.grpc().export_grpc(&body(trace + 1)).ok());
        for reply in [by_http.body, by_grpc.body.slice(5..)] {
            let partial = ExportTraceServiceResponse::decode(reply).unwrap().partial_success.unwrap();
            assert_eq!(partial.rejected_spans, 1);
            assert_contains(&partial.error_message, &format!("its {cause} is"));
        }
        let partial = &rig.http().post_json("/v1/traces", json!(body(trace + 2))).ok().json()["partialSuccess"];
        assert_eq!(partial["rejectedSpans"], "1");
        assert_contains(partial["errorMessage"].as_str().unwrap(), &format!("its {cause} is"));
    }
    assert_eq!([rig.figure("/spans/accepted"), rig.figure("/spans/refused_by_reason/invalid")], [42.0, 21.0]);
    rig.stop();
    assert_eq!(rig.evaluator.numbers(), Vec::from_iter((1..22).flat_map(|trace| [(trace, 1), (trace, 2)])));
}

#[test]
fn loose_json() {
    let loose = r#"{"resourceSpans": [{
        "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}, "schemaUrl": null,
        "scopeSpans": [{"scope": {"name": "tests", "version": "1", "attributes": null}, "spans": [{
            "traceId": "00000000000000000000000000ABCDEF", "spanId": "00000000000000AB", "parentSpanId": null,
            "name": "span 171", "kind": "SPAN_KIND_SERVER", "status": {"code": "STATUS_CODE_ERROR"}, "events": null,
            "startTimeUnixNano": 1767225600000000000, "endTimeUnixNano": 1767225601000000001, "futureField": {"a": [1]},
            "attributes": [
                {"key": "tokens", "value": {"intValue": 9007199254740993}},
                {"key": "input.value", "value": {"stringValue": "cut \ud83d"}}
            ]}]}]}]}"#;
    let strict = span(0xabcdef, 0xab).failed().with("tokens", 9007199254740993_i64).with("input.value", "cut \u{FFFD}");
    let strict = request([strict.change(|span| (span.kind, span.end_time_unix_nano) = (2, 1767225601000000001))]);
    let outcome = |kind, body: Vec<u8>| {
        let mut rig = Rig::start(holding(json!({})));
        rig.http().post("/v1/traces", kind, body).ok();
        rig.stop();
        (rig.evaluator.requests(), rig.audit.requests())
    };
    let from_json = outcome("application/json; charset=utf-8", loose.into());
    assert_eq!(from_json.0.len(), 1);
    assert_eq!(from_json, outcome(PROTOBUF, strict.encode_to_vec()));
}

#[test]
fn wrong_signal() {
    let sieve = Sieve::start(json!({}));
    let metrics = std::fs::read(crate::captures::captures().join("metrics-body.pb")).unwrap();
    let reply = sieve.http().post("/v1/traces", PROTOBUF, metrics.clone());
    assert_eq!(reply.status, 400);
    let message = tonic_types::Status::decode(reply.body).unwrap().message;
    assert_contains(&message, "looks like OTLP metrics");
    assert_contains(&message, "give it the base URL");
    sieve.wait_for_log("looks like OTLP metrics");

    let reply = sieve.http().post_json("/v1/traces", json!({"resourceLogs": [{"scopeLogs": []}]}));
    assert_eq!(reply.status, 400);
    assert_contains(&reply.text(), "belong at /v1/logs");
    sieve.http().post("/v1/metrics", PROTOBUF, metrics).ok();
}

#[test]
fn traces_posted_as_another_signal_are_not_silently_dropped() {
    let sieve = Sieve::start(json!({}));
    let traces = request([span(1, 1).llm()]);
    for path in ["/v1/metrics", "/v1/logs"] {
        for reply in
            [sieve.http().post(path, PROTOBUF, traces.encode_to_vec()), sieve.http().post_json(path, json!(traces))]
        {
            assert_eq!(reply.status, 400, "{path}");
            assert_contains(&reply.text(), "belong at /v1/traces");
        }
    }
}

#[test]
fn overload() {
    let evaluator = Backend::in_mode(Mode::Down);
    let exporters = json!({"otlp_http": evaluator.exporter(json!({"compression": "none"}))});
    let mut sieve = Sieve::start(json!({"memory_limit_mib": 16, "exporters": exporters}));
    let taken = fill(&sieve);

    let more = request([span(1, 1).padded(256 << 10), span(2, 1)]);
    let reply = sieve.http().export(&more);
    assert_eq!((reply.status, reply.header("retry-after")), (503, Some("1")));
    let status = sieve.grpc().export_grpc(&more).grpc_status();
    assert_eq!(status.code(), Code::Unavailable);
    assert!(status.get_details_retry_info().unwrap().retry_delay.is_some());
    assert_eq!(sieve.explain(&trace_hex(2))["state"], "unknown");
    sieve.admin().get("/healthz").ok();

    evaluator.set(Mode::Accept);
    wait_for("room", || sieve.grpc().export_grpc(&more).is_ok());
    sieve.wait_for_figure("/exporters/0/sent_spans", taken as f64 + 2.0);
    assert_eq!([sieve.figure("/spans/accepted") as u64, sieve.decided()], [taken + 2; 2]);
    sieve.stop();
    assert_eq!(evaluator.numbers(), Vec::from_iter([1, 2].into_iter().chain(1000..1000 + taken).map(|it| (it, 1))));
}

#[test]
fn reload() {
    avoid_midnight();
    let mut rig = Rig::start(holding(json!({"sampling": {"sample_rate": 0.5, "cost_budget": 10}})));
    rig.report_cost(json!({"usd": 4}));
    let children = |traces: std::ops::Range<u64>, id| traces.map(move |trace| span(trace, id).under(1));
    rig.send(children(1..41, 2));
    rig.change(json!({"sampling": {"sample_rate": 1}}));
    rig.send(children(1..41, 3).chain((1..41).map(|trace| span(trace, 1))));
    rig.settle();

    rig.send(children(41..81, 2));
    rig.change(json!({"sampling": {"sample_rate": 0.25}}));
    rig.send(children(41..81, 3).chain((41..81).map(|trace| span(trace, 1))));
    rig.wait_for_decisions(80);
    assert_eq!(rig.figure("/budget/spent_usd"), 4.0);
    rig.stop();

    // An open record's rate may fall, but cannot rise: some of its spans may be gone.
    let rate = |trace| if trace < 41 { 0.5 } else { 0.25 };
    let chosen = (1..81).filter(|&trace| hash("", &trace_hex(trace)) < rate(trace));
    assert_eq!(rig.evaluator.numbers(), Vec::from_iter(chosen.flat_map(|trace| [1, 2, 3].map(|id| (trace, id)))));
    assert_eq!(rig.store.spans().len(), 240);
    let decisions = rig.audit.decisions();
    (1..81).for_each(|trace| assert_eq!(decisions[&trace_hex(trace)].get(SAMPLE_RATE), rate(trace)));
}

#[test]
fn reload_keeps_the_throttles_window() {
    let sieve = Sieve::start(json!({"sampling": {"throttle": 2}}));
    assert_eq!(["a", "b"].map(|id| sieve.decide("shop", id)["sampled"].clone()), [true, true]);
    sieve.reload(json!({"sampling": {"throttle": 3}}));
    assert_eq!(["c", "d"].map(|id| sieve.decide("shop", id)["sampled"].clone()), [true, false]);
}

#[test]
fn tenants() {
    let forwarding = json!({"forward_headers": true});
    let mut rig = Rig::start(holding(json!({
        "receivers": {"otlp": {"forward_headers": ["Authorization"]}},
        "exporters": {"otlp_grpc/evaluator": forwarding, "otlp_http/store": forwarding},
    })));
    // Both teams use the same trace and record ids, and are still kept apart.
    let spans = |team: &str| {
        request([span(1, 2).under(1), span(1, 1), record_root(2, "shop", "same")].map(|span| span.with("team", team)))
    };
    rig.http().bearer("red").export(&spans("Bearer red")).ok();
    rig.grpc().bearer("blue").export_grpc(&spans("Bearer blue")).ok();
    rig.http().export(&spans("nobody")).ok();
    rig.stop();
    for backend in [&rig.evaluator, &rig.store] {
        assert_eq!(backend.spans().len(), 9);
        for received in backend.received() {
            let team = received.headers.get("authorization").map_or("nobody", |value| value.to_str().unwrap());
            spans_of(&received.traces()).for_each(|span| assert_eq!(span.get("team"), team));
        }
    }
    assert_eq!(rig.audit.spans().len(), 6);
    assert!(rig.audit.received().iter().all(|received| !received.headers.contains_key("authorization")));
}

#[test]
fn fields_from_a_later_otlp_are_kept() {
    let field = |number, content: &[u8]| {
        let mut encoded = Vec::new();
        put_bytes(number, &content.to_vec(), &mut encoded);
        encoded
    };
    let levels = ["root", "child", "scope", "scope spans", "resource", "resource spans"];
    let [in_root, in_child, in_scope, in_scope_spans, in_resource, in_resource_spans] =
        levels.map(|level| field(1000, format!("new in the {level}.").as_bytes()));
    let root = field(2, &[span(1, 1).encode_to_vec(), in_root.clone()].concat());
    let child = field(2, &[span(1, 2).under(1).encode_to_vec(), in_child.clone()].concat());
    let scope_spans = field(2, &[field(1, &in_scope), root, child, in_scope_spans.clone()].concat());
    let body = field(1, &[scope_spans, field(1, &in_resource), in_resource_spans.clone()].concat());

    let mut rig = Rig::start(json!({}));
    rig.http().post("/v1/traces", PROTOBUF, body).ok();
    rig.stop();
    let arrived = &rig.evaluator.received()[0].body;
    for new in [in_root, in_child, in_scope, in_scope_spans, in_resource, in_resource_spans] {
        assert!(arrived.windows(new.len()).any(|window| window == new), "{}", String::from_utf8_lossy(&new));
    }
    assert_eq!(rig.evaluator.spans()[1].get(REASON), "evaluated");
}
