//! The fields of OTLP's messages, in the order in which they are written.

use prost::encoding::WireType;

use self::Scalar::{
    Base64, Bool, Double, Enum, Fixed32, Fixed64, Id, Int32, Int64, Sfixed64, Sint32, Text, Uint32, Uint64,
};
use crate::config::Signal;

pub struct Message {
    pub name: &'static str,
    pub fields: &'static [Field],
}

pub struct Field {
    pub number: u32,
    /// In lowerCamelCase.
    pub name: &'static str,
    pub kind: Kind,
    pub label: Label,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Scalar(Scalar),
    Message(&'static Message),
}

#[derive(Clone, Copy)]
pub enum Scalar {
    Text,
    Base64,
    /// Hex in JSON, and this many bytes long.
    Id(usize),
    Bool,
    /// The common prefix of the names, and the rest of each in the order of their values.
    Enum(&'static str, &'static [&'static str]),
    Int32,
    Sint32,
    Uint32,
    Fixed32,
    Int64,
    Uint64,
    Fixed64,
    Sfixed64,
    Double,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// Left out when it is zero or empty.
    Plain,
    /// Zero differs from absent.
    Optional,
    /// A member of the message's oneof. No OTLP message has two.
    Oneof,
    Repeated,
}

impl Scalar {
    pub fn wire_type(self) -> WireType {
        match self {
            Text | Base64 | Id(_) => WireType::LengthDelimited,
            Bool | Enum(..) | Int32 | Sint32 | Uint32 | Int64 | Uint64 => WireType::Varint,
            Fixed32 => WireType::ThirtyTwoBit,
            Fixed64 | Sfixed64 | Double => WireType::SixtyFourBit,
        }
    }
}

impl Field {
    /// Whether the values of a list share one length-delimited field.
    pub fn is_packed(&self) -> bool {
        self.label == Label::Repeated
            && matches!(self.kind, Kind::Scalar(scalar) if scalar.wire_type() != WireType::LengthDelimited)
    }

    const fn labelled(self, label: Label) -> Self {
        Self { label, ..self }
    }
}

impl Message {
    /// Finds a field by its lowerCamelCase or snake_case name, or by an earlier one.
    pub fn field(&self, key: &[u8]) -> Option<&'static Field> {
        let named = |name: &[u8]| self.fields.iter().find(|field| field.name.as_bytes() == name);
        named(key)
            .or_else(|| self.fields.iter().find(|field| is_spelling_of(field.name, key)))
            .or_else(|| named(super::foreign::current_name(key)?.as_bytes()))
    }

    /// Whether it is what a request is a list of: a span, a log record or a metric.
    pub fn is_item(&self) -> bool {
        [&SPAN, &LOG_RECORD, &METRIC].into_iter().any(|item| std::ptr::eq(self, item))
    }
}

pub fn is_spelling_of(name: &str, key: &[u8]) -> bool {
    let snake = name.bytes().flat_map(|c| c.is_ascii_uppercase().then_some(b'_').into_iter().chain([c]));
    name.as_bytes() == key || snake.map(|c| c.to_ascii_lowercase()).eq(key.iter().copied())
}

pub fn request(signal: Signal) -> &'static Message {
    match signal {
        Signal::Traces => &TRACES,
        Signal::Metrics => &METRICS,
        Signal::Logs => &LOGS,
    }
}

const fn plain(number: u32, name: &'static str, scalar: Scalar) -> Field {
    Field { number, name, kind: Kind::Scalar(scalar), label: Label::Plain }
}

const fn optional(number: u32, name: &'static str, scalar: Scalar) -> Field {
    plain(number, name, scalar).labelled(Label::Optional)
}

const fn oneof(number: u32, name: &'static str, scalar: Scalar) -> Field {
    plain(number, name, scalar).labelled(Label::Oneof)
}

const fn repeated(number: u32, name: &'static str, scalar: Scalar) -> Field {
    plain(number, name, scalar).labelled(Label::Repeated)
}

const fn child(number: u32, name: &'static str, message: &'static Message) -> Field {
    Field { number, name, kind: Kind::Message(message), label: Label::Optional }
}

const fn oneof_child(number: u32, name: &'static str, message: &'static Message) -> Field {
    child(number, name, message).labelled(Label::Oneof)
}

const fn children(number: u32, name: &'static str, message: &'static Message) -> Field {
    child(number, name, message).labelled(Label::Repeated)
}

const fn attributes(number: u32) -> Field {
    children(number, "attributes", &KEY_VALUE)
}

const fn dropped_attributes(number: u32) -> Field {
    plain(number, "droppedAttributesCount", Uint32)
}

macro_rules! messages {
    ($($visibility:vis $table:ident = $name:literal $fields:tt)*) => {
        $($visibility static $table: Message = Message { name: $name, fields: &$fields };)*
    };
}

const TRACE_ID: Scalar = Id(16);
const SPAN_ID: Scalar = Id(8);
const SPAN_KIND: Scalar = Enum("SPAN_KIND_", &["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"]);
const STATUS_CODE: Scalar = Enum("STATUS_CODE_", &["UNSET", "OK", "ERROR"]);
const TEMPORALITY: Scalar = Enum("AGGREGATION_TEMPORALITY_", &["UNSPECIFIED", "DELTA", "CUMULATIVE"]);
#[rustfmt::skip]
const SEVERITY: Scalar = Enum("SEVERITY_NUMBER_", &[
    "UNSPECIFIED",
    "TRACE", "TRACE2", "TRACE3", "TRACE4", "DEBUG", "DEBUG2", "DEBUG3", "DEBUG4", "INFO", "INFO2", "INFO3", "INFO4",
    "WARN", "WARN2", "WARN3", "WARN4", "ERROR", "ERROR2", "ERROR3", "ERROR4", "FATAL", "FATAL2", "FATAL3", "FATAL4",
]);

const START_TIME: Field = plain(2, "startTimeUnixNano", Fixed64);
const TIME: Field = plain(3, "timeUnixNano", Fixed64);
const SCHEMA_URL: Field = plain(3, "schemaUrl", Text);
pub const INT_VALUE: Field = oneof(3, "intValue", Int64);
pub const DOUBLE_VALUE: Field = oneof(4, "doubleValue", Double);

messages! {
    pub ANY_VALUE = "AnyValue" [
        oneof(1, "stringValue", Text),
        oneof(2, "boolValue", Bool),
        INT_VALUE,
        DOUBLE_VALUE,
        oneof_child(5, "arrayValue", &ARRAY_VALUE),
        oneof_child(6, "kvlistValue", &KEY_VALUE_LIST),
        oneof(7, "bytesValue", Base64),
        oneof(8, "stringValueStrindex", Int32),
    ]
    ARRAY_VALUE = "ArrayValue" [children(1, "values", &ANY_VALUE)]
    pub KEY_VALUE_LIST = "KeyValueList" [children(1, "values", &KEY_VALUE)]
    pub KEY_VALUE = "KeyValue" [plain(1, "key", Text), child(2, "value", &ANY_VALUE), plain(3, "keyStrindex", Int32)]
    SCOPE = "InstrumentationScope" [
        plain(1, "name", Text),
        plain(2, "version", Text),
        attributes(3),
        dropped_attributes(4),
    ]
    RESOURCE = "Resource" [attributes(1), dropped_attributes(2), children(3, "entityRefs", &ENTITY_REF)]
    ENTITY_REF = "EntityRef" [
        plain(1, "schemaUrl", Text),
        plain(2, "type", Text),
        repeated(3, "idKeys", Text),
        repeated(4, "descriptionKeys", Text),
    ]

    // The replies of the three signals differ only in the name of the count.
    pub REPLY = "ExportServiceResponse" [child(1, "partialSuccess", &PARTIAL_SUCCESS)]
    PARTIAL_SUCCESS = "ExportPartialSuccess" [
        plain(1, "rejectedSpans", Int64),
        plain(1, "rejectedDataPoints", Int64),
        plain(1, "rejectedLogRecords", Int64),
        plain(2, "errorMessage", Text),
    ]

    TRACES = "ExportTraceServiceRequest" [children(1, "resourceSpans", &RESOURCE_SPANS)]
    RESOURCE_SPANS = "ResourceSpans" [
        child(1, "resource", &RESOURCE),
        children(2, "scopeSpans", &SCOPE_SPANS),
        SCHEMA_URL,
    ]
    SCOPE_SPANS = "ScopeSpans" [child(1, "scope", &SCOPE), children(2, "spans", &SPAN), SCHEMA_URL]
    SPAN = "Span" [
        plain(1, "traceId", TRACE_ID),
        plain(2, "spanId", SPAN_ID),
        plain(3, "traceState", Text),
        plain(4, "parentSpanId", SPAN_ID),
        plain(16, "flags", Fixed32),
        plain(5, "name", Text),
        plain(6, "kind", SPAN_KIND),
        plain(7, "startTimeUnixNano", Fixed64),
        plain(8, "endTimeUnixNano", Fixed64),
        attributes(9),
        dropped_attributes(10),
        children(11, "events", &EVENT),
        plain(12, "droppedEventsCount", Uint32),
        children(13, "links", &LINK),
        plain(14, "droppedLinksCount", Uint32),
        child(15, "status", &STATUS),
    ]
    EVENT = "Event" [plain(1, "timeUnixNano", Fixed64), plain(2, "name", Text), attributes(3), dropped_attributes(4)]
    LINK = "Link" [
        plain(1, "traceId", TRACE_ID),
        plain(2, "spanId", SPAN_ID),
        plain(3, "traceState", Text),
        attributes(4),
        dropped_attributes(5),
        plain(6, "flags", Fixed32),
    ]
    STATUS = "Status" [plain(2, "message", Text), plain(3, "code", STATUS_CODE)]

    LOGS = "ExportLogsServiceRequest" [children(1, "resourceLogs", &RESOURCE_LOGS)]
    RESOURCE_LOGS = "ResourceLogs" [child(1, "resource", &RESOURCE), children(2, "scopeLogs", &SCOPE_LOGS), SCHEMA_URL]
    SCOPE_LOGS = "ScopeLogs" [child(1, "scope", &SCOPE), children(2, "logRecords", &LOG_RECORD), SCHEMA_URL]
    LOG_RECORD = "LogRecord" [
        plain(1, "timeUnixNano", Fixed64),
        plain(11, "observedTimeUnixNano", Fixed64),
        plain(2, "severityNumber", SEVERITY),
        plain(3, "severityText", Text),
        child(5, "body", &ANY_VALUE),
        attributes(6),
        dropped_attributes(7),
        plain(8, "flags", Fixed32),
        plain(9, "traceId", TRACE_ID),
        plain(10, "spanId", SPAN_ID),
        plain(12, "eventName", Text),
    ]

    METRICS = "ExportMetricsServiceRequest" [children(1, "resourceMetrics", &RESOURCE_METRICS)]
    RESOURCE_METRICS = "ResourceMetrics" [
        child(1, "resource", &RESOURCE),
        children(2, "scopeMetrics", &SCOPE_METRICS),
        SCHEMA_URL,
    ]
    SCOPE_METRICS = "ScopeMetrics" [child(1, "scope", &SCOPE), children(2, "metrics", &METRIC), SCHEMA_URL]
    METRIC = "Metric" [
        plain(1, "name", Text),
        plain(2, "description", Text),
        plain(3, "unit", Text),
        oneof_child(5, "gauge", &GAUGE),
        oneof_child(7, "sum", &SUM),
        oneof_child(9, "histogram", &HISTOGRAM),
        oneof_child(10, "exponentialHistogram", &EXPONENTIAL_HISTOGRAM),
        oneof_child(11, "summary", &SUMMARY),
        children(12, "metadata", &KEY_VALUE),
    ]
    GAUGE = "Gauge" [children(1, "dataPoints", &NUMBER_POINT)]
    SUM = "Sum" [
        children(1, "dataPoints", &NUMBER_POINT),
        plain(2, "aggregationTemporality", TEMPORALITY),
        plain(3, "isMonotonic", Bool),
    ]
    HISTOGRAM = "Histogram" [
        children(1, "dataPoints", &HISTOGRAM_POINT),
        plain(2, "aggregationTemporality", TEMPORALITY),
    ]
    EXPONENTIAL_HISTOGRAM = "ExponentialHistogram" [
        children(1, "dataPoints", &EXPONENTIAL_POINT),
        plain(2, "aggregationTemporality", TEMPORALITY),
    ]
    SUMMARY = "Summary" [children(1, "dataPoints", &SUMMARY_POINT)]
    NUMBER_POINT = "NumberDataPoint" [
        attributes(7),
        START_TIME,
        TIME,
        oneof(4, "asDouble", Double),
        oneof(6, "asInt", Sfixed64),
        children(5, "exemplars", &EXEMPLAR),
        plain(8, "flags", Uint32),
    ]
    HISTOGRAM_POINT = "HistogramDataPoint" [
        attributes(9),
        START_TIME,
        TIME,
        plain(4, "count", Fixed64),
        optional(5, "sum", Double),
        repeated(6, "bucketCounts", Fixed64),
        repeated(7, "explicitBounds", Double),
        children(8, "exemplars", &EXEMPLAR),
        plain(10, "flags", Uint32),
        optional(11, "min", Double),
        optional(12, "max", Double),
    ]
    EXPONENTIAL_POINT = "ExponentialHistogramDataPoint" [
        attributes(1),
        START_TIME,
        TIME,
        plain(4, "count", Fixed64),
        optional(5, "sum", Double),
        plain(6, "scale", Sint32),
        plain(7, "zeroCount", Fixed64),
        child(8, "positive", &BUCKETS),
        child(9, "negative", &BUCKETS),
        plain(10, "flags", Uint32),
        children(11, "exemplars", &EXEMPLAR),
        optional(12, "min", Double),
        optional(13, "max", Double),
        plain(14, "zeroThreshold", Double),
    ]
    BUCKETS = "Buckets" [plain(1, "offset", Sint32), repeated(2, "bucketCounts", Uint64)]
    SUMMARY_POINT = "SummaryDataPoint" [
        attributes(7),
        START_TIME,
        TIME,
        plain(4, "count", Fixed64),
        plain(5, "sum", Double),
        children(6, "quantileValues", &QUANTILE),
        plain(8, "flags", Uint32),
    ]
    QUANTILE = "ValueAtQuantile" [plain(1, "quantile", Double), plain(2, "value", Double)]
    EXEMPLAR = "Exemplar" [
        children(7, "filteredAttributes", &KEY_VALUE),
        plain(2, "timeUnixNano", Fixed64),
        oneof(3, "asDouble", Double),
        oneof(6, "asInt", Sfixed64),
        plain(4, "spanId", SPAN_ID),
        plain(5, "traceId", TRACE_ID),
    ]
}
