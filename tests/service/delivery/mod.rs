//! Backends that fail, and stopping.

mod refusals;
mod sizes;

use crate::support::*;

const PROTOCOLS: [&str; 2] = ["otlp_http", "otlp_grpc"];

fn sending_to(backend: &Backend, protocol: &str, more: Value) -> Sieve {
    let sampling = json!({"cost_budget": 10, "cost_estimate": 1});
    Sieve::start(json!({"sampling": sampling, "exporters": {protocol: backend.exporter(more)}}))
}

fn roots(traces: std::ops::RangeInclusive<u64>) -> impl Iterator<Item = Span> {
    traces.map(|trace| span(trace, 1))
}

#[test]
fn a_failed_request_is_tried_until_it_is_taken() {
    for (protocol, mode) in PROTOCOLS.into_iter().flat_map(|it| [(it, Mode::Fail), (it, Mode::Down)]) {
        let backend = Backend::in_mode(mode);
        let mut sieve = sending_to(&backend, protocol, json!({"headers": {"x-api-key": "key"}}));
        sieve.send(roots(1..=1));
        wait_for("three attempts", || backend.turned_away() >= 3);
        let exporter = &sieve.status()["exporters"][0];
        assert_eq!(json!([exporter["up"], exporter["queued_spans"], exporter["lost_spans"]]), json!([false, 1, 0]));
        backend.set(Mode::Accept);
        sieve.wait_for_log("the exporter works again");
        sieve.stop();
        assert_eq!(backend.numbers(), [(1, 1)]);
        assert_eq!(backend.received()[0].headers["x-api-key"], "key");
        assert_eq!(sieve.log().matches("the exporter is failing").count(), 1);
    }
}

#[test]
fn a_record_that_is_given_up_is_counted_and_gives_back_its_reservation() {
    avoid_midnight();
    let cases = [
        (Mode::Refuse, json!({}), "refused"),
        (Mode::Status(401), json!({"retry_on_failure": {"hold_refused": "0s"}}), "refused"),
        (Mode::Status(500), json!({"retry_on_failure": {"hold_refused": "200ms"}}), "refused"),
        (Mode::RejectSpans(2), json!({}), "rejected"),
        (Mode::LimitSize(10), json!({}), "too_large"),
        (Mode::Fail, json!({"retry_on_failure": {"enabled": false}}), "retries_exhausted"),
        (Mode::Fail, json!({"retry_on_failure": {"max_elapsed_time": "100ms"}}), "retries_exhausted"),
    ];
    for (protocol, (mode, more, reason)) in PROTOCOLS.into_iter().flat_map(|it| cases.clone().map(|case| (it, case))) {
        let backend = Backend::in_mode(mode);
        let sieve = sending_to(&backend, protocol, more);
        sieve.send([span(1, 1), span(1, 2).under(1)]);
        sieve.wait_for_figure(&format!("/exporters/0/lost_by_reason/{reason}"), 2);
        let figures = ["/spans/lost", "/budget/reserved_usd", "/budget/spent_usd"].map(|it| sieve.figure(it));
        assert_eq!(figures, [2.0, 0.0, 0.0], "{protocol} {mode:?}");
        assert_contains(&sieve.log(), "spans are lost");

        backend.set(Mode::Accept);
        sieve.send(roots(2..=2));
        sieve.wait_for_figure("/exporters/0/sent_spans", 1);
        assert_eq!(sieve.figure("/budget/reserved_usd"), 1.0);
    }
}

#[test]
fn a_partial_success_is_counted_and_not_sent_again() {
    for protocol in PROTOCOLS {
        let backend = Backend::in_mode(Mode::RejectSpans(1));
        let mut sieve = sending_to(&backend, protocol, json!({}));
        sieve.send([span(1, 1), span(1, 2).under(1), span(1, 3).under(1)]);
        sieve.wait_for_figure("/exporters/0/sent_spans", 2);
        assert_eq!(sieve.figure("/exporters/0/lost_by_reason/rejected"), 1.0);
        sieve.stop();
        assert_eq!(backend.received().len(), 1);
    }
}

#[test]
fn a_request_that_is_too_large_is_split_and_loses_only_a_span_that_can_never_fit() {
    for protocol in PROTOCOLS {
        let backend = Backend::in_mode(Mode::LimitSize(10_000));
        let sieve = sending_to(&backend, protocol, json!({}));
        let children = (1..=8).flat_map(|trace| (2..=6).map(move |id| span(trace, id).under(1).padded(3000)));
        sieve.send(roots(1..=8).chain(children).chain([span(1, 7).under(1).padded(20_000)]));
        sieve.wait_for_figure("/exporters/0/sent_spans", 48);
        assert_eq!(sieve.figure("/exporters/0/lost_by_reason/too_large"), 1.0);
        assert_eq!(backend.numbers(), Vec::from_iter((1..=8).flat_map(|trace| (1..=6).map(move |id| (trace, id)))));
        let order = Vec::from_iter(backend.spans().iter().map(Span::numbers));
        (1..=8).for_each(|trace| assert_eq!(order.iter().rfind(|it| it.0 == trace), Some(&(trace, 1))));
    }
}

