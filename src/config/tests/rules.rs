use std::time::Duration;

use super::assert_refused;
use crate::config::from_yaml;
use crate::sampling::rules::{Match, Rule, Scalar};

fn matching(text: &str) -> Match {
    from_yaml(&format!("records: {{match: {text}}}")).records.matching
}

#[test]
fn a_rule_and_every_key_of_its_match() {
    let settings = from_yaml(
        "sampling: {rules: [
            {name: a, sample_rate: 0.5, paced: false,
             match: {app: shop, error: true, llm: false, min_duration: 10s, min_tokens: 7, not: {app: [1, b]},
                     generation: true, any: [{error: false}, {}]}},
            {name: b, sample_rate: 0, match: {}}]}",
    );
    let matching = Match {
        apps: Some(vec!["shop".into()]),
        error: Some(true),
        llm: Some(false),
        min_duration: Some(Duration::from_secs(10)),
        min_tokens: Some(7),
        generation: Some(true),
        any: vec![Match { error: Some(false), ..Match::default() }, Match::default()],
        not: Some(Box::new(Match { apps: Some(vec!["1".into(), "b".into()]), ..Match::default() })),
        ..Match::default()
    };
    let first = Rule { name: "a".into(), matching, rate: 0.5, paced: false };
    let second = Rule { name: "b".into(), matching: Match::default(), rate: 0.0, paced: true };
    assert_eq!(settings.sampling.rules, [first, second]);
}

#[test]
fn attribute_tests() {
    use Scalar::{Bool, Double, Int, Text};
    for (test, passes, fails) in [
        ("bad", Text("bad"), Text("Bad")),
        ("''", Text(""), Text("a")),
        ("[bad, 500]", Int(500), Int(501)),
        ("1.10", Text("1.10"), Text("1.1")),
        ("True", Bool(true), Bool(false)),
        ("True", Text("True"), Text("False")),
        ("{regex: '^a.$'}", Text("ab"), Text("abc")),
        ("{gte: -1, lte: '2.5'}", Double(2.5), Int(3)),
        ("{gte: 5}", Int(5), Int(4)),
    ] {
        let attribute = matching(&format!("{{attributes: {{user.x: {test}}}}}")).attributes.remove(0);
        assert_eq!(attribute.key, "user.x");
        assert!(attribute.accepts(passes) && !attribute.accepts(fails), "{test}");
    }
}

#[test]
fn mistakes_in_a_match_are_refused() {
    for (text, key, words) in [
        ("{errors: true}", "errors", "did you mean `error`?"),
        ("{error: }", "error", "has no value"),
        ("{not: }", "not", "has no value"),
        ("{not: {app: []}}", "not.app", "names no app"),
        ("{any: []}", "any", "lists no match"),
        ("{any: {error: true}}", "any", "expected a list"),
        ("{any: [{llm: true}, {eror: true}]}", "any[1].eror", "did you mean `error`?"),
        ("{span_name: []}", "span_name", "lists no value"),
        ("{span_name: {}}", "span_name.regex", "is missing"),
        ("{attributes: {a: }}", "attributes.a", "has no value"),
        ("{attributes: {a: []}}", "attributes.a", "lists no value"),
        ("{attributes: {a: {}}}", "attributes.a", "{regex"),
        ("{attributes: {a: {regex: a, gte: 1}}}", "attributes.a", "{regex"),
        ("{attributes: {a: {gte: 2, lte: 1}}}", "attributes.a", "nothing could match"),
        ("{attributes: {a: {gte: many}}}", "attributes.a.gte", "a number"),
        ("{attributes: {a: {regex: '('}}}", "attributes.a.regex", "unclosed group"),
    ] {
        assert_refused(&format!("records: {{match: {text}}}"), &format!("records.match.{key}"), words);
    }
}

#[test]
fn a_rule_needs_a_name_of_its_own_a_match_and_a_rate() {
    for (second, key, words) in [
        ("name: a, match: {}, sample_rate: 1", "name", "an earlier rule"),
        ("name: default, match: {}, sample_rate: 1", "name", "another name"),
        ("name: ' ', match: {}, sample_rate: 1", "name", "is empty"),
        ("match: {}, sample_rate: 1", "name", "is missing"),
        ("name: b, match: , sample_rate: 1", "match", "has no value"),
        ("name: b, match: {}", "sample_rate", "is missing"),
    ] {
        let text = format!("sampling: {{rules: [{{name: a, match: {{}}, sample_rate: 1}}, {{{second}}}]}}");
        assert_refused(&text, &format!("sampling.rules[1].{key}"), words);
    }
}

#[test]
fn limits_are_exact() {
    let rules = |count, distinct| {
        let rule =
            |n: usize| format!("{{name: r{n}, sample_rate: 1, match: {{attributes: {{k: {}}}}}}},", n % distinct);
        format!("sampling: {{rules: [{}]}}\n", (0..count).map(rule).collect::<String>())
    };
    assert_eq!(from_yaml(&rules(256, 64)).sampling.rules.len(), 256);
    assert_refused(&rules(257, 1), "sampling.rules", "the most is 256");
    assert_refused(
        &(rules(64, 64) + "records: {match: {not: {attributes: {other: 1}}}}"),
        "sampling.rules",
        "65 different",
    );

    let nested = |depth| format!("{}{{llm: true}}{}", "{not: ".repeat(depth), "}".repeat(depth));
    assert_eq!(matching(&nested(8)).levels().count(), 9);
    assert_refused(&format!("records: {{match: {}}}", nested(9)), "records.match", "more than 8 deep");
    assert_refused(&format!("records: {{match: {{any: [{}]}}}}", nested(8)), "records.match", "more than 8 deep");
    assert_eq!(matching(&format!("{{any: [{}]}}", "{llm: true}, ".repeat(20))).any.len(), 20);
}
