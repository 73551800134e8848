//! The `sampling` section.

use super::rules;
use crate::config::errors::Problems;
use crate::config::field::Field;
use crate::sampling::SamplingConfig;
use crate::sampling::config::{EACH_OTHER_APP, Limits, Rates};
use crate::sampling::money::Money;

pub(super) fn config(sampling: &Field, problems: &Problems) -> SamplingConfig {
    SamplingConfig {
        rates: rates(sampling.at("sample_rate"), problems),
        default_rate: sampling.at("default_rate").number(),
        limits: limits(sampling),
        per_app: sampling.at("per_app").entries().iter().map(|(app, field)| (app.clone(), limits(field))).collect(),
        cost_estimate: sampling.at("cost_estimate").number().and_then(Money::positive),
        cost_settle: sampling.at("cost_settle").duration().unwrap_or_default(),
        pacing: sampling.at("pacing").flag().unwrap_or_default(),
        rules: rules::all(sampling.at("rules"), problems),
        by_conversation: sampling.at("sample_by").is("conversation"),
        conversation_idle: sampling.at("conversation_idle").duration().unwrap_or_default(),
    }
}

fn rates(field: &Field, problems: &Problems) -> Rates {
    if let Some(rate) = field.number() {
        return Rates::Global(rate);
    }
    if let Some((_, each_other)) = field.entries().iter().find(|(app, _)| app == EACH_OTHER_APP) {
        problems.error(&each_other.path, "is no wildcard here; give other apps their rate with sampling.default_rate");
    }
    Rates::PerApp(field.entries().iter().filter_map(|(app, rate)| Some((app.clone(), rate.number()?))).collect())
}

fn limits(section: &Field) -> Limits {
    Limits {
        throttle: section.at("throttle").whole().and_then(|throttle| throttle.try_into().ok()),
        budget: section.at("cost_budget").number().and_then(Money::positive),
    }
}