#[test]
fn one_failing_exporter_does_not_hold_up_the_others() {
    let mut rig = Rig::start(json!({"exporters": {"otlp_http/audit": {"retry_on_failure": {"hold_refused": "0s"}}}}));
    rig.evaluator.set(Mode::Down);
    rig.audit.set(Mode::Refuse);
    for round in 1..=3 {
        rig.send(roots(round..=round));
        rig.store.wait_for_spans(round as usize);
    }
    rig.wait_for_figure("/spans/lost", 3);
    rig.evaluator.set(Mode::Accept);
    rig.stop();
    assert_eq!([rig.evaluator.numbers(), rig.store.numbers()], [[(1, 1), (2, 1), (3, 1)]; 2]);
}

#[test]
fn with_when_full_throttle_a_dead_evaluator_does_not_stop_the_store() {
    const RECORDS: u64 = 150;
    let exporters = json!({
        "otlp_grpc/evaluator": {"when_full": "throttle", "compression": "none"},
        "otlp_http/store": {"compression": "none"},
    });
    let mut rig = Rig::start(json!({"memory_limit_mib": 16, "records": {"settle": "0s"}, "exporters": exporters}));
    rig.evaluator.set(Mode::Down);
    for trace in 1..=RECORDS {
        wait_for("room", || rig.http().export(&request([span(trace, 1).padded(64 << 10)])).is_ok());
    }
    rig.wait_for_decisions(RECORDS);
    let chosen = rig.figure("/decisions/evaluated");
    assert!(chosen > 0.0 && rig.figure("/decisions/throttled") == RECORDS as f64 - chosen);
    assert_contains(rig.explain(&trace_hex(RECORDS))["explanation"].as_str().unwrap(), "had a backlog");
    assert_contains(&rig.status()["problems"].to_string(), "exporter_behind");

    rig.evaluator.set(Mode::Accept);
    rig.wait_for_figure("/exporters/0/sent_spans", chosen);
    rig.send(roots(1000..=1000));
    rig.stop();
    assert_eq!((rig.store.spans().len(), rig.evaluator.spans().len()), (RECORDS as usize + 1, chosen as usize + 1));
    let decision = &rig.audit.decisions()[&trace_hex(RECORDS)];
    assert_eq!([decision.get(REASON), decision.get("evalsieve.detail")], ["throttled", "exporter_backlog"]);
}

#[test]
fn sigterm_decides_what_is_open_and_waits_for_a_failing_backend() {
    let mut rig = Rig::start(holding(json!({})));
    rig.evaluator.set(Mode::Fail);
    rig.send([span(1, 1), span(2, 2).under(1)]);
    rig.admin().get("/readyz").ok();
    rig.signal("TERM");
    wait_for("an attempt", || rig.evaluator.turned_away() > 0);
    assert_eq!([rig.admin().get("/readyz").status, rig.admin().get("/healthz").status], [503, 200]);
    rig.evaluator.set(Mode::Accept);
    assert_eq!(rig.wait_for_exit().code(), Some(0));
    assert_eq!(rig.evaluator.numbers(), [(1, 1), (2, 2)]);
    assert!(rig.evaluator.spans().iter().all(|span| span.get(CLOSED_BY) == "shutdown"));
}

#[test]
fn every_span_acknowledged_during_a_stop_is_delivered() {
    let mut rig = Rig::start(json!({}));
    let (http, grpc) = (rig.http(), rig.grpc());
    let acknowledged = std::thread::scope(|scope| {
        let senders = [
            scope.spawn(|| {
                Vec::from_iter((1..).step_by(2).take_while(|&it| http.export(&request(roots(it..=it))).is_ok()))
            }),
            scope.spawn(|| {
                Vec::from_iter((2..).step_by(2).take_while(|&it| grpc.export_grpc(&request(roots(it..=it))).is_ok()))
            }),
        ];
        rig.wait_for_decisions(20);
        rig.stop();
        senders.map(|sender| sender.join().unwrap()).concat()
    });
    let delivered = rig.evaluator.numbers();
    assert!(acknowledged.iter().all(|&trace| delivered.contains(&(trace, 1))));
}

#[test]
fn a_stop_that_runs_out_of_time_says_what_was_lost() {
    let backend = Backend::in_mode(Mode::Down);
    let folder = Folder::new(json!({"exporters": {"otlp_http": backend.exporter(json!({}))}}));
    let mut sieve = Sieve::start_in(folder, &["--drain-timeout", "200ms"]);
    sieve.send(roots(1..=3));
    sieve.stop();
    assert_contains(&sieve.log(), "spans are lost");
    assert_contains(&sieve.log(), "spans=3");
}
