//! `POST /v1/feedback`.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use serde_json::json;

use super::Receiver;
use super::api::Fields;
use super::refusal::Refusal;
use crate::clock;
use crate::engine::WORD_IN_TRANSIT;
use crate::engine::feedback::{FeedbackOutcome, FeedbackRefused, TakenFeedback};
use crate::otlp::feedback::Feedback;
use crate::record::Key;
use crate::server::{Response, json_reply};

const LOOKS_FOR_THE_OUTCOME: u32 = 80;

impl Receiver {
    pub(super) async fn feedback(&self, body: &[u8], headers: &HeaderMap) -> Result<Response, Refusal> {
        let taken = self.take_feedback(body, headers).inspect_err(|refusal| {
            if matches!(refusal, Refusal::Invalid(_)) {
                self.intake.count_feedback(FeedbackOutcome::Invalid);
            }
        })?;
        // The answer should not depend on which replica is asked.
        let outcome = || self.intake.outcome_of(&taken, clock::now());
        for _ in (0..LOOKS_FOR_THE_OUTCOME).take_while(|_| outcome().1) {
            tokio::time::sleep(Duration::from_millis(WORD_IN_TRANSIT) / LOOKS_FOR_THE_OUTCOME).await;
        }
        let (outcome, _) = outcome();
        self.intake.count_feedback(outcome);
        Ok(json_reply(StatusCode::OK, &json!({"state": outcome.state(), "sampled": outcome.is_sampled()})))
    }

    fn take_feedback(&self, body: &[u8], headers: &HeaderMap) -> Result<TakenFeedback, Refusal> {
        let fields = Fields::parse(body, &["record_id", "attributes"])?;
        let id = fields.required_text("record_id")?;
        let attributes = fields.object("attributes").filter(|attributes| !attributes.contains_key(""));
        let attributes = attributes.ok_or_else(|| {
            Refusal::Invalid(r#"attributes must be an object of names and values, such as {"feedback": "down"}"#.into())
        })?;
        let tenant = Key::tenant_of(&self.forwarded(headers));
        self.intake.feedback(&id, tenant, &Feedback::of(attributes), clock::now()).map_err(|refused| match refused {
            FeedbackRefused::Bad(cause) => Refusal::Invalid(cause.to_string()),
            FeedbackRefused::NotTaken(cause) => cause.into(),
        })
    }
}
