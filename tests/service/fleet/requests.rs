//! Turns of one trace, their prompts and their updates, when each part goes to another replica.

use super::*;
use crate::traffic::{errors_only, prompt_of, prompts_at, total_weight, turn_call, turn_id, turn_root};

fn start(records: Value) -> Fleet {
    let exporters = json!({"otlp_http/judge": {"signals": ["traces", "logs"]}});
    let sampling = merged(errors_only(), json!({"cost_estimate": 1, "cost_budget": 3}));
    Fleet::start(json!({"records": records, "sampling": sampling, "exporters": exporters}))
}

fn own_spans(backend: &Backend) -> Vec<u64> {
    Vec::from_iter(backend.numbers().into_iter().map(|(_, span)| span).filter(|span| *span < 100))
}

impl Fleet {
    fn wait_for_state(&self, record: &str, state: &str) {
        for replica in &self.replicas {
            wait_for(&format!("{record} to be {state}"), || replica.explain(record)["state"] == state);
        }
    }

    /// Its prompt and its call, which has failed in every turn but the third, go to two replicas.
    fn begin_turn(&self, turn: u64) {
        let (call, at) = (turn_call(turn), |place: u64| &self.replicas[((turn + place) % 3) as usize]);
        at(1).http().post_json("/v1/logs", prompt_of(&call)).ok();
        at(2).send([if turn == 3 { call } else { call.failed() }]);
    }

    fn end_turn(&self, turn: u64) {
        self.replicas[(turn % 3) as usize].send([turn_root(turn)]);
    }

    #[track_caller]
    fn check_six_turns(&mut self) {
        self.wait_until_delivered();
        self.replicas.iter_mut().for_each(Sieve::stop);
        let decisions = self.judge.decisions();
        let reasons = Value::from_iter((1..=6).map(|turn| decisions[&turn_id(turn)].get(REASON)));
        assert_eq!(
            reasons,
            json!(["evaluated", "evaluated", "not_sampled", "evaluated", "over_budget", "over_budget"])
        );
        assert_eq!((own_spans(&self.judge), prompts_at(&self.judge)), (vec![10, 11, 20, 21, 40, 41], vec![11, 21, 41]));
        assert_eq!(
            (own_spans(&self.store).len(), total_weight(&self.store), total_weight(&self.judge)),
            (12, 3.0, 3.0)
        );
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn each_turn_is_reserved_for_and_only_the_chosen_reach_the_judge() {
    let mut fleet = start(json!({"remote_settle": "3s"}));
    for turn in 1..=6 {
        fleet.begin_turn(turn);
        fleet.end_turn(turn);
        fleet.wait_for_state(&turn_id(turn), "decided");
    }
    fleet.check_six_turns();
}

#[test]
#[ignore = "needs valkey-server"]
fn a_turn_that_begins_before_the_last_is_decided_does_not_leave_with_it() {
    let mut fleet = start(json!({"remote_settle": "3s"}));
    fleet.begin_turn(1);
    for turn in 1..=6 {
        fleet.end_turn(turn);
        // So that the next turn's failure is not among the facts that this one is decided on.
        if turn == 3 {
            fleet.wait_for_state(&turn_id(turn), "decided");
        }
        if turn < 6 {
            fleet.begin_turn(turn + 1);
        }
        fleet.wait_for_state(&turn_id(turn), "decided");
    }
    fleet.check_six_turns();
}

#[test]
#[ignore = "needs valkey-server"]
fn roots_that_come_together_at_several_replicas_are_each_reserved_for() {
    let mut fleet = start(json!({"remote_settle": "300ms"}));
    (1..=6).for_each(|turn| fleet.replicas[turn as usize % 3].send([turn_call(turn).failed(), turn_root(turn)]));
    wait_for("six decisions", || fleet.judge.decisions().len() == 6);
    fleet.wait_until_delivered();
    fleet.replicas.iter_mut().for_each(Sieve::stop);
    let judged = own_spans(&fleet.judge);
    assert!(judged.len() == 6 && judged.chunks(2).all(|turn| turn[0] + 1 == turn[1]), "{judged:?}");
    assert_eq!((own_spans(&fleet.store).len(), total_weight(&fleet.store)), (12, 3.0));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_root_waits_for_a_model_call_that_goes_to_another_replica() {
    let mut fleet = start(json!({"match": {"llm": true}, "settle": "100ms", "llm_wait": "1h"}));
    fleet.replicas[0].send([span(1, 1)]);
    fleet.store.wait_for_spans(1);
    fleet.replicas[1].send([span(1, 2).under(1).during(2000, 9000).llm().failed()]);
    fleet.wait_for_state(&trace_hex(1), "decided");
    fleet.wait_until_delivered();
    fleet.replicas.iter_mut().for_each(Sieve::stop);
    assert_eq!([own_spans(&fleet.judge), own_spans(&fleet.store)], [[1, 2]; 2]);
    assert_eq!([total_weight(&fleet.judge), total_weight(&fleet.store)], [1.0; 2]);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_root_that_is_updated_at_another_replica_is_judged_once_and_stored_twice() {
    let mut fleet = start(json!({"settle": "2s"}));
    fleet.replicas[0].send([span(1, 1).during(0, 500).failed()]);
    fleet.replicas[1].send([span(1, 1).failed().with("answer", "final")]);
    fleet.wait_for_state(&trace_hex(1), "decided");
    fleet.wait_until_delivered();
    fleet.replicas.iter_mut().for_each(Sieve::stop);
    let judged = fleet.judge.spans().into_iter().filter(|span| !span.is_decision());
    assert_eq!(Vec::from_iter(judged.map(|span| span.get("answer"))), ["final"]);
    assert_eq!((own_spans(&fleet.store), total_weight(&fleet.store)), (vec![1, 1], 1.0));
}
