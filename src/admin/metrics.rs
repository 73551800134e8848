//! The service's own metrics: OpenTelemetry instruments that read the status, for Prometheus and for OTLP.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry_otlp::{MetricExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::{PeriodicReader, SdkMeterProvider};
use parking_lot::Mutex;
use prometheus::{Registry, TextEncoder};
use tonic::metadata::MetadataMap;
use tonic::transport::ClientTlsConfig;

use crate::clock;
use crate::config::Telemetry;
use crate::engine::Observer;
use crate::engine::problems::ProblemKind;
use crate::engine::sourcing::SourceStatus;
use crate::engine::status::{Counts, Exporter, Status};
use crate::quality::{Row, Total};

/// All the instruments of one collection read the same status.
const FRESH: Duration = Duration::from_millis(500);

type Points = Vec<(f64, Vec<KeyValue>)>;
/// A name, its help, and how to read it.
type Instrument = (&'static str, &'static str, fn(&Status) -> Points);

const COUNTERS: &[Instrument] = &[
    ("spans.accepted", "Spans acknowledged.", |status| one(status.spans.accepted as f64)),
    ("spans.refused", "Spans not taken.", |status| by("reason", &status.spans.refused_by_reason)),
    ("requests.refused", "Requests not taken, for any cause.", |status| one(status.spans.refused_requests as f64)),
    ("spans.sent", "Spans that a backend took.", |status| exporters(status, |exporter| exporter.sent_spans as f64)),
    ("spans.lost", "Spans that an exporter gave up.", lost),
    ("decisions", "Records decided.", decisions),
    ("records.closed", "Records decided, by what closed them.", |status| by("closed_by", &status.records.closed_by)),
    ("feedback", "Feedback received.", |status| by("outcome", &status.late.feedback)),
    ("late.decisions", "Second looks at skipped records.", |status| {
        status
            .late
            .decisions
            .iter()
            .map(|(reason, count)| point(*count as f64, &[("reason", reason.as_str())]))
            .collect()
    }),
    ("kept.crowded.out", "Kept records let go early, for lack of room.", |status| one(status.late.crowded_out as f64)),
    ("records.outside", "Traces outside records.match.", |status| by("app", &status.records.outside_by_app)),
    ("log.events.invalid", "GenAI log events that were malformed.", |status| one(status.invalid_log_events as f64)),
    ("storage.damaged", "Places in the storage directory that could not be read back.", |status| {
        status.storage.iter().flat_map(|storage| one(storage.damaged as f64)).collect()
    }),
    ("cost.reports", "Cost reports received.", |status| by("outcome", &status.budget.cost_reports)),
    ("unpriced.records", "Chosen records charged the estimate, with no cost above zero reported.", |status| {
        one(status.budget.unpriced_records as f64)
    }),
    ("exporter.failures", "Failed attempts to export.", |status| {
        exporters(status, |exporter| exporter.failures as f64)
    }),
    ("redactions", "What an exporter took out of the requests that it delivered.", redactions),
    ("source.failures", "Failed rounds of reading scores back.", |status| {
        sources(status, |source| source.failures as f64)
    }),
    ("source.scores", "Scores that were read back and counted.", |status| {
        sources(status, |source| source.scores as f64)
    }),
    ("signal.requests", "Metrics and logs requests, passed on or dropped for want of an exporter.", signals),
    ("signal.requests.lost", "Metrics and logs requests that an exporter gave up.", |status| {
        exporters(status, |exporter| exporter.lost_requests as f64)
    }),
    ("score.reports", "Scores received.", |status| by("outcome", &status.score_reports)),
    ("score.weight", "The weights of the scores counted here.", |status| totals(status, |total| total.weight)),
    ("score.weighted.sum", "Each of those scores times its weight, for scores above zero.", |status| {
        totals(status, |total| total.positive)
    }),
    ("score.weighted.negative.sum", "The same for scores below zero, without the sign.", |status| {
        totals(status, |total| total.negative)
    }),
    ("config.reloads", "Reloads of the configuration.", |status| by("outcome", &status.reloads)),
];

