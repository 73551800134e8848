//! When a record closes, and why.

use super::rig::{DECISIONS, JUDGE, Rig, drawing, span};
use crate::config::MIB;
use crate::engine::NotTaken;
use crate::time::{HOUR, MINUTE, SECOND};

#[test]
fn a_root_closes_its_record_once_no_new_span_has_come_for_settle() {
    let mut rig = Rig::new("");
    rig.send([span(1, 1, 0), span(1, 2, 1)]);
    rig.at(4 * SECOND).send([span(1, 3, 1)]);
    // A repeat is not a new span.
    rig.at(8 * SECOND).send([span(1, 3, 1)]);
    let decision = rig.decision_at(9 * SECOND);
    assert_eq!((decision.get("closed_by"), decision.parent()), ("root".into(), 1));
    assert_eq!(rig.delivered_ids(JUDGE), [2, 3, 1]);
}

#[test]
fn a_request_is_taken_in_whole_before_anything_closes() {
    let mut rig = Rig::new("records: {settle: 0s}");
    rig.send([span(1, 1, 0), span(2, 9, 8), span(1, 2, 1)]);
    assert_eq!(rig.at(0).delivered_ids(JUDGE), [2, 1]);
}

#[test]
fn one_tree_under_a_remote_parent_closes_after_remote_settle() {
    let mut rig = Rig::new("");
    rig.send([span(1, 3, 2)]);
    rig.at(SECOND).send([span(1, 2, 1).under_remote_parent()]);
    assert_eq!(rig.decision_at(31 * SECOND).get("closed_by"), "remote_root");
    let stamps = Vec::from_iter(rig.deliver(JUDGE).iter().map(|span| (span.id(), span.get("sampled") == true)));
    assert_eq!(stamps, [(3, false), (2, true)]);
}

#[test]
fn several_trees_wait_for_idle_and_the_longest_stands_in_for_the_root() {
    let (short, long) = (span(1, 2, 1).during(0, 5), span(1, 3, 7).during(0, 9));
    let siblings = [short.clone(), span(1, 3, 1).during(0, 9)];
    for tops in [siblings, [short.under_remote_parent(), long.under_remote_parent()]] {
        let mut rig = Rig::new("");
        rig.send(tops.into_iter().chain([span(1, 4, 2).during(0, 99)]));
        let decision = rig.decision_at(5 * MINUTE);
        assert_eq!((decision.get("closed_by"), decision.parent()), ("idle".into(), 3));
    }
}

#[test]
fn a_long_agent_gets_one_decision_on_the_whole_record() {
    let mut rig = Rig::new("");
    for (id, minute) in [(2, 0), (3, 2), (4, 4), (1, 5)] {
        rig.at(minute * MINUTE).send([span(1, id, u64::from(id != 1))]);
    }
    assert_eq!(rig.decision_at(5 * MINUTE + 5 * SECOND).get("closed_by"), "root");
    assert_eq!(rig.delivered_ids(JUDGE), [2, 3, 4, 1]);
}

#[test]
fn a_record_that_never_rests_closes_at_max_age() {
    let mut rig = Rig::new("");
    for minute in (0..60).step_by(4) {
        rig.at(minute * MINUTE).send([span(1, 2 + minute, 1)]);
    }
    assert_eq!(rig.decision_at(HOUR).get("closed_by"), "max_age");
    assert_eq!(rig.deliver(JUDGE).len(), 15);
}

#[test]
fn a_giant_closes_at_max_size_and_the_rest_follows() {
    let mut rig = Rig::new("records: {max_size_mib: 1}");
    rig.send([span(1, 2, 1).weighing(MIB - 200), span(2, 9, 8)]);
    assert!(rig.at(1).deliver(DECISIONS).is_empty());
    rig.send([span(1, 3, 1).weighing(200)]);
    assert_eq!(rig.at(1).only_decision().get("closed_by"), "max_size");
    rig.send([span(1, 4, 1)]);
    assert_eq!((rig.deliver(JUDGE).len(), rig.engine.open_records()), (3, 1));
}

#[test]
fn short_of_memory_the_oldest_records_of_the_app_that_holds_most_close() {
    let mut rig = Rig::new("memory_limit_mib: 64");
    rig.send([span(1000, 2, 1).from("quiet").weighing(MIB)]);
    let mut closed = Vec::new();
    for trace in 1..=100 {
        rig.at(trace).send([span(trace, 2, 1).from("noisy").weighing(MIB / 2)]);
        closed.extend(rig.deliver(DECISIONS));
        rig.deliver(JUDGE);
        assert!(rig.open_bytes() <= rig.engine.shares().capacity);
    }
    assert!(closed.iter().all(|decision| decision.get("closed_by") == "memory"));
    assert!(closed.iter().map(|decision| decision.trace()).eq(1..=closed.len() as u64));
    assert!((40..80).contains(&closed.len()), "{}", closed.len());
}

