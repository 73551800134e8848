//! `evalsieve status`.

use std::time::Duration;

use indicatif::HumanBytes;

use super::figures::{count, percent, usd};
use super::remote::Remote;
use super::scores::{alarm_lines, score_table};
use super::tables::{app_name, name, table};
use super::{Failure, print, printable};
use crate::calendar::Calendar;
use crate::engine::late::LateStatus;
use crate::engine::problems::Problem;
use crate::engine::status::{Budget, Counts, Exporter, Health, Limits, Reasons, Status};
use crate::sampling::EvalDecisionReason;
use crate::sampling::figures::BudgetState;
use crate::time::{self, MINUTE, Millis, SECOND, Wall};

const RECENT_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the service's answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let (json, status) = arguments.remote.get::<Status>("/v1/status").await?;
    if arguments.json {
        return print(&json);
    }
    let sections = [overview, problems, warnings, alarms, decisions, scores, exporters, sources, recent]
        .map(|section| section(&status));
    print(&Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty())).join("\n\n"))
}

fn overview(status: &Status) -> String {
    let Status { budget, spans, memory, .. } = status;
    let up = status.now_ms.saturating_sub(status.started_ms);
    let up = Duration::from_millis(up - up % if up < MINUTE { SECOND } else { MINUTE });
    let fleet = status.ledger.as_ref().map(|_| "money and scores are the fleet's; all counts are this replica's");
    let rate = status.timeline.iter().rev().take(2).find_map(|period| period.sample_rate);
    let rates = [
        rate.map(|rate| format!("{} in the latest minute", percent(rate))),
        Some(budget.limits.pacing_factor)
            .filter(|factor| *factor < 1.0)
            .map(|factor| format!("pacing holds rates at {} of those configured", percent(factor))),
        budget.limits.throttle.map(|throttle| format!("throttle {} a minute", count(throttle.into()))),
    ];
    let unbudgeted = format!("{} for records that were not chosen here", usd(budget.unbudgeted_usd));
    let overrun =
        format!("{} of the spend is past apps' own budgets, and stops no other app", usd(budget.limits.overrun_usd));
    let calendar = Calendar::named(&budget.time_zone).unwrap_or_default();
    let traffic = format!(
        "{} accepted, {} refused{}, {} lost; open records: {}",
        count(spans.accepted),
        count(spans.refused),
        causes(&spans.refused_by_reason),
        count(spans.lost),
        count(status.records.open as u64)
    );
    let verdict = match status.problems.len() {
        0 => "no problems".to_owned(),
        1 => "1 problem".to_owned(),
        many => format!("{many} problems"),
    };
    let lines = [
        ("Health", Some(verdict)),
        ("Spend", Some(format!("{} on {} ({})", spend(&budget.limits), printable(&budget.day), calendar.name()))),
        ("Forecast", forecast(&budget.limits, budget.day_ends_ms, &calendar)),
        ("Month", month(budget)),
        ("Overrun", Some(overrun).filter(|_| budget.limits.overrun_usd > 0.0)),
        ("Unbudgeted", Some(unbudgeted).filter(|_| budget.unbudgeted_usd > 0.0)),
        ("Rate", Some(Vec::from_iter(rates.into_iter().flatten()).join("; ")).filter(|line| !line.is_empty())),
        ("Spans", Some(traffic)),
        ("Kept", kept(&status.late)),
        ("Feedback", feedback(&status.late)),
        (
            "Memory",
            Some(format!("{} of {}", HumanBytes(memory.used_bytes as u64), HumanBytes(memory.limit_bytes as u64))),
        ),
        ("Storage", status.storage.as_ref().map(|storage| health(&storage.health))),
        ("Ledger", status.ledger.as_ref().map(health)),
        ("Fleet", fleet.map(str::to_owned)),
    ];
    let lines = lines.into_iter().filter_map(|(label, text)| Some(format!("\n{label:<12}{}", text?)));
    let (version, up) = (printable(&status.version), humantime::format_duration(up));
    format!("evalsieve {version}, up {up}\n{}", String::from_iter(lines))
}

