//! TruLens's recorded answers, through the path that `/v1/decide` and `/v1/costs` take.

use serde_json::{Value, json};

use crate::config;
use crate::engine::{Asked, Engine, Seed};
use crate::record::Key;
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report};
use crate::time::Moment;

#[test]
fn the_service_gives_every_recorded_answer() {
    let (mut engine, mut at, mut answers) =
        (Engine::new(&config::from_yaml(""), Seed::default(), Moment::at(0)), Moment::at(0), 0);
    for (text, id) in include_str!("../../../tests/data/trulens-controller.jsonl").lines().zip(0..) {
        let line: Value = serde_json::from_str(text).unwrap();
        at = line["at_ms"].as_u64().map_or(at, Moment::at);
        match line["op"].as_str().unwrap() {
            "new" => {
                engine = Engine::new(&config::from_yaml(&format!("sampling: {}", line["config"])), Seed::default(), at)
            }
            "cost" => {
                let amount = Money::from_usd(line["usd"].as_f64().unwrap()).unwrap();
                let content = Content::Cost { amount, source: CostSource::Posted };
                engine.intake().report(Report::new(id, None, content), at).unwrap();
            }
            "decide" => {
                let record = line["record_id"].as_str().unwrap();
                // Asking again gives the same answer, and takes no slot.
                for _ in 0..2 {
                    let asked = engine.intake().ask(
                        Key { id: RecordId::of(record), tenant: 0 },
                        record,
                        line["app"].as_str(),
                        at,
                    );
                    let Ok(Asked::Answered(verdict)) = asked else { panic!("no answer: {text}") };
                    assert_eq!(
                        json!([verdict.rate, verdict.reason, verdict.is_chosen()]),
                        json!([line["sample_rate"], line["eval_decision_reason"], line["sampled"]]),
                        "{text}"
                    );
                }
                answers += 1;
            }
            _ => assert_eq!(json!(engine.observer().status(at).decisions), line["counters"]),
        }
    }
    assert_eq!(answers, 2000);
}
