//! A pretend LLM judge. It takes records by OTLP, and answers with evaluation spans that bear a score and a cost.

use std::net::SocketAddr;
use std::time::Duration;

use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use opentelemetry::KeyValue;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::{DecodeError, Message};

use super::apps::QUALITY;
use super::trace::{Sdk, Trace};
use super::{DemoError, FREE_PORT};
use crate::config::MIB;
use crate::memory::Meter;
use crate::otlp::keys::{COST, METRIC_NAME, RECORD_ID, SCORE, SPAN_TYPE, TARGET_RECORD_ID};
use crate::server::{Connections, Port, Request, Response, reply};

/// For one record.
pub const PRICE_USD: f64 = 0.01;
pub const METRIC: &str = "answer_quality";
const MAX_REQUEST: usize = 4 * MIB;

pub struct Judge {
    port: Port,
    connections: Connections,
}

impl Judge {
    pub async fn bind() -> Result<Self, DemoError> {
        let port = Port::bind("the demo's judge", FREE_PORT, None).await?;
        Ok(Self { port, connections: Connections::new(MIB, Meter::default()) })
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// Starts judging, and sends the evaluations to `receiver`.
    pub fn start(&mut self, receiver: SocketAddr) -> Result<(), DemoError> {
        let sdk = Sdk::new("judge", receiver)?;
        self.port.serve(&self.connections, move |request| answer(request, sdk.clone()));
        Ok(())
    }

    pub async fn stop(self) {
        self.connections.close(Duration::ZERO).await;
    }
}

async fn answer(request: Request, sdk: Sdk) -> Response {
    let body = Limited::new(request.into_body(), MAX_REQUEST).collect().await;
    let Ok(Ok(evaluations)) = body.map(|body| evaluate(&body.to_bytes())) else {
        return reply(StatusCode::BAD_REQUEST, "text/plain", "the demo's judge takes only OTLP traces in protobuf\n");
    };
    evaluations.into_iter().for_each(|evaluation| sdk.send(evaluation));
    reply(StatusCode::OK, "application/x-protobuf", "")
}

/// An evaluation for each record in an OTLP request.
pub fn evaluate(request: &[u8]) -> Result<Vec<Trace>, DecodeError> {
    let request = ExportTraceServiceRequest::decode(request)?;
    let scopes = request.resource_spans.iter().flat_map(|resource| &resource.scope_spans);
    Ok(scopes.flat_map(|scope| &scope.spans).filter_map(evaluation).collect())
}

fn evaluation(span: &Span) -> Option<Trace> {
    let value = |key| span.attributes.iter().find(|pair| pair.key == key)?.value.as_ref()?.value.as_ref();
    let (Value::StringValue(id), Value::DoubleValue(score)) = (value(RECORD_ID)?, value(QUALITY)?) else { return None };
    let attributes = vec![
        KeyValue::new(SPAN_TYPE, "eval_root"),
        KeyValue::new(TARGET_RECORD_ID, id.clone()),
        KeyValue::new(METRIC_NAME, METRIC),
        KeyValue::new(SCORE, *score),
        KeyValue::new(COST, PRICE_USD),
    ];
    Some(Trace { name: "evaluate", attributes, failed: false, duration: Duration::ZERO, call: None })
}
