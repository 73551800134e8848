use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{means, reply, source, wait_for_means, wait_for_more_readings};
use crate::support::*;

pub struct Mlflow {
    pub backend: Backend,
    assessments: Arc<Mutex<BTreeMap<String, Vec<Value>>>>,
}

/// It cost a quarter of a dollar.
pub fn assessment(name: &str, value: impl Into<Value>) -> Value {
    json!({
        "assessment_name": name,
        "source": {"source_type": "LLM_JUDGE", "source_id": "gateway:/judge"},
        "feedback": {"value": value.into()},
        "metadata": {"mlflow.assessment.judgeCost": "0.25"},
        "valid": true,
    })
}

impl Mlflow {
    /// A trace with the assessment `"fails"` draws a 500.
    pub fn start() -> Self {
        let (backend, assessments) = (Backend::start(), Arc::new(Mutex::new(BTreeMap::<String, Vec<Value>>::new())));
        let known = assessments.clone();
        backend.script(move |request| {
            assert_eq!(request.path, "/api/3.0/mlflow/traces/batchGetInfos");
            let (asked, known) = (serde_json::from_slice::<Value>(&request.body).unwrap(), known.lock());
            let ids = asked["trace_ids"].as_array().unwrap().iter();
            let found = Vec::from_iter(ids.filter_map(|id| known.get_key_value(id.as_str()?)));
            if found.iter().any(|(_, assessments)| assessments.contains(&json!("fails"))) {
                return Answer::http(500, &[], "");
            }
            let infos = Vec::from_iter(found.iter().map(|(id, all)| json!({"trace_id": id, "assessments": all})));
            reply(if infos.is_empty() { json!({}) } else { json!({"trace_infos": infos}) })
        });
        Self { backend, assessments }
    }

    pub fn add(&self, trace: u64, mut assessment: Value) {
        let mut all = self.assessments.lock();
        let own = all.entry(format!("tr-{}", trace_hex(trace))).or_default();
        if assessment.is_object() {
            assessment["assessment_id"] = format!("a-{trace}-{}", own.len()).into();
        }
        own.push(assessment);
    }
}

#[test]
fn each_assessment_has_one_outcome_and_one_cost_through_a_kill() {
    avoid_midnight();
    let mlflow = Mlflow::start();
    let mut sieve = Sieve::start(json!({
        "sources": {"mlflow": source(&mlflow.backend)},
        "storage": {"directory": "state"},
        "sampling": {"cost_budget": 1.5, "cost_estimate": 0.01},
    }));
    sieve.send((1..=5).map(|trace| span(trace, 1)));
    sieve.wait_for_decisions(5);
    let free = |change: Value| {
        merged(merged(assessment("tone", "no"), json!({"metadata": {"mlflow.assessment.judgeCost": "0"}})), change)
    };
    for (trace, assessment) in [
        (1, assessment("tone", "yes")),
        (1, assessment("tone", "no")),
        (2, free(json!({"source": {"source_type": "HUMAN"}}))),
        (2, assessment("tone", 0.5)),
        (2, json!({"assessment_name": "answer", "expectation": {"value": 1}})),
        (3, merged(assessment("tone", 0), json!({"feedback": {"error": {"error_code": "TIMEOUT"}}}))),
        (3, merged(assessment("tone", 0), json!({"valid": false}))),
        (4, merged(assessment("tone", "meh"), json!({"metadata": {"mlflow.assessment.judgeCost": "free"}}))),
        (99, assessment("tone", "no")),
    ] {
        mlflow.add(trace, assessment);
    }
    sieve.wait_for_figure("/score_reports/invalid", 1);
    wait_for_more_readings(&sieve);
    let status = sieve.status();
    let outcomes = ["counted", "repeated", "unweighted", "failed", "invalid", "unknown_record"];
    assert_eq!(outcomes.map(|outcome| &status["score_reports"][outcome]), [2, 1, 1, 1, 1, 0]);
    assert_eq!(status["budget"]["cost_reports"], json!({"counted": 6, "invalid": 1, "repeated": 0}));
    assert_eq!((means(&sieve), &status["budget"]["spent_usd"]), (json!([["tone", 2, 0.75]]), &json!(1.25)));

    // A request is acknowledged only once all before it is on disk.
    sieve.report_cost(json!({"usd": 0}));
    sieve.kill();
    mlflow.add(5, assessment("tone", false));
    sieve.restart();
    wait_for_means(&sieve, json!([["tone", 3, 0.5]]));
    wait_for_more_readings(&sieve);
    let status = sieve.status();
    assert_eq!(outcomes.map(|outcome| &status["score_reports"][outcome]), [1, 0, 0, 0, 0, 0]);
    assert_eq!(status["budget"]["spent_usd"], 1.5);
    assert_eq!(sieve.decide("shop", "next")["eval_decision_reason"], "over_budget");
}

#[test]
fn an_assessment_goes_to_one_record_of_a_trace_that_has_several() {
    let mlflow = Mlflow::start();
    let sieve = Sieve::start(json!({"sources": {"mlflow": source(&mlflow.backend)}}));
    let root = |id, app| span(1, id).under(1).of_record(app, app).with(SPAN_TYPE, "record_root");
    sieve.send([root(2, "first"), root(3, "second")]);
    sieve.wait_for_decisions(2);
    mlflow.add(1, merged(assessment("tone", 1), json!({"span_id": format!("{:016x}", 3)})));
    sieve.wait_for_figure("/sources/0/scores", 1);
    wait_for_more_readings(&sieve);
    assert_eq!(crate::scores::rows(&sieve, "", &["app", "count"]), json!([["second", 1]]));
}