fn kept(late: &LateStatus) -> Option<String> {
    let [reach, wanted] = [late.kept_horizon_seconds, late.keep_skipped_seconds].map(|seconds| {
        humantime::format_duration(Duration::from_secs(if seconds < 600 { seconds } else { seconds / 60 * 60 }))
    });
    let chosen = late.decisions.get(&EvalDecisionReason::Evaluated).copied().unwrap_or_default();
    let early = (late.crowded_out > 0).then(|| format!("; {} let go early for lack of room", count(late.crowded_out)));
    (late.keep_skipped_seconds > 0).then(|| {
        let (kept, bytes, chosen) = (count(late.kept as u64), HumanBytes(late.kept_bytes as u64), count(chosen));
        format!(
            "{kept} skipped records ({bytes}), reaching back {reach} of {wanted}; {chosen} chosen late{}",
            early.unwrap_or_default()
        )
    })
}

fn feedback(late: &LateStatus) -> Option<String> {
    let received = late.feedback.values().sum();
    (received > 0).then(|| count(received) + &causes(&late.feedback))
}

fn spend(limits: &Limits) -> String {
    let limit = limits.limit_usd.map(|limit| format!(" of {}", usd(limit))).unwrap_or_default();
    let reserved =
        if limits.reserved_usd > 0.0 { format!(", {} reserved", usd(limits.reserved_usd)) } else { "".into() };
    format!("{}{limit}{reserved}", usd(limits.spent_usd))
}

/// The service's forecast ignores the hard limit, so past the budget it tells when the money runs out.
fn forecast(limits: &Limits, midnight: Millis, calendar: &Calendar) -> Option<String> {
    let zone = calendar.name();
    // Without a price, the service's figure is only what has been spent.
    let by_midnight = |amount| limits.expected_cost_usd.map(|_| format!("{} by midnight {zone}", usd(amount)));
    let Some(limit) = limits.limit_usd.map(|limit| limit + limits.overrun_usd) else {
        return by_midnight(limits.forecast_usd);
    };
    match limits.state {
        BudgetState::UsedUp => return Some(format!("the budget is used up until midnight {zone}")),
        BudgetState::Reserved => return Some("the rest is reserved for now, until the judge reports its costs".into()),
        BudgetState::Open => {}
    }
    if let Some(at) = limits.runs_out_ms.filter(|at| at + MINUTE < midnight) {
        return Some(format!(
            "at this pace the budget runs out at {} {zone}",
            calendar.local(Wall(at)).strftime("%H:%M")
        ));
    }
    by_midnight(limits.forecast_usd.min(limit))
}

fn month(Budget { month, limits, .. }: &Budget) -> Option<String> {
    let spent = format!("{} of {} in {}", usd(limits.month_spent_usd), usd(limits.month_limit_usd?), printable(month));
    let assumed = (limits.month_assumed_usd > 0.0)
        .then(|| format!("{} more is taken as spent on days with no books", usd(limits.month_assumed_usd)));
    let forecast = limits.expected_cost_usd.map(|_| format!("on course for {}", usd(limits.month_forecast_usd)));
    Some(Vec::from_iter([Some(spent), forecast, assumed].into_iter().flatten()).join("; "))
}

fn problems(status: &Status) -> String {
    let line = |problem: &Problem| {
        let since = time::timestamp(problem.since_ms).strftime("%F %T UTC");
        format!("problem since {since}: {}", printable(&problem.message))
    };
    Vec::from_iter(status.problems.iter().map(line)).join("\n")
}

fn warnings(status: &Status) -> String {
    Vec::from_iter(status.warnings.iter().map(|warning| format!("warning: {}", printable(warning)))).join("\n")
}

fn decisions(status: &Status) -> String {
    if status.apps.is_empty() {
        let receivers = status.receivers.iter().rev().map(|(protocol, url)| printable(&format!("{url} ({protocol})")));
        let hint = format!("point an app's OTEL_EXPORTER_OTLP_ENDPOINT at {}", Vec::from_iter(receivers).join(" or "));
        return format!(
            "No decisions yet{}",
            if status.spans.accepted == 0 { format!(": {hint}") } else { ".".into() }
        );
    }
    let row = |name: String, decisions: &Reasons, limits| {
        let counts = EvalDecisionReason::ALL.map(|reason| count(decisions.get(&reason).copied().unwrap_or_default()));
        [name].into_iter().chain(counts).chain([spend(limits)]).collect()
    };
    let apps = status.apps.iter().map(|app| row(app_name(&app.app), &app.decisions, &app.limits));
    let all = (status.apps.len() > 1).then(|| row("(all)".into(), &status.decisions, &status.budget.limits));
    let header = [&["app"][..], &EvalDecisionReason::ALL.map(EvalDecisionReason::as_str), &["spend today"]].concat();
    table(&header, 1..6, apps.chain(all))
}

