//! Traffic that is large in odd ways, a service that is full, and threads that stall.

use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans};

use super::rig::{self, DECISIONS, JUDGE, Rig, START, Sending, record_id, span};
use crate::config::MIB;
use crate::engine::keeper::Entry;
use crate::engine::{NotTaken, Restoring, Seed};
use crate::record::restate::ShardEntry;
use crate::time::{MINUTE, Moment, SECOND};

fn judge(trace: u64, id: u64, parent: u64) -> Sending {
    let root = span(trace, id, parent).with("ao.span_type", "eval_root");
    root.with("ao.eval.target_record_id", record_id(1)).with("ao.cost.cost", 1.0)
}

#[test]
fn a_large_resource_counts_once_however_many_scopes_it_has() {
    let mut rig = Rig::new("");
    rig.send([span(1, 2, 1)]);
    let mut resource: ResourceSpans = span(2, 1, 0).into();
    resource.schema_url = "x".repeat(64 * 1024);
    let spans = |id| ResourceSpans::from(span(2, id, 1)).scope_spans.remove(0);
    resource.scope_spans.extend((2..=10_000).map(|id| ScopeSpans { schema_url: id.to_string(), ..spans(id) }));
    rig.try_request(vec![resource]).unwrap();
    rig.send([span(3, 2, 1)]);
    assert_eq!(rig.engine.open_records(), 3);
    assert!(rig.engine.memory_used() < 5 * MIB, "{}", rig.engine.memory_used());
    let batch = rig.at(5 * SECOND).engine.queues()[JUDGE].take(usize::MAX);
    assert_eq!((batch[0].item.spans(), batch[0].item.size() < MIB), (10_000, true));
}

#[test]
fn a_request_that_is_refused_closes_no_record() {
    let mut rig = Rig::new("memory_limit_mib: 64");
    (1..=20).for_each(|trace| rig.send([span(trace, 1, 0).weighing(MIB)]));
    rig.at(5 * SECOND).deliver(DECISIONS);
    (21..=30).for_each(|trace| rig.send([span(trace, 2, 1).weighing(MIB)]));
    assert_eq!(rig.try_send([span(40, 2, 1).weighing(40 * MIB), judge(41, 1, 0)]), Err(NotTaken::TooLarge));
    assert_eq!(rig.status().budget.limits.spent_usd, 0.0);
    assert_eq!(rig.try_send([span(40, 2, 1).weighing(19 * MIB)]), Err(NotTaken::Full));
    assert_eq!((rig.engine.open_records(), rig.deliver(DECISIONS).len()), (10, 0));
}

#[test]
fn a_full_service_still_knows_a_judges_children_by_their_root() {
    let mut rig = Rig::new("memory_limit_mib: 64\nrecords: {settle: 0s}");
    rig.send([span(900, 2, 1).llm()]);
    let mut traces = 1000..;
    for bytes in [MIB, 10_000, 0] {
        traces.find(|trace| rig.at(*trace).try_send([span(*trace, 1, 0).weighing(bytes)]).is_err());
    }
    assert_eq!(rig.engine.observer().explain(&record_id(900), None, rig.moment()).spans, Some(1));
    rig.send([judge(900, 1, 0)]);
    let decided = rig.at(60 * MINUTE).deliver(DECISIONS);
    assert!(decided.len() > 10 && decided.iter().all(|decision| decision.trace() != 900));
    assert_eq!(rig.status().budget.unbudgeted_usd, 1.0);
}

#[test]
fn an_evaluation_inside_a_long_trace_touches_only_its_own_spans() {
    let (settings, now) = (rig::settings("storage: {directory: unused}"), Moment::at(START));
    let restoring = Restoring::new(&settings, settings.storage.as_ref().unwrap(), Seed::default(), now);
    let (engine, keeper) = restoring.finish(now);
    let mut rig = Rig { engine, ..Rig::new("") };
    for first in (10..3000).step_by(10) {
        rig.send(
            (first..first + 7)
                .map(|id| span(7, id, 1))
                .chain([span(7, first + 7, first + 8), span(7, first + 8, first + 9)]),
        );
        keeper.take_changes(&mut None, 0);
        rig.send([judge(7, first + 9, 1)]);
        let rewritten = keeper.take_changes(&mut None, 0).entries.into_iter().map(|entry| match entry {
            Entry::Shard(ShardEntry::Open { spans, .. }) => spans.marks.len() + spans.held.len(),
            _ => 0,
        });
        assert_eq!(rewritten.sum::<usize>(), 0);
    }
    rig.send([span(7, 1, 0)]);
    let judged = rig.at(5 * SECOND).delivered_ids(JUDGE);
    assert_eq!(judged, Vec::from_iter((10..3000).filter(|id| id % 10 < 7).chain([1])));
}

#[test]
fn a_thread_that_stalled_with_its_reading_of_the_clock_moves_no_wait() {
    let mut rig = Rig::new("sampling: {throttle: 1}");
    let stale: Moment = rig.moment();
    rig.at(MINUTE).send([span(1, 1, 0), span(2, 2, 1)]);
    rig.engine.keep_time(stale);
    assert_eq!(rig.decision_at(MINUTE + 5 * SECOND).get("sampled"), true);
    rig.engine.keep_time(stale);
    rig.send([span(2, 1, 0)]);
    assert_eq!(rig.decision_at(MINUTE + 10 * SECOND).get("eval_decision_reason"), "throttled");
}

#[test]
fn no_figure_of_the_status_is_lost_to_wild_costs_and_scores() {
    let rule = "rules: [{name: errors, match: {error: true}, sample_rate: 1, paced: false}]";
    for budget in ["0.000000001", "7", "1e9"] {
        let limits = format!("cost_budget: {budget}, throttle: 7");
        let mut rig = Rig::new(&format!(
            "sampling: {{pacing: true, cost_estimate: 1, {limits}, per_app: {{shop: {{{limits}}}}}, {rule}}}"
        ));
        for (trace, wild) in (1..200).zip([0.0, 1e-320, 1.0, 1e15, 1e300, f64::MAX, f64::MIN].into_iter().cycle()) {
            let scored =
                judge(1000 + trace, 1, 0).with("ao.eval_root.metric_name", "tone").with("ao.eval_root.score", wild);
            let scored = scored.with("ao.eval.target_record_id", record_id(trace / 2));
            rig.at(trace * SECOND)
                .send([span(trace, 1, 0).failed(), scored.with("ao.cost.cost", if trace > 150 { wild } else { 0.0 })]);
            let shown = format!("{:?}", rig.status());
            assert!(
                !shown.contains("NaN")
                    && !shown.contains(": inf")
                    && !shown.contains("(inf")
                    && !shown.contains("-inf"),
                "{shown}"
            );
        }
    }
}
