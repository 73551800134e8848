//! Backends that refuse: everything for a while, single records, or one tenant.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{PROTOCOLS, roots, sending_to};
use crate::support::*;

/// With storage, and 300 records waiting behind an outage. `mark` may change each one's root.
fn with_backlog(protocol: &str, mark: impl Fn(u64, Span) -> Span) -> (Backend, Sieve) {
    let backend = Backend::in_mode(Mode::Fail);
    let exporters = json!({protocol: backend.exporter(json!({}))});
    let sieve = Sieve::start(json!({"storage": {"directory": "state"}, "exporters": exporters}));
    sieve.send((1..=300).flat_map(|trace| [span(trace, 2).under(1), mark(trace, span(trace, 1))]));
    sieve.wait_for_figure("/exporters/0/queued_spans", 600);
    (backend, sieve)
}

#[test]
fn a_backlog_outlasts_every_kind_of_refusal() {
    for protocol in PROTOCOLS {
        let (backend, sieve) = with_backlog(protocol, |_, root| root);
        for status in [401, 404, 500, 408, 429, 400, 403, 307] {
            let before = backend.turned_away();
            backend.set(Mode::Status(status));
            wait_for("more attempts", || backend.turned_away() > before + 3);
        }
        let exporter = &sieve.status()["exporters"][0];
        assert!(exporter["up"] == false && exporter["failing_since_ms"].is_u64(), "{exporter}");
        backend.set(Mode::Accept);
        sieve.wait_until_delivered();
        let exporter = &sieve.status()["exporters"][0];
        assert_eq!((backend.spans().len(), &exporter["lost_spans"]), (600, &json!(0)));
        assert!(exporter["up"] == true && exporter["failing_since_ms"].is_null(), "{exporter}");
    }
}

#[test]
fn a_bad_record_is_lost_alone() {
    for (protocol, status) in PROTOCOLS.into_iter().zip([400, 500]) {
        let is_bad = |trace| trace % 100 == 1;
        let (backend, sieve) =
            with_backlog(protocol, |trace, root| root.with("bad", if is_bad(trace) { "POISON" } else { "" }));
        backend.script(move |request| Mode::Status(if request.holds("POISON") { status } else { 200 }).answer(request));
        sieve.wait_until_delivered();
        let good = (1..=300).filter(|trace| !is_bad(*trace));
        assert_eq!(backend.numbers(), Vec::from_iter(good.flat_map(|trace| [(trace, 1), (trace, 2)])));
        let exporter = &sieve.status()["exporters"][0];
        assert!(exporter["lost_by_reason"]["refused"] == 6 && exporter["last_loss_ms"].is_u64(), "{exporter}");
    }
}

#[test]
fn after_a_failure_the_requests_start_small() {
    let (backend, sieve) = with_backlog("otlp_http", |_, root| root);
    wait_for("a failure", || backend.turned_away() > 0);
    backend.set(Mode::Accept);
    sieve.wait_until_delivered();
    let records = Vec::from_iter(backend.requests().iter().map(|request| spans_of(request).count() / 2));
    assert!(records[0] == 1 && records[1] <= 2 && records.iter().any(|count| *count >= 32), "{records:?}");
}

#[test]
fn one_tenants_limit_holds_up_no_other() {
    let backend = Backend::start();
    backend.script(|request| match request.headers["x-tenant"].as_bytes() {
        b"a" => Answer::http(429, &[("retry-after", "3600")], ""),
        _ => Mode::Accept.answer(request),
    });
    let config = json!({
        "receivers": {"otlp": {"forward_headers": ["x-tenant"]}},
        "exporters": {"otlp_http": backend.exporter(json!({"forward_headers": true}))},
    });
    let sieve = Sieve::start(config.clone());
    for trace in 1..=6 {
        sieve.http().header("x-tenant", "a").export(&request(roots(trace..=trace))).ok();
        sieve.wait_for_figure("/exporters/0/queued_spans", trace as f64);
    }
    sieve.http().header("x-tenant", "b").export(&request(roots(101..=200))).ok();
    sieve.wait_for_figure("/exporters/0/sent_spans", 100);
    assert_contains(sieve.status()["exporters"][0]["fault"].as_str().unwrap(), "429");

    backend.set(Mode::Accept);
    sieve.reload(config);
    sieve.wait_for_figure("/exporters/0/sent_spans", 106);
}

#[test]
fn the_backends_reason_is_shown_but_nothing_that_it_repeats() {
    let backend = Backend::start();
    backend.script(|request| {
        let (key, body) = (request.headers["x-api-key"].to_str().unwrap(), String::from_utf8_lossy(&request.body));
        Answer::http(403, &[], format!("Invalid Host header for {key} {body}"))
    });
    let sieve = sending_to(&backend, "otlp_http", json!({"headers": {"x-api-key": "HUSH-key"}}));
    sieve.send([span(1, 1).with("input.value", "HUSH-prompt")]);
    sieve.wait_for_log("Invalid Host header for [secret]");
    let fault = || sieve.status()["exporters"][0]["fault"].to_string();
    wait_for("the reason in the status", || fault().contains("Invalid Host header"));
    assert!(!(sieve.log() + &fault()).contains("HUSH"));
}

#[test]
fn the_status_shows_since_when_an_answer_is_awaited() {
    let (backend, seen) = (Backend::start(), Arc::new(Mutex::new(None)));
    let first_seen = seen.clone();
    backend.script(move |_| {
        first_seen.lock().get_or_insert(since_epoch().as_millis() as u64);
        Answer::Never
    });
    let sieve = sending_to(&backend, "otlp_grpc", json!({"timeout": "1h"}));
    assert!(sieve.status()["exporters"][0]["waiting_since_ms"].is_null());
    sieve.send(roots(1..=1));
    let seen = wait_for_some("the request", || *seen.lock());
    let since = wait_for_some("the wait", || sieve.status()["exporters"][0]["waiting_since_ms"].as_u64());
    assert!((seen - 60_000..=seen + 10).contains(&since));
}
