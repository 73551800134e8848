//! Each thing that a review looks at, and what it says of it.

use std::sync::atomic::Ordering::Relaxed;

use super::ProblemKind::*;
use super::{Review, counted};
use crate::engine::Count;
use crate::engine::sourcing::SourceStatus;
use crate::engine::state::State;
use crate::quality::Outcome;
use crate::route::fate::ClosedBy;
use crate::route::queue::{Lag, Loss};
use crate::sampling::figures::BudgetState;
use crate::sampling::money::Money;
use crate::time::{Millis, Moment, SECOND};

pub const ALL: &[fn(&State, Moment, &mut Review<'_>)] =
    &[exporters, sources, storage, ledger, budgets, room, reports, reload];

/// A request that has had no answer for this long is a problem, though its timeout may be far off.
const PATIENCE: Millis = 10 * SECOND;

fn exporters(state: &State, now: Moment, review: &mut Review<'_>) {
    for (place, queue) in state.queues.iter().enumerate() {
        let (name, deliveries) = (&*queue.name, queue.deliveries(|deliveries| deliveries.clone()));
        let waiting = counted(deliveries.queued_spans, "span");
        if let Some(fault) = &deliveries.fault {
            let message = format!(
                "exporter {name} is failing: {fault}; check the backend, and the exporter's endpoint and headers \
                 ({waiting} queued)"
            );
            review.stands(ExporterFailing, Some(name), deliveries.failing_since, message);
        } else if let Some(since) = deliveries.waiting_since.filter(|since| now.steady.since(*since) >= PATIENCE) {
            let message = format!(
                "exporter {name} has not answered for {} s: check that the backend is running and not overloaded \
                 ({waiting} queued)",
                now.steady.since(since) / SECOND
            );
            review.stands(ExporterSilent, Some(name), Some(since), message);
        }
        if state.lag(place) > Lag::None {
            let message = format!(
                "exporter {name} is behind, so new records are skipped as throttled: lower the rate, or give the \
                 backend more capacity ({waiting} queued)"
            );
            review.stands(ExporterBehind, Some(name), None, message);
        }
        let lost = deliveries.lost_spans.iter().sum::<u64>() + deliveries.lost_requests;
        review.follows(SpansLost, Some(name), lost, |lately| {
            let reasons = Loss::ALL.into_iter().zip(deliveries.lost_spans).filter(|(_, spans)| *spans > 0);
            let reasons = String::from_iter(reasons.map(|(loss, _)| format!("{}; ", remedy(loss))));
            let or_others = if deliveries.lost_requests > 0 { " or requests of metrics and logs" } else { "" };
            format!("exporter {name} lost {}{or_others}: {reasons}the log has more", counted(lately, "span"))
        });
    }
}

fn remedy(loss: Loss) -> &'static str {
    match loss {
        Loss::Refused => "the backend refused them, so check its own log and the exporter's headers",
        Loss::Rejected => "the backend rejected part of a request, so check its own log",
        Loss::TooLarge => "they were too large for the backend, so raise its limit or shorten the attributes",
        Loss::RetriesExhausted => "the retries ran out, so mend the backend or lengthen retry_on_failure",
        Loss::Backlog => "it was too far behind, so lower the rate or give the backend more capacity",
        Loss::Damaged => "storage could not read them back, so check the disk",
    }
}

fn sources(state: &State, now: Moment, review: &mut Review<'_>) {
    for source in state.sources.lock().iter() {
        let SourceStatus { name, fault, waiting_since_ms, .. } = &*source.lock();
        let waited = waiting_since_ms.map_or(0, |since| now.wall.0.saturating_sub(since));
        if let Some(fault) = fault {
            let message = format!("source {name} is failing, so its scores and costs wait: {fault}");
            review.stands(SourceFailing, Some(name), None, message);
        } else if waited >= PATIENCE {
            let message = format!(
                "source {name} has not answered for {} s: check that the platform is running and not overloaded",
                waited / SECOND
            );
            review.stands(SourceSilent, Some(name), Some(now.steady - waited), message);
        }
    }
}

fn storage(state: &State, _: Moment, review: &mut Review<'_>) {
    let Some(disk) = &state.disk else { return };
    if let Some(fault) = disk.fault() {
        let message = format!(
            "storage cannot be written, so senders are refused: {fault}; check the volume's free space and permissions"
        );
        review.stands(StorageFailing, None, None, message);
    }
    review.follows(StorageDamaged, None, state.stats.get(Count::Damaged), |places| {
        format!(
            "storage is damaged in {}: what was there is lost, and the rest is in use; check the disk, and see the \
             log for the files",
            counted(places, "place")
        )
    });
}

fn ledger(state: &State, _: Moment, review: &mut Review<'_>) {
    if state.fleet.as_ref().is_some_and(|fleet| !fleet.is_up.load(Relaxed)) {
        let message = "the ledger does not answer: records that need it wait for ledger.patience, and are then \
                       skipped as throttled; check the server at ledger.url";
        review.stands(LedgerFailing, None, None, message.to_owned());
    }
}

fn budgets(state: &State, now: Moment, review: &mut Review<'_>) {
    let gate = state.gate_at(now);
    for scope in [None].into_iter().chain(gate.stopped_apps().map(Some)) {
        let limits = gate.limits(scope);
        if gate.budget_state(scope) != BudgetState::UsedUp {
            continue;
        }
        let headroom = gate.usual_headroom(scope);
        let (limit, spent) = (headroom.budget, headroom.spend.spent);
        let price =
            if Some(spent) < limit { format!(", a record costs {}", headroom.next_cost) } else { String::new() };
        let (whose, section) = match scope {
            Some(app) => (format!("the budget of {}", &**app), "sampling.per_app"),
            None => ("the overall budget".to_owned(), "sampling"),
        };
        let key = if limit == limits.budget { "cost_budget" } else { "monthly_budget" };
        let until = match key == "cost_budget" || gate.config.pacing && limit > Some(Money::ZERO) {
            true => format!("midnight {}", gate.config.calendar.name()),
            false => "the month ends".to_owned(),
        };
        let pace = if gate.config.pacing { "" } else { ", or set sampling.pacing to make it last" };
        let message = format!(
            "{whose} is used up: {spent} of today's {} is spent{price}, and records are skipped as over_budget until \
             {until}; raise {key} in {section}{pace}",
            limit.unwrap_or_default()
        );
        review.stands(BudgetUsedUp, scope.map(|app| &**app), None, message);
    }
}

fn room(state: &State, _: Moment, review: &mut Review<'_>) {
    let early = state.stats.decided.lock().closed_by[ClosedBy::Memory as usize];
    let remedy = if state.disk.is_some() { "storage.max_size_mib" } else { "set storage" };
    review.follows(DecidedEarly, None, early, |records| {
        format!(
            "decided {} early, for lack of room: rules did not see their last spans; raise memory_limit_mib or \
             {remedy}",
            counted(records, "record")
        )
    });
}

fn reports(state: &State, _: Moment, review: &mut Review<'_>) {
    let scores = |outcome| state.quality.lock().scores_with(outcome);
    let unknown = [
        ("score", scores(Outcome::UnknownRecord), "went into no mean"),
        ("cost", state.stats.get(Count::CostForUnknown), "went against no budget"),
    ];
    for (noun, total, effect) in unknown {
        review.follows(UnknownRecords, Some(noun), total, |reports| {
            format!(
                "{} came for unknown records, and {effect}: check that the judge gives the record id or the trace id \
                 that evalsieve saw",
                counted(reports, noun)
            )
        });
    }
    let invalid = [
        ("score", scores(Outcome::Invalid), "a metric's name, and a value within its range or among its labels"),
        ("cost", state.stats.get(Count::CostInvalid), "a finite amount of USD, 0 or more"),
    ];
    for (noun, total, wanted) in invalid {
        review.follows(ReportsInvalid, Some(noun), total, |reports| {
            format!("left out {} as invalid: the judge must give {wanted}", counted(reports, noun))
        });
    }
}

fn reload(_: &State, _: Moment, review: &mut Review<'_>) {
    if let Some((kind, message)) = review.problems.reload.clone() {
        review.stands(kind, None, None, message);
    }
}
