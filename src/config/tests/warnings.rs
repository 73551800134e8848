use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::with_env;
use crate::config::hidden_rules::is_impossible;
use crate::sampling::rules::{Facts, GENERATION, Match};

fn warnings(text: &str) -> Vec<String> {
    with_env(text, &[]).unwrap().warnings
}

#[track_caller]
fn assert_warned(text: &str, key: &str, words: &str) {
    let warnings = warnings(text);
    let is_expected = |warning: &str| warning.starts_with(&format!("{key}: ")) && warning.contains(words);
    assert!(matches!(&warnings[..], [only] if is_expected(only)), "{text}\n{warnings:?}");
}

fn rules(matches: &[&str]) -> String {
    let rule = |(n, matching)| format!("{{name: r{n}, sample_rate: 1, match: {matching}}},");
    format!("sampling: {{rules: [{}]}}\n", matches.iter().enumerate().map(rule).collect::<String>())
}

#[test]
fn sampling_that_does_less_than_it_seems() {
    for (sampling, key, words) in [
        ("sample_rate: {a: 1}", "sample_rate", "outside the throttle and the budget"),
        ("default_rate: 0", "default_rate", "does nothing"),
        ("cost_budget: 1", "cost_budget", "limits nothing until"),
        ("per_app: {a: {cost_budget: 1}}", "per_app", "limits nothing until"),
        ("cost_budget: 1, cost_estimate: 2", "cost_estimate", "no record fits"),
        ("throttle: 1, per_app: {a: {throttle: 2}}", "per_app.a.throttle", "never reached"),
        ("cost_budget: 1, cost_estimate: 1, per_app: {a: {cost_budget: 2}}", "per_app.a.cost_budget", "never reached"),
        ("monthly_budget: 1", "monthly_budget", "limits nothing until"),
        ("monthly_budget: 1, cost_estimate: 2", "cost_estimate", "above a monthly_budget"),
        ("monthly_budget: 1, cost_estimate: 1, per_app: {a: {monthly_budget: 2}}", "per_app.a.monthly_budget", "never"),
        ("pacing: true", "pacing", "does nothing"),
        ("rules: [{name: a, match: {}, sample_rate: 1, paced: false}]", "rules[0].paced", "pacing is off"),
        ("conversation_idle: 1m", "conversation_idle", "does nothing"),
    ] {
        assert_warned(
            &format!("{{storage: {{directory: d}}, sampling: {{{sampling}}}}}"),
            &format!("sampling.{key}"),
            words,
        );
    }
    let by_nothing = "{sampling: {sample_by: conversation}, records: {conversation_attributes: []}}";
    assert_warned(by_nothing, "sampling.sample_by", "is empty");
}

#[test]
fn a_budget_wants_storage_or_a_ledger() {
    let budget = "sampling: {cost_budget: 1, cost_estimate: 1, pacing: true, sample_rate: {a: 1}, default_rate: 0}\n";
    assert_warned(budget, "sampling.cost_budget", "a restart forgets");
    for kept in ["storage: {directory: d}", "ledger: {url: 'redis://a'}"] {
        assert_eq!(warnings(&format!("{budget}{kept}")), [""; 0]);
    }
}

#[test]
fn limits_and_rules_do_not_reach_an_app_that_is_out_of_scope() {
    let warnings = warnings(
        "sampling: {sample_rate: {a: 1}, per_app: {b: {throttle: 1}}, rules: [{name: r, match: {app: b}, \
         sample_rate: 0}]}",
    );
    let keys: Vec<_> = warnings.iter().map(|warning| warning.split(": ").next().unwrap()).collect();
    assert_eq!(keys, ["sampling.sample_rate", "sampling.per_app.b", "sampling.rules[0]"]);
}

#[test]
fn exporter_settings_that_do_nothing() {
    for (entry, key, words) in [
        ("debug: {decisions: none}", "debug", "gets nothing"),
        ("debug: {stamp_spans: all}", "debug.stamp_spans", "no records"),
        ("debug: {signals: logs, records: all}", "debug.records", "leaves out traces"),
        ("file: {path: f, forward_headers: true}", "file.forward_headers", "only OTLP"),
        ("otlp: {endpoint: 'a:1', forward_headers: true}", "otlp.forward_headers", "receivers.otlp.forward_headers"),
        ("otlp: {endpoint: 'https://a', tls: {insecure: true}}", "otlp.tls.insecure", "is checked"),
        ("otlp_http: {endpoint: 'http://a', logs_endpoint: 'http://b'}", "otlp_http.logs_endpoint", "leaves out logs"),
    ] {
        assert_warned(&format!("exporters: {{{entry}}}"), &format!("exporters.{key}"), words);
    }
}

