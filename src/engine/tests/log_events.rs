//! Prompts in log events, which go where their record goes.

use opentelemetry_proto::tonic::logs::v1::LogRecord;

use super::rig::{DECISIONS, Rig, drawing, event, span};
use crate::config::MIB;
use crate::time::{HOUR, MINUTE, SECOND};

const TAKES_LOGS: usize = 2;
const ATTACHES_LOGS: usize = 3;

fn rig(more: &str) -> Rig {
    Rig::new(&format!(
        "  debug/logs: {{records: chosen, decisions: none, signals: [traces, logs]}}
  debug/attached: {{records: chosen, decisions: none, attach_logs: true}}
{more}"
    ))
}

fn texts(rig: &Rig) -> Vec<String> {
    rig.deliver_with_logs(TAKES_LOGS).1
}

#[test]
fn before_or_after_their_spans_only_those_of_chosen_records_leave() {
    let mut rig = rig("sampling: {sample_rate: 0.5}");
    let [chosen, skipped] = [0.0..0.5, 0.5..1.0].map(|range| drawing(range).next().unwrap());
    let send_logs = |rig: &Rig, text| rig.send_logs([event(chosen, 2, 1, text), event(skipped, 2, 1, "private")]);
    (0..2).for_each(|_| send_logs(&rig, "before"));
    rig.send([chosen, skipped].into_iter().flat_map(|trace| [span(trace, 2, 1), span(trace, 1, 0)]));
    send_logs(rig.at(4 * SECOND), "while open");
    send_logs(rig.at(5 * SECOND), "after");
    assert_eq!(texts(&rig), ["before", "while open", "after"]);

    let [call, root, carrier] = rig.deliver(ATTACHES_LOGS).try_into().unwrap();
    assert_eq!((call.id(), call.attached(), root.attached()), (2, vec!["before".into(), "while open".into()], vec![]));
    assert_eq!((carrier.parent(), carrier.attached()), (2, vec!["after".into()]));
}

#[test]
fn logs_alone_make_no_record_and_are_let_go() {
    let mut rig = rig("");
    rig.send_logs([event(1, 2, 1, "alone")]);
    assert!(rig.open_bytes() > 0);
    assert!(rig.at(5 * MINUTE).deliver(DECISIONS).is_empty() && texts(&rig).is_empty());
    assert_eq!((rig.open_bytes(), rig.status().records.outside), (0, 0));
}

#[test]
fn they_take_memory_only_while_their_record_could_be_chosen() {
    for (range, is_held) in [(0.0..0.5, true), (0.5..1.0, false)] {
        let rig = rig("sampling: {sample_rate: 0.5}");
        rig.send_logs([event(drawing(range).next().unwrap(), 2, 1, &"x".repeat(MIB))]);
        assert_eq!(rig.open_bytes() > MIB, is_held);
    }
}

#[test]
fn a_late_one_follows_the_turn_of_its_call_whatever_its_time() {
    let mut rig = rig("sampling: {sample_rate: 0, rules: [{name: errors, match: {error: true}, sample_rate: 1}]}");
    for (root, has_failed) in [(10, false), (20, true), (30, false)] {
        let call = span(1, root + 1, root).during(root, root + 1).llm();
        rig.send([if has_failed { call.failed() } else { call }, span(1, root, 0).during(root, root + 2)]);
        rig.at(root * SECOND);
    }
    rig.send_logs([0, 20, 99].into_iter().flat_map(|at| [event(1, 21, at, "chosen"), event(1, 31, at, "private")]));
    assert_eq!(texts(&rig), ["chosen"; 3]);
    assert!(texts(rig.at(HOUR)).is_empty());
}

#[test]
fn those_of_records_that_state_their_ids_follow_each_its_own() {
    let mut rig = rig("sampling: {sample_rate: {kept: 1, dropped: 0}}");
    let root = |id, app| span(1, id, 1).of_record(app, app).record_root();
    let send_logs = |rig: &Rig, text| rig.send_logs([event(1, 2, 1, text), event(1, 3, 1, "private")]);
    send_logs(&rig, "before");
    rig.send([root(2, "kept"), root(3, "dropped")]);
    send_logs(&rig, "while open");
    send_logs(rig.at(5 * SECOND), "after");
    assert_eq!(texts(&rig), ["before", "while open", "after"]);
    assert_eq!(rig.deliver(ATTACHES_LOGS)[0].attached(), ["before", "while open"]);
    assert_eq!(rig.at(HOUR).open_bytes(), 0);
}

#[test]
fn the_prompts_of_a_judge_are_not_judged() {
    let mut rig = rig("");
    rig.send_logs([event(1, 3, 1, "the judge's")]);
    rig.send([span(1, 1, 0), span(1, 2, 1).with("openinference.span.kind", "EVALUATOR"), span(1, 3, 2).llm()]);
    rig.send_logs([event(1, 3, 1, "the judge's too"), LogRecord { span_id: vec![], ..event(1, 0, 1, "the app's") }]);
    assert_eq!(texts(rig.at(5 * SECOND)), ["the app's"]);
}
