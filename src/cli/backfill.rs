//! `evalsieve backfill`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::feed::Feed;
use super::{Failure, print, printable};
use crate::config::{Exporter, Offline, Route, Selection, Settings, Signal, WhenFull};
use crate::engine::{Engine, Judge};
use crate::export::courier::Courier;
use crate::logging::{self, LogFormat};
use crate::route::queue::{Loss, Queue};
use crate::route::stamp;
use crate::sampling::account::{RecordId, as_trace_id};
use crate::sampling::money::Money;
use crate::sampling::rules::{AttributeTest, Expected, Match, Rule};
use crate::sampling::verdict::Verdict;
use crate::sampling::{EvalDecisionReason, SamplingConfig};
use crate::time::Moment;
use crate::{service, time};

/// How long a request is retried, where the exporter sets no `max_elapsed_time`.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration that names the evaluator. Its limits, storage and ledger are not touched
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    /// Send to this exporter, and not to those with `records: chosen`
    #[arg(long, value_name = "NAME")]
    exporter: Option<String>,
    /// Only this record; may be repeated
    #[arg(long = "record", value_name = "ID")]
    records: Vec<String>,
    /// Only this app's records; may be repeated
    #[arg(long = "app", value_name = "NAME")]
    apps: Vec<String>,
    /// Only records that ended at or after this: 2026-12-24, 2026-12-24T09:00:00Z, or a time ago such as 6h
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only records that ended before this
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    /// Only records whose stamp says that they were skipped
    #[arg(long)]
    skipped: bool,
    /// Show the count and the likely cost, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Files or folders of OTLP, such as what a `file` exporter with `records: all` wrote
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// A time with no offset is in UTC, as the budget's day is.
fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    let ago = || {
        Some(time::timestamp(
            crate::clock::now().wall.0.saturating_sub(time::millis(humantime::parse_duration(text).ok()?)),
        ))
    };
    text.parse().ok().or_else(in_utc).or_else(ago).ok_or("write it as 2026-12-24, 2026-12-24T09:00:00Z or 6h")
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    logging::start(LogFormat::Text, tracing::Level::WARN);
    let offline = Offline::load(&arguments.config)?;
    let configured = &offline.settings;
    let exporters = arguments.targets(&configured.exporters)?;
    if !arguments.dry_run {
        exporters.iter().try_for_each(|exporter| offline.require_exporter(&exporter.name))?;
    }
    let settings = Settings {
        sampling: arguments.sampling(),
        exporters: if arguments.dry_run { Vec::new() } else { exporters.clone() },
        ..configured.clone()
    };
    let engine = Engine::offline(&settings, Some(arguments.judge(&exporters)));
    let mut feed = Feed::open(&engine, &arguments.paths)?;
    for (place, exporter) in settings.exporters.iter().enumerate() {
        Courier::start(
            engine.outlet(place),
            Default::default(),
            false,
            service::link(exporter)?.giving_up_after(PATIENCE),
            CancellationToken::new(),
        );
    }

    let (mut missing, mut seen, mut chosen): (HashSet<&String>, u64, u64) = (arguments.records.iter().collect(), 0, 0);
    let lost = || engine.observer().status(Moment::default()).spans.lost;
    // This thread is not one of the runtime's, so the couriers go on while it reads and waits.
    feed.run(|is_full| {
        for (_, decision) in engine.take_rulings() {
            seen += 1;
            if decision.fate.is_chosen() {
                chosen += 1;
                missing.retain(|id| !ids(id).contains(&decision.id));
            }
        }
        if is_full {
            std::thread::sleep(POLL);
        }
        if is_full && lost() > 0 { Err(undelivered(&engine)) } else { Ok(()) }
    })?;
    while engine.queues().iter().any(|queue| !queue.is_empty()) && !has_given_up(&engine) {
        tokio::time::sleep(POLL).await;
    }
    if lost() > 0 {
        return Err(undelivered(&engine));
    }
    print(&arguments.outcome(chosen, seen, &exporters, configured.sampling.cost_estimate))?;
    feed.finish()?;
    let missing: Vec<String> =
        arguments.records.iter().filter(|id| missing.contains(id)).map(|id| printable(id)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(Failure::Incomplete(format!("not in the input, or left out by another filter: {}", missing.join(", "))))
}

/// A backend that stayed away for one request's retries is not waited for again.
fn has_given_up(engine: &Engine) -> bool {
    let is_over = |queue: &Queue| {
        queue.is_empty() || queue.deliveries(|deliveries| deliveries.lost_spans[Loss::RetriesExhausted as usize] > 0)
    };
    engine.queues().iter().all(is_over)
}

