//! Which spans make a record, which app it belongs to, and what is held for it.

use super::rig::{DECISIONS, JUDGE, Rig, drawing, span};
use crate::sampling::draw::draw;
use crate::time::{HOUR, SECOND};

const STORE: usize = 2;
const WITH_STORE: &str = "  debug/store: {records: all, decisions: none}\n";

#[test]
fn a_stated_record_is_salted_with_its_app_name_and_never_its_service() {
    let mut rig = Rig::new("sampling: {sample_rate: 0.5}");
    for trace in 1..=40 {
        let (id, salt) = (format!("record-{trace}"), if trace % 2 == 0 { "rag" } else { "" });
        rig.send([span(trace, 2, 1).with("ao.record_id", &*id)]);
        rig.send([span(trace, 1, 0).of_record(&id, salt).record_root()]);
        let sampled = rig.decision_at(rig.now + 5 * SECOND).get("sampled");
        assert_eq!(sampled, draw(salt.as_bytes(), id.as_bytes()) < 0.5);
        assert_eq!(rig.deliver(JUDGE).len(), if sampled == true { 2 } else { 0 });
    }
}

#[test]
fn the_app_is_that_of_the_earliest_llm_span_and_not_of_the_ingress() {
    let mut rig = Rig::new("");
    let calls = [span(1, 3, 1).llm().during(7, 8).from("search"), span(1, 2, 1).llm().during(5, 6).from("checkout")];
    rig.send([span(1, 1, 0).from("proxy")].into_iter().chain(calls));
    assert_eq!(rig.decision_at(5 * SECOND).get("app_name"), "checkout");
    rig.send([span(2, 2, 1).from("database"), span(2, 1, 0).from("proxy")]);
    assert_eq!(rig.decision_at(10 * SECOND).get("app_name"), "proxy");
}

#[test]
fn a_trace_that_turns_out_to_be_context_is_dissolved_and_goes_where_any_of_its_records_goes() {
    let mut rig = Rig::new("sampling: {sample_rate: {kept: 1, dropped: 0}}");
    rig.send([span(1, 2, 1)]);
    rig.at(SECOND).send([span(1, 3, 1).of_record("first", "dropped").record_root()]);
    assert_eq!(rig.decision_at(6 * SECOND).get("record_id"), "first");
    assert!(rig.deliver(JUDGE).is_empty());

    rig.send([span(1, 4, 1).of_record("second", "kept").record_root()]);
    rig.send([span(1, 5, 1).of_record("third", "kept").record_root()]);
    let mut sent = rig.at(11 * SECOND).delivered_ids(JUDGE);
    sent.sort_unstable();
    assert_eq!(sent, [2, 4, 5]);
    rig.at(60 * SECOND).send([span(1, 1, 0)]);
    assert_eq!(rig.delivered_ids(JUDGE), [1]);
    assert_eq!((rig.at(2 * HOUR).deliver(DECISIONS).len(), rig.open_bytes()), (2, 0));
}

#[test]
fn context_goes_with_its_record_after_a_stall_longer_than_any_wait() {
    // Many traces, so that some contexts lie in a shard that is visited before their record's.
    let mut rig = Rig::new("");
    for trace in 1..=50 {
        rig.send([span(trace, 1, 0), span(trace, 2, 1).of_record(&format!("record-{trace}"), "shop").record_root()]);
    }
    assert_eq!(rig.at(3 * HOUR).deliver(JUDGE).len(), 100);
}

#[test]
fn a_judge_is_never_judged_though_its_calls_come_first() {
    let roots =
        [span(1, 1, 0).with("ao.span_type", "eval_root"), span(1, 1, 0).with("openinference.span.kind", "EVALUATOR")];
    for root in roots {
        let mut rig = Rig::new(WITH_STORE);
        rig.send([span(1, 3, 2).llm(), span(1, 2, 1)]);
        assert_eq!(rig.engine.open_records(), 1);
        rig.at(SECOND).send([root]);
        rig.at(2 * SECOND).send([span(1, 4, 2).llm()]);
        assert!(rig.at(2 * HOUR).deliver(DECISIONS).is_empty() && rig.deliver(JUDGE).is_empty());
        assert_eq!((rig.delivered_ids(STORE), rig.open_bytes()), (vec![3, 2, 1, 4], 0));
    }
}

#[test]
fn an_evaluation_inside_a_trace_leaves_the_rest_a_record() {
    let mut rig = Rig::new("sampling: {rules: [{name: errors, match: {error: true}, sample_rate: 0}]}");
    rig.send([span(1, 4, 3).llm().failed(), span(1, 2, 1)]);
    rig.send([span(1, 3, 1).with("ao.span_type", "eval_root"), span(1, 1, 0)]);
    assert_eq!(rig.at(5 * SECOND).delivered_ids(JUDGE), [2, 1]);
}

