//! What is still there after a kill or a stop.

use super::*;

fn reason(sieve: &Sieve, record_id: &str) -> Value {
    sieve.decide("shop", record_id)["eval_decision_reason"].clone()
}

#[test]
fn open_records_spend_reservations_and_the_throttle_survive_a_kill() {
    avoid_midnight();
    let judge = Backend::start();
    let sampling = json!({"cost_budget": 10, "cost_estimate": 1, "throttle": 3});
    let mut sieve = Sieve::start(stored(&judge, json!({"sampling": sampling})));
    sieve.send([span(1, 2).under(1).llm()]);
    assert_eq!([reason(&sieve, "a"), reason(&sieve, "b")], ["evaluated"; 2]);
    sieve.report_cost(json!({"usd": 5, "record_id": "a", "id": "once"}));

    sieve.restart();
    sieve.report_cost(json!({"usd": 5, "record_id": "a", "id": "once"}));
    let figures = ["/records/open", "/budget/spent_usd", "/budget/reserved_usd"].map(|pointer| sieve.figure(pointer));
    assert_eq!(figures, [1.0, 5.0, 1.0]);
    sieve.send([span(1, 1)]);
    judge.wait_for_spans(2);
    assert_eq!(judge.numbers(), [(1, 1), (1, 2)]);
    assert_eq!([reason(&sieve, "b"), reason(&sieve, "c")], ["evaluated", "throttled"]);
}

#[test]
fn a_stop_keeps_open_records_open_and_sends_nothing_twice() {
    let judge = Backend::start();
    let mut sieve = Sieve::start(stored(&judge, json!({})));
    sieve.send([span(1, 1), span(2, 2).under(1)]);
    wait_for("the first record", || sieve.figure("/exporters/0/sent_spans") == 1.0);
    sieve.stop();
    assert_eq!(judge.numbers(), [(1, 1)]);

    sieve.restart();
    sieve.send([span(1, 1), span(1, 2).under(1), span(2, 1)]);
    sieve.wait_until_delivered();
    assert_eq!(judge.numbers(), [(1, 1), (1, 2), (2, 1), (2, 2)], "a late span follows, and a repeated root does not");
    assert_eq!(sieve.decided(), 1);
}

#[test]
fn forwarded_headers_leave_with_their_spans_after_a_kill() {
    let judge = Backend::in_mode(Mode::Down);
    let forwarding = json!({
        "receivers": {"otlp": {"forward_headers": ["authorization"]}},
        "exporters": {"otlp_http": {"forward_headers": true}},
    });
    let mut sieve = Sieve::start(stored(&judge, forwarding));
    for team in [1, 2] {
        sieve.http().bearer(&format!("team-{team}")).export(&request([span(team, 1)])).ok();
    }
    sieve.restart();
    judge.set(Mode::Accept);
    judge.wait_for_spans(2);
    for received in judge.received() {
        for span in spans_of(&received.traces()) {
            assert_eq!(received.headers["authorization"], format!("Bearer team-{}", span.numbers().0));
        }
    }
}

#[test]
fn the_spans_of_a_removed_exporter_are_kept_until_it_returns() {
    let (judge, other) = (Backend::in_mode(Mode::Down), Backend::start());
    let mut sieve = Sieve::start(stored(&judge, json!({})));
    sieve.send([span(1, 1), span(1, 2).under(1)]);
    sieve.wait_for_figure("/exporters/0/queued_spans", 2);
    sieve.stop();

    sieve.configure(
        json!({"storage": {"directory": "data"}, "exporters": {"otlp_http/other": other.exporter(json!({}))}}),
    );
    sieve.restart();
    sieve.wait_for_log("2 spans for an exporter that is no longer configured");
    assert_eq!(sieve.figure("/exporters/1/queued_spans"), 2.0);
    sieve.stop();

    judge.set(Mode::Accept);
    sieve.configure(stored(&judge, json!({})));
    sieve.restart();
    judge.wait_for_spans(2);
    assert_eq!((judge.numbers(), other.numbers()), (vec![(1, 1), (1, 2)], vec![]));
}
