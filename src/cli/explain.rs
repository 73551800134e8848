//! `evalsieve explain`.

use std::collections::BTreeMap;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::remote::Remote;
use super::{Failure, print, printable};
use crate::time::{self, Millis};

#[derive(clap::Args)]
pub struct Arguments {
    /// The record id that its spans state, or else its trace id
    #[arg(value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    record_id: String,
    /// The app name that the record states. Only the draw of a forgotten record needs it
    #[arg(long, value_name = "NAME")]
    app: Option<String>,
    /// Print the service's answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(serde::Deserialize)]
struct Answer {
    explanation: String,
    app: Option<String>,
    at_ms: Option<Millis>,
    closed_by: Option<String>,
    #[serde(default)]
    records: Vec<String>,
    #[serde(default)]
    scores: BTreeMap<String, f64>,
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let [id, app] = [&arguments.record_id, arguments.app.as_deref().unwrap_or_default()]
        .map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
    let (json, answer) = arguments.remote.get::<Answer>(&format!("/v1/decisions/{id}?app={app}")).await?;
    if arguments.json {
        return print(&json);
    }
    print(&printable(&answer.explanation))?;
    answer.records.iter().try_for_each(|id| print(&format!("it holds the record {}", printable(id))))?;
    answer.scores.iter().try_for_each(|(metric, score)| print(&format!("scored {} {score}", printable(metric))))?;
    let details = [
        answer.app.map(|app| format!("app {}", printable(&app))),
        answer.at_ms.map(|at| format!("decided at {}", time::timestamp(at))),
        answer.closed_by.map(|closed_by| format!("closed by {}", printable(&closed_by))),
    ];
    let details: Vec<String> = details.into_iter().flatten().collect();
    if details.is_empty() { Ok(()) } else { print(&details.join(", ")) }
}
