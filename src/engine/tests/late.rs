//! A second look at skipped records, on feedback and on late spans.

use std::time::Duration;

use serde_json::{Value as Json, json};

use super::rig::{DECISIONS, JUDGE, Received, Rig, START, drawing, record_id, settings, span};
use crate::config::MIB;
use crate::engine::feedback::FeedbackOutcome::{self, *};
use crate::engine::feedback::FeedbackRefused;
use crate::engine::{Engine, Seed};
use crate::name::Name;
use crate::otlp::feedback::Feedback;
use crate::quality::{Outcome, Reading, Score};
use crate::record::feedback::BadFeedback;
use crate::sampling::account::RecordId;
use crate::time::{HOUR, MINUTE, Moment, SECOND};

const STORE: usize = 2;
pub const RULES: &str = "rules:
    - {name: errors, match: {error: true}, sample_rate: 1}
    - {name: down, match: {attributes: {thumb: down}}, sample_rate: 1}
    - {name: unsure, match: {attributes: {thumb: unsure}}, sample_rate: 0.5}";

fn config(keep: &str, sampling: &str) -> String {
    format!(
        "  debug/store: {{records: all, decisions: none, stamp_spans: all}}
storage: {{directory: unused}}
records: {{keep_skipped: {keep}}}
sampling:\n  {RULES}\n  {sampling}"
    )
}

/// These traces were skipped at five seconds, each with a root and a child.
fn skipped(traces: impl IntoIterator<Item = u64>, sampling: &str) -> Rig {
    let mut rig = Rig::new(&config("2h", &format!("sample_rate: 0\n  {sampling}")));
    rig.send(traces.into_iter().flat_map(|trace| [span(trace, 2, 1).llm(), span(trace, 1, 0)]));
    rig.at(5 * SECOND);
    assert!(rig.deliver(JUDGE).is_empty());
    [DECISIONS, STORE].into_iter().for_each(|place| drop(rig.deliver(place)));
    rig
}

impl Rig {
    pub fn try_feedback(&self, id: &str, tenant: u32, attributes: Json) -> Result<FeedbackOutcome, FeedbackRefused> {
        let (intake, feedback) = (self.engine.intake(), Feedback::of(attributes.as_object().unwrap()));
        Ok(intake.outcome_of(&intake.feedback(id, tenant, &feedback, self.moment())?, self.moment()).0)
    }

    pub fn thumb(&self, trace: u64, thumb: &str) -> FeedbackOutcome {
        self.try_feedback(&record_id(trace), 0, json!({"thumb": thumb})).unwrap()
    }

    pub fn score(&self, trace: u64, value: f64) -> Outcome {
        let (record, metric) = (RecordId::of(&record_id(trace)), Name::new("quality"));
        let score = Score { record, tenant: 0, span: None, metric, reading: Reading::Number(value) };
        self.engine.intake().score(score, self.moment()).unwrap()
    }

    fn explained(&self, trace: u64) -> Json {
        json!(self.engine.observer().explain(&record_id(trace), None, self.moment()))
    }
}

fn ids(spans: &[Received]) -> Vec<u64> {
    spans.iter().map(Received::id).collect()
}

#[test]
fn feedback_sends_a_kept_record_once_and_whole_to_the_judge_alone() {
    let mut rig = skipped([1], "");
    rig.at(90 * MINUTE);
    assert_eq!(rig.try_feedback(&record_id(1), 0, json!({"thumb": "up", "comment": "why?"})), Ok(NotSampled));
    assert_eq!([rig.thumb(1, "down"), rig.thumb(1, "down")], [ChosenLate, AlreadyChosen]);
    let judged = rig.deliver(JUDGE);
    assert_eq!(ids(&judged), [2, 1]);
    let stamp = ["sampled", "detail", "weight", "rule", "thumb", "comment"].map(|name| judged[1].get(name));
    assert_eq!(json!(stamp), json!([true, "late", 0.0, "down", "down", "why?"]));
    assert!(rig.deliver(STORE).is_empty() && rig.deliver(DECISIONS).is_empty());

    rig.send([span(1, 3, 1)]);
    assert_eq!(rig.delivered_ids(JUDGE), [3]);
    assert_eq!(rig.deliver(STORE)[0].get("sampled"), false, "a store goes on seeing the first decision");
    let status = json!(rig.status());
    let counts = ["/decisions/evaluated", "/decisions/not_sampled", "/late/decisions/evaluated", "/late/kept"];
    assert_eq!(counts.map(|pointer| status.pointer(pointer).unwrap().clone()), [0, 1, 1, 0]);
}

