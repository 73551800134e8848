//! Prints a line for each decision and a count of everything else. No prompt or answer is ever printed.

use std::borrow::Cow;
use std::io::{self, Write};

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::{DecodeError, Message};

use super::{About, Accepted, SendError, blocking};
use crate::config::Signal;

/// The label and the attribute of each part of a decision's line.
const PARTS: [(&str, &str); 7] = [
    ("record", "ai.observability.record_id"),
    ("app", "ai.observability.app_name"),
    ("reason", "ai.observability.eval_decision.eval_decision_reason"),
    ("sample_rate", "ai.observability.eval_decision.sample_rate"),
    ("rule", "evalsieve.rule"),
    ("detail", "evalsieve.detail"),
    ("closed_by", "evalsieve.closed_by"),
];

pub async fn send(signal: Signal, protobuf: Bytes) -> Result<Accepted, SendError> {
    blocking(move || {
        let lines = describe(signal, &protobuf).map_err(|_| {
            SendError::refused(About::Unsendable, format!("the request is not valid OTLP {}", signal.as_str()))
        })?;
        // Once the reader has gone, as `head` does, no retry can help.
        io::stdout().write_all(lines.as_bytes()).map_err(|error| {
            SendError::refused(About::Unsendable, format!("cannot write to standard output: {error}"))
        })?;
        Ok(Accepted::default())
    })
    .await
}

pub(super) fn describe(signal: Signal, protobuf: &[u8]) -> Result<String, DecodeError> {
    let mut lines = String::new();
    let (label, count) = match signal {
        Signal::Traces => {
            let request = ExportTraceServiceRequest::decode(protobuf)?;
            let scopes = request.resource_spans.iter().flat_map(|resource| &resource.scope_spans);
            let (decisions, others): (Vec<_>, Vec<_>) =
                scopes.flat_map(|scope| &scope.spans).partition(|span| is_decision(span));
            lines.extend(decisions.into_iter().map(decision_line));
            ("spans", others.len())
        }
        Signal::Metrics => {
            let request = ExportMetricsServiceRequest::decode(protobuf)?;
            let scopes = request.resource_metrics.iter().flat_map(|resource| &resource.scope_metrics);
            ("metrics", scopes.map(|scope| scope.metrics.len()).sum())
        }
        Signal::Logs => {
            let request = ExportLogsServiceRequest::decode(protobuf)?;
            let scopes = request.resource_logs.iter().flat_map(|resource| &resource.scope_logs);
            ("records", scopes.map(|scope| scope.log_records.len()).sum())
        }
    };
    if count > 0 {
        lines += &format!("{} {label}={count}\n", signal.as_str());
    }
    Ok(lines)
}

fn attribute<'a>(span: &'a Span, key: &str) -> Option<&'a Value> {
    span.attributes.iter().rfind(|attribute| attribute.key == key)?.value.as_ref()?.value.as_ref()
}

fn is_decision(span: &Span) -> bool {
    matches!(attribute(span, "ai.observability.span_type"), Some(Value::StringValue(kind)) if kind == "eval_decision")
}

fn decision_line(span: &Span) -> String {
    let parts = PARTS.iter().filter_map(|(label, key)| match attribute(span, key)? {
        Value::StringValue(text) => Some(format!(" {label}={}", escaped(text))),
        Value::DoubleValue(number) => Some(format!(" {label}={number}")),
        _ => None,
    });
    format!("decision{}\n", parts.collect::<String>())
}

/// Quotes any text that could pass for another part or line, or drive the terminal.
fn escaped(text: &str) -> Cow<'_, str> {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c));
    if is_plain { text.into() } else { format!("{text:?}").into() }
}