#[test]
fn a_judges_call_does_not_join_the_record_whose_id_it_carries() {
    let mut rig = Rig::new("");
    rig.send([span(1, 1, 0).of_record("judged", "rag").record_root()]);
    rig.send([span(2, 7, 6).of_record("judged", "rag").with("ao.eval.eval_root_id", "6")]);
    assert_eq!(rig.at(5 * SECOND).delivered_ids(JUDGE), [1]);
}

#[test]
fn payload_is_held_only_below_the_highest_rate_that_the_record_could_get() {
    let holds = |sampling: &str, sending: super::rig::Sending| {
        let rig = Rig::new(&format!("sampling: {{{sampling}}}"));
        rig.send([sending.weighing(100_000)]);
        rig.open_bytes() > 100_000
    };
    let plain = span(drawing(0.4..0.5).next().unwrap(), 2, 1);
    for (sampling, held) in [
        ("sample_rate: 0.5", true),
        ("sample_rate: 0.4", false),
        ("sample_rate: 0.5, pacing: true, throttle: 1, cost_budget: 0.01, cost_estimate: 1", true),
        ("sample_rate: 0.1, rules: [{name: a, match: {error: true}, sample_rate: 0.5}]", true),
        ("sample_rate: 0.1, rules: [{name: a, match: {error: true}, sample_rate: 0.4}]", false),
        ("sample_rate: {shop: 0.1, other: 0.5}, default_rate: 0", true),
        ("sample_rate: {shop: 0.1}", true),
        ("sample_rate: {shop: 0.1}, default_rate: 0.4", false),
        ("sample_rate: 0.1, sample_by: conversation", true),
    ] {
        assert_eq!(holds(sampling, plain.clone()), held, "{sampling}");
    }
    for (app, held) in [("kept", true), ("dropped", false)] {
        assert_eq!(holds("sample_rate: {kept: 1, dropped: 0}", plain.clone().of_record("stated", app)), held);
    }
}

#[test]
fn payload_that_is_held_goes_as_soon_as_the_conversation_is_known() {
    let rig = Rig::new("sampling: {sample_rate: 0.001, sample_by: conversation}");
    rig.send([span(1, 2, 1).weighing(100_000)]);
    assert!(rig.open_bytes() > 100_000);
    rig.send([span(1, 3, 1).with("session.id", "unlucky")]);
    assert!(rig.open_bytes() < 1000);
}

#[test]
fn a_reload_may_lower_an_open_records_rate_and_never_raises_it() {
    // The rule keeps the payload, so only the promise holds the rate down.
    let rule = "rules: [{name: errors, match: {error: true}, sample_rate: 1}]";
    let sampling = |rate: f64, more: &str| format!("sampling: {{sample_rate: {rate}, {more}}}");
    let mut traces = drawing(0.4..0.5);
    for (before, after, more, reloads) in
        [(0.2, 0.9, "", 1), (0.9, 0.2, "", 1), (0.2, 0.9, rule, 1), (0.2, 0.9, rule, 40)]
    {
        let mut rig = Rig::new(&sampling(before, more));
        rig.send([span(traces.next().unwrap(), 1, 0)]);
        (0..reloads).for_each(|_| rig.reload(&sampling(after, more)));
        assert_eq!(rig.decision_at(5 * SECOND).get("sample_rate"), 0.2, "after {reloads} reloads");
        assert!(rig.deliver(JUDGE).is_empty());
        rig.send([span(traces.next().unwrap(), 1, 0)]);
        assert_eq!(rig.decision_at(10 * SECOND).get("sample_rate"), after);
    }
}

#[test]
fn a_reload_moves_deadlines_and_keeps_the_spend_and_the_window() {
    let mut rig = Rig::new("sampling: {throttle: 1, cost_estimate: 1}");
    rig.send([span(1, 1, 0), span(2, 2, 1)]);
    rig.decision_at(5 * SECOND);
    rig.reload("records: {idle: 40s}\nsampling: {throttle: 1, cost_estimate: 2}");
    assert_eq!(rig.decision_at(40 * SECOND).get("eval_decision_reason"), "throttled");
    assert_eq!(rig.status().budget.limits.reserved_usd, 1.0);
}

#[test]
fn a_trace_outside_records_match_gets_no_decision_and_reaches_only_stores() {
    let mut rig = Rig::new(&format!("{WITH_STORE}records: {{match: {{llm: true}}}}"));
    rig.send([span(1, 1, 0), span(1, 2, 1), span(2, 5, 4).llm(), span(2, 4, 3), span(2, 3, 0)]);
    assert_eq!(rig.decision_at(5 * SECOND).trace(), 2);
    assert_eq!(rig.delivered_ids(JUDGE), [5, 4, 3]);
    let stored = rig.deliver(STORE);
    let stamped = Vec::from_iter(stored.iter().filter(|span| !span.get("sampled").is_null()).map(|span| span.id()));
    assert_eq!((stored.len(), stamped), (5, vec![3]));
}
