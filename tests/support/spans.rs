//! Spans and requests. Traces and spans are known by number.
#![allow(dead_code, unused_imports, reason = "each test binary uses a part")]

pub use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
pub use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Status};
pub use prost::Message;
use serde_json::Value;

pub const RECORD_ID: &str = "ai.observability.record_id";
pub const APP_NAME: &str = "ai.observability.app_name";
pub const SPAN_TYPE: &str = "ai.observability.span_type";
pub const REASON: &str = "ai.observability.eval_decision.eval_decision_reason";
pub const SAMPLE_RATE: &str = "ai.observability.eval_decision.sample_rate";
pub const SAMPLED: &str = "ai.observability.eval_decision.sampled";
pub const CLOSED_BY: &str = "evalsieve.closed_by";
pub const WEIGHT: &str = "evalsieve.weight";

/// When spans start unless told otherwise: 2026-01-01 00:00 UTC, in milliseconds.
pub const EPOCH_MS: u64 = 1_767_225_600_000;

pub fn trace_hex(trace: u64) -> String {
    format!("{trace:032x}")
}

/// A span of one second, with no parent and no attributes.
pub fn span(trace: u64, id: u64) -> Span {
    let (trace_id, span_id) = (u128::from(trace).to_be_bytes().into(), id.to_be_bytes().into());
    Span { trace_id, span_id, name: format!("span {id}"), ..Span::default() }.during(0, 1000)
}

/// The root of a TruLens record, which is span 1 of its trace.
pub fn record_root(trace: u64, app: &str, record_id: &str) -> Span {
    span(trace, 1).of_record(app, record_id).with(SPAN_TYPE, "record_root")
}

/// What TruLens writes when it has judged a record.
pub fn eval_root(trace: u64, record_id: &str, usd: f64) -> Span {
    span(trace, 1)
        .with(SPAN_TYPE, "eval_root")
        .with("ai.observability.eval.eval_root_id", format!("evaluation-{trace}"))
        .with("ai.observability.eval.target_record_id", record_id)
        .with("ai.observability.cost.cost", usd)
}

/// A request from the service `shop`.
pub fn request(spans: impl IntoIterator<Item = Span>) -> ExportTraceServiceRequest {
    request_from("shop", spans)
}

pub fn request_from(service: &str, spans: impl IntoIterator<Item = Span>) -> ExportTraceServiceRequest {
    let scope = Some(InstrumentationScope { name: "tests".into(), version: "1".into(), ..Default::default() });
    let scope_spans = vec![ScopeSpans { scope, spans: spans.into_iter().collect(), ..Default::default() }];
    let resource = Some(Resource { attributes: vec![key_value("service.name", service)], ..Default::default() });
    ExportTraceServiceRequest { resource_spans: vec![ResourceSpans { resource, scope_spans, ..Default::default() }] }
}

pub fn spans_of(request: &ExportTraceServiceRequest) -> impl Iterator<Item = &Span> {
    request.resource_spans.iter().flat_map(|resource| &resource.scope_spans).flat_map(|scope| &scope.spans)
}

pub fn key_value(key: &str, value: impl Into<Value>) -> KeyValue {
    let value = match value.into() {
        Value::String(text) => Any::StringValue(text),
        Value::Bool(flag) => Any::BoolValue(flag),
        Value::Number(number) => number.as_i64().map_or(Any::DoubleValue(number.as_f64().unwrap()), Any::IntValue),
        other => panic!("{other} is not a scalar"),
    };
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
}

/// A scalar attribute, or null.
pub fn attribute(attributes: &[KeyValue], key: &str) -> Value {
    match attributes.iter().find(|pair| pair.key == key).and_then(|pair| pair.value.clone()?.value) {
        Some(Any::StringValue(text)) => text.into(),
        Some(Any::BoolValue(flag)) => flag.into(),
        Some(Any::IntValue(number)) => number.into(),
        Some(Any::DoubleValue(number)) => number.into(),
        _ => Value::Null,
    }
}

pub trait SpanExt: Sized {
    fn span(&self) -> &Span;
    fn change(self, change: impl FnOnce(&mut Span)) -> Self;

    fn with(self, key: &str, value: impl Into<Value>) -> Self {
        self.change(|span| span.attributes.push(key_value(key, value)))
    }

    fn under(self, parent: u64) -> Self {
        self.change(|span| span.parent_span_id = parent.to_be_bytes().into())
    }

    fn under_remote(self, parent: u64) -> Self {
        self.under(parent).change(|span| span.flags = 0x301)
    }

    /// In milliseconds after [`EPOCH_MS`].
    fn during(self, start: u64, end: u64) -> Self {
        let [start, end] = [start, end].map(|ms| (EPOCH_MS + ms) * 1_000_000);
        self.change(|span| (span.start_time_unix_nano, span.end_time_unix_nano) = (start, end))
    }

    fn of_record(self, app: &str, record_id: &str) -> Self {
        self.with(RECORD_ID, record_id).with(APP_NAME, app)
    }

    fn llm(self) -> Self {
        self.with("gen_ai.operation.name", "chat").with("gen_ai.request.model", "small")
    }

    fn failed(self) -> Self {
        self.change(|span| span.status = Some(Status { code: 2, ..Default::default() }))
    }

    /// Adds a prompt of this many bytes.
    fn padded(self, bytes: usize) -> Self {
        self.with("input.value", "x".repeat(bytes))
    }

    fn get(&self, key: &str) -> Value {
        attribute(&self.span().attributes, key)
    }

    /// The numbers of its trace and of itself.
    fn numbers(&self) -> (u64, u64) {
        let number = |id: &[u8]| u64::from_be_bytes(*id.last_chunk().unwrap());
        (number(&self.span().trace_id), number(&self.span().span_id))
    }

    /// The record id that it states, or else its trace id.
    fn record_id(&self) -> String {
        self.get(RECORD_ID).as_str().map_or_else(|| hex::encode(&self.span().trace_id), str::to_owned)
    }

    fn is_decision(&self) -> bool {
        self.get(SPAN_TYPE) == "eval_decision"
    }

    fn unstamped(self) -> Self {
        let is_stamp = |key: &str| key.starts_with("evalsieve.") || key.starts_with("ai.observability.eval_decision.");
        self.change(|span| span.attributes.retain(|pair| !is_stamp(&pair.key)))
    }
}

impl SpanExt for Span {
    fn span(&self) -> &Span {
        self
    }

    fn change(mut self, change: impl FnOnce(&mut Span)) -> Self {
        change(&mut self);
        self
    }
}
