//! A small made-up trace, and the two ways in which it becomes OTLP.

use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Span, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1 as proto;
use opentelemetry_proto::transform::common::tonic::Attributes;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, Sampler, SdkTracer, SdkTracerProvider};
use prost::Message;

use super::DemoError;
use crate::time::Millis;

/// The SDK drops spans when its queue is full, so this holds all that the demo sends at once.
const QUEUE_SPANS: usize = 65_536;
const BATCH_DELAY: Duration = Duration::from_millis(100);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(60);
const NANOS_PER_MILLI: u64 = 1_000_000;

pub struct Trace {
    pub name: &'static str,
    pub attributes: Vec<KeyValue>,
    pub failed: bool,
    pub duration: Duration,
    /// The attributes of a model's call beneath the root.
    pub call: Option<Vec<KeyValue>>,
}

/// The OpenTelemetry SDK, exporting over gRPC as any app's would.
#[derive(Clone)]
pub struct Sdk(SdkTracer);

impl Sdk {
    pub fn new(service_name: &'static str, receiver: SocketAddr) -> Result<Self, DemoError> {
        let exporter = SpanExporter::builder().with_tonic().with_endpoint(format!("http://{receiver}"));
        let batches = BatchConfigBuilder::default().with_max_queue_size(QUEUE_SPANS).with_scheduled_delay(BATCH_DELAY);
        let processor = BatchSpanProcessor::builder(exporter.with_timeout(EXPORT_TIMEOUT).build()?);
        let provider = SdkTracerProvider::builder()
            .with_resource(Resource::builder_empty().with_service_name(service_name).build())
            // Whatever OTEL_TRACES_SAMPLER says.
            .with_sampler(Sampler::AlwaysOn)
            .with_span_processor(processor.with_batch_config(batches.build()).build())
            .build();
        Ok(Self(provider.tracer("evalsieve-demo")))
    }

    /// The trace ends now.
    pub fn send(&self, trace: Trace) {
        let start = SystemTime::now() - trace.duration;
        let span = |name, attributes| self.0.span_builder(name).with_start_time(start).with_attributes(attributes);
        let mut root = span(trace.name, trace.attributes).start(&self.0);
        if trace.failed {
            root.set_status(Status::error("a tool call failed"));
        }
        let context = Context::new().with_span(root);
        if let Some(attributes) = trace.call {
            span("chat", attributes).start_with_context(&self.0, &context).end();
        }
        context.span().end();
    }
}

/// One request with the traces' roots, which all end at `end`.
pub fn roots_request(traces: Vec<Trace>, end: Millis) -> Vec<u8> {
    let root = |trace: Trace| proto::Span {
        trace_id: rand::random::<u128>().to_be_bytes().into(),
        span_id: rand::random::<u64>().to_be_bytes().into(),
        name: trace.name.into(),
        start_time_unix_nano: end * NANOS_PER_MILLI - trace.duration.as_nanos() as u64,
        end_time_unix_nano: end * NANOS_PER_MILLI,
        attributes: Attributes::from(trace.attributes).0,
        status: trace
            .failed
            .then(|| proto::Status { code: proto::status::StatusCode::Error.into(), ..Default::default() }),
        ..Default::default()
    };
    let scope = proto::ScopeSpans { spans: traces.into_iter().map(root).collect(), ..Default::default() };
    let resource = proto::ResourceSpans { scope_spans: vec![scope], ..Default::default() };
    ExportTraceServiceRequest { resource_spans: vec![resource] }.encode_to_vec()
}
