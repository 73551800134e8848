//! Requests and spans of the sizes that LLM traffic has.

use super::{PROTOCOLS, sending_to};
use crate::support::*;

#[test]
fn the_python_sdks_full_batch_of_long_prompts_is_taken() {
    let sieve = Sieve::start(json!({"sampling": {"sample_rate": 0}}));
    let batch = request((1..=512).map(|trace| span(trace, 1).padded(45_000)));
    sieve.http().export(&batch).ok();
    sieve.grpc().export_grpc(&batch).ok();
}

#[test]
fn a_span_with_an_image_reaches_an_http_backend_that_takes_it() {
    let backend = Backend::start();
    let sieve = sending_to(&backend, "otlp_http", json!({"compression": "zstd"}));
    sieve.send([span(1, 2).under(1).padded(5_000_000), span(1, 1), span(2, 1)]);
    sieve.wait_for_figure("/exporters/0/sent_spans", 3);
    assert_eq!(backend.numbers(), [(1, 1), (1, 2), (2, 1)]);
}

#[test]
fn a_chosen_record_with_a_span_over_the_limit_is_neither_sent_nor_charged() {
    avoid_midnight();
    for (protocol, records) in PROTOCOLS.into_iter().flat_map(|it| [(it, "chosen"), (it, "all")]) {
        let backend = Backend::start();
        let sieve = sending_to(&backend, protocol, json!({"max_request_size": 10_000, "records": records}));
        sieve.send([span(1, 2).under(1), span(1, 3).under(1).padded(20_000), span(1, 1), span(2, 1)]);
        sieve.wait_for_decisions(2);
        sieve.wait_until_delivered();
        let (sent, lost, reserved): (&[_], _, _) =
            if records == "chosen" { (&[(2, 1)], 3.0, 1.0) } else { (&[(1, 1), (1, 2), (2, 1)], 1.0, 2.0) };
        assert_eq!(backend.numbers(), sent);
        let figures = ["/exporters/0/lost_by_reason/too_large", "/budget/reserved_usd"].map(|it| sieve.figure(it));
        assert_eq!(figures, [lost, reserved]);
    }
}

#[test]
fn a_record_stays_charged_once_a_part_of_it_is_taken() {
    avoid_midnight();
    for (large, sent, reserved) in [(1, &[(1, 2)][..], 1.0), (2, &[], 0.0)] {
        let backend = Backend::in_mode(Mode::LimitSize(10_000));
        let sieve = sending_to(&backend, "otlp_http", json!({}));
        let size = |id| if id == large { 20_000 } else { 10 };
        sieve.send([span(1, 2).under(1).padded(size(2)), span(1, 1).padded(size(1))]);
        sieve.wait_for_figure("/exporters/0/lost_by_reason/too_large", 2 - sent.len() as u32);
        assert_eq!((&backend.numbers()[..], sieve.figure("/budget/reserved_usd")), (sent, reserved));
    }
}

#[test]
fn a_record_in_parts_goes_on_where_a_failure_stopped_it() {
    let (backend, mut requests) = (Backend::start(), 0);
    backend.script(move |request| {
        requests += 1;
        if requests % 3 == 0 { Mode::Fail } else { Mode::Accept }.answer(request)
    });
    let sieve = sending_to(&backend, "otlp_grpc", json!({"max_request_size": 10_000}));
    sieve.send((2..=8).map(|id| span(1, id).under(1).padded(6000)).chain([span(1, 1).padded(6000)]));
    sieve.wait_for_figure("/exporters/0/sent_spans", 8);
    assert_eq!(Vec::from_iter(backend.spans().iter().map(|span| span.numbers().1)), [2, 3, 4, 5, 6, 7, 8, 1]);
}
