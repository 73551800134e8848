//! An exporter's `redact` section.

use super::parsed;
use super::rules::compile;
use crate::config::errors::Problems;
use crate::config::field::Field;
use crate::config::{AttributeName, Expression, Redaction, ValuePattern};

pub(super) fn redaction(redact: &Field, problems: &Problems) -> Option<Redaction> {
    let regex = |item: &Field| parsed(item.at("regex"), problems, compile).map(Expression);
    let value = |item: &Field| match item.text() {
        Some("email") => Some(ValuePattern::Email),
        Some("card") => Some(ValuePattern::Card),
        Some("phone") => Some(ValuePattern::Phone),
        _ => regex(item).map(ValuePattern::Regex),
    };
    let attribute = |item: &Field| match item.text() {
        Some(name) => Some(AttributeName::Exact(name.to_owned())),
        None => regex(item).map(AttributeName::Regex),
    };
    let (values, attributes) = (redact.at("values"), redact.at("attributes"));
    let names_nothing = |list: &Field| !list.is_set() || list.is_empty_list();
    if redact.written && names_nothing(values) && names_nothing(attributes) {
        problems.warn(&redact.path, "names nothing, so nothing is taken out; give `values` or `attributes`");
    }
    let redaction = Redaction {
        values: values.items().iter().filter_map(value).collect(),
        attributes: attributes.items().iter().filter_map(attribute).collect(),
    };
    (redaction != Redaction::default()).then_some(redaction)
}