#[test]
fn a_rule_is_hidden_by_a_wider_one_before_it_and_not_by_a_narrower() {
    for (wide, narrow) in [
        ("{}", "{llm: true}"),
        ("{any: [{error: true}, {generation: true}]}", "{generation: true}"),
        ("{span_name: {regex: '^chat'}}", "{span_name: chat}"),
        ("{error: true}", "{error: true, app: a}"),
        ("{app: [a, b]}", "{app: b}"),
        ("{min_duration: 5s}", "{min_duration: 10s}"),
        ("{min_tokens: 5}", "{min_tokens: 6}"),
        ("{not: {app: a}}", "{app: b}"),
        ("{not: {min_tokens: 9}}", "{not: {min_tokens: 3}}"),
        ("{error: false}", "{llm: true, not: {error: true}}"),
        ("{attributes: {k: [a, b]}}", "{attributes: {k: a}}"),
        ("{attributes: {k: {regex: '^a'}}}", "{attributes: {k: [ab, ac]}}"),
        ("{attributes: {k: {gte: 1}}}", "{attributes: {k: {gte: 2, lte: 3}}}"),
    ] {
        assert_warned(&rules(&[wide, narrow]), "sampling.rules[1]", "hidden by the earlier rule \"r0\"");
        assert_eq!(warnings(&rules(&[narrow, wide])), [""; 0]);
    }
    assert_eq!(warnings(&rules(&["{attributes: {k: a}}", "{attributes: {other: a}}"])), [""; 0]);
}

#[test]
fn other_ways_in_which_a_rule_never_applies() {
    assert_warned(&rules(&["{app: a}", "{app: b}", "{app: [a, b]}"]), "sampling.rules[2]", "together");
    assert_warned(&rules(&["{llm: true, not: {llm: true}}"]), "sampling.rules[0]", "no record can match");
    assert_warned(&(rules(&["{llm: false}"]) + "records: {match: {llm: true}}"), "sampling.rules[0]", "records.match");
    assert_warned("records: {match: {not: {}}}", "records.match", "nothing is ever evaluated");
}

fn random_match(rng: &mut StdRng, depth: u32) -> Match {
    let apps = [&["a"][..], &["b"], &["a", "b"]][rng.random_range(0..3)];
    Match {
        apps: rng.random_bool(0.3).then(|| apps.iter().map(|app| (*app).to_owned()).collect()),
        error: rng.random_bool(0.3).then(|| rng.random()),
        llm: rng.random_bool(0.3).then(|| rng.random()),
        min_duration: rng.random_bool(0.3).then(|| Duration::from_secs(rng.random_range(0..3))),
        min_tokens: rng.random_bool(0.3).then(|| rng.random_range(0..3)),
        generation: rng.random_bool(0.15).then(|| rng.random()),
        any: Vec::from_iter(
            (0..2).take(2 * usize::from(depth == 2 && rng.random_bool(0.3))).map(|_| random_match(rng, 0)),
        ),
        not: (depth > 0 && rng.random_bool(0.4)).then(|| Box::new(random_match(rng, depth - 1))),
        ..Match::default()
    }
}

#[test]
fn the_search_agrees_with_trying_every_record() {
    let record = |n: u64| Facts {
        error: n % 2 == 1,
        llm: n / 2 % 2 == 1,
        longest: Duration::from_secs(n / 4 % 3),
        tokens: n / 12 % 3,
        app: Some(["a", "b", "other"][n as usize / 36 % 3]),
        passed_tests: if n < 108 { &[] } else { &[GENERATION] },
    };
    let mut rng = StdRng::seed_from_u64(4);
    let mut hidden = 0;
    for _ in 0..3000 {
        let [first, second, last] = [(); 3].map(|()| random_match(&mut rng, 2));
        let reached =
            (0..216).map(record).any(|facts| last.holds(&facts) && !first.holds(&facts) && !second.holds(&facts));
        assert_eq!(is_impossible(&[&last], &[&first, &second]), !reached, "{first:?}\n{second:?}\n{last:?}");
        hidden += usize::from(!reached);
    }
    assert!((500..2500).contains(&hidden), "{hidden}");
}
