//! The `scores` section.

use std::collections::BTreeMap;

use crate::config::errors::Problems;
use crate::config::field::Field;
use crate::config::{Label, Metric, Scores};
use crate::conventions;
use crate::name::Name;

/// Each label multiplies the history that is kept.
const MAX_LABELS: usize = 4;
const MODEL: &str = "model";
/// A label becomes a field of a row of scores, beside these.
const FIELDS: &[&str] = &[
    "app",
    "metric",
    "hour",
    "day",
    "at_ms",
    "count",
    "mean",
    "low",
    "high",
    "coverage",
    "answered",
    "differs",
    "against",
    "compared_over",
];

pub(super) fn config(scores: &Field, problems: &Problems) -> Scores {
    let named = |(name, field): &(String, Field)| (Name::new(name), metric(field, problems));
    Scores {
        keep_days: scores.at("keep_days").whole().unwrap_or_default() as u32,
        by: labels(scores.at("by"), problems),
        metrics: scores.at("metrics").entries().iter().map(named).collect(),
    }
}

fn labels(by: &Field, problems: &Problems) -> Vec<Label> {
    let versions = conventions::names(|convention| convention.version).into_iter().map(str::to_owned).collect();
    let mut labels = BTreeMap::from([("version", versions), (MODEL, Vec::new())]);
    for (name, attributes) in by.entries() {
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)) {
            problems.error(&attributes.path, "a label's name may hold only letters, digits, _, - and .");
        } else if FIELDS.contains(&name.as_str()) {
            problems.error(&attributes.path, "a row of scores has a field of this name already; choose another");
        } else if attributes.is_empty_list() && name != MODEL {
            problems.error(&attributes.path, "names no attribute; list those that hold this label's value");
        }
        labels.insert(name, attributes.texts());
    }
    if labels.len() > MAX_LABELS {
        let message = format!("has {} labels, with version and model; the most is {MAX_LABELS}", labels.len());
        problems.error(&by.path, message);
    }
    labels.into_iter().take(MAX_LABELS).map(|(name, attributes)| Label { name: Name::new(name), attributes }).collect()
}

fn metric(metric: &Field, problems: &Problems) -> Metric {
    let range = range(metric.at("range"), problems);
    let word = |(word, field): &(String, Field)| {
        let value = field.number()?;
        if let Some((low, high)) = range.filter(|(low, high)| !(low..=high).contains(&&value)) {
            problems.error(&field.path, format!("{value} is outside the range, {low} to {high}"));
        }
        Some((word.trim().to_lowercase(), value))
    };
    Metric {
        range,
        lower_is_better: metric.at("better").is("lower"),
        tolerance: metric.at("tolerance").number().unwrap_or_default(),
        words: metric.at("labels").entries().iter().filter_map(word).collect(),
    }
}

fn range(range: &Field, problems: &Problems) -> Option<(f64, f64)> {
    match range.items().iter().map(Field::number).collect::<Option<Vec<_>>>()?[..] {
        [low, high] if low < high && (high - low).is_finite() => return Some((low, high)),
        [] if !range.is_empty_list() => {}
        _ => problems.error(&range.path, "expected the lowest score and then the highest, such as [0, 1] or [1, 5]"),
    }
    None
}
