//! Langfuse: the scores that its evaluators gave to each trace, or to an observation in it.

use serde_json::Value;

use super::api::{Api, Failure};
use super::{id_from_hex, reading_of};
use crate::engine::sourcing::Judgment;
use crate::name::Name;
use crate::quality::Awaited;
use crate::time::{self, DAY};

pub async fn judgments(api: &Api, records: &[Awaited]) -> Result<Vec<Judgment>, Failure> {
    // It spares Langfuse a search of all time. A score may bear the time at which its trace began.
    let since = records.iter().map(|record| record.at).min().unwrap_or_default().saturating_sub(DAY);
    let query = [
        ("source", "EVAL".into()),
        ("fields", "subject".into()),
        ("traceId", Vec::from_iter(records.iter().map(|record| hex::encode(record.trace))).join(",")),
        ("fromTimestamp", time::timestamp(since).to_string()),
    ];
    let mut scores: Vec<Value> = api.list("/api/public/v3/scores", &query).await?;
    scores.sort_by_cached_key(|score| score["createdAt"].as_str()?.parse::<jiff::Timestamp>().ok());
    Ok(scores.iter().filter_map(judgment).collect())
}

fn judgment(score: &Value) -> Option<Judgment> {
    if score["source"] != "EVAL" || matches!(score["dataType"].as_str(), Some("TEXT" | "CORRECTION")) {
        return None;
    }
    let subject = &score["subject"];
    let (trace, span) = match subject["kind"].as_str()? {
        "trace" => (&subject["id"], None),
        "observation" => (&subject["traceId"], subject["id"].as_str().and_then(id_from_hex)),
        _ => return None,
    };
    Some(Judgment {
        id: score["id"].as_str()?.to_owned(),
        trace: id_from_hex(trace.as_str()?)?,
        span,
        metric: Name::new(score["name"].as_str()?),
        reading: Some(reading_of(&score["value"])),
        usd: None,
    })
}
