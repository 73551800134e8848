//! A span that is sent again with other content.

use serde_json::{Value, json};

use super::rig::{DECISIONS, JUDGE, Rig, Sending, span};
use crate::time::{MINUTE, Millis, SECOND};

const STORE: usize = 2;

fn rig(more: &str) -> Rig {
    Rig::new(&format!("  debug/store: {{records: all, decisions: none}}\n{more}"))
}

/// Span 1 is the root.
fn copy(id: u64, end: Millis, answer: &str) -> Sending {
    span(1, id, id - 1).during(1, end).with("answer", answer)
}

fn answers(rig: &Rig, place: usize) -> Value {
    rig.deliver(place).iter().filter(|span| !span.only_bears_stamp()).map(|span| span.get("answer")).collect()
}

#[test]
fn the_copy_that_ends_later_is_judged_and_stores_get_each() {
    let (early, late) = (copy(2, 5, "early"), copy(2, 9, "late"));
    for copies in [[early.clone(), late.clone()], [late, early]] {
        let mut rig = rig("");
        copies.iter().chain(&copies).for_each(|copy| rig.send([copy.clone()]));
        rig.send([copy(1, 10, "root")]);
        rig.decision_at(5 * SECOND);
        assert_eq!(answers(&rig, JUDGE), json!(["late", "root"]));
        assert_eq!(rig.deliver(STORE).len(), 3);
    }
}

#[test]
fn a_root_with_no_end_time_closes_nothing_and_its_last_copy_is_what_rules_see() {
    let mut rig = rig("sampling: {sample_rate: 0, rules: [{name: errors, match: {error: true}, sample_rate: 1}]}");
    rig.send([copy(1, 0, "none yet")]);
    rig.at(MINUTE).send([copy(1, 9, "done").failed()]);
    assert_eq!(rig.decision_at(MINUTE + 5 * SECOND).get("rule"), "errors");
    assert_eq!([answers(&rig, JUDGE), answers(&rig, STORE)], [json!(["done"]), json!(["none yet", "done"])]);
}

#[test]
fn after_the_decision_a_changed_root_reaches_stores_with_no_weight_and_is_not_judged_again() {
    let mut rig = rig("");
    rig.send([copy(1, 5, "first")]);
    rig.decision_at(5 * SECOND);
    (0..2).for_each(|_| rig.send([copy(1, 9, "second")]));
    let stored = Vec::from_iter(rig.deliver(STORE).iter().map(|span| [span.get("answer"), span.get("weight")]));
    assert_eq!(json!(stored), json!([["first", 1.0], ["second", 0.0]]));
    assert_eq!((answers(&rig, JUDGE), rig.engine.open_records()), (json!(["first"]), 0));
}

#[test]
fn a_judge_that_had_only_the_start_of_a_long_root_gets_its_end_once() {
    let mut rig = rig("");
    rig.send([copy(1, 0, "none yet")]);
    assert_eq!(rig.decision_at(5 * MINUTE).get("closed_by"), "idle");
    for copy in [copy(1, 9, "done"), copy(1, 0, "none yet"), copy(1, 9, "done")] {
        rig.send([copy]);
    }
    assert_eq!(answers(&rig, JUDGE), json!(["none yet", "done"]));
    assert!(rig.at(20 * MINUTE).deliver(DECISIONS).is_empty());
}
