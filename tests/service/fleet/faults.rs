//! A replica or the ledger goes away in the middle of a run.

use super::*;

fn thirty_records() -> Value {
    json!({"sampling": {"cost_budget": 30, "cost_estimate": 1}})
}

#[test]
#[ignore = "needs valkey-server"]
fn a_killed_replica_carries_on_from_its_storage() {
    let mut fleet = Fleet::start(merged(thirty_records(), json!({"storage": {"directory": "data"}})));
    fleet.run(1..11);
    fleet.begin(11..21);
    fleet.replicas[0].restart();
    fleet.finish(11..21);
    fleet.replicas[1].restart();
    fleet.wait_until_delivered();

    fleet.begin(21..81);
    let decided = fleet.replicas[2].decided();
    fleet.finish(21..81);
    fleet.replicas[2].wait_for_decisions(decided + 1);
    fleet.replicas[2].restart();
    fleet.wait_until_delivered();
    fleet.wait_for_figure("/budget/reserved_usd", 30.0);
    assert_eq!(tally(&fleet.outcome(true)), [("evaluated", 30), ("over_budget", 50)]);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_stopped_replica_loses_nothing_and_its_spend_stays() {
    let mut fleet = Fleet::start(thirty_records());
    fleet.begin(1..21);
    fleet.finish(1..21);
    fleet.replicas.remove(0).stop();
    // These have no root yet when the next replica stops.
    fleet.begin(21..41);
    fleet.replicas.remove(0).stop();
    fleet.finish(21..41);
    fleet.wait_for_figure("/budget/reserved_usd", 30.0);
    assert_eq!(tally(&fleet.outcome(false)), [("evaluated", 30), ("over_budget", 10)]);
}

fn outage(leave: impl Fn(&mut Valkey), come_back: impl Fn(&mut Valkey)) {
    let mut fleet = Fleet::start(merged(thirty_records(), json!({"ledger": {"patience": "6s"}})));
    fleet.run(1..21);
    leave(&mut fleet.valkey);
    // Whole traces: with no word from the others, a replica cannot tell a context span from a record.
    fleet.scatter(whole((21..41).step_by(2)).map(|(trace, id)| record_span(trace, id)));
    fleet.store.wait_for_spans(fleet.sent.len());
    assert_eq!(fleet.replicas[0].decide("shop", "asked")["eval_decision_reason"], "throttled");
    fleet.replicas.iter().for_each(|replica| wait_for_ledger(replica, false));

    come_back(&mut fleet.valkey);
    fleet.replicas.iter().for_each(|replica| wait_for_ledger(replica, true));
    fleet.run(41..61);
    assert_eq!(tally(&fleet.outcome(false)), [("evaluated", 30), ("ledger_unavailable", 10), ("over_budget", 10)]);
}

#[test]
#[ignore = "needs valkey-server"]
fn valkey_is_stopped_and_comes_back_empty() {
    outage(Valkey::stop, Valkey::start_again);
}

#[test]
#[ignore = "needs valkey-server"]
fn valkey_is_paused() {
    outage(|valkey| valkey.signal("STOP"), |valkey| valkey.signal("CONT"));
}

#[test]
#[ignore = "needs valkey-server"]
fn valkey_is_emptied_while_records_are_being_decided() {
    let mut fleet = Fleet::start(thirty_records());
    fleet.run(1..11);
    fleet.begin(11..61);
    fleet.finish(11..26);
    fleet.valkey.run::<()>(&["FLUSHALL"]);
    wait_for("more decisions", || fleet.judge.decisions().len() > 10);
    fleet.finish(26..61);
    fleet.valkey.run::<()>(&["FLUSHALL"]);
    assert_eq!(tally(&fleet.outcome(false)), [("evaluated", 30), ("over_budget", 30)]);
}

#[test]
#[ignore = "needs valkey-server"]
fn an_outage_shorter_than_patience_costs_nothing() {
    let mut fleet = Fleet::start(thirty_records());
    fleet.valkey.stop();
    fleet.replicas.iter().for_each(|replica| wait_for_ledger(replica, false));
    fleet.replicas[0].restart();
    fleet.scatter(whole(1..41).map(|(trace, id)| record_span(trace, id)));
    fleet.valkey.start_again();
    assert_eq!(tally(&fleet.outcome(false)), [("evaluated", 30), ("over_budget", 10)]);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_cost_that_could_not_be_shared_yet_survives_a_kill_and_a_stop() {
    let mut fleet = Fleet::start(merged(thirty_records(), json!({"storage": {"directory": "data"}})));
    fleet.replicas[0].decide("shop", "judged");
    wait_for("word of the decision", || fleet.replicas[1].explain("judged")["state"] == "decided");
    fleet.valkey.stop();
    fleet.replicas[1].report_cost(json!({"usd": 5, "record_id": "judged"}));
    fleet.replicas[1].report_cost(json!({"usd": 7, "record_id": "unknown"}));
    fleet.replicas[1].restart();
    fleet.replicas[1].stop();
    fleet.replicas[1].restart();
    fleet.valkey.start_again();
    fleet.wait_for_figure("/budget/spent_usd", 5.0);
    fleet.wait_for_figure("/budget/unbudgeted_usd", 7.0);
}
