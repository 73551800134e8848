//! Settings that are valid, but do nothing or less than they seem to.

use super::hidden_rules::is_impossible;
use super::{Destination, Env, Exporter, Listener, Protocol, Selection, Settings, Signal};
use crate::sampling::SamplingConfig;
use crate::sampling::config::{EACH_OTHER_APP, Limits, Rates};
use crate::sampling::rules::{Match, Rule};

pub(super) fn about(settings: &Settings) -> Vec<String> {
    let mut warnings = Warnings(Vec::new());
    warnings.app_scope(&settings.sampling);
    warnings.budget(settings);
    warnings.per_app(&settings.sampling);
    warnings.pacing(&settings.sampling);
    warnings.conversations(settings);
    warnings.keeping(settings);
    warnings.rules(&settings.sampling, &settings.records.matching);
    for exporter in &settings.exporters {
        warnings.exporter(exporter, settings);
    }
    warnings.0
}

/// Other programs obey these variables, so a user expects it. But they are often set for a whole machine, and prompts
/// must go through a proxy only when someone has said so.
pub(super) fn unused_proxy(settings: &Settings, env: Env<'_>) -> Option<String> {
    let names = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
    let variable = names.into_iter().find(|name| env(name).is_some_and(|value| !value.is_empty()))?;
    let exporters = settings.exporters.iter().filter_map(|exporter| match &exporter.destination {
        Destination::Otlp(otlp) => Some((format!("exporters.{}", exporter.name), &otlp.proxy)),
        _ => None,
    });
    let sources = settings.sources.iter().map(|source| (format!("sources.{}", source.name), &source.proxy));
    let proxies = Vec::from_iter(exporters.chain(sources));
    let (key, _) = proxies.first().filter(|_| proxies.iter().all(|(_, proxy)| proxy.is_none()))?;
    Some(format!(
        "{key}: connects directly, though {variable} is set; to go through that proxy, set \
         `proxy_url: ${{env:{variable}}}`"
    ))
}

struct Warnings(Vec<String>);

fn all_limits(sampling: &SamplingConfig) -> impl Iterator<Item = &Limits> {
    sampling.per_app.values().chain([&sampling.limits])
}

impl Warnings {
    fn add(&mut self, key: &str, message: &str) {
        self.0.push(format!("{key}: {message}"));
    }

    fn app_scope(&mut self, sampling: &SamplingConfig) {
        match (&sampling.rates, sampling.default_rate) {
            (Rates::PerApp(_), None) => self.add(
                "sampling.sample_rate",
                "every record of an app missing from this map is evaluated, outside the throttle and the budget; \
                 set sampling.default_rate to bring other apps inside the limits, or to 0 to skip them",
            ),
            (Rates::Global(_), Some(_)) => {
                self.add(
                    "sampling.default_rate",
                    "does nothing, because sampling.sample_rate is one rate for every app",
                );
            }
            _ => {}
        }
    }

    fn budget(&mut self, settings: &Settings) {
        let sampling = &settings.sampling;
        if !sampling.has_budget() {
            return;
        }
        let key = match sampling.limits {
            Limits { budget: Some(_), .. } => "sampling.cost_budget",
            Limits { monthly: Some(_), .. } => "sampling.monthly_budget",
            _ => "sampling.per_app",
        };
        if settings.storage.is_none() && settings.ledger.is_none() {
            self.add(
                key,
                "a restart forgets today's spend and grants the budget again; set `storage` or `ledger` to keep it",
            );
        }
        let mut budgets = all_limits(sampling).filter_map(|limits| limits.budget);
        match sampling.cost_estimate {
            None => self.add(
                key,
                "the budget limits nothing until the evaluator reports cost; set sampling.cost_estimate to what \
                 one record costs",
            ),
            Some(estimate) if budgets.any(|budget| budget < estimate) => {
                self.add("sampling.cost_estimate", "is above a cost_budget, so no record fits in that budget");
            }
            Some(estimate)
                if all_limits(sampling).filter_map(|limits| limits.monthly).any(|budget| budget < estimate) =>
            {
                self.add("sampling.cost_estimate", "is above a monthly_budget, so no record fits in that budget");
            }
            Some(_) => {}
        }
    }

    fn per_app(&mut self, sampling: &SamplingConfig) {
        for (app, limits) in &sampling.per_app {
            let key = format!("sampling.per_app.{}", app.escape_debug());
            if app != EACH_OTHER_APP && sampling.app_rate(Some(app)).is_none() {
                self.add(&key, "does nothing: the app is missing from sampling.sample_rate, so no limit applies to it");
            }
            if limits.throttle.zip(sampling.limits.throttle).is_some_and(|(own, overall)| own > overall) {
                self.add(&format!("{key}.throttle"), "is never reached, because sampling.throttle is lower");
            }
            if limits.budget.zip(sampling.limits.budget).is_some_and(|(own, overall)| own > overall) {
                self.add(&format!("{key}.cost_budget"), "is never reached, because sampling.cost_budget is lower");
            }
            if limits.monthly.zip(sampling.limits.monthly).is_some_and(|(own, overall)| own > overall) {
                self.add(
                    &format!("{key}.monthly_budget"),
                    "is never reached, because sampling.monthly_budget is lower",
                );
            }
        }
    }