#[test]
fn a_late_error_does_the_same_wherever_it_hangs() {
    let late = |parent| span(1, 9, parent).during(10, 20_000).failed();
    for (failed, wait) in [(late(1), 0), (late(2), 0), (late(7), 5 * MINUTE), (span(1, 1, 0).during(0, 9).failed(), 0)]
    {
        let mut rig = skipped([1], "");
        rig.at(20 * SECOND).send([span(1, 3, 1), span(1, 3, 1)]);
        assert!(rig.deliver(JUDGE).is_empty());
        rig.send([failed.clone()]);
        let mut judged = rig.at(20 * SECOND + wait).delivered_ids(JUDGE);
        judged.sort();
        assert_eq!(judged, [1, 2, 3, 9][..if failed.span.parent_span_id.is_empty() { 3 } else { 4 }]);
        assert_eq!(rig.deliver(STORE).len(), 2);
    }
}

#[test]
fn a_record_that_states_its_id_leaves_with_the_spans_around_it() {
    for wait in [6 * SECOND, HOUR] {
        let mut rig = skipped([], "");
        rig.send([span(1, 2, 1).of_record("r-1", "shop").record_root(), span(1, 1, 0)]);
        rig.at(5 * SECOND + wait).deliver(STORE);
        assert_eq!(rig.try_feedback("r-1", 0, json!({"thumb": "down"})), Ok(ChosenLate));
        assert_eq!((rig.delivered_ids(JUDGE), rig.delivered_ids(STORE)), (vec![2, 1], vec![]));
    }
}

#[test]
fn each_request_of_a_trace_is_named_by_its_root() {
    let mut rig = skipped([1], "");
    rig.send([span(1, 5, 0).during(100, 200)]);
    rig.at(MINUTE);
    for (root, judged) in [(5, vec![5]), (1, vec![2, 1])] {
        let id = format!("{}-{root:016x}", record_id(1));
        assert_eq!(rig.try_feedback(&id, 0, json!({"thumb": "down"})), Ok(ChosenLate));
        assert_eq!(rig.delivered_ids(JUDGE), judged);
    }
}

#[test]
fn before_the_decision_feedback_is_just_more_facts_even_if_it_comes_before_the_spans() {
    let mut rig = skipped([], "");
    assert_eq!(rig.try_feedback(&format!("tr-{}", record_id(1)), 0, json!({"thumb": "down"})), Ok(UnknownRecord));
    rig.send([span(1, 1, 0), span(2, 1, 0)]);
    assert_eq!(rig.thumb(2, "down"), Open);
    let judged = rig.at(10 * SECOND).deliver(JUDGE);
    let stamps = judged.iter().map(|root| ["thumb", "weight", "detail"].map(|name| root.get(name)));
    assert_eq!(json!(Vec::from_iter(stamps)), json!([["down", 1.0, null], ["down", 1.0, null]]));
}

#[test]
fn a_record_is_kept_only_if_a_rule_could_choose_it_and_only_for_its_time() {
    let [low, high] = [0.2..0.5, 0.5..1.0].map(|range| drawing(range).next().unwrap());
    let mut rig = skipped([low, high], "");
    assert_eq!([low, high].map(|trace| rig.thumb(trace, "unsure")), [ChosenLate, NotSampled]);
    let late = rig.at(HOUR + 5 * SECOND).status().late;
    assert_eq!((late.kept, late.kept_horizon_seconds), (1, 3600));
    assert_eq!((rig.at(2 * HOUR + 5 * SECOND).status().late.kept_bytes, rig.thumb(high, "down")), (0, NotKept));

    let kept_with = |judged_app: &str, rules: &str| {
        let mut settings = settings(&format!("sampling: {{sample_rate: 0, rules: [{rules}]}}"));
        settings.records.keep_skipped = Duration::from_secs(3600);
        settings.exporters[JUDGE].route.apps = Some(vec![judged_app.into()]);
        let mut rig = Rig { engine: Engine::new(&settings, Seed::default(), Moment::at(START)), ..Rig::new("") };
        rig.send([span(low, 1, 0).with("probe", true), span(high, 1, 0)]);
        rig.at(MINUTE).status().late.kept
    };
    let errors = "{name: errors, match: {error: true}, sample_rate: 1}";
    assert_eq!(kept_with("shop", errors), 2);
    assert_eq!(kept_with("other", errors), 0, "no exporter would get it");
    assert_eq!(kept_with("shop", ""), 0);
    assert_eq!(kept_with("shop", "{name: half, match: {error: true}, sample_rate: 0.5}"), 1);
    assert_eq!(kept_with("shop", "{name: theirs, match: {app: other, error: true}, sample_rate: 1}"), 0);
    assert_eq!(
        kept_with(
            "shop",
            &format!("{{name: probes, match: {{attributes: {{probe: true}}}}, sample_rate: 0}}, {errors}")
        ),
        1
    );
}

