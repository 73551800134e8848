mod local;
mod network;
mod tls;

use super::*;
use crate::config::{ClientTls, Otlp};
use crate::otlp::json;

fn settings(url: &str, is_grpc: bool) -> Otlp {
    let at = |signal| Some(format!("{url}/v1/{signal}?key=SECRET").parse().unwrap());
    Otlp {
        protocol: if is_grpc {
            Protocol::Grpc { endpoint: url.parse().unwrap() }
        } else {
            Protocol::Http { traces: at("traces"), metrics: at("metrics"), logs: None, json: false }
        },
        headers: Vec::new(),
        compression: None,
        timeout: Duration::from_secs(60),
        tls: ClientTls::default(),
        proxy: None,
        retry: None,
        max_request_size: usize::MAX,
        sends_any_span: false,
    }
}

fn sender(otlp: Otlp) -> Sender {
    Sender::new(&Destination::Otlp(Box::new(otlp))).unwrap()
}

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
        Err(SendError::Retryable { cause, after: None, .. }) => cause,
        other => panic!("expected a retryable error, got {other:?}"),
    }
}
