//! The library's controller against the answers that `trulens.core.sampling` 2.16.0 gave on a scripted clock.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use evalsieve::sampling::{EvalDecisionReason, SamplingConfig, SamplingConfigError, SamplingController};
use serde_json::{Value, json};

fn on_clock(config: SamplingConfig, millis: &Arc<AtomicU64>) -> SamplingController {
    let millis = millis.clone();
    SamplingController::with_clock(config, move || UNIX_EPOCH + Duration::from_millis(millis.load(Relaxed)))
}

fn config(recorded: &Value) -> SamplingConfig {
    let settings = recorded.as_object().unwrap().iter();
    let builder = settings.fold(SamplingConfig::builder(), |builder, (key, value)| match (key.as_str(), value) {
        ("sample_rate", Value::Object(apps)) => {
            builder.app_rates(apps.iter().map(|(app, rate)| (app, rate.as_f64().unwrap())))
        }
        ("sample_rate", rate) => builder.sample_rate(rate.as_f64().unwrap()),
        ("throttle", limit) => builder.throttle(limit.as_u64().unwrap() as u32),
        ("cost_budget", usd) => builder.cost_budget(usd.as_f64().unwrap()),
        _ => panic!("unknown setting {key}"),
    });
    builder.build().unwrap()
}

#[test]
fn every_recorded_answer_and_counter_is_matched() {
    let millis = Arc::new(AtomicU64::new(0));
    let mut controller = on_clock(SamplingConfig::default(), &millis);
    let (mut answers, mut scenarios) = (0, 0);
    for text in include_str!("data/trulens-controller.jsonl").lines() {
        let line: Value = serde_json::from_str(text).unwrap();
        line["at_ms"].as_u64().inspect(|at| millis.store(*at, Relaxed));
        match line["op"].as_str().unwrap() {
            "new" => controller = on_clock(config(&line["config"]), &millis),
            "cost" => controller.record_cost(line["usd"].as_f64().unwrap()).unwrap(),
            "decide" => {
                let answer = controller.should_evaluate(line["record_id"].as_str().unwrap(), line["app"].as_str());
                assert_eq!(
                    json!([answer.sample_rate, answer.eval_decision_reason.as_str(), answer.sampled]),
                    json!([line["sample_rate"], line["eval_decision_reason"], line["sampled"]]),
                    "{text}"
                );
                answers += 1;
            }
            "counters" => {
                let counts: HashMap<EvalDecisionReason, u64> =
                    serde_json::from_value(line["counters"].clone()).unwrap();
                assert_eq!(counts.len(), 5);
                counts.into_iter().for_each(|(reason, count)| assert_eq!(controller.counters().get(reason), count));
                scenarios += 1;
            }
            other => panic!("unknown op {other}"),
        }
    }
    assert_eq!((answers, scenarios), (2000, 8));
}

#[test]
fn threads_that_share_a_controller_never_pass_the_throttle() {
    let millis = Arc::new(AtomicU64::new(0));
    let controller = on_clock(SamplingConfig::builder().throttle(500).build().unwrap(), &millis);
    // A slot exactly a minute old still counts.
    for (at, slots) in [(1_000_000, 500), (1_060_000, 0), (1_060_001, 500)] {
        millis.store(at, Relaxed);
        let start = std::sync::Barrier::new(8);
        let work = || {
            start.wait();
            (0..1000).filter(|record| controller.should_evaluate(&record.to_string(), None).sampled).count()
        };
        let chosen: usize = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(work)).into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        assert_eq!(chosen, slots);
    }
    let counters = controller.counters();
    assert_eq!(counters.get(EvalDecisionReason::Evaluated), 1000);
    assert_eq!(counters.get(EvalDecisionReason::Throttled), 23_000);
}

#[test]
fn settings_and_costs_out_of_range_are_refused() {
    let builder = SamplingConfig::builder;
    assert_eq!(builder().sample_rate(1.5).build(), Err(SamplingConfigError::Rate(1.5)));
    assert_eq!(builder().app_rates([("shop", -0.1)]).build(), Err(SamplingConfigError::Rate(-0.1)));
    assert!(builder().default_rate(f64::NAN).build().is_err());
    assert_eq!(builder().throttle(0).build(), Err(SamplingConfigError::Throttle));
    assert_eq!(builder().cost_budget(0.0).build(), Err(SamplingConfigError::CostBudget(0.0)));

    let controller = on_clock(builder().cost_budget(1.0).build().unwrap(), &Arc::default());
    for usd in [-1.0, f64::NAN, f64::INFINITY] {
        assert!(controller.record_cost(usd).is_err(), "{usd}");
    }
    assert!(controller.should_evaluate("record", None).sampled);
}

#[test]
fn a_default_rate_puts_unlisted_apps_inside_the_limits() {
    let config = SamplingConfig::builder().app_rates([("shop", 0.0)]).default_rate(1.0).throttle(1).build().unwrap();
    let controller = on_clock(config, &Arc::default());
    let reasons = [Some("new"), None].map(|app| controller.should_evaluate("record", app).eval_decision_reason);
    assert_eq!(reasons, [EvalDecisionReason::Evaluated, EvalDecisionReason::Throttled]);
}
