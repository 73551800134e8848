//! MLflow: the assessments of each trace, with what its judge cost.

use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Failure};
use super::{id_from_hex, reading_of};
use crate::engine::sourcing::Judgment;
use crate::name::Name;
use crate::quality::{Awaited, Reading};

const JUDGE_COST: &str = "mlflow.assessment.judgeCost";

#[derive(Deserialize)]
struct Infos {
    #[serde(default)]
    trace_infos: Vec<Info>,
}

#[derive(Deserialize)]
struct Info {
    trace_id: String,
    #[serde(default)]
    assessments: Vec<Value>,
}

pub async fn judgments(api: &Api, records: &[Awaited]) -> Result<Vec<Judgment>, Failure> {
    let ids = Vec::from_iter(records.iter().map(|record| format!("tr-{}", hex::encode(record.trace))));
    let infos: Infos = api.post("/api/3.0/mlflow/traces/batchGetInfos", &json!({"trace_ids": ids})).await?;
    let mut judgments = Vec::new();
    for Info { trace_id, mut assessments } in infos.trace_infos {
        let Some(trace) = trace_id.strip_prefix("tr-").and_then(id_from_hex) else { continue };
        assessments.sort_by_cached_key(|each| each["create_time"].as_str()?.parse::<jiff::Timestamp>().ok());
        // The others are expectations: what the answer should have been.
        for assessment in assessments.iter().filter(|each| each["feedback"].is_object()) {
            let text = |key: &str| assessment[key].as_str().unwrap_or_default();
            let feedback = &assessment["feedback"];
            let reading = match assessment["source"]["source_type"].as_str() {
                Some("HUMAN") => Reading::ByAPerson,
                _ if !feedback["error"].is_null() => Reading::Failed,
                _ => reading_of(&feedback["value"]),
            };
            let usd = match &assessment["metadata"][JUDGE_COST] {
                Value::Null => None,
                Value::String(usd) => Some(usd.parse().unwrap_or(f64::NAN)),
                other => Some(other.as_f64().unwrap_or(f64::NAN)),
            };
            judgments.push(Judgment {
                id: text("assessment_id").to_owned(),
                trace,
                span: id_from_hex(text("span_id")),
                metric: Name::new(text("assessment_name")),
                reading: (assessment["valid"] != false).then_some(reading),
                usd,
            });
        }
    }
    Ok(judgments)
}
