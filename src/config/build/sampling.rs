//! The `sampling` section.

use super::rules;
use crate::calendar::Calendar;
use crate::config::errors::Problems;
use crate::config::field::Field;
use crate::sampling::SamplingConfig;
use crate::sampling::config::{EACH_OTHER_APP, Limits, Rates};
use crate::sampling::money::Money;

pub(super) fn config(sampling: &Field, problems: &Problems) -> SamplingConfig {
    let (pacing, share) = (sampling.at("pacing"), sampling.at("share"));
    if share.is("fair") && pacing.flag() == Some(false) {
        problems.error(&share.path, "`fair` divides what pacing allows, so it needs `pacing: true`");
    }
    SamplingConfig {
        rates: rates(sampling.at("sample_rate"), problems),
        default_rate: sampling.at("default_rate").number(),
        limits: limits(sampling),
        per_app: sampling.at("per_app").entries().iter().map(|(app, field)| (app.clone(), limits(field))).collect(),
        cost_estimate: sampling.at("cost_estimate").number().and_then(Money::positive),
        cost_settle: sampling.at("cost_settle").duration().unwrap_or_default(),
        pacing: pacing.flag().unwrap_or_default(),
        fair: share.is("fair"),
        calendar: calendar(sampling.at("time_zone"), problems),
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

fn calendar(field: &Field, problems: &Problems) -> Calendar {
    let Some(zone) = field.text() else { return Calendar::default() };
    Calendar::named(zone).unwrap_or_else(|unknown| {
        // A city alone, or with a space, is the usual slip.
        let city = |name: &str| name.rsplit('/').next().unwrap_or(name).replace(' ', "_").to_lowercase();
        let is_close = |known: &String| strsim::normalized_damerau_levenshtein(&city(known), &city(zone)) >= 0.8;
        match Calendar::zone_names().into_iter().find(is_close) {
            Some(close) => problems.error(&field.path, format!("is not a time zone; did you mean `{close}`?")),
            None => problems.error(&field.path, unknown.to_string()),
        }
        Calendar::default()
    })
}

fn limits(section: &Field) -> Limits {
    Limits {
        throttle: section.at("throttle").whole().and_then(|throttle| throttle.try_into().ok()),
        budget: section.at("cost_budget").number().and_then(Money::positive),
        monthly: section.at("monthly_budget").number().and_then(Money::positive),
    }
}