const GAUGES: &[Instrument] = &[
    ("problems", "1 for each thing that is wrong now and needs a person.", problems),
    ("records.open", "Records not yet decided.", |status| one(status.records.open as f64)),
    ("kept.records", "Skipped records kept for a second look.", |status| one(status.late.kept as f64)),
    ("kept.horizon.seconds", "How far back those reach.", |status| one(status.late.kept_horizon_seconds as f64)),
    ("budget.limit.usd", "The most that today may spend.", |status| {
        status.budget.limits.limit_usd.map(one).unwrap_or_default()
    }),
    ("budget.spent.usd", "Spent today.", |status| one(status.budget.limits.spent_usd)),
    ("budget.reserved.usd", "Reserved for chosen records whose cost is yet to come.", |status| {
        one(status.budget.limits.reserved_usd)
    }),
    ("budget.unbudgeted.usd", "Reported today for records that were not chosen.", |status| {
        one(status.budget.unbudgeted_usd)
    }),
    ("budget.forecast.usd", "Spend expected by midnight, were there no hard limit.", |status| {
        one(status.budget.limits.forecast_usd)
    }),
    ("budget.overrun.usd", "Spent today past apps' own budgets.", |status| one(status.budget.limits.overrun_usd)),
    ("budget.month.limit.usd", "The monthly budget.", |status| {
        status.budget.limits.month_limit_usd.map(one).unwrap_or_default()
    }),
    ("budget.month.spent.usd", "Spent this month.", |status| one(status.budget.limits.month_spent_usd)),
    ("budget.month.forecast.usd", "Spend expected by the end of the month.", |status| {
        one(status.budget.limits.month_forecast_usd)
    }),
    ("pacing.factor", "What pacing multiplies rates by.", |status| one(status.budget.limits.pacing_factor)),
    ("exporter.up", "0 if the latest attempt to export failed.", |status| {
        exporters(status, |exporter| exporter.health.up.into())
    }),
    ("exporter.queue.bytes", "Bytes held for an exporter, in memory or on disk.", |status| {
        exporters(status, |exporter| exporter.queued_bytes as f64)
    }),
    ("source.up", "0 if the latest round of reading scores back failed.", |status| {
        sources(status, |source| source.up.into())
    }),
    ("ledger.up", "0 while the ledger does not answer.", |status| {
        status.ledger.iter().flat_map(|ledger| one(ledger.up.into())).collect()
    }),
    ("storage.up", "0 while storage cannot be written.", |status| {
        status.storage.iter().flat_map(|storage| one(storage.health.up.into())).collect()
    }),
    ("storage.used.bytes", "What the storage directory holds.", |status| {
        status.storage.iter().flat_map(|storage| one(storage.used_bytes as f64)).collect()
    }),
    ("storage.limit.bytes", "What it may hold before senders are refused.", |status| {
        status.storage.iter().flat_map(|storage| one(storage.limit_bytes as f64)).collect()
    }),
    ("memory.used.bytes", "Memory counted against the limit.", |status| one(status.memory.used_bytes as f64)),
    ("memory.limit.bytes", "The memory limit.", |status| one(status.memory.limit_bytes as f64)),
    ("score.mean", "Today's mean score, weighted to speak for all records.", |status| {
        scores(status, |score| score.mean)
    }),
    ("score.low", "The low end of the mean's 95% interval.", |status| scores(status, |score| score.low)),
    ("score.high", "The high end of the mean's 95% interval.", |status| scores(status, |score| score.high)),
    ("score.samples", "Scores received today.", |status| scores(status, |score| score.count as f64)),
    ("score.answered", "The share of today's chosen records that got this score.", answered),
    ("score.alarm", "1 while the metric is worse than in its previous seven days.", alarms),
    ("score.coverage", "The share of the app's traffic that the mean speaks for.", |status| {
        scores(status, |score| score.coverage)
    }),
];