fn undelivered(engine: &Engine) -> Failure {
    let failing = engine
        .observer()
        .status(Moment::default())
        .exporters
        .into_iter()
        .filter(|exporter| exporter.lost_spans > 0)
        .map(|exporter| {
            let reasons = exporter.lost_by_reason.into_iter().filter(|(_, count)| *count > 0).map(|(reason, _)| reason);
            let cause = exporter.health.fault.unwrap_or_else(|| reasons.collect::<Vec<_>>().join(", "));
            let (sent, undelivered) = (exporter.sent_spans, exporter.lost_spans + exporter.queued_spans);
            format!("{} took {sent} spans, and {undelivered} were not delivered: {cause}", exporter.name)
        });
    Failure::Incomplete(failing.collect::<Vec<_>>().join("; "))
}

fn ids(text: &str) -> [RecordId; 2] {
    [text, as_trace_id(text).as_deref().unwrap_or(text)].map(RecordId::of)
}

impl Arguments {
    fn targets(&self, exporters: &[Exporter]) -> Result<Vec<Exporter>, Failure> {
        let takes_records = |exporter: &&Exporter| {
            exporter.route.records != Selection::None && exporter.route.signals.contains(&Signal::Traces)
        };
        let is_target = |exporter: &&Exporter| {
            self.exporter.as_ref().map_or(exporter.route.records == Selection::Chosen, |name| *name == exporter.name)
        };
        let retarget = |exporter: &Exporter| {
            let route = Route {
                records: Selection::Chosen,
                decisions: Selection::None,
                when_full: WhenFull::Refuse,
                ..exporter.route.clone()
            };
            Exporter { route, ..exporter.clone() }
        };
        let targets: Vec<Exporter> = exporters.iter().filter(takes_records).filter(is_target).map(retarget).collect();
        if !targets.is_empty() {
            return Ok(targets);
        }
        let fault = self.exporter.as_deref().map_or("no exporter has `records: chosen`".into(), |name| {
            format!("no exporter named {} takes records", printable(name))
        });
        let names: Vec<&str> = exporters.iter().filter(takes_records).map(|exporter| &*exporter.name).collect();
        let remedy = if names.is_empty() {
            "add one to the configuration".into()
        } else {
            format!("give --exporter one of: {}", names.join(", "))
        };
        Err(Failure::Usage(format!("{fault}; {remedy}")))
    }

    /// Keeps every payload, and with `--skipped` has a rule that finds the stamp.
    fn sampling(&self) -> SamplingConfig {
        let reasons =
            EvalDecisionReason::ALL.into_iter().filter(|reason| !reason.is_chosen()).map(|reason| reason.to_string());
        let attributes = vec![AttributeTest::new(stamp::REASON.into(), Expected::OneOf(reasons.collect()))];
        let rule =
            Rule { name: "skipped".into(), matching: Match { attributes, ..Match::default() }, rate: 1.0, paced: true };
        SamplingConfig { rules: self.skipped.then_some(rule).into_iter().collect(), ..SamplingConfig::default() }
    }

    fn judge(&self, exporters: &[Exporter]) -> Judge {
        let records: HashSet<RecordId> = self.records.iter().flat_map(|id| ids(id)).collect();
        let (apps, skipped) = (self.apps.clone(), self.skipped);
        let served: Vec<_> = exporters.iter().map(|exporter| exporter.route.apps.clone()).collect();
        let ended =
            self.since.map_or(0, Timestamp::as_nanosecond)..self.until.map_or(i128::MAX, Timestamp::as_nanosecond);
        Box::new(move |candidate, end| {
            let lists_app =
                |apps: &Vec<String>| candidate.app.is_some_and(|app| apps.iter().any(|name| **name == **app));
            let is_wanted = (records.is_empty() || records.contains(&candidate.record))
                && (apps.is_empty() || lists_app(&apps))
                && served.iter().any(|apps| apps.as_ref().is_none_or(lists_app))
                && ended.contains(&end.into())
                && (!skipped || candidate.rating.is_some_and(|rating| rating.rule.is_some()));
            let verdict = Verdict::not_configured(0);
            if is_wanted { verdict } else { Verdict { reason: EvalDecisionReason::NotSampled, ..verdict } }
        })
    }

    fn outcome(&self, chosen: u64, seen: u64, exporters: &[Exporter], price: Option<Money>) -> String {
        let names: Vec<&str> = exporters.iter().map(|exporter| &*exporter.name).collect();
        let cost = price.map_or("Set sampling.cost_estimate to see the likely cost.".into(), |price| {
            format!("Likely cost: {}, at {price} a record, outside the budget.", Money(price.0.saturating_mul(chosen)))
        });
        let verb = if self.dry_run { "Would send" } else { "Sent" };
        format!("{verb} {chosen} of {seen} records to {}. {cost}", names.join(" and "))
    }
}
