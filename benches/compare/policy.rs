//! What evalsieve is told to keep in each workload.

use serde_json::{Value, json};

use crate::case::{SAMPLE_RATE, Workload};
use crate::failure::Result;
use crate::load::Load;

const SHIPPED: &str = include_str!("../../config/evalsieve.yaml");
/// USD a day: every chosen record is charged, and none is refused.
pub const AMPLE_BUDGET: f64 = 1e9;

pub fn policy(load: &Load) -> Result<Value> {
    Ok(match load.case.workload {
        Workload::Shipped => {
            let shipped: Value = serde_yaml::from_str(SHIPPED)?;
            let mut policy = json!({"records": shipped["records"], "sampling": shipped["sampling"], "storage": {}});
            policy["sampling"]["cost_budget"] = AMPLE_BUDGET.into();
            policy
        }
        Workload::Errors => {
            let errors = json!({"name": "errors", "match": {"error": true}, "sample_rate": 1.0});
            json!({"sampling": {"sample_rate": SAMPLE_RATE, "rules": [errors]}})
        }
        Workload::Paced => {
            let waves_a_minute = load.traffic.waves_for(60.0 * load.rate.unwrap_or(load.case.fixed_rate()));
            let throttle = ((waves_a_minute * load.traffic.records_per_wave()) as f64 * SAMPLE_RATE) as u64;
            json!({"sampling": {"sample_rate": 1.0, "throttle": throttle, "pacing": true}})
        }
        _ => json!({"sampling": {"sample_rate": SAMPLE_RATE}}),
    })
}

pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, _) => *base = over.clone(),
    }
}
