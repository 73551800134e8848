//! The answer of `/v1/status`, from which the metrics, the page and `evalsieve status` are all made.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use std::sync::atomic::Ordering::Relaxed;

use super::late::LateStatus;
use super::problems::Problem;
use super::sourcing::SourceStatus;
use super::stats::Tallies;
use super::{Count, Observer};
use crate::calendar::Month;
use crate::config::Scores;
use crate::name::Name;
use crate::quality::{Alarm, Holdings, Row, Total, TotalKey};
use crate::record::Ruling;
use crate::redact::Removal;
use crate::route::fate::ClosedBy;
use crate::route::queue::{Lag, Loss, Queue};
use crate::sampling::figures::{BudgetState, Figures};
use crate::sampling::gate::Gate;
use crate::sampling::money::Money;
use crate::sampling::{Counters, EvalDecisionReason};
use crate::time::{self, Millis, Moment, Wall};

pub type Reasons = BTreeMap<EvalDecisionReason, u64>;
pub type Counts = BTreeMap<String, u64>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub now_ms: Millis,
    pub started_ms: Millis,
    /// Where apps send to, by the value of `OTEL_EXPORTER_OTLP_PROTOCOL`. The admin port fills it in.
    pub receivers: BTreeMap<String, String>,
    /// The admin port fills this in too.
    #[serde(default)]
    pub senders_need_token: bool,
    #[serde(default)]
    pub problems: Vec<Problem>,
    pub warnings: Vec<String>,
    pub decisions: Reasons,
    #[serde(default)]
    pub decisions_today: Reasons,
    pub records: Records,
    #[serde(default)]
    pub late: LateStatus,
    pub spans: Spans,
    pub budget: Budget,
    /// Today's.
    pub scores: Vec<Row>,
    #[serde(default)]
    pub alarms: Vec<Alarm>,
    #[serde(default)]
    pub score_reports: Counts,
    #[serde(default)]
    pub score_history: Holdings,
    #[serde(default)]
    pub score_settings: ScoreSettings,
    /// For the metrics alone.
    #[serde(skip)]
    pub score_totals: Vec<(TotalKey, Total)>,
    pub apps: Vec<App>,
    pub rules: Vec<Rule>,
    pub exporters: Vec<Exporter>,
    #[serde(default)]
    pub sources: Vec<SourceStatus>,
    /// Requests of metrics and of logs, by what became of them.
    pub signals: BTreeMap<String, Counts>,
    /// GenAI log events that were malformed, and so joined no record.
    #[serde(default)]
    pub invalid_log_events: u64,
    pub memory: Memory,
    pub storage: Option<Storage>,
    pub ledger: Option<Health>,
    pub reloads: Counts,
    pub recent: Vec<Decided>,
    pub timeline: Vec<Period>,
}

