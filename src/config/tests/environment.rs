use super::{assert_refused, with_env};
use crate::config::*;

#[test]
fn references_are_expanded() {
    let env = [("A", "a"), ("EMPTY", ""), ("TRICKY", "${env:A}$$\nrecords: {idle: 1s}")];
    for (written, expanded) in [
        ("${env:A}", "a"),
        ("${A}/${env:A}", "a/a"),
        ("${env:A:-b}", "a"),
        ("${env:B:-http://b:1}", "http://b:1"),
        ("${env:B:-${env:A}}", "a"),
        ("x${env:EMPTY:-b}", "x"),
        ("$${env:A}", "${env:A}"),
        ("$$${env:A}", "$a"),
        ("$A and 5$", "$A and 5$"),
        ("${env:TRICKY}", env[2].1),
    ] {
        let settings = with_env(&format!("storage: {{directory: '{written}'}}"), &env).unwrap().settings;
        assert_eq!(settings.storage.unwrap().directory.to_str(), Some(expanded), "{written}");
        assert_eq!(settings.records, from_yaml("").records);
    }
}

#[test]
fn a_variable_takes_the_type_of_its_key() {
    let text = "sampling:\n  sample_rate: ${env:R}\n  pacing: ${env:P:-true}\n  throttle: ${env:T:-}\n  \
                cost_budget: ${env:B:-null}";
    let settings = with_env(text, &[("R", "0.25\n")]).unwrap().settings;
    assert_eq!(settings, from_yaml("sampling: {sample_rate: 0.25, pacing: true}"));
}

#[test]
fn an_empty_variable_lifts_no_limit_and_opens_no_door() {
    for text in [
        "sampling:\n  cost_budget: ${env:E}",
        "admin:\n  bearer_tokens: ${env:E}",
        "admin: {bearer_tokens: ['${env:E:-a}']}",
    ] {
        let errors = with_env(text, &[("E", "")]).unwrap_err().to_string();
        assert!(errors.contains("is empty"), "{errors}");
    }
    assert_refused("admin: {bearer_tokens: ['${env:UNSET:-}']}", "admin.bearer_tokens[0]", "has no value");
}

#[test]
fn bad_references_are_refused() {
    for (written, words) in [
        ("${env:NOT_SET}", "NOT_SET is not set"),
        ("${env:A", "never closed"),
        ("${file:/run/secret}", "${env:NAME}"),
        ("${env:}", "${env:NAME}"),
        ("${env:A:b}", "${env:NAME:-default}"),
    ] {
        assert_refused(&format!("storage: {{directory: '{written}'}}"), "storage.directory", words);
    }
    assert_refused("sampling: {sample_rate: {'${env:APP}': 1}}", "sampling.sample_rate.${env:APP}", "not in keys");
}