fn point(value: f64, labels: &[(&'static str, &str)]) -> (f64, Vec<KeyValue>) {
    (value, labels.iter().map(|(key, value)| KeyValue::new(*key, (*value).to_owned())).collect())
}

fn one(value: f64) -> Points {
    vec![point(value, &[])]
}

fn by(label: &'static str, counts: &Counts) -> Points {
    counts.iter().map(|(name, count)| point(*count as f64, &[(label, name)])).collect()
}

fn exporters(status: &Status, figure: fn(&Exporter) -> f64) -> Points {
    status.exporters.iter().map(|exporter| point(figure(exporter), &[("exporter", &exporter.name)])).collect()
}

fn sources(status: &Status, figure: fn(&SourceStatus) -> f64) -> Points {
    status.sources.iter().map(|source| point(figure(source), &[("source", &source.name)])).collect()
}

fn redactions(status: &Status) -> Points {
    let counts = status.exporters.iter().flat_map(|it| it.redacted.iter().map(|count| (&it.name, count)));
    counts.map(|(name, (kind, count))| point(*count as f64, &[("exporter", name), ("kind", kind)])).collect()
}

fn scores(status: &Status, figure: fn(&Row) -> f64) -> Points {
    status.scores.iter().map(|score| point(figure(score), &[("app", &score.app), ("metric", &score.metric)])).collect()
}

/// Each kind is there while all is well too, so that a query can tell health from a service that is not scraped.
fn problems(status: &Status) -> Points {
    let quiet = ProblemKind::NAMES.map(|kind| ((kind, ""), 0.0));
    let listed = status.problems.iter().map(|it| ((&*it.kind, it.subject.as_deref().unwrap_or_default()), 1.0));
    let all = BTreeMap::from_iter(quiet.into_iter().chain(listed));
    all.into_iter().map(|((kind, subject), value)| point(value, &[("kind", kind), ("subject", subject)])).collect()
}

fn answered(status: &Status) -> Points {
    let answered = |row: &Row| Some(point(row.answered?, &[("app", &row.app), ("metric", &row.metric)]));
    status.scores.iter().filter_map(answered).collect()
}

/// An alarm stays up on a day with no scores.
fn alarms(status: &Status) -> Points {
    let quiet = status.scores.iter().map(|row| ((&row.app, &row.metric), 0.0));
    let all = BTreeMap::from_iter(quiet.chain(status.alarms.iter().map(|alarm| ((&alarm.app, &alarm.metric), 1.0))));
    all.into_iter().map(|((app, metric), value)| point(value, &[("app", app), ("metric", metric)])).collect()
}

fn totals(status: &Status, figure: fn(&Total) -> f64) -> Points {
    Vec::from_iter(status.score_totals.iter().map(|(key, total)| {
        let version = key.version.as_deref().unwrap_or_default();
        point(figure(total), &[("app", &key.app), ("metric", &key.metric), ("version", version)])
    }))
}

fn lost(status: &Status) -> Points {
    let counts = status
        .exporters
        .iter()
        .flat_map(|exporter| exporter.lost_by_reason.iter().map(|count| (&exporter.name, count)));
    counts
        .map(|(exporter, (reason, count))| point(*count as f64, &[("exporter", exporter), ("reason", reason)]))
        .collect()
}

fn signals(status: &Status) -> Points {
    let counts = status.signals.iter().flat_map(|(signal, counts)| counts.iter().map(move |count| (signal, count)));
    counts.map(|(signal, (outcome, count))| point(*count as f64, &[("signal", signal), ("outcome", outcome)])).collect()
}

fn decisions(status: &Status) -> Points {
    let counts = status.rules.iter().flat_map(|series| series.decisions.iter().map(move |count| (series, count)));
    Vec::from_iter(counts.map(|(series, (reason, count))| {
        let rule = series.rule.as_deref().unwrap_or_default();
        point(*count as f64, &[("app", &series.app), ("reason", reason.as_str()), ("rule", rule)])
    }))
}

#[derive(Debug, thiserror::Error)]
#[error("telemetry: cannot set up the service's own metrics: {0}")]
pub struct MetricsError(String);

fn failed(cause: impl ToString) -> MetricsError {
    MetricsError(cause.to_string())
}

struct Source {
    observer: Observer,
    latest: Mutex<Option<(Instant, Arc<Status>)>>,
}

impl Source {
    fn status(&self) -> Arc<Status> {
        let mut latest = self.latest.lock();
        latest.take_if(|(read, _)| read.elapsed() > FRESH);
        latest.get_or_insert_with(|| (Instant::now(), Arc::new(self.observer.status(clock::now())))).1.clone()
    }
}

pub struct Metrics {
    source: Arc<Source>,
    registry: Registry,
    provider: SdkMeterProvider,
}

impl Metrics {
    pub fn new(observer: Observer, telemetry: Option<&Telemetry>) -> Result<Self, MetricsError> {
        let registry = Registry::new();
        let scrapes = opentelemetry_prometheus::exporter().with_registry(registry.clone()).scope_info_enabled(false);
        let resource = Resource::builder().with_service_name("evalsieve").with_attributes([
            KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
            KeyValue::new("service.instance.id", format!("{:016x}", observer.replica())),
        ]);
        let mut builder =
            SdkMeterProvider::builder().with_resource(resource.build()).with_reader(scrapes.build().map_err(failed)?);
        if let Some(telemetry) = telemetry {
            builder = builder
                .with_reader(PeriodicReader::builder(otlp(telemetry)?).with_interval(telemetry.interval).build());
        }
        let (provider, source) = (builder.build(), Arc::new(Source { observer, latest: Mutex::default() }));
        register(&provider.meter("evalsieve"), &source);
        Ok(Self { source, registry, provider })
    }

    pub fn text(&self) -> String {
        *self.source.latest.lock() = None;
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }

    /// Sends the last figures by OTLP. It blocks.
    pub fn shut_down(&self) {
        *self.source.latest.lock() = None;
        let _ = self.provider.shutdown();
    }
}

fn register(meter: &Meter, source: &Arc<Source>) {
    let callback = |read: fn(&Status) -> Points| {
        let source = source.clone();
        move |instrument: &dyn opentelemetry::metrics::AsyncInstrument<f64>| {
            read(&source.status()).iter().for_each(|(value, labels)| instrument.observe(*value, labels));
        }
    };
    for (name, help, read) in COUNTERS {
        meter
            .f64_observable_counter(format!("evalsieve.{name}"))
            .with_description(*help)
            .with_callback(callback(*read))
            .build();
    }
    for (name, help, read) in GAUGES {
        meter
            .f64_observable_gauge(format!("evalsieve.{name}"))
            .with_description(*help)
            .with_callback(callback(*read))
            .build();
    }
}

fn otlp(telemetry: &Telemetry) -> Result<MetricExporter, MetricsError> {
    let headers =
        telemetry.headers.iter().map(|(name, value)| Ok((name.clone(), value.expose().try_into().map_err(failed)?)));
    let mut builder = MetricExporter::builder()
        .with_tonic()
        .with_endpoint(telemetry.endpoint.to_string())
        .with_metadata(MetadataMap::from_headers(headers.collect::<Result<_, MetricsError>>()?));
    if telemetry.endpoint.scheme() == Some(&http::uri::Scheme::HTTPS) {
        builder = builder.with_tls_config(ClientTlsConfig::new().with_native_roots());
    }
    builder.build().map_err(failed)
}
