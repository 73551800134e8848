//! Replicas that all have the same source.

use super::valkey::Valkey;
use super::wait_for_ledger;
use crate::sources::mlflow::{Mlflow, assessment};
use crate::sources::{source, wait_for_means, wait_for_more_readings};
use crate::support::*;

#[test]
#[ignore = "needs valkey-server"]
fn each_score_and_cost_counts_once_also_when_the_replica_that_chose_is_away() {
    avoid_midnight();
    let (valkey, mlflow) = (Valkey::start(), Mlflow::start());
    let join = || {
        let replica = Sieve::start(json!({
            "ledger": {"url": valkey.url()},
            "storage": {"directory": "state"},
            "sources": {"mlflow": merged(source(&mlflow.backend), json!({"interval": "100ms"}))},
            "sampling": {"cost_budget": 100, "cost_estimate": 0.01},
        }));
        wait_for_ledger(&replica, true);
        replica
    };
    let (mut a, b) = (join(), join());
    a.send((1..=4).map(|trace| span(trace, 1)));
    b.send((5..=8).map(|trace| span(trace, 1)));
    [&a, &b].into_iter().for_each(|replica| replica.wait_for_decisions(4));
    [1, 2, 5, 6].into_iter().for_each(|trace| mlflow.add(trace, assessment("tone", "yes")));
    mlflow.add(7, merged(assessment("tone", 0), json!({"feedback": {"error": {"error_code": "TIMEOUT"}}})));
    for replica in [&a, &b] {
        wait_for_means(replica, json!([["tone", 4, 1.0]]));
        replica.wait_for_figure("/budget/spent_usd", 1.25);
    }
    assert_eq!([&a, &b].map(|replica| replica.figure("/score_reports/failed")), [0.0, 1.0]);

    a.kill();
    mlflow.add(3, assessment("tone", "no"));
    wait_for_means(&b, json!([["tone", 5, 0.8]]));
    a.restart();
    let c = join();
    for replica in [&a, &b, &c] {
        wait_for_more_readings(replica);
        wait_for_means(replica, json!([["tone", 5, 0.8]]));
        replica.wait_for_figure("/budget/spent_usd", 1.5);
        assert_eq!(replica.figure("/budget/unbudgeted_usd"), 0.0);
    }
}
