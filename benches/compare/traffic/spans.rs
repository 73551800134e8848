//! Spans as instrumentation writes them, with blanks for their ids.

use std::time::SystemTime;

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use prost::Message;
use rand::RngExt;

use super::ids::{APP, Identity, RECORD_ID_LENGTH};
use super::prose::Prose;
use crate::case::Workload;

pub const BLANK_RECORD_ID: [u8; RECORD_ID_LENGTH] = [b'#'; RECORD_ID_LENGTH];
pub const BLANK_TRACE_ID: [u8; 16] = [0xff; 16];
const MILLISECOND: u64 = 1_000_000;
/// Sampled, and with a parent known not to be remote.
const FLAGS: u32 = 0x101;

pub fn resource() -> Resource {
    let attributes = vec![
        text("service.name", APP),
        text("service.version", "2.14.0"),
        text("service.instance.id", "support-assistant-7d9c6b5f4-x2k8q"),
        text("deployment.environment.name", "production"),
        text("k8s.namespace.name", "support"),
        text("telemetry.sdk.name", "opentelemetry"),
        text("telemetry.sdk.language", "python"),
        text("telemetry.sdk.version", "1.45.0"),
    ];
    Resource { attributes, ..Resource::default() }
}

pub fn scope() -> InstrumentationScope {
    InstrumentationScope { name: "support.instrumentation".into(), version: "1.3.0".into(), ..Default::default() }
}

pub struct Author {
    workload: Workload,
    identity: Identity,
    prose: Prose,
    now: u64,
}

impl Author {
    pub fn new(workload: Workload, identity: Identity) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Self { workload, identity, prose: Prose::new(), now }
    }

    pub fn span(&mut self, place: u8, root: bool, failed: bool) -> Span {
        let (name, attributes, (filler, size)) = match self.workload {
            Workload::Shipped | Workload::Llm | Workload::Errors | Workload::Paced => {
                ("chat", self.answered_call(), ("gen_ai.input.messages", 2_500))
            }
            Workload::Logs => ("chat", self.model_call(), ("note", 600)),
            Workload::Agent if place.is_multiple_of(2) => {
                ("chat", self.answered_call(), ("gen_ai.input.messages", 21_000))
            }
            Workload::Agent => ("execute_tool", self.tool_call(), ("gen_ai.tool.call.result", 1_000)),
            Workload::Small if self.identity == Identity::Stated => ("step", stated_step(root), ("note", 300)),
            Workload::Small => ("GET /orders", self.http_call(), ("url.query", 300)),
        };
        let start = self.now + if root { 0 } else { self.prose.rng.random_range(0..1_000 * MILLISECOND) };
        let took = self.prose.rng.random_range(MILLISECOND..900 * MILLISECOND);
        let failure = || Status { code: StatusCode::Error.into(), message: "the model timed out".into() };
        let mut span = Span {
            trace_id: BLANK_TRACE_ID.into(),
            span_id: vec![0; 8],
            parent_span_id: vec![0; if root { 0 } else { 8 }],
            flags: FLAGS,
            name: name.into(),
            kind: if root { SpanKind::Server } else { SpanKind::Client }.into(),
            start_time_unix_nano: start,
            end_time_unix_nano: start + took + if root { 2_000 * MILLISECOND } else { 0 },
            attributes,
            status: Some(if failed { failure() } else { Status::default() }),
            ..Span::default()
        };
        span.attributes.push(text(filler, ""));
        let room = usize::saturating_sub(size, span.encoded_len());
        span.attributes.pop();
        span.attributes.push(text(filler, self.prose.text(room)));
        span
    }

    pub fn log_event(&mut self) -> LogRecord {
        LogRecord {
            time_unix_nano: self.now,
            event_name: "gen_ai.client.inference.operation.details".into(),
            attributes: vec![
                text("gen_ai.input.messages", self.prose.text(1_400)),
                text("gen_ai.output.messages", self.prose.text(500)),
            ],
            trace_id: BLANK_TRACE_ID.into(),
            span_id: vec![0; 8],
            ..LogRecord::default()
        }
    }

    fn answered_call(&mut self) -> Vec<KeyValue> {
        [self.model_call(), vec![text("gen_ai.output.messages", self.prose.text(500))]].concat()
    }

    fn model_call(&mut self) -> Vec<KeyValue> {
        vec![
            text("gen_ai.operation.name", "chat"),
            text("gen_ai.provider.name", "openai"),
            text("gen_ai.request.model", "gpt-4o-mini"),
            attribute("gen_ai.request.temperature", Value::DoubleValue(0.2)),
            number("gen_ai.request.max_tokens", 1_024),
            text("gen_ai.response.id", self.token("chatcmpl-")),
            text("gen_ai.response.model", "gpt-4o-mini-2024-07-18"),
            number("gen_ai.usage.input_tokens", self.prose.rng.random_range(200..600)),
            number("gen_ai.usage.output_tokens", self.prose.rng.random_range(50..200)),
            text("server.address", "llm-gateway"),
            number("server.port", 443),
            text("user.id", self.token("")),
        ]
    }

    fn tool_call(&mut self) -> Vec<KeyValue> {
        vec![
            text("gen_ai.operation.name", "execute_tool"),
            text("gen_ai.tool.name", "search_orders"),
            text("gen_ai.tool.type", "function"),
            text("gen_ai.tool.call.id", self.token("call_")),
            text("gen_ai.tool.call.arguments", self.prose.text(120)),
        ]
    }

    fn http_call(&mut self) -> Vec<KeyValue> {
        vec![
            text("http.request.method", "GET"),
            number("http.response.status_code", 200),
            text("server.address", "orders"),
            number("server.port", 8_080),
            text("url.path", self.token("/orders/")),
        ]
    }

    fn token(&mut self, prefix: &str) -> String {
        format!("{prefix}{:016x}", self.prose.rng.random::<u64>())
    }
}

fn stated_step(root: bool) -> Vec<KeyValue> {
    vec![
        text("ai.observability.span_type", if root { "record_root" } else { "retrieval" }),
        text("ai.observability.record_id", String::from_utf8_lossy(&BLANK_RECORD_ID)),
        text("ai.observability.app_name", APP),
        text("ai.observability.app_version", "v2"),
    ]
}

fn text(key: &str, value: impl Into<String>) -> KeyValue {
    attribute(key, Value::StringValue(value.into()))
}

fn number(key: &str, value: i64) -> KeyValue {
    attribute(key, Value::IntValue(value))
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}
