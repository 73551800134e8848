//! `POST /v1/costs`, `/v1/decide` and `/v1/scores`.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use serde_json::{Map, Value, json};

use super::Receiver;
use super::refusal::Refusal;
use crate::clock;
use crate::engine::{Asked, Count, Intake, WORD_IN_TRANSIT};
use crate::name::Name;
use crate::otlp::scan::MAX_RECORD_ID;
use crate::quality::{Reading, Score};
use crate::record::Key;
use crate::sampling::account::{CostSource, RecordId};
use crate::sampling::money::Money;
use crate::sampling::report::{Content, Report};
use crate::server::{Response, json_reply};

const MAX_BODY: usize = 16 * 1024;
const WORD_AWAITED_IN_STEPS: u32 = 20;

/// Errors name keys that are known here, and never repeat what was sent.
pub(super) struct Fields(Map<String, Value>);

impl Fields {
    /// An unknown key is refused: a misspelt `record_id` would silently charge an evaluation twice.
    pub fn parse(body: &[u8], keys: &[&str]) -> Result<Self, Refusal> {
        let wanted =
            |fault: &str| Refusal::Invalid(format!("{fault}; send a JSON object with the keys {}", keys.join(", ")));
        if body.len() > MAX_BODY {
            return Err(wanted(&format!("the body is larger than {MAX_BODY} bytes")));
        }
        match serde_json::from_slice(body.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(body)) {
            Ok(Value::Object(fields)) if fields.keys().all(|key| keys.contains(&&**key)) => Ok(Self(fields)),
            Ok(Value::Object(_)) => Err(wanted("the body has an unknown key")),
            Ok(_) => Err(wanted("the body is not an object")),
            Err(error) => Err(wanted(&format!("the body is not valid JSON: {error}"))),
        }
    }

    /// Ids come as text or as whole numbers.
    fn text(&self, key: &str) -> Result<Option<String>, Refusal> {
        match self.0.get(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) if text.len() <= MAX_RECORD_ID => {
                Ok(Some(text.clone()).filter(|text| !text.is_empty()))
            }
            Some(Value::Number(number)) if !number.is_f64() => Ok(Some(number.to_string())),
            Some(_) => Err(Refusal::Invalid(format!("{key} must be text of at most {MAX_RECORD_ID} bytes"))),
        }
    }

    pub fn required_text(&self, key: &str) -> Result<String, Refusal> {
        self.text(key)?.ok_or_else(|| Refusal::Invalid(format!("{key} is missing or empty")))
    }

    pub fn object(&self, key: &str) -> Option<&Map<String, Value>> {
        self.0.get(key)?.as_object()
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.0.get(key)?.as_f64()
    }
}

fn cost_report(body: &[u8], tenant: u32, intake: &Intake) -> Result<Report, Refusal> {
    let fields = Fields::parse(body, &["usd", "record_id", "id"])?;
    let amount = fields.number("usd").and_then(Money::from_usd);
    let amount = amount.ok_or_else(|| Refusal::Invalid("usd must be a number, 0 or more".into()))?;
    let record = fields.text("record_id")?.map(|id| intake.record_named(&id));
    let about = record.unwrap_or(RecordId([0; 16])).of_tenant(tenant).0;
    let id = fields.text("id")?.map_or_else(rand::random, |id| Report::id_of(&[b"posted cost", &about, id.as_bytes()]));
    Ok(Report { tenant, ..Report::new(id, record, Content::Cost { amount, source: CostSource::Posted }) })
}

/// The record's id, the metric, and what the judge said.
fn posted_score(body: &[u8], intake: &Intake) -> Result<(String, Name, Reading), Refusal> {
    let fields = Fields::parse(body, &["record_id", "metric", "score"])?;
    let (id, metric) = (fields.required_text("record_id")?, Name::new(&fields.required_text("metric")?));
    let reading = match fields.0.get("score") {
        Some(Value::Bool(flag)) => Reading::Number(f64::from(*flag)),
        Some(Value::String(word)) => Reading::Label(Name::new(word)),
        _ => fields.number("score").map_or(Reading::Unreadable, Reading::Number),
    };
    if !intake.can_read(&metric, &reading) {
        let wanted =
            "score must be a number, true or false, pass or fail, or one of the metric's labels in scores.metrics";
        return Err(Refusal::Invalid(wanted.into()));
    }
    Ok((id, metric, reading))
}

impl Receiver {
    pub(super) fn cost(&self, body: &[u8], headers: &HeaderMap) -> Result<Response, Refusal> {
        let tenant = Key::tenant_of(&self.forwarded(headers));
        self.report(cost_report(body, tenant, &self.intake).inspect_err(|_| self.intake.count(Count::CostInvalid))?)
    }

    pub(super) async fn score(&self, body: &[u8], headers: &HeaderMap) -> Result<Response, Refusal> {
        let (id, metric, reading) =
            posted_score(body, &self.intake).inspect_err(|_| self.intake.count_invalid_score())?;
        // The answer should not depend on which replica is asked.
        for _ in (0..WORD_AWAITED_IN_STEPS).take_while(|_| self.intake.may_hear_of(self.intake.record_named(&id))) {
            tokio::time::sleep(Duration::from_millis(WORD_IN_TRANSIT) / WORD_AWAITED_IN_STEPS).await;
        }
        let (record, tenant) = (self.intake.record_named(&id), Key::tenant_of(&self.forwarded(headers)));
        let outcome = self.intake.score(Score { record, tenant, span: None, metric, reading }, clock::now())?;
        Ok(json_reply(StatusCode::OK, &json!({"outcome": outcome.as_str()})))
    }

    fn report(&self, report: Report) -> Result<Response, Refusal> {
        self.intake.report(report, clock::now())?;
        Ok(json_reply(StatusCode::OK, &json!({})))
    }

    pub(super) async fn decide(&self, body: &[u8], headers: &HeaderMap) -> Result<Response, Refusal> {
        let fields = Fields::parse(body, &["record_id", "app_name"])?;
        let (id, app) = (self.intake.id_meant(&fields.required_text("record_id")?), fields.text("app_name")?);
        let key = Key { id: RecordId::of(&id), tenant: Key::tenant_of(&self.forwarded(headers)) };
        let verdict = loop {
            match self.intake.ask(key, &id, app.as_deref(), clock::now())? {
                Asked::Answered(verdict) => break verdict,
                Asked::Waiting(settled) => drop(settled.await),
            }
        };
        let answer = json!({"sample_rate": verdict.rate, "eval_decision_reason": verdict.reason, "sampled": verdict.is_chosen()});
        Ok(json_reply(StatusCode::OK, &answer))
    }
}