#[test]
fn full_queues_refuse_a_whole_request_and_close_nothing_early() {
    let mut rig = Rig::new("memory_limit_mib: 64");
    rig.send([span(1000, 2, 1)]);
    let request = |trace| [span(trace, 1, 0).weighing(MIB), span(trace, 2, 1)];
    let refused = (1..100).find(|trace| rig.at(trace * 5 * SECOND).try_send(request(*trace)).is_err()).unwrap();
    assert_eq!(rig.try_send(request(refused)), Err(NotTaken::Full));
    assert_eq!((rig.engine.open_records(), rig.status().spans.accepted), (1, 2 * refused - 1));
    assert_eq!(rig.deliver(JUDGE).len() as u64, 2 * (refused - 1));
    rig.send(request(refused));
}

#[test]
fn stopping_closes_what_is_open() {
    let rig = Rig::new("");
    rig.send([span(1, 2, 1)]);
    rig.engine.close_all(false, rig.moment());
    assert_eq!(rig.only_decision().get("closed_by"), "shutdown");
    assert_eq!((rig.delivered_ids(JUDGE), rig.open_bytes()), (vec![2], 0));
}

#[test]
fn late_spans_follow_the_decision_and_a_repeated_root_is_dropped() {
    let mut rig = Rig::new("sampling: {sample_rate: 0.5, throttle: 2, cost_estimate: 1}");
    let [chosen, skipped] = [0.0..0.5, 0.5..1.0].map(|range| drawing(range).next().unwrap());
    rig.send([span(chosen, 1, 0), span(skipped, 1, 0)]);
    assert_eq!((rig.at(5 * SECOND).deliver(DECISIONS).len(), rig.deliver(JUDGE).len()), (2, 1));

    rig.at(20 * SECOND).send([span(chosen, 2, 1), span(chosen, 1, 0), span(skipped, 3, 1), span(skipped, 1, 0)]);
    assert_eq!(rig.delivered_ids(JUDGE), [2]);
    assert_eq!((rig.engine.open_records(), rig.status().budget.limits.reserved_usd), (0, 1.0));
    // The throttle's second slot is still free.
    rig.send([span(drawing(0.0..0.5).nth(1).unwrap(), 1, 0)]);
    assert_eq!(rig.decision_at(25 * SECOND).get("eval_decision_reason"), "evaluated");
}

#[test]
fn a_root_that_comes_after_the_decision_is_stamped_and_sent_once() {
    let mut rig = Rig::new("");
    rig.send([span(1, 2, 1)]);
    rig.at(5 * MINUTE).deliver(JUDGE);
    rig.send([span(1, 1, 0), span(1, 1, 0)]);
    rig.send([span(1, 1, 0)]);
    let [root] = rig.deliver(JUDGE).try_into().unwrap();
    assert_eq!((root.id(), root.get("closed_by")), (1, "idle".into()));
    rig.at(HOUR).only_decision();
}

#[test]
fn skipped_records_are_remembered_for_max_age_and_chosen_ones_for_a_day() {
    for (rate, horizon) in [(0, HOUR), (1, 24 * HOUR)] {
        let mut rig = Rig::new(&format!("sampling: {{sample_rate: {rate}}}"));
        rig.send([span(1, 1, 0)]);
        rig.decision_at(5 * SECOND);
        for (after, reopened) in [(horizon, 0), (horizon + SECOND, 1)] {
            rig.at(5 * SECOND + after).send([span(1, 1, 0)]);
            assert_eq!(rig.engine.open_records(), reopened);
        }
        let records = rig.status().records;
        assert_eq!((records.skipped_horizon_seconds, records.chosen_horizon_seconds), (3600, 86_400));
    }
}

#[test]
fn without_room_the_skipped_are_forgotten_first_and_the_status_says_so() {
    let mut rig = Rig::new("memory_limit_mib: 16\nsampling: {sample_rate: 0.02}");
    for step in 0..40 {
        rig.send((1..=1000).map(|trace| span(step * 1000 + trace, 1, 0)));
        rig.at((step + 1) * 10 * SECOND);
        _ = [DECISIONS, JUDGE].map(|place| rig.deliver(place));
        assert!(rig.engine.0.remembered_bytes() <= 16 * MIB / 10);
    }
    let records = rig.status().records;
    assert!(records.skipped_horizon_seconds < 300 && records.chosen_horizon_seconds == 86_400, "{records:?}");
    for (range, reopened) in [(0.0..0.02, 0), (0.02..1.0, 1)] {
        rig.send([span(drawing(range).next().unwrap(), 1, 0)]);
        assert_eq!(rig.engine.open_records(), reopened);
    }
}

#[test]
fn a_span_that_is_let_go_is_a_repeat_only_while_its_facts_are_the_same() {
    let mut rig = Rig::new("records: {match: {error: true}}\nsampling: {sample_rate: 0.0}");
    rig.send([span(1, 2, 1), span(1, 1, 0), span(2, 2, 1), span(2, 1, 0)]);
    rig.at(4_000).send([span(1, 2, 1), span(2, 2, 1).failed()]);
    assert_eq!(rig.at(5_000).engine.open_records(), 1);
    assert_eq!(rig.decision_at(9_000).trace(), 2);
}
