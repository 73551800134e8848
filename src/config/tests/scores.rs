//! The `scores` section.

use std::path::Path;

use crate::config::{Metric, from_yaml, parse};

fn error(scores: &str) -> String {
    parse(&format!("scores: {scores}"), Path::new("test.yaml"), &|_| None).unwrap_err().to_string()
}

#[test]
fn naming_one_label_leaves_the_other_defaults() {
    let by = from_yaml("scores: {by: {version: git.sha, prompt: [a, b]}}").scores.by;
    let listed = Vec::from_iter(by.iter().map(|label| format!("{}={}", &*label.name, label.attributes.join(","))));
    assert_eq!(listed, ["model=", "prompt=a,b", "version=git.sha"]);
    assert_eq!(
        from_yaml("").scores.by[1].attributes,
        ["ai.observability.app_version", "langfuse.version", "service.version"]
    );
}

#[test]
fn a_metric_has_the_same_defaults_whether_it_is_listed_or_not() {
    let scores =
        from_yaml("scores: {metrics: {plain: {}, stars: {range: [1, 5], better: lower, labels: {Bad: 5}}}}").scores;
    assert_eq!(scores.metric("plain"), scores.metric("unlisted"));
    let words = [("bad".to_owned(), 5.0)].into();
    assert_eq!(
        *scores.metric("stars"),
        Metric { range: Some((1.0, 5.0)), lower_is_better: true, tolerance: 0.02, words }
    );
}

#[test]
fn a_mistake_names_its_key() {
    let mistakes = [
        ("{by: {a: x, b: y, c: z}}", "scores.by: has 5 labels"),
        ("{by: {day: x}}", "scores.by.day: a row of scores has a field of this name"),
        ("{by: {'a,b': x}}", "scores.by.a,b: a label's name may hold only"),
        ("{by: {version: []}}", "scores.by.version: names no attribute"),
        ("{metrics: {m: {range: [5, 1]}}}", "scores.metrics.m.range: expected the lowest score and then the highest"),
        ("{metrics: {m: {range: 5}}}", "scores.metrics.m.range: expected the lowest"),
        ("{metrics: {m: {range: [1, 5], labels: {no: 0}}}}", "scores.metrics.m.labels.no: 0 is outside the range"),
    ];
    for (scores, expected) in mistakes {
        assert!(error(scores).contains(expected), "{}", error(scores));
    }
}
