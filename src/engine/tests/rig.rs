//! An engine with a made-up clock, and spans to send it.

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use prost::Message;
use serde_json::{Value as Json, json};

use crate::config::{self, Settings, Signal};
use crate::engine::{Engine, NotTaken, Seed, status};
use crate::otlp::scan::scan;
use crate::route::queue::Queued;
use crate::sampling::draw::draw;
use crate::span_builder::{self, SpanExt};
use crate::store::PayloadReader;
use crate::time::{DAY, HOUR, Millis, Moment};

/// Noon, UTC.
pub const START: Millis = 20_000 * DAY + 12 * HOUR;

pub const DECISIONS: usize = 0;
pub const JUDGE: usize = 1;
/// The exporters at those places. A test may add more, on lines of their own.
const EXPORTERS: &str = "exporters:
  debug/decisions: {records: none, decisions: all}
  debug/judge: {records: chosen, decisions: none}";

/// A span to send, with its resource's `service.name`.
#[derive(Clone)]
pub struct Sending {
    pub span: Span,
    service: &'static str,
}

/// It takes a millisecond. A parent of 0 is none.
pub fn span(trace: u64, id: u64, parent: u64) -> Sending {
    let span = span_builder::span(trace, id);
    let span = if parent == 0 { span } else { span.under(parent) };
    Sending { span, service: "shop" }.during(0, 1)
}

impl Sending {
    fn changed(self, change: impl FnOnce(Span) -> Span) -> Self {
        Self { span: change(self.span), ..self }
    }

    /// `ao.` stands for `ai.observability.`.
    pub fn with(self, key: &str, value: impl Into<Json>) -> Self {
        self.changed(|span| span.with(&key.replacen("ao.", "ai.observability.", 1), value))
    }

    /// From the start of time, so an end of 0 is none.
    pub fn during(mut self, start: Millis, end: Millis) -> Self {
        (self.span.start_time_unix_nano, self.span.end_time_unix_nano) = (start * 1_000_000, end * 1_000_000);
        self
    }

    pub fn from(self, service: &'static str) -> Self {
        Self { service, ..self }
    }

    pub fn failed(self) -> Self {
        self.changed(Span::failed)
    }

    pub fn under_remote_parent(self) -> Self {
        let parent = number(&self.span.parent_span_id);
        self.changed(|span| span.under_remote(parent))
    }

    pub fn llm(self) -> Self {
        self.changed(Span::llm)
    }

    pub fn weighing(self, bytes: usize) -> Self {
        self.changed(|span| span.padded(bytes))
    }

    pub fn of_record(self, id: &str, app: &str) -> Self {
        self.changed(|span| span.of_record(app, id))
    }

    pub fn record_root(self) -> Self {
        self.with("ao.span_type", "record_root")
    }
}

impl From<Sending> for ResourceSpans {
    fn from(Sending { span, service }: Sending) -> Self {
        span_builder::request_from(service, [span]).resource_spans.remove(0)
    }
}

/// A prompt in a log event.
pub fn event(trace: u64, span: u64, at: Millis, text: &str) -> LogRecord {
    LogRecord {
        trace_id: u128::from(trace).to_be_bytes().into(),
        span_id: span.to_be_bytes().into(),
        time_unix_nano: at * 1_000_000,
        event_name: "gen_ai.user.message".into(),
        body: span_builder::key_value("", text).value,
        ..LogRecord::default()
    }
}

fn text_of(value: &Option<AnyValue>) -> Option<String> {
    if let Value::StringValue(text) = value.as_ref()?.value.as_ref()? { Some(text.clone()) } else { None }
}

pub fn record_id(trace: u64) -> String {
    format!("{trace:032x}")
}

pub fn draw_of(trace: u64) -> f64 {
    draw(b"", record_id(trace).as_bytes())
}

/// Traces whose draws are in this range.
pub fn drawing(range: std::ops::Range<f64>) -> impl Iterator<Item = u64> {
    (1..).filter(move |trace| range.contains(&draw_of(*trace)))
}

/// A span as an exporter gets it.
#[derive(Debug)]
pub struct Received(Span);

impl Received {
    pub fn trace(&self) -> u64 {
        number(&self.0.trace_id)
    }

    pub fn id(&self) -> u64 {
        number(&self.0.span_id)
    }

    pub fn parent(&self) -> u64 {
        number(&self.0.parent_span_id)
    }

    pub fn has_ended(&self) -> bool {
        self.0.end_time_unix_nano != 0
    }

    /// The texts of the log events that were attached to it.
    pub fn attached(&self) -> Vec<String> {
        self.0.events.iter().flat_map(|event| &event.attributes).filter_map(|pair| text_of(&pair.value)).collect()
    }

    /// Whether evalsieve made it, since all of its record's own spans had left before the decision.
    pub fn only_bears_stamp(&self) -> bool {
        self.0.name == "evalsieve.stamp"
    }