    fn pacing(&mut self, sampling: &SamplingConfig) {
        if sampling.pacing && all_limits(sampling).all(|limits| *limits == Limits::default()) {
            self.add("sampling.pacing", "does nothing without a throttle or a budget to pace");
        }
        for (index, _) in sampling.rules.iter().enumerate().filter(|(_, rule)| !rule.paced && !sampling.pacing) {
            self.add(&format!("sampling.rules[{index}].paced"), "does nothing, because sampling.pacing is off");
        }
    }

    fn conversations(&mut self, settings: &Settings) {
        let sampling = &settings.sampling;
        if sampling.by_conversation && settings.records.conversation_attributes.as_ref().is_some_and(Vec::is_empty) {
            self.add("sampling.sample_by", "does nothing, because records.conversation_attributes is empty");
        }
        if !sampling.by_conversation && sampling.conversation_idle != SamplingConfig::default().conversation_idle {
            self.add("sampling.conversation_idle", "does nothing without `sample_by: conversation`");
        }
    }

    fn keeping(&mut self, settings: &Settings) {
        if settings.records.keep_skipped.is_zero() {
            return;
        }
        let mut routes = settings.exporters.iter().map(|exporter| &exporter.route);
        if !routes.any(|route| route.records == Selection::Chosen && route.signals.contains(&Signal::Traces)) {
            self.add(
                "records.keep_skipped",
                "does nothing, because no exporter has `records: chosen`, and only those get a record that is chosen \
                 late; add one for the judge",
            );
        }
        if settings.sampling.rules.iter().all(|rule| rule.matching.asks_app_alone()) {
            self.add(
                "records.keep_skipped",
                "does nothing without a rule that feedback or a late span could match; add one to sampling.rules",
            );
        }
    }

    fn rules(&mut self, sampling: &SamplingConfig, is_record: &Match) {
        if is_impossible(&[is_record], &[]) {
            return self.add("records.match", "no trace can match, so nothing is ever evaluated");
        }
        for (index, rule) in sampling.rules.iter().enumerate() {
            if let Some(cause) = why_unreachable(rule, &sampling.rules[..index], sampling, is_record) {
                self.add(
                    &format!("sampling.rules[{index}]"),
                    &format!("the rule {:?} never applies: {cause}", rule.name),
                );
            }
        }
    }

    fn exporter(&mut self, exporter: &Exporter, settings: &Settings) {
        let (key, route) = (format!("exporters.{}", exporter.name), &exporter.route);
        if route.records == Selection::None && route.decisions == Selection::None && route.signals == [Signal::Traces] {
            self.add(&key, "gets nothing, because `records` and `decisions` are both none");
        }
        if route.records == Selection::None && route.stamp_all_spans {
            self.add(&format!("{key}.stamp_spans"), "does nothing, because this exporter gets no records");
        }
        let mut listeners = settings.receivers.grpc.iter().chain(&settings.receivers.http);
        if listeners.any(|listener| sends_to(&exporter.destination, listener)) {
            self.add(
                &key,
                "sends to this service's own receiver, so spans would go round for ever; give it the backend's \
                 address, and move the receiver if the two want the same port",
            );
        }
        if route.forward_headers && !matches!(exporter.destination, Destination::Otlp(_)) {
            self.add(&format!("{key}.forward_headers"), "does nothing, because only OTLP exporters send headers");
        } else if route.forward_headers && settings.receivers.forward_headers.is_empty() {
            self.add(&format!("{key}.forward_headers"), "does nothing until receivers.otlp.forward_headers names some");
        }
    }
}

fn sends_to(destination: &Destination, listener: &Listener) -> bool {
    let Destination::Otlp(otlp) = destination else { return false };
    let urls = match &otlp.protocol {
        Protocol::Grpc { endpoint } => vec![endpoint],
        Protocol::Http { traces, metrics, logs, .. } => [traces, metrics, logs].into_iter().flatten().collect(),
    };
    let is_here = |host: &str| ["localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]"].contains(&host);
    let Some((host, port)) = listener.endpoint.rsplit_once(':') else { return false };
    urls.iter().any(|url| {
        url.port().is_some_and(|its| its.as_str() == port)
            && url.host().is_some_and(|its| its == host || is_here(its) && is_here(host))
    })
}

fn why_unreachable(rule: &Rule, earlier: &[Rule], sampling: &SamplingConfig, is_record: &Match) -> Option<String> {
    let matching = &rule.matching;
    if matching.apps.as_ref().is_some_and(|apps| apps.iter().all(|app| sampling.app_rate(Some(app)).is_none())) {
        return Some("its apps are missing from sampling.sample_rate, and there is no default_rate".into());
    }
    let wanted = [is_record, matching];
    if !is_impossible(&wanted, &earlier.iter().map(|rule| &rule.matching).collect::<Vec<_>>()) {
        return None;
    }
    Some(if is_impossible(&[matching], &[]) {
        "no record can match it".into()
    } else if is_impossible(&wanted, &[]) {
        "records.match leaves out everything that it matches".into()
    } else if let Some(hider) = earlier.iter().find(|earlier| is_impossible(&wanted, &[&earlier.matching])) {
        format!("it is hidden by the earlier rule {:?}, which matches everything it does; put it first", hider.name)
    } else {
        "it is hidden by earlier rules, which together match everything it does; move it up".into()
    })
}
