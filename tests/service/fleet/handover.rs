//! A replica that stops gives its undecided spans to the others.

use super::*;
use crate::traffic::{errors_only, prompt_of, turn_call, turn_root};

const TOKEN: &str = "of-the-fleet";

fn stored(config: Value) -> Value {
    merged(config, json!({"storage": {"directory": "data"}}))
}

impl Fleet {
    /// Restarts one replica with the other as its `ledger.handover`.
    fn hand_over(&mut self, from: usize, to: usize) {
        let address = format!("http://{}", self.replicas[to].http().address);
        self.replicas[from].configure(merged(self.config.clone(), json!({"ledger": {"handover": address}})));
        self.replicas[from].restart();
        wait_for_ledger(&self.replicas[from], true);
    }

    fn judged(&self) -> Vec<(u64, u64)> {
        let spans = self.judge.spans().into_iter().filter(|span| !span.is_decision());
        Vec::from_iter(BTreeSet::from_iter(spans.map(|span| span.numbers())))
    }

    fn stop_first(&mut self) -> String {
        let mut replica = self.replicas.remove(0);
        replica.stop();
        replica.log()
    }
}

/// Every fourth run fails only after two of the three replicas have gone for good.
fn scale_down(config: Value) {
    let mut fleet = Fleet::start(config);
    fleet.hand_over(1, 2);
    fleet.hand_over(0, 1);
    fleet.begin(1..41);
    assert_contains(&fleet.stop_first(), "undecided spans are handed over");
    fleet.scatter((1..41).map(|trace| record_span(trace, 3)));
    fleet.scatter((2..41).step_by(2).map(|trace| record_span(trace, 1)));
    assert!(!fleet.stop_first().contains("WARN"));

    let fails = |trace: u64| trace % 4 < 2;
    let second = |trace| if fails(trace) { record_span(trace, 2).failed() } else { record_span(trace, 2) };
    fleet.scatter((1..41).map(second).chain((1..41).step_by(2).map(|trace| record_span(trace, 1))));
    for (trace, why) in fleet.outcome(false) {
        assert_eq!(why == "evaluated", fails(trace), "trace {trace}: {why}");
    }
    assert!(fleet.judge.decisions().values().all(|span| span.get(CLOSED_BY) == "root"));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_run_that_outlasts_its_replicas_is_decided_whole() {
    scale_down(json!({"sampling": errors_only()}));
}

#[test]
#[ignore = "needs valkey-server"]
fn spans_on_the_disk_of_a_replica_that_never_returns_are_not_stranded() {
    scale_down(stored(json!({"sampling": errors_only()})));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_replica_that_comes_back_does_not_send_again_what_it_handed_over() {
    let mut fleet = Fleet::start(stored(json!({})));
    fleet.hand_over(0, 1);
    fleet.begin(1..21);
    fleet.replicas[0].stop();
    fleet.replicas[0].restart();
    fleet.finish(1..21);
    assert_eq!(tally(&fleet.outcome(false)), [("evaluated", 20)]);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_handover_presents_the_token_and_keeps_each_tenants_headers() {
    let receivers = json!({"receivers": {"otlp": {"bearer_tokens": [TOKEN], "forward_headers": ["x-tenant"]}}});
    let judge = json!({"exporters": {"otlp_http/judge": {"forward_headers": true}}});
    let mut fleet = Fleet::start(merged(receivers, judge));
    fleet.hand_over(0, 1);
    let send = |replica: &Sieve, tenant, span| {
        replica.http().bearer(TOKEN).header("x-tenant", tenant).export(&request([span])).ok();
    };
    let tenants = [(1, "north"), (3, "south")];
    tenants.iter().for_each(|(trace, tenant)| send(&fleet.replicas[0], tenant, span(*trace, 2).under(1)));
    assert!(!fleet.stop_first().contains(TOKEN));
    tenants.iter().for_each(|(trace, tenant)| send(&fleet.replicas[0], tenant, span(*trace, 1)));

    fleet.judge.wait_for_spans(6);
    for received in fleet.judge.received() {
        for (trace, _) in spans_of(&received.traces()).map(Span::numbers) {
            assert_eq!(received.headers["x-tenant"], if trace == 1 { "north" } else { "south" });
        }
    }
    assert_eq!(fleet.judged(), [(1, 1), (1, 2), (3, 1), (3, 2)]);
}

#[test]
#[ignore = "needs valkey-server"]
fn with_no_one_to_take_them_spans_are_decided_or_stay_in_storage_and_the_log_says_so() {
    let mut fleet = Fleet::start(json!({}));
    fleet.hand_over(0, 1);
    fleet.replicas.remove(1).stop();
    fleet.replicas[0].send([span(1, 2).under(1)]);
    assert_contains(&fleet.stop_first(), "ledger.handover took 0 of 1 undecided spans");
    assert_eq!(fleet.judged(), [(1, 2)]);

    let mut fleet = Fleet::start(stored(json!({})));
    fleet.replicas[0].send([span(1, 2).under(1)]);
    assert_contains(&fleet.stop_first(), "undecided spans stay in storage");
}

#[test]
#[ignore = "needs valkey-server"]
fn prompts_in_log_events_are_handed_over_too_and_no_exporter_gets_one_twice() {
    let with_logs = json!({"signals": ["traces", "logs"]});
    let exporters = json!({"otlp_http/judge": with_logs, "otlp_grpc/store": with_logs});
    let mut fleet = Fleet::start(json!({"records": {"remote_settle": "50ms"}, "exporters": exporters}));
    fleet.hand_over(0, 1);
    fleet.replicas[0].http().post_json("/v1/logs", prompt_of(&turn_call(1))).ok();
    fleet.replicas[0].send([turn_call(1)]);
    fleet.stop_first();
    fleet.replicas[1].send([turn_root(1)]);

    fleet.judge.wait_for_spans(3);
    fleet.wait_until_delivered();
    fleet.replicas.iter_mut().for_each(Sieve::stop);
    for backend in [&fleet.judge, &fleet.store] {
        assert_eq!(backend.received().iter().filter(|request| request.holds("prompt-11.")).count(), 1);
    }
    assert_eq!(fleet.store.numbers(), [(1, 10), (1, 11)]);
}