/// What a reader needs to split and to rank scores.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ScoreSettings {
    pub labels: Vec<String>,
    pub metrics: Vec<MetricSettings>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MetricSettings {
    pub metric: String,
    pub range: Option<(f64, f64)>,
    pub better: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Records {
    pub open: usize,
    /// Decisions, by what closed their records.
    #[serde(default)]
    pub closed_by: Counts,
    /// Traces outside `records.match`.
    #[serde(default)]
    pub outside: u64,
    #[serde(default)]
    pub outside_by_app: Counts,
    /// How far back a record is sure not to be decided again.
    pub chosen_horizon_seconds: u32,
    pub skipped_horizon_seconds: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Spans {
    pub accepted: u64,
    pub refused: u64,
    pub lost: u64,
    pub refused_by_reason: Counts,
    /// Those refused unread are here, and their spans in no count.
    pub refused_requests: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Budget {
    pub day: String,
    #[serde(default)]
    pub time_zone: String,
    #[serde(default)]
    pub day_ends_ms: Millis,
    #[serde(default)]
    pub month: String,
    #[serde(flatten)]
    pub limits: Limits,
    pub unbudgeted_usd: f64,
    pub unpriced_records: u64,
    pub cost_reports: Counts,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// The most that today may spend, by the daily and the monthly budget.
    pub limit_usd: Option<f64>,
    pub state: BudgetState,
    pub spent_usd: f64,
    /// The part of `spent_usd` that is past apps' own budgets, which the overall one leaves out.
    pub overrun_usd: f64,
    pub reserved_usd: f64,
    pub forecast_usd: f64,
    /// When the forecast reaches the limit, if it passes it.
    pub runs_out_ms: Option<Millis>,
    pub month_limit_usd: Option<f64>,
    pub month_spent_usd: f64,
    /// What the month's days without books are taken to have spent besides.
    pub month_assumed_usd: f64,
    pub month_forecast_usd: f64,
    pub expected_cost_usd: Option<f64>,
    pub throttle: Option<u32>,
    pub pacing_factor: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct App {
    pub app: String,
    pub decisions: Reasons,
    #[serde(default)]
    pub decisions_today: Reasons,
    #[serde(flatten)]
    pub limits: Limits,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rule {
    pub app: String,
    /// `None` for the records that matched no rule.
    pub rule: Option<String>,
    pub decisions: Reasons,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Exporter {
    pub name: String,
    #[serde(flatten)]
    pub health: Health,
    pub backlog: bool,
    pub queued_spans: u64,
    pub queued_bytes: usize,
    pub sent_spans: u64,
    pub lost_spans: u64,
    pub lost_by_reason: Counts,
    pub lost_requests: u64,
    /// What was taken out of the requests that were delivered, by kind.
    #[serde(default)]
    pub redacted: Counts,
    pub failures: u64,
    pub failing_since_ms: Option<Millis>,
    /// When the oldest request that is still unanswered began.
    pub waiting_since_ms: Option<Millis>,
    pub last_loss_ms: Option<Millis>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Memory {
    pub used_bytes: usize,
    pub limit_bytes: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Health {
    pub up: bool,
    pub fault: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Storage {
    #[serde(flatten)]
    pub health: Health,
    #[serde(default)]
    pub used_bytes: usize,
    /// Senders are refused from here on. The rest of `max_size_mib`, or of the volume, is kept to recover with.
    #[serde(default)]
    pub limit_bytes: usize,
    /// Places in its files that could not be read back.
    #[serde(default)]
    pub damaged: u64,
}

/// Also a line of `replay --decisions`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Decided {
    pub record_id: String,
    pub app: Option<String>,
    pub at_ms: Millis,
    pub sample_rate: f64,
    pub eval_decision_reason: EvalDecisionReason,
    pub sampled: bool,
    /// It is a second look, and the record has had a decision before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
}

/// One minute of today.
#[derive(Debug, Serialize, Deserialize)]
pub struct Period {
    pub at_ms: Millis,
    pub records: u64,
    pub chosen: u64,
    /// The mean of the rates applied; `None` with no records.
    pub sample_rate: Option<f64>,
    pub spent_usd: f64,
    pub reserved_usd: f64,
}

impl Decided {
    pub fn of(at: Wall, decision: &Ruling) -> Option<Self> {
        let verdict = decision.fate.verdict()?;
        Some(Self {
            record_id: decision.record_id(),
            app: decision.fate.app.as_deref().map(str::to_owned),
            at_ms: at.0,
            sample_rate: verdict.rate,
            eval_decision_reason: verdict.reason,
            sampled: verdict.is_chosen(),
            late: verdict.late.is_some(),
        })
    }
}

impl From<Option<String>> for Health {
    fn from(fault: Option<String>) -> Self {
        Self { up: fault.is_none(), fault }
    }
}

impl From<&Scores> for ScoreSettings {
    fn from(scores: &Scores) -> Self {
        let metrics = scores.metrics.iter().map(|(name, metric)| MetricSettings {
            metric: name.to_string(),
            range: metric.range,
            better: if metric.lower_is_better { "lower" } else { "higher" }.to_owned(),
        });
        Self { labels: scores.by.iter().map(|label| label.name.to_string()).collect(), metrics: metrics.collect() }
    }
}

impl From<Figures> for Limits {
    fn from(figures: Figures) -> Self {
        Self {
            state: figures.state,
            limit_usd: figures.limit.map(Money::usd),
            spent_usd: figures.spend.billed().usd(),
            overrun_usd: figures.spend.overrun.usd(),
            reserved_usd: figures.spend.reserved.usd(),
            forecast_usd: figures.forecast.usd(),
            runs_out_ms: figures.runs_out.map(|at| at.0),
            month_limit_usd: figures.month_limit.map(Money::usd),
            month_spent_usd: figures.month_spend.billed().usd(),
            month_assumed_usd: figures.month_assumed.usd(),
            month_forecast_usd: figures.month_forecast.usd(),
            expected_cost_usd: figures.expected_cost.map(Money::usd),
            throttle: figures.throttle,
            pacing_factor: figures.pacing,
        }
    }
}

impl Exporter {
    fn of(queue: &Queue, lag: Lag, now: Moment) -> Self {
        let wall = |time: Option<_>| time.map(|time| now.wall_at(time).0);
        let deliveries = queue.deliveries(|deliveries| deliveries.clone());
        Self {
            name: queue.name.to_string(),
            health: deliveries.fault.into(),
            backlog: lag > Lag::None,
            queued_spans: deliveries.queued_spans,
            queued_bytes: queue.bulk().total(),
            sent_spans: deliveries.sent_spans,
            lost_spans: deliveries.lost_spans.iter().sum(),
            lost_by_reason: Loss::ALL.iter().map(|loss| loss.as_str().to_owned()).zip(deliveries.lost_spans).collect(),
            lost_requests: deliveries.lost_requests,
            redacted: Removal::ALL.iter().map(|kind| kind.as_str().to_owned()).zip(deliveries.redacted).collect(),
            failures: deliveries.failures,
            failing_since_ms: wall(deliveries.failing_since),
            waiting_since_ms: wall(deliveries.waiting_since),
            last_loss_ms: wall(deliveries.last_loss),
        }
    }
}

pub fn reasons<'a>(counters: impl Iterator<Item = &'a Counters> + Clone) -> Reasons {
    EvalDecisionReason::ALL.map(|reason| (reason, counters.clone().map(|each| each.get(reason)).sum())).into()
}

fn text(name: Option<&Name>) -> String {
    name.map(|name| name.to_string()).unwrap_or_default()
}

impl Observer {
    pub fn replica(&self) -> u64 {
        self.0.replica
    }

    pub fn status(&self, now: Moment) -> Status {
        let (core, now) = (&self.0, self.0.moment(now));
        let counts = |named: &[(&str, Count)]| -> Counts {
            named.iter().map(|(name, what)| ((*name).to_owned(), core.stats.get(*what))).collect()
        };
        let refused_by_reason = counts(&[
            ("invalid", Count::SpansInvalid),
            ("full", Count::SpansRefusedFull),
            ("too_large", Count::SpansRefusedTooLarge),
            ("storage", Count::SpansRefusedStorage),
        ]);
        let exporters: Vec<Exporter> =
            core.queues.iter().zip(0..).map(|(queue, place)| Exporter::of(queue, core.lag(place), now)).collect();
        let (records, problems) = (self.records(now), core.review(now));
        let score_settings = core.quality.lock().config().into();
        let (today, digest) = core.with_quality(|quality| (quality.today(now.wall.0), quality.digest(now.wall.0)));
        let scores = core.rows(&today, now).flatten().collect();
        let late = self.late(now);
        let gate = core.gate_at(now);
        let elsewhere = Money(core.fleet.as_ref().map_or(0, |fleet| fleet.unbudgeted_elsewhere.load(Relaxed)));
        core.follow_course(&gate, now.wall);
        let decided = core.stats.decided.lock();
        let series: Vec<_> = decided.series.iter().collect();
        let decisions = reasons(decided.series.values());
        let mut apps = BTreeMap::<Name, Vec<&Counters>>::new();
        series
            .iter()
            .for_each(|((app, _), counters)| apps.entry(Name::new(&text(app.as_ref()))).or_default().push(counters));
        decided
            .course
            .apps()
            .keys()
            .chain(gate.stopped_apps())
            .for_each(|app| _ = apps.entry(app.clone()).or_default());
        let (figures, today) = (gate.figures(apps.keys()), gate.book.spending.today());
        Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            now_ms: now.wall.0,
            started_ms: core.stats.started.0,
            receivers: BTreeMap::new(),
            senders_need_token: false,
            problems,
            warnings: [warnings(&gate, &decided), digest.warnings, self.ledger_warning().into_iter().collect()]
                .concat(),
            decisions,
            decisions_today: reasons(decided.course.apps().values()),
            records,
            late,
            spans: Spans {
                accepted: core.stats.get(Count::SpansAccepted),
                refused: refused_by_reason.values().sum(),
                lost: exporters.iter().map(|exporter| exporter.lost_spans).sum(),
                refused_by_reason,
                refused_requests: core.stats.get(Count::RequestsRefused),
            },
            budget: Budget {
                day: time::date(today.day),
                time_zone: gate.config.calendar.name().to_owned(),
                day_ends_ms: today.ends.0,
                month: Month::of(today.day).to_string(),
                limits: figures.overall.into(),
                unbudgeted_usd: (gate.book.unbudgeted + elsewhere).usd(),
                unpriced_records: gate.book.unpriced,
                cost_reports: counts(&[
                    ("counted", Count::CostCounted),
                    ("repeated", Count::CostRepeated),
                    ("invalid", Count::CostInvalid),
                ]),
            },
            scores,
            alarms: digest.alarms,
            score_reports: digest.reports,
            score_history: digest.holdings,
            score_settings,
            score_totals: digest.totals,
            apps: Vec::from_iter(apps.iter().map(|(app, counters)| App {
                app: app.to_string(),
                decisions: reasons(counters.iter().copied()),
                decisions_today: reasons(decided.course.apps().get(app).into_iter()),
                limits: figures.at(Some(app)).into(),
            })),
            rules: Vec::from_iter(series.iter().map(|((app, rule), counters)| Rule {
                app: text(app.as_ref()),
                rule: rule.as_deref().map(str::to_owned),
                decisions: reasons([*counters].into_iter()),
            })),
            exporters,
            sources: core.sources.lock().iter().map(|source| source.lock().clone()).collect(),
            signals: BTreeMap::from([
                ("metrics".into(), counts(&[("passed", Count::MetricsPassed), ("dropped", Count::MetricsDropped)])),
                ("logs".into(), counts(&[("passed", Count::LogsPassed), ("dropped", Count::LogsDropped)])),
            ]),
            invalid_log_events: core.stats.get(Count::LogEventsInvalid),
            memory: Memory { used_bytes: core.memory_used(), limit_bytes: core.shares.limit },
            storage: core.disk.as_ref().map(|disk| Storage {
                health: disk.fault().into(),
                used_bytes: disk.occupied(),
                limit_bytes: disk.room(),
                damaged: core.stats.get(Count::Damaged),
            }),
            ledger: core
                .fleet
                .as_ref()
                .map(|fleet| (!fleet.is_up.load(Relaxed)).then(|| "the ledger does not answer".to_owned()).into()),
            reloads: counts(&[("applied", Count::ReloadsApplied), ("failed", Count::ReloadsFailed)]),
            recent: decided.recent.iter().rev().filter_map(|(at, decision)| Decided::of(*at, decision)).collect(),
            timeline: Vec::from_iter(decided.course.timeline(core.stats.started, now.wall).map(|(at, period)| {
                Period {
                    at_ms: at.0,
                    records: period.records,
                    chosen: period.chosen,
                    sample_rate: (period.records > 0).then(|| period.sum_of_rates / period.records as f64),
                    spent_usd: period.spend.billed().usd(),
                    reserved_usd: period.spend.reserved.usd(),
                }
            })),
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let of_sampling = warnings(&self.0.gate.lock(), &self.0.stats.decided.lock());
        of_sampling.into_iter().chain(self.ledger_warning()).collect()
    }

    fn ledger_warning(&self) -> Option<String> {
        self.0.fleet.as_ref()?.warning.lock().clone()
    }

    fn records(&self, now: Moment) -> Records {
        let horizons = self.0.cells.iter().map(|cell| cell.shard.lock().horizons(now.steady));
        let [chosen, skipped] = horizons.fold([u32::MAX; 2], |a, b| [a[0].min(b[0]), a[1].min(b[1])]);
        let closings = ClosedBy::ALL.iter().map(|closed_by| closed_by.as_str().to_owned());
        let closed_by = closings.zip(self.0.stats.decided.lock().closed_by).collect();
        let outside_by_app = self.0.stats.decided.lock().outside.by_app();
        Records {
            open: self.0.open_records(),
            outside: outside_by_app.values().sum(),
            outside_by_app,
            closed_by,
            chosen_horizon_seconds: chosen,
            skipped_horizon_seconds: skipped,
        }
    }
}

/// They hold no figures, so that each can be logged once.
fn warnings(gate: &Gate, decided: &Tallies) -> Vec<String> {
    let (config, book, decisions) = (&gate.config, &gate.book, reasons(decided.series.values()));
    let is_blind = config.has_budget() && config.cost_estimate.is_none() && !book.cost_was_reported;
    let all = [
        (
            decided.series.is_empty() && decided.outside.has_run_without_llm(),
            "traces are arriving, but none has become a record: records.match asks for an LLM span, and they have \
             none in a convention that evalsieve reads. Most likely the model calls are not instrumented; store some \
             traffic and run `evalsieve inspect` on it, or match on attributes of your own",
        ),
        (
            is_blind && decisions[&EvalDecisionReason::Evaluated] > 0,
            "the budget limits nothing: records are being chosen, but no cost above zero has been reported and \
             sampling.cost_estimate is not set",
        ),
        (
            book.unpriced > 0,
            "some chosen records are unpriced: their judge reported no cost above zero, so each was charged the \
             cost estimate",
        ),
        (
            decisions[&EvalDecisionReason::NotConfigured] > 0,
            "an app missing from sampling.sample_rate is evaluated in full, outside the throttle and the budget; \
             list it, or set sampling.default_rate",
        ),
        (
            decided.closed_by[ClosedBy::Memory as usize] > 0,
            "some records were decided early for lack of room, so rules did not see their last spans; set `storage`, \
             or raise memory_limit_mib or storage.max_size_mib",
        ),
    ];
    all.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.to_owned()).collect()
}
