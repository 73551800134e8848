//! When each problem is listed, and when it goes.

use super::rig::*;
use crate::engine::problems::ProblemKind;
use crate::route::queue::Loss;
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::figures::BudgetState;
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report};
use crate::time::{HOUR, MINUTE, SECOND};

/// Each as its kind and its subject.
fn listed(rig: &Rig) -> Vec<String> {
    let named = |it: crate::engine::problems::Problem| format!("{} {}", it.kind, it.subject.unwrap_or_default());
    rig.status().problems.into_iter().map(|problem| named(problem).trim_end().to_owned()).collect()
}

fn report_cost(rig: &Rig, trace: u64, usd: f64) {
    let content = Content::Cost { amount: Money::from_usd(usd).unwrap(), source: CostSource::Posted };
    let report = Report::new(Report::id_of(&[&trace.to_be_bytes()]), Some(RecordId::of(&record_id(trace))), content);
    rig.engine.intake().report(report, rig.moment()).unwrap();
}

#[test]
fn kinds_and_their_names_are_in_one_order() {
    let kinds = [ProblemKind::SpansLost, ProblemKind::BudgetUsedUp, ProblemKind::ReportsInvalid];
    assert_eq!(kinds.map(ProblemKind::as_str), ["spans_lost", "budget_used_up", "reports_invalid"]);
}

#[test]
fn an_exporter_is_a_problem_after_ten_silent_seconds_and_until_it_answers() {
    let mut rig = Rig::new("");
    let began = rig.moment().steady;
    rig.engine.queues()[JUDGE].deliveries(|deliveries| deliveries.waiting_since = Some(began));
    assert!(listed(rig.at(10 * SECOND - 1)).is_empty());
    assert_eq!(listed(rig.at(10 * SECOND)), ["exporter_silent debug/judge"]);
    assert_eq!(rig.at(MINUTE).status().problems[0].since_ms, START);
    rig.engine.queues()[JUDGE].deliveries(|deliveries| deliveries.waiting_since = None);
    assert!(listed(&rig).is_empty());
}

#[test]
fn a_run_of_events_is_counted_and_goes_a_minute_after_the_last() {
    let mut rig = Rig::new("");
    for (at, spans) in [(SECOND, 3), (50 * SECOND, 4)] {
        rig.engine.queues()[JUDGE].deliveries(|deliveries| deliveries.lost_spans[Loss::Refused as usize] += spans);
        rig.at(at).engine.intake().note_refusal("token", "send one", rig.moment());
    }
    let [lost, refused] = &rig.at(110 * SECOND - 1).status().problems[..] else { panic!() };
    assert!(lost.message.starts_with("exporter debug/judge lost 7 spans: the backend refused"), "{lost:?}");
    assert!(refused.message.starts_with("refused 2 requests"), "{refused:?}");
    assert_eq!([lost.since_ms, refused.since_ms], [START + SECOND; 2]);
    assert!(listed(rig.at(110 * SECOND)).is_empty());

    rig.engine.intake().note_refusal("token", "send one", rig.moment());
    assert!(rig.status().problems[0].message.starts_with("refused 1 request "));
}

#[test]
fn a_budget_is_a_problem_once_spent_and_until_it_is_raised_or_the_day_ends() {
    let limited = |usd: u32| format!("sampling: {{cost_estimate: 1, per_app: {{'*': {{cost_budget: {usd}}}}}}}");
    let mut rig = Rig::new(&limited(1));
    rig.send([span(1, 1, 0)]);
    assert_eq!(rig.at(MINUTE).status().apps[0].limits.state, BudgetState::Reserved);
    assert!(listed(&rig).is_empty());
    report_cost(&rig, 1, 1.0);
    assert_eq!(listed(&rig), ["budget_used_up shop"]);
    rig.reload(&limited(2));
    assert!(listed(&rig).is_empty());
    rig.reload(&limited(1));
    assert_eq!(listed(rig.at(12 * HOUR - 1)), ["budget_used_up shop"]);
    assert!(listed(rig.at(12 * HOUR)).is_empty());
}

#[test]
fn a_cost_for_an_unknown_record_is_a_problem_and_one_for_a_skipped_record_is_not() {
    let mut rig = Rig::new("sampling: {sample_rate: 0}");
    rig.send([span(1, 1, 0)]);
    report_cost(rig.at(MINUTE), 1, 1.0);
    assert!(listed(&rig).is_empty());
    report_cost(&rig, 2, 1.0);
    assert_eq!(listed(&rig), ["unknown_records cost"]);
}

#[test]
fn todays_counts_and_minutes_start_afresh_at_midnight() {
    let mut rig = Rig::new("");
    let decided_today = |rig: &Rig| rig.status().decisions_today.values().sum::<u64>();
    rig.send([span(1, 1, 0), span(2, 1, 0)]);
    assert_eq!(decided_today(rig.at(MINUTE)), 2);
    rig.at(12 * HOUR - 1).send([span(3, 1, 0)]);
    assert_eq!(decided_today(rig.at(12 * HOUR + MINUTE)), 1);
    assert_eq!(Vec::from_iter(rig.status().timeline.iter().map(|minute| minute.records)), [0, 1]);
}