    /// The attribute whose key ends in this name, or null.
    pub fn get(&self, name: &str) -> Json {
        let pair = self.0.attributes.iter().find(|pair| pair.key.rsplit('.').next() == Some(name));
        match pair.and_then(|pair| pair.value.clone()?.value) {
            Some(Value::StringValue(text)) => json!(text),
            Some(Value::DoubleValue(double)) => json!(double),
            Some(Value::BoolValue(flag)) => json!(flag),
            _ => Json::Null,
        }
    }
}

fn number(id: &[u8]) -> u64 {
    id.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

pub struct Rig {
    pub engine: Engine,
    /// Since [`START`].
    pub now: Millis,
    pub reader: PayloadReader,
}

pub fn settings(yaml: &str) -> Settings {
    config::from_yaml(&format!("{EXPORTERS}\n{yaml}"))
}

impl Rig {
    pub fn new(yaml: &str) -> Self {
        let engine = Engine::new(&settings(yaml), Seed::default(), Moment::at(START));
        Self { engine, now: 0, reader: PayloadReader::default() }
    }

    pub fn reload(&self, yaml: &str) {
        self.engine.reload(&settings(yaml));
    }

    pub fn moment(&self) -> Moment {
        Moment::at(START + self.now)
    }

    pub fn spans_in(&self, queued: &Queued) -> Vec<Received> {
        self.decode(queued, Signal::Traces).into_iter().map(Received).collect()
    }

    fn decode<T: Message + Default>(&self, queued: &Queued, signal: Signal) -> Vec<T> {
        if queued.item.signal() != signal {
            return Vec::new();
        }
        let loaded =
            self.reader.read(&Vec::from_iter(queued.item.payloads().map(|payload| payload.blob.clone()))).unwrap();
        let pieces = queued.item.pieces(|blob| loaded.get(blob));
        pieces.into_iter().map(|piece| T::decode(piece.span).unwrap()).collect()
    }

    /// As one request.
    pub fn try_send(&self, spans: impl IntoIterator<Item = Sending>) -> Result<(), NotTaken> {
        self.try_request(spans.into_iter().map(Into::into).collect())
    }

    pub fn try_request(&self, resource_spans: Vec<ResourceSpans>) -> Result<(), NotTaken> {
        self.try_encoded(ExportTraceServiceRequest { resource_spans }.encode_to_vec().into())
    }

    pub fn try_encoded(&self, request: bytes::Bytes) -> Result<(), NotTaken> {
        let policy = self.engine.intake().policy();
        let mut scanned = scan(&request, &Default::default(), &policy.keys).unwrap();
        scanned.request = Some(&request);
        self.engine.intake().ingest(&scanned, &policy, self.moment()).map(drop)
    }

    #[track_caller]
    pub fn send(&self, spans: impl IntoIterator<Item = Sending>) {
        self.try_send(spans).unwrap();
    }

    #[track_caller]
    pub fn send_logs(&self, log_records: impl IntoIterator<Item = LogRecord>) {
        let scope_logs = vec![ScopeLogs { log_records: log_records.into_iter().collect(), ..ScopeLogs::default() }];
        let resource_logs = vec![ResourceLogs { scope_logs, ..ResourceLogs::default() }];
        let request = ExportLogsServiceRequest { resource_logs }.encode_to_vec();
        self.engine.intake().pass_through(Signal::Logs, &request, &Default::default(), self.moment()).unwrap();
    }

    /// Moves the clock, and does what is due.
    pub fn at(&mut self, now: Millis) -> &mut Self {
        self.now = now;
        self.engine.close_due(self.moment());
        self.engine.keep_time(self.moment());
        self
    }

    /// Empties an exporter's queue into a backend that takes everything.
    pub fn deliver(&self, place: usize) -> Vec<Received> {
        self.deliver_with_logs(place).0
    }

    /// With the texts of the log events that left as logs.
    pub fn deliver_with_logs(&self, place: usize) -> (Vec<Received>, Vec<String>) {
        let batch = self.engine.queues()[place].take(usize::MAX);
        self.engine.outlet(place).finish(&batch, &vec![true; batch.len()], Default::default(), self.moment());
        let logs = batch.iter().flat_map(|queued| self.decode::<LogRecord>(queued, Signal::Logs));
        let texts = logs.filter_map(|log| text_of(&log.body)).collect();
        (batch.iter().flat_map(|queued| self.spans_in(queued)).collect(), texts)
    }

    pub fn delivered_ids(&self, place: usize) -> Vec<u64> {
        self.deliver(place).iter().map(Received::id).collect()
    }

    #[track_caller]
    pub fn only_decision(&self) -> Received {
        let [decision] = self.deliver(DECISIONS).try_into().expect("one decision");
        decision
    }

    /// The one decision made at this millisecond, and not at the one before.
    #[track_caller]
    pub fn decision_at(&mut self, now: Millis) -> Received {
        assert!(self.at(now - 1).deliver(DECISIONS).is_empty(), "decided early");
        self.at(now).only_decision()
    }

    pub fn status(&self) -> status::Status {
        self.engine.observer().status(self.moment())
    }

    pub fn open_bytes(&self) -> usize {
        self.engine.0.open_bulk().total()
    }
}
