//! Rules and conversations: what they choose, and that the weights undo it.

use std::collections::HashSet;

use super::simulation::{Judge, Outcome, Simulation, assert_within};
use super::traffic::{PEAKED, Record, SURGE, Traffic};
use crate::sampling::EvalDecisionReason::{Evaluated, OverBudget, Throttled};

/// Errors at rate 1.0 beside a base rate of 0.05.
pub fn with_errors_rule(paced: bool, in_conversations: bool, more: &str) -> String {
    let unit = if in_conversations { "conversation" } else { "record" };
    let rule = format!("{{name: errors, match: {{error: true}}, sample_rate: 1.0, paced: {paced}}}");
    format!("sample_rate: 0.05, cost_estimate: 0.004, sample_by: {unit}, rules: [{rule}], {more}")
}

fn is_error(record: &Record) -> f64 {
    f64::from(record.error)
}

#[test]
fn weights_recover_the_true_error_share() {
    for in_conversations in [false, true] {
        for (paced, limits) in
            [(true, "pacing: false"), (true, "pacing: true, cost_budget: 8"), (false, "pacing: true, cost_budget: 8")]
        {
            let mut simulation = Simulation::new(&with_errors_rule(paced, in_conversations, limits), Judge::USUAL, 1);
            let traffic = Traffic { error_share: 0.02, in_conversations, ..Traffic::new(50_000, PEAKED) };
            let mut days = Outcome::default();
            for day in (0..2).map(|_| simulation.day(&traffic)) {
                assert!(limits == "pacing: false" || (7.76..8.08).contains(&day.cost()), "{limits}: {}", day.cost());
                days.extend(day);
            }
            let (truth, weighted) = (days.true_mean(is_error), days.weighted_mean(is_error));
            let unweighted = days.only(|record| record.error).chosen.len() as f64 / days.chosen.len() as f64;
            println!(
                "conversations {in_conversations}, paced {paced}, {limits}: {truth:.4} {weighted:.4} {unweighted:.4}"
            );
            assert_within(weighted / truth, 0.88, 1.12);
            assert!(unweighted > 8.0 * truth);
        }
    }
}

#[test]
fn an_unpaced_rule_keeps_its_rate_while_the_others_give_way() {
    let mut simulation =
        Simulation::new(&with_errors_rule(false, false, "pacing: true, cost_budget: 20"), Judge::USUAL, 1);
    // Errors ask for $4 of the $20, and the rest for $40.
    let day = simulation.day(&Traffic { error_share: 0.005, ..Traffic::new(200_000, PEAKED) });
    let (errors, ordinary) = (day.only(|record| record.error), day.only(|record| !record.error));
    assert_within(errors.chosen.len() as f64 / errors.records.len() as f64, 0.95, 1.0);
    assert_within(ordinary.chosen.len() as f64 / ordinary.records.len() as f64, 0.017, 0.023);
}

#[test]
fn every_hour_has_ordinary_records_when_errors_alone_would_pass_the_budget() {
    for (paced, in_conversations) in [(false, false), (true, false), (false, true)] {
        let sampling = with_errors_rule(paced, in_conversations, "pacing: true, cost_budget: 8");
        // Errors alone ask for $20.
        let traffic = Traffic { error_share: 0.1, in_conversations, ..Traffic::new(50_000, PEAKED) };
        let day = Simulation::new(&sampling, Judge::USUAL, 1).day(&traffic);
        assert_eq!(day.only(|record| !record.error).hours_with_evaluations(), 24, "{sampling}");
        assert_within(day.cost(), 7.76, 8.08);
        if !paced && !in_conversations {
            assert_within(day.only(|record| record.error).cost() / day.cost(), 0.72, 0.85);
        }
    }
}

#[test]
fn no_conversation_once_chosen_is_cut_but_by_the_budget() {
    let (mut later_turns, mut throttled, mut cut) = (0, 0, 0);
    for limits in
        ["pacing: true, throttle: 3", "pacing: true, throttle: 10, cost_budget: 2", "throttle: 3, cost_budget: 4"]
    {
        let mut simulation = Simulation::new(&with_errors_rule(false, true, limits), Judge::USUAL, 1);
        let traffic = Traffic { error_share: 0.02, in_conversations: true, ..Traffic::new(40_000, SURGE) };
        let (mut chosen, mut refused) = (HashSet::new(), HashSet::new());
        for record in traffic.day(&mut simulation.rng) {
            let (reason, conversation) = (simulation.offer(&record).0.reason, record.draw.to_bits());
            if chosen.contains(&conversation) {
                assert!(matches!(reason, Evaluated | OverBudget), "{limits}: {reason}");
                later_turns += 1;
                cut += usize::from(reason == OverBudget);
            } else if reason == Evaluated {
                assert!(!refused.contains(&conversation), "the throttle's first answer holds");
                chosen.insert(conversation);
            } else if reason == Throttled {
                refused.insert(conversation);
                throttled += 1;
            }
        }
    }
    assert!(later_turns > 500 && throttled > 0 && cut > 0, "{later_turns} {throttled} {cut}");
}

#[test]
fn rare_errors_keep_their_rate_on_a_small_budget() {
    let sampling = with_errors_rule(false, false, "pacing: true, cost_budget: 1");
    // Errors ask for $0.20 of the $1.
    let day = Simulation::new(&sampling, Judge::USUAL, 1)
        .day(&Traffic { error_share: 0.0025, ..Traffic::new(20_000, PEAKED) });
    let errors = day.only(|record| record.error);
    assert_within(errors.chosen.len() as f64 / errors.records.len() as f64, 0.95, 1.0);
    assert_within(day.cost(), 0.97, 1.01);
}