#[test]
fn the_limits_hold_and_a_record_that_they_refused_may_be_asked_for_again() {
    let mut rig = skipped(1..=5, "throttle: 2\n  cost_budget: 3\n  cost_estimate: 1");
    assert_eq!([1, 2, 3, 3].map(|trace| rig.thumb(trace, "down")), [ChosenLate, ChosenLate, Throttled, Throttled]);
    rig.at(2 * MINUTE);
    assert_eq!([3, 4].map(|trace| rig.thumb(trace, "down")), [ChosenLate, OverBudget]);
    assert_eq!((rig.deliver(JUDGE).len(), rig.status().budget.limits.reserved_usd), (6, 3.0));
    assert_eq!(
        rig.explained(4)["explanation"].as_str().unwrap().split(": ").next(),
        Some("on a second look, 1m 55s after its first decision, over budget")
    );
}

#[test]
fn a_late_score_shows_in_explain_and_in_no_mean() {
    let mut rig = skipped([1], "");
    assert!(rig.explained(1)["explanation"].as_str().unwrap().ends_with("It is kept for a second look for 2h more"));
    rig.send([span(2, 1, 0).failed()]);
    rig.at(MINUTE).thumb(1, "down");
    assert_eq!([(1, 0.25), (1, 0.5), (2, 1.0)].map(|(trace, value)| rig.score(trace, value)), {
        [Outcome::Unweighted, Outcome::Repeated, Outcome::Counted]
    });
    let explained = rig.explained(1);
    assert_eq!(explained["scores"], json!({"quality": 0.25}));
    assert_eq!([&explained["detail"], &explained["first"]["eval_decision_reason"]], ["late", "not_sampled"]);
    let query = crate::quality::Query::between(0..u64::MAX / 2);
    for now in [HOUR, 50 * HOUR] {
        let now = rig.at(now).moment();
        let rows = Vec::from_iter(rig.engine.historian().rows(&query, now).flatten().map(|row| (row.count, row.mean)));
        assert_eq!(rows, [(1, 1.0)]);
    }
}

#[test]
fn a_tenant_cannot_give_feedback_on_anothers_record_and_feedback_has_a_size() {
    let rig = skipped([1], "");
    assert_eq!(rig.try_feedback(&record_id(1), 7, json!({"thumb": "down"})), Ok(UnknownRecord));
    let note = |key: &str| rig.try_feedback(&record_id(1), 0, json!({key: "x".repeat(15_000)}));
    assert!(["a", "b", "c", "d", "a"].map(note).iter().all(Result::is_ok));
    assert_eq!(note("e"), Err(BadFeedback::TooMuch.into()));
}

#[test]
fn kept_records_give_way_oldest_first_and_close_nothing_early() {
    let mut rig = Rig::new(&format!("{}\nmemory_limit_mib: 32", config("24h", "sample_rate: 0")));
    for trace in 1..=3000 {
        rig.send([span(trace, 1, 0).weighing(10_000)]);
        rig.at(trace * SECOND);
        [DECISIONS, STORE].into_iter().for_each(|place| drop(rig.deliver(place)));
        assert!(rig.engine.memory_used() < 11 * MIB);
    }
    let (status, late) = (rig.status(), rig.status().late);
    assert_eq!((status.records.closed_by["memory"], late.kept as u64 + late.crowded_out), (0, 2996));
    assert!(late.kept > 500 && late.kept_horizon_seconds.abs_diff(late.kept as u64) <= 1, "{late:?}");
    let oldest = 2997 - late.kept as u64;
    assert_eq!([oldest - 1, oldest].map(|trace| rig.thumb(trace, "down")), [NotKept, ChosenLate]);
}

#[test]
fn in_a_fleet_a_record_is_not_chosen_once_a_part_of_it_has_given_way() {
    let yaml = format!("{}\nledger: {{url: 'redis://unused'}}\nmemory_limit_mib: 32", config("1h", "sample_rate: 0"));
    let carry = |from: &Rig, to: &Rig| {
        let (notes, _) = from.engine.member().unwrap().take_notes();
        to.engine.member().unwrap().hear(notes, to.moment());
    };
    for gives_way in [false, true] {
        let [mut decider, mut other] = [(); 2].map(|()| Rig::new(&yaml));
        decider.engine.member().unwrap().set_contact(true, true);
        decider.send([span(1, 1, 0)]);
        other.send([span(1, 2, 1)]);
        carry(&decider, &other);
        carry(decider.at(6 * SECOND), other.at(6 * SECOND));
        let _request = other.engine.intake().lease(if gives_way { 12 * MIB } else { 0 });
        assert_eq!(other.at(MINUTE).status().late.crowded_out, u64::from(gives_way));
        assert_eq!(other.thumb(1, "down"), Pending);
        carry(&other, decider.at(MINUTE));
        assert_eq!(decider.engine.member().unwrap().has_claims(), !gives_way);
    }
}
