//! The history of scores is the same at every replica, whatever is replaced.

use super::valkey::Valkey;
use super::wait_for_ledger;
use crate::scores::{post, rows};
use crate::support::*;

fn join(valkey: &Valkey) -> Sieve {
    let replica = Sieve::start(json!({"ledger": {"url": valkey.url()}}));
    wait_for_ledger(&replica, true);
    replica
}

fn choose(replica: &Sieve, traces: std::ops::Range<u64>) {
    let decided = replica.decided() + (traces.end - traces.start);
    replica.send(traces.map(|trace| span(trace, 1).with("service.version", "v1")));
    replica.wait_for_decisions(decided);
}

#[track_caller]
fn wait_for_history(replica: &Sieve, count: u64, mean: f64) {
    wait_for("the history", || {
        rows(replica, "by=version", &["version", "count", "mean"]) == json!([["v1", count, mean]])
    });
}

#[test]
#[ignore = "needs valkey-server"]
fn history_outlasts_a_wiped_ledger_and_every_replica() {
    let mut valkey = Valkey::start();
    let [mut a, mut b] = [(); 2].map(|()| join(&valkey));
    choose(&a, 1..5);
    // It is pending if word of the decision has yet to come.
    assert!(["counted", "pending"].map(Value::from).contains(&post(&b, &trace_hex(1), "tone", 1)));
    assert_eq!(post(&a, &trace_hex(2), "tone", 0), "counted");
    [&a, &b].into_iter().for_each(|replica| wait_for_history(replica, 2, 0.5));

    a.kill();
    valkey.stop();
    wait_for_ledger(&b, false);
    assert_eq!(post(&b, &trace_hex(3), "tone", 0.5), "counted");
    valkey.start_again();
    let mut c = join(&valkey);
    wait_for_history(&c, 3, 0.5);
    b.kill();
    // No replica that is left saw these records, and their spans' notes went with the ledger.
    assert_eq!([1, 4].map(|trace| post(&c, &trace_hex(trace), "tone", 1)), ["repeated", "counted"]);
    c.stop();
    wait_for_history(&join(&valkey), 4, 0.625);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_cost_for_a_record_older_than_the_replica_is_in_the_budget_once() {
    avoid_midnight();
    let valkey = Valkey::start();
    let old = join(&valkey);
    choose(&old, 1..2);
    post(&old, &trace_hex(1), "tone", 1);
    wait_for("word of the record", || valkey.run::<u64>(&["XLEN", "evalsieve:v1:scores"]) > 0);
    // As a minute would.
    ["stream", "notes"].iter().for_each(|key| valkey.run::<()>(&["DEL", &format!("evalsieve:v1:{key}")]));
    let new = join(&valkey);
    wait_for_history(&new, 1, 1.0);
    new.report_cost(json!({"usd": 2, "record_id": trace_hex(1)}));
    new.wait_for_figure("/budget/cost_reports/counted", 1);
    new.wait_for_figure("/budget/spent_usd", 2);
    assert_eq!((new.figure("/budget/unbudgeted_usd"), new.status()["problems"].clone()), (0.0, json!([])));
}

#[test]
#[ignore = "needs valkey-server"]
fn the_ledgers_copy_is_restated_rather_than_left_to_grow() {
    let valkey = Valkey::start();
    let (a, metrics) = (join(&valkey), 40);
    choose(&a, 1..501);
    for metric in 0..metrics {
        let name = format!("metric-{metric}");
        let score = |trace| span(trace, 2 + metric).under(1).with("gen_ai.evaluation.name", &*name);
        a.send((1..501).map(|trace| score(trace).with("gen_ai.evaluation.score.value", 1)));
    }
    let is_restated = || {
        let items: Vec<(String, [Vec<u8>; 2])> = valkey.run(&["XRANGE", "evalsieve:v1:scores", "-", "+"]);
        items.iter().any(|(_, [field, _])| field == b"restated")
    };
    wait_for("a restatement", is_restated);
    let b = join(&valkey);
    wait_for("every score, once", || rows(&b, "", &["count"]) == json!(vec![[500]; metrics as usize]));
}
