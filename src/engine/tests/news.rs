//! What a replica tells the others of an open record, and when. Notes are carried by hand.

use super::rig::{DECISIONS, Rig, Sending, drawing, span};

const LLM_TENTH: &str = "records: {match: {llm: true}}\nsampling: {sample_rate: 0.1}";

fn replicas(yaml: &str) -> [Rig; 2] {
    [(); 2].map(|()| Rig::new(&format!("ledger: {{url: 'redis://unused'}}\n{yaml}")))
}

/// Returns how many notes there were.
fn carry(from: &Rig, to: &Rig) -> usize {
    let (notes, _) = from.engine.member().unwrap().take_notes();
    let count = notes.len();
    to.engine.member().unwrap().hear(notes, to.moment());
    count
}

fn hopeless() -> u64 {
    drawing(0.5..1.0).next().unwrap()
}

fn root(trace: u64) -> Sending {
    span(trace, 1, 0).during(0, 100)
}

#[test]
fn of_a_record_that_no_rule_can_choose_only_the_root_and_the_decision_are_told() {
    let ([mut first, mut second], trace) = (replicas(LLM_TENTH), hopeless());
    for id in 2..9 {
        [&first, &second][id as usize % 2].send([span(trace, id, 1).llm()]);
    }
    first.send([root(trace).llm()]);
    assert_eq!([carry(&second, &first), carry(&first, &second)], [0, 1]);
    assert_eq!([carry(second.at(6_000), &first), carry(first.at(6_000), &second)], [0, 1]);
    assert_eq!((first.deliver(DECISIONS).len(), second.engine.open_records()), (1, 0));
}

#[test]
fn news_that_the_replica_with_the_root_lacks_is_told_when_the_root_is_heard_of() {
    let ([mut first, second], trace) = (replicas(LLM_TENTH), hopeless());
    second.send([span(trace, 2, 1).llm()]);
    first.send([root(trace)]);
    assert_eq!([carry(&first, &second), carry(&second, &first)], [1, 1]);
    assert_eq!(first.at(6_000).deliver(DECISIONS).len(), 1, "it is known to be an LLM trace");
}

#[test]
fn with_no_root_news_is_told_once_after_half_a_second() {
    let ([first, mut second], trace) = (replicas(LLM_TENTH), hopeless());
    (2..9).for_each(|id| second.send([span(trace, id, 1).llm()]));
    assert_eq!([499, 500, 2_000].map(|now| carry(second.at(now), &first)), [0, 1, 0]);
}

#[test]
fn a_span_that_comes_after_the_root_is_told_of_at_once() {
    let ([mut first, mut second], trace) = (replicas(LLM_TENTH), hopeless());
    first.send([root(trace).llm()]);
    carry(&first, &second);
    second.at(4_900).send([span(trace, 2, 1)]);
    assert_eq!(carry(&second, first.at(4_900)), 1);
    first.decision_at(4_900 + 5_400);
}

#[test]
fn what_a_rule_could_turn_on_is_told_at_once() {
    let rules = "[{name: failed, match: {error: true}, sample_rate: 1.0}, \
                  {name: slow, match: {min_duration: 1s}, sample_rate: 1.0}]";
    let ([first, second], trace) = (replicas(&format!("sampling: {{sample_rate: 0.1, rules: {rules}}}")), hopeless());
    let child = |id| span(trace, id, 1);
    let told = [child(2), child(3), child(4).failed(), child(5).during(0, 2_000), child(6)].map(|span| {
        second.send([span]);
        carry(&second, &first)
    });
    assert_eq!(told, [1, 0, 1, 1, 0]);
}

#[test]
fn of_what_one_round_brings_to_a_record_only_the_latest_is_told_unless_tokens_count() {
    for (wanted, told) in [("error: true", 1), ("min_tokens: 10", 3)] {
        let rules = format!("[{{name: rare, match: {{{wanted}}}, sample_rate: 1.0}}]");
        let [mut first, second] = replicas(&format!("sampling: {{sample_rate: 0.1, rules: {rules}}}"));
        let (trace, tokens) = (hopeless(), "gen_ai.usage.input_tokens");
        second.send([span(trace, 2, 1).with(tokens, 6)]);
        second.send([span(trace, 3, 1).failed()]);
        second.send([span(trace, 4, 1).llm().with(tokens, 6)]);
        assert_eq!(carry(&second, &first), told, "{wanted}");
        first.send([root(trace)]);
        let member = first.engine.member().unwrap();
        member.set_contact(true, true);
        first.at(6_000);
        assert!(member.has_claims(), "the rule for {wanted} has chosen it");
    }
}