fn alarms(status: &Status) -> String {
    alarm_lines(&status.alarms)
}

fn scores(status: &Status) -> String {
    score_table(&status.scores, &[], &[])
}

fn exporters(status: &Status) -> String {
    let row = |exporter: &Exporter| {
        vec![
            name(&exporter.name),
            count(exporter.sent_spans),
            count(exporter.queued_spans),
            count(exporter.lost_spans) + &causes(&exporter.lost_by_reason),
            if exporter.backlog && exporter.health.up { "behind".into() } else { health(&exporter.health) },
        ]
    };
    table(&["exporter", "spans sent", "queued", "lost", "state"], 1..4, status.exporters.iter().map(row))
}

fn sources(status: &Status) -> String {
    let rows = status.sources.iter().map(|source| {
        vec![name(&source.name), count(source.scores), count(source.requests), health(&source.fault.clone().into())]
    });
    table(&["source", "scores read", "requests", "state"], 1..3, rows)
}

fn recent(status: &Status) -> String {
    let rows = status.recent.iter().take(RECENT_SHOWN).map(|decided| {
        vec![
            time::timestamp(decided.at_ms).strftime("%H:%M:%S").to_string(),
            printable(&decided.record_id),
            app_name(decided.app.as_deref().unwrap_or_default()),
            percent(decided.sample_rate),
            format!("{}{}", decided.eval_decision_reason, if decided.late { ", late" } else { "" }),
        ]
    });
    table(&["latest (UTC)", "record", "app", "rate", "decision"], 3..4, rows)
}

fn health(health: &Health) -> String {
    health.fault.as_ref().map_or("ok".into(), |fault| format!("FAILING: {}", printable(fault)))
}

/// As ` (full 3, invalid 1)`, or nothing.
fn causes(counts: &Counts) -> String {
    let seen = counts.iter().filter(|(_, number)| **number > 0);
    let causes = Vec::from_iter(seen.map(|(cause, number)| format!("{} {}", printable(cause), count(*number))));
    if causes.is_empty() { String::new() } else { format!(" ({})", causes.join(", ")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::HOUR;

    fn at_noon(limit_usd: Option<f64>, spent_usd: f64, forecast_usd: f64) -> Option<String> {
        let runs_out_ms = limit_usd.filter(|limit| forecast_usd > limit + 1.0).map(|_| 15 * HOUR);
        let limits = Limits {
            limit_usd,
            spent_usd,
            forecast_usd,
            runs_out_ms,
            expected_cost_usd: Some(0.1),
            ..Limits::default()
        };
        forecast(&limits, 24 * HOUR, &Calendar::default())
    }

    #[test]
    fn a_forecast_is_in_the_budgets_zone_and_leaves_out_an_overrun() {
        let limits = Limits {
            limit_usd: Some(10.0),
            spent_usd: 4000.0,
            overrun_usd: 3999.0,
            runs_out_ms: Some(3 * HOUR),
            ..Limits::default()
        };
        let words = forecast(&limits, 15 * HOUR, &Calendar::named("Asia/Tokyo").unwrap());
        assert_eq!(words.unwrap(), "at this pace the budget runs out at 12:00 Asia/Tokyo");
    }

    #[test]
    fn a_forecast_past_the_budget_says_when_the_money_runs_out() {
        assert_eq!(at_noon(Some(10.0), 4.0, 28.0).unwrap(), "at this pace the budget runs out at 15:00 UTC");
    }

    #[test]
    fn a_budget_that_is_only_reserved_is_not_called_used_up() {
        let words =
            |state| forecast(&Limits { limit_usd: Some(1.0), state, ..Limits::default() }, 0, &Calendar::default());
        assert_eq!(words(BudgetState::UsedUp).unwrap(), "the budget is used up until midnight UTC");
        assert!(words(BudgetState::Reserved).unwrap().starts_with("the rest is reserved for now"));
    }

    #[test]
    fn a_forecast_that_fits_is_an_amount() {
        assert_eq!(at_noon(Some(10.0), 4.0, 8.0).unwrap(), "$8.00 by midnight UTC");
        assert_eq!(at_noon(Some(10.0), 4.0, 10.000_001).unwrap(), "$10.00 by midnight UTC");
        assert_eq!(at_noon(Some(0.3), 0.2, 0.2).unwrap(), "$0.20 by midnight UTC");
        assert_eq!(at_noon(None, 4.0, 28.0).unwrap(), "$28.00 by midnight UTC");
    }
}
