//! Every key of a rule's `match`, on whole records.

use super::rig::{JUDGE, Rig, Sending, span};
use crate::time::SECOND;

/// Each span comes in a request of its own, and then the root.
fn matches(matching: &str, children: Vec<Sending>) -> bool {
    let rule = format!("{{name: tested, match: {{{matching}}}, sample_rate: 1}}");
    let mut rig = Rig::new(&format!("sampling: {{sample_rate: 0, rules: [{rule}]}}"));
    children.into_iter().chain([span(1, 1, 0)]).for_each(|span| rig.send([span]));
    let decision = rig.decision_at(5 * SECOND);
    assert_eq!(decision.get("sampled"), decision.get("rule") == "tested");
    decision.get("rule") == "tested"
}

#[test]
fn each_key_holds_exactly_when_it_should() {
    let child = || span(1, 2, 1);
    let with = |value: serde_json::Value| child().with("k", value);
    let named = |name: &str| {
        let mut named = child();
        named.span.name = name.into();
        named
    };
    let cases = [
        ("app: checkout", child().llm().from("checkout"), child().from("checkout")),
        ("app: [a, b]", child().llm().from("b"), child().llm().from("c")),
        ("error: true", child().failed(), child()),
        ("error: true", child().with("ao.record_root.error", "boom"), child().with("ao.record_root.error", "")),
        ("error: false", child(), child().failed()),
        ("llm: true", child().with("openinference.span.kind", "LLM"), child().with("gen_ai.conversation.id", "c")),
        ("llm: false", child(), child().with("ai.operationId", "ai.generateText")),
        ("min_duration: 10s", child().during(5, 10_005), child().during(5, 10_004)),
        ("min_tokens: 100", child().with("llm.token_count.total", 100), child().with("llm.token_count.total", 99)),
        ("attributes: {k: bad}", with("bad".into()), with("badly".into())),
        ("attributes: {k: [200, true]}", with("200".into()), with(false.into())),
        ("attributes: {k: [200, true]}", with(true.into()), with(201.into())),
        ("attributes: {k: {regex: 'gpt-[45]'}}", with("azure/gpt-4o".into()), with("gpt-3".into())),
        ("attributes: {k: {gte: 2}}", with(2.into()), with(1.9.into())),
        ("attributes: {k: {lte: 0.5}}", with(0.5.into()), with("low".into())),
        ("attributes: {service.name: db}", child().from("db"), child()),
        ("not: {attributes: {k: 1}}", with(2.into()), with(1.into())),
        ("generation: true", child().llm(), child().with("gen_ai.operation.name", "embeddings")),
        ("generation: false", child().llm().failed(), child().llm()),
        ("span_name: [chat, plan]", named("plan"), named("planning")),
        ("span_name: {regex: '^tool '}, attributes: {k: 1}", named("tool refund").with("k", 1), with(1.into())),
        ("any: [{error: true}, {span_name: plan}]", child().failed(), child()),
        ("any: [{error: true}, {span_name: plan}], llm: true", named("plan").llm(), named("plan")),
        ("not: {any: [{error: true}, {generation: true}]}", child(), child().llm()),
        ("error: true, llm: true", child().failed().llm(), child().failed()),
    ];
    for (matching, holds, fails) in cases {
        assert_eq!((matches(matching, vec![holds]), matches(matching, vec![fails])), (true, false), "{matching}");
    }
}

#[test]
fn keys_may_hold_on_different_spans() {
    let (first, second) = (span(1, 2, 1).with("a", 1).failed(), span(1, 3, 1).with("b", 2));
    assert!(matches("error: true, attributes: {a: 1, b: 2}", vec![first.clone(), second]));
    assert!(!matches("error: true, attributes: {a: 1, b: 2}", vec![first]));
}

#[test]
fn min_tokens_counts_no_call_twice() {
    let call = |id| span(1, id, 2).with("gen_ai.usage.input_tokens", 30).with("gen_ai.usage.output_tokens", 20);
    for (on_parent, total) in [(0, 100), (100, 100), (130, 130)] {
        let spans = vec![call(3), call(4), call(3), span(1, 2, 1).with("ai.usage.totalTokens", on_parent)];
        let holds = [total, total + 1].map(|least| matches(&format!("min_tokens: {least}"), spans.clone()));
        assert_eq!(holds, [true, false]);
    }
}

#[test]
fn the_first_rule_that_matches_gives_the_rate_and_app_scope_comes_before_it() {
    let mut rig = Rig::new(
        "sampling:
           sample_rate: {shop: 0.1}
           rules:
             - {name: errors, match: {error: true}, sample_rate: 0.3}
             - {name: calls, match: {llm: true}, sample_rate: 0.7}",
    );
    let roots = [span(1, 1, 0).llm().failed(), span(2, 1, 0).llm(), span(3, 1, 0), span(4, 1, 0).failed().from("new")];
    let expected = [(0.3, Some("errors")), (0.7, Some("calls")), (0.1, None), (1.0, None)];
    for (root, (rate, rule)) in roots.into_iter().zip(expected) {
        rig.send([root]);
        let decision = rig.decision_at(rig.now + 5 * SECOND);
        assert_eq!((decision.get("sample_rate"), decision.get("rule")), (rate.into(), rule.into()));
    }
}

#[test]
fn a_rule_chooses_a_conversation_from_the_middle_and_its_later_turns_follow() {
    let mut rig = Rig::new(
        "sampling: {sample_rate: 0, sample_by: conversation, throttle: 1, conversation_idle: 1m,
                    rules: [{name: errors, match: {error: true}, sample_rate: 1}]}",
    );
    let turn = |trace| span(trace, 1, 0).with("session.id", "chat");
    let turns =
        [(0, turn(1), 0.0), (10, turn(2).failed(), 1.0), (20, turn(3), 1.0), (79, turn(4), 1.0), (139, turn(5), 0.0)];
    for (second, turn, rate) in turns {
        rig.at(second * SECOND).send([turn]);
        let decision = rig.decision_at((second + 5) * SECOND);
        assert_eq!((decision.get("sample_rate"), decision.get("sampled")), (rate.into(), (rate == 1.0).into()));
    }
}

#[test]
fn payload_is_held_for_any_choice_that_its_app_could_meet() {
    let mut rig = Rig::new(
        "sampling: {sample_rate: 0, rules: [{name: a, match: {any: [{app: other}, {span_name: span 1}]}, sample_rate: 1}]}",
    );
    rig.send([span(1, 2, 1).of_record("r", "shop")]);
    rig.send([span(1, 1, 0).of_record("r", "shop").record_root()]);
    assert_eq!(rig.at(5 * SECOND).delivered_ids(JUDGE), [2, 1]);
}
