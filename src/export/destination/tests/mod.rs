mod backend;
mod local;
mod network;
mod tls;

use super::*;
use crate::otlp::json;

/// A traces request with one span of this name.
fn request(name: &str) -> Bytes {
    json::to_protobuf(Signal::Traces, line(name).as_bytes(), usize::MAX).unwrap().into()
}

fn line(name: &str) -> String {
    format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{{"name":"{name}"}}]}}]}}]}}"#) + "\n"
}

async fn send(sender: &Sender, name: &str) -> Result<Accepted, SendError> {
    sender.send(Signal::Traces, request(name), &[]).await
}

fn retryable_cause(outcome: Result<Accepted, SendError>) -> String {
    match outcome {
        Err(SendError::Retryable { cause, after: None }) => cause,
        other => panic!("expected a retryable error, got {other:?}"),
    }
}
