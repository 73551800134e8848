//! Rules, and the matches that they and `records.match` are written in.

use std::collections::HashSet;

use super::{apps, parsed};
use crate::config::Settings;
use crate::config::errors::Problems;
use crate::config::field::{Field, Value};
use crate::sampling::rules::{AttributeTest, Expected, GENERATION, MAX_ATTRIBUTE_TESTS, Match, Rule};

/// Each rule is tried on each record, and is a label in the metrics.
const MAX_RULES: usize = 256;
const MAX_NESTING: usize = 8;
/// What explanations and metrics call the rate of a record that no rule matched.
const NO_RULE: &str = "default";

pub(super) fn all(rules: &Field, problems: &Problems) -> Vec<Rule> {
    if rules.items().len() > MAX_RULES {
        problems.error(&rules.path, format!("has {} rules; the most is {MAX_RULES}", rules.items().len()));
    }
    let mut names = HashSet::new();
    let rule = |rule: &Field| Rule {
        name: parsed(rule.at("name"), problems, |name| match name {
            NO_RULE => Err(format!("{NO_RULE:?} stands for records that match no rule; choose another name")),
            _ if !names.insert(name.to_owned()) => {
                Err(format!("an earlier rule is named {name:?}; choose another name"))
            }
            _ => Ok(name.to_owned()),
        })
        .unwrap_or_default(),
        matching: matching(rule.at("match"), problems),
        rate: rule.at("sample_rate").number().unwrap_or_default(),
        paced: rule.at("paced").flag().unwrap_or_default(),
    };
    rules.items().iter().map(rule).collect()
}

pub(super) fn matching(field: &Field, problems: &Problems) -> Match {
    let matching = level(field, problems);
    if nesting(&matching) > MAX_NESTING {
        problems.error(&field.path, format!("`not` and `any` are nested more than {MAX_NESTING} deep"));
    }
    matching
}

fn nesting(matching: &Match) -> usize {
    matching.nested().map(|inner| 1 + nesting(inner)).max().unwrap_or(0)
}

fn level(field: &Field, problems: &Problems) -> Match {
    // Elsewhere null means the default. Here it would widen the match without a word.
    for (_, condition) in field.entries().iter().filter(|(_, condition)| condition.written && !condition.is_set()) {
        problems.error(&condition.path, "has no value; give it one, or remove it");
    }
    let test = |(key, test): &(String, Field)| Some(AttributeTest::new(key.clone(), expected(test, problems)?));
    let (any, not) = (field.at("any"), field.at("not"));
    if any.is_empty_list() {
        problems.error(&any.path, "lists no match, so nothing could match");
    }
    Match {
        apps: apps(field.at("app"), problems),
        error: field.at("error").flag(),
        llm: field.at("llm").flag(),
        generation: field.at("generation").flag(),
        min_duration: field.at("min_duration").duration(),
        min_tokens: field.at("min_tokens").whole(),
        attributes: field.at("attributes").entries().iter().filter_map(test).collect(),
        span_name: expected(field.at("span_name"), problems).map(AttributeTest::of_span_name),
        any: any.items().iter().map(|choice| level(choice, problems)).collect(),
        not: matches!(not.value, Value::Map(_)).then(|| Box::new(level(not, problems))),
    }
}

fn expected(test: &Field, problems: &Problems) -> Option<Expected> {
    let (regex, gte, lte) = (test.at("regex"), test.at("gte"), test.at("lte"));
    let mistake = match &test.value {
        Value::List(values) if values.is_empty() => "lists no value, so nothing could match",
        Value::List(_) => return Some(Expected::OneOf(values(test))),
        Value::Map(_) if regex.is_set() == (gte.is_set() || lte.is_set()) => {
            "expected a value, a list of values, {regex: …}, or one or both of {gte: …, lte: …}"
        }
        Value::Map(_) if regex.is_set() => return parsed(regex, problems, compile).map(Expected::Regex),
        Value::Map(_) => match (gte.number(), lte.number()) {
            (Some(low), Some(high)) if low > high => "gte is above lte, so nothing could match",
            (gte, lte) => return Some(Expected::Range { gte, lte }),
        },
        _ => return None,
    };
    problems.error(&test.path, mistake);
    None
}

/// `True` is both YAML's boolean and what Python makes of one in a string, so it matches either.
fn values(list: &Field) -> Vec<String> {
    let mut values = list.texts();
    let booleans: Vec<_> =
        values.iter().map(|value| value.to_ascii_lowercase()).filter(|value| value.parse::<bool>().is_ok()).collect();
    values.extend(booleans);
    values.sort();
    values.dedup();
    values
}

pub(super) fn compile(pattern: &str) -> Result<regex::Regex, String> {
    regex::Regex::new(pattern).map_err(|error| {
        // The lines before the last only draw the pattern.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("is not a valid regular expression: {cause}")
    })
}

pub(super) fn check_attribute_tests(settings: &Settings, problems: &Problems) {
    let matches = settings.sampling.rules.iter().map(|rule| &rule.matching).chain([&settings.records.matching]);
    let mut tests = HashSet::new();
    for level in matches.flat_map(Match::levels) {
        tests.extend(level.tests().map(|test| test.id).chain(level.generation.map(|_| GENERATION)));
    }
    if tests.len() > MAX_ATTRIBUTE_TESTS {
        let message = format!(
            "these and records.match make {} different tests of `attributes`, `span_name` and `generation`; the most \
             is {MAX_ATTRIBUTE_TESTS}, and a list of values counts as one",
            tests.len()
        );
        problems.error("sampling.rules", message);
    }
}
