use std::fmt::Debug;

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message as _;
use prost::encoding::{WireType, encode_key, encode_varint};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::schema::{Kind, Label, Message, Scalar};
use super::*;

const CAPTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/captures");

fn traces(json: impl AsRef<[u8]>) -> Result<ExportTraceServiceRequest, JsonError> {
    let protobuf = to_protobuf(Signal::Traces, json.as_ref(), usize::MAX)?;
    Ok(ExportTraceServiceRequest::decode(&protobuf[..]).unwrap())
}

fn with_spans(spans: &str) -> String {
    format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{spans}]}}]}}]}}"#)
}

fn with_value(value: &str) -> String {
    with_spans(&format!(r#"{{"attributes":[{{"key":"k","value":{value}}}]}}"#))
}

fn first_span(json: impl AsRef<[u8]>) -> Span {
    traces(json).unwrap().resource_spans.remove(0).scope_spans.remove(0).spans.remove(0)
}

fn value(json: &str) -> Option<Value> {
    first_span(with_value(json)).attributes.remove(0).value?.value
}

fn delimited(number: u32, bytes: &[u8], output: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, output);
    encode_varint(bytes.len() as u64, output);
    output.extend(bytes);
}

fn random_scalar(rng: &mut StdRng, scalar: Scalar) -> Vec<u8> {
    let bits = *[0, 1, u64::MAX, 1 << 63, rng.random(), rng.random_range(0..300)].choose(rng).unwrap();
    let mut bytes = Vec::new();
    match scalar {
        Scalar::Text => {
            let pieces = ["a", "\"", "\\", "\n", "\0", "é", "😀", "\\ud800", &"long ".repeat(30)];
            bytes.extend((0..rng.random_range(0..4)).flat_map(|_| pieces.choose(rng).unwrap().bytes()));
        }
        Scalar::Base64 => bytes.extend((0..rng.random_range(0..9)).map(|_| rng.random::<u8>())),
        Scalar::Id(length) => bytes.extend((0..length).map(|_| rng.random::<u8>())),
        Scalar::Double => {
            bytes.extend(Some(f64::from_bits(bits)).filter(|n| n.is_finite()).unwrap_or(0.1).to_le_bytes())
        }
        Scalar::Fixed64 | Scalar::Sfixed64 => bytes.extend(bits.to_le_bytes()),
        Scalar::Fixed32 => bytes.extend((bits as u32).to_le_bytes()),
        Scalar::Sint32 | Scalar::Uint32 => encode_varint(u64::from(bits as u32), &mut bytes),
        Scalar::Int32 | Scalar::Enum(..) => encode_varint(i64::from(bits as i32) as u64, &mut bytes),
        Scalar::Bool | Scalar::Int64 | Scalar::Uint64 => encode_varint(bits, &mut bytes),
    }
    bytes
}

/// Fields come in any order, some twice, some unknown, and lists of numbers both packed and not.
fn random_message(rng: &mut StdRng, message: &Message, depth: usize) -> Vec<u8> {
    let mut output = Vec::new();
    let count = if depth < 9 { rng.random_range(0..=message.fields.len() + 1) } else { 0 };
    for _ in 0..count {
        let field = message.fields.choose(rng).unwrap();
        match field.kind {
            Kind::Message(child) => delimited(field.number, &random_message(rng, child, depth + 1), &mut output),
            Kind::Scalar(scalar) if field.is_packed() && rng.random() => {
                delimited(
                    field.number,
                    &[random_scalar(rng, scalar), random_scalar(rng, scalar)].concat(),
                    &mut output,
                );
            }
            Kind::Scalar(scalar) if scalar.wire_type() == WireType::LengthDelimited => {
                delimited(field.number, &random_scalar(rng, scalar), &mut output);
            }
            Kind::Scalar(scalar) => {
                encode_key(field.number, scalar.wire_type(), &mut output);
                output.extend(random_scalar(rng, scalar));
            }
        }
        if rng.random_bool(0.05) {
            delimited(999, b"unknown", &mut output);
        }
    }
    output
}

/// opentelemetry-proto writes out every field, even empty ones, so this finds any that the table lacks.
fn assert_all_known(json: &serde_json::Value, message: &Message) {
    for (key, value) in json.as_object().into_iter().flatten() {
        let field = message.field(key.as_bytes()).unwrap_or_else(|| panic!("{}.{key} is unknown", message.name));
        assert_eq!(field.label == Label::Repeated, value.is_array(), "{}.{key}", message.name);
        if let Kind::Message(child) = field.kind {
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            items.iter().for_each(|item| assert_all_known(item, child));
        }
    }
}

fn agrees_with_prost<Request: prost::Message + Default + PartialEq + Debug + serde::Serialize>(signal: Signal) {
    let read = |json: &[u8]| Request::decode(&to_protobuf(signal, json, usize::MAX).unwrap()[..]).unwrap();
    for seed in 0..1500 {
        let protobuf = random_message(&mut StdRng::seed_from_u64(seed), schema::request(signal), 0);
        let expected = Request::decode(&protobuf[..]).unwrap();

        let ours = from_protobuf(signal, &protobuf).unwrap();
        assert!(!ours.contains(&b'\n'), "seed {seed}");
        assert_eq!(read(&ours), expected, "seed {seed}");

        let theirs = serde_json::to_value(&expected).unwrap();
        assert_all_known(&theirs, schema::request(signal));
        assert_eq!(read(&serde_json::to_vec_pretty(&theirs).unwrap()), expected, "seed {seed}");
    }
}

#[test]
fn traces_agree_with_prost() {
    agrees_with_prost::<ExportTraceServiceRequest>(Signal::Traces);
}

#[test]
fn metrics_agree_with_prost() {
    agrees_with_prost::<ExportMetricsServiceRequest>(Signal::Metrics);
}

#[test]
fn logs_agree_with_prost() {
    agrees_with_prost::<ExportLogsServiceRequest>(Signal::Logs);
}

#[test]
fn damaged_input_gives_an_error_or_valid_output() {
    let (mut taken, mut refused) = (0, 0);
    for seed in 0..3000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut protobuf = random_message(rng, schema::request(Signal::Traces), 0);
        let mut json = from_protobuf(Signal::Traces, &protobuf).unwrap();
        for bytes in [&mut protobuf, &mut json] {
            if !bytes.is_empty() {
                let at = rng.random_range(0..bytes.len());
                bytes[at] = *[rng.random(), b'"', b'\\', b'{', b']', b'e', b'-', 0xED].choose(rng).unwrap();
            }
        }
        // `traces` fails the test if prost refuses the output.
        *if traces(&json).is_ok() { &mut taken } else { &mut refused } += 1;
        match (from_protobuf(Signal::Traces, &protobuf), ExportTraceServiceRequest::decode(&protobuf[..])) {
            (Ok(json), _) => assert!(traces(json).is_ok(), "seed {seed}"),
            (Err(_), decoded) => assert!(decoded.is_err(), "seed {seed}"),
        }
    }
    assert!(taken > 100 && refused > 100, "{taken} taken, {refused} refused");
}

#[test]
fn node_captures_read_as_opentelemetry_proto_reads_them() {
    let mut spans = 0;
    for number in 0..17 {
        let json = std::fs::read(format!("{CAPTURES}/node-json/{number:03}.json")).unwrap();
        let request = traces(&json).unwrap();
        assert_eq!(request, serde_json::from_slice(&json).unwrap());
        spans += request.resource_spans.iter().flat_map(|r| &r.scope_spans).map(|s| s.spans.len()).sum::<usize>();
    }
    assert_eq!(spans, 81);
}

#[test]
fn writes_the_collectors_spelling() {
    let json = with_spans(concat!(
        r#"{"traceId":"5b8efff798038103d269b633813fc60c","spanId":"eee19b7ec3c1b174","flags":257,"name":"a\n\"b\"","#,
        r#""kind":2,"startTimeUnixNano":"1544712660000000001","attributes":[{"key":"i","value":{"intValue":"0"}},"#,
        r#"{"key":"n","value":{"doubleValue":"NaN"}},{"key":"f","value":{"doubleValue":"-Infinity"}},"#,
        r#"{"key":"d","value":{"doubleValue":0.1}},{"key":"b","value":{"bytesValue":"+/8="}}],"status":{}}"#,
    ));
    let protobuf = traces(&json).unwrap().encode_to_vec();
    assert_eq!(String::from_utf8(from_protobuf(Signal::Traces, &protobuf).unwrap()).unwrap(), json);
}

#[test]
fn loose_json_gives_the_same_span() {
    let clean = with_spans(
        r#"{"traceId":"5b8efff798038103d269b633813fc60c","spanId":"eee19b7ec3c1b174","flags":257,"kind":3,
            "name":"cut \ufffd","startTimeUnixNano":"1798216861870400333","endTimeUnixNano":"1798216861900000000",
            "status":{"code":2}}"#,
    );
    let loose = r#"{"resource_spans":[null,{"resource":null,"scope_spans":[{"spans":[{
        "trace_id":"5B8EFFF798038103D269B633813FC60C","spanId":"EEE19B7EC3C1B174","parentSpanId":"","flags":"257",
        "kind":"SPAN_KIND_CLIENT","name":"cut \ud83d","start_time_unix_nano":1798216861870400333,
        "endTimeUnixNano":1.7982168619e18,"attributes":null,"traceState":null,"new":{"\ud800":[1,{"a":"\udc00"}]},
        "status":{"code":"STATUS_CODE_ERROR","message":null}}]}]}],"resourceLogs":null}"#;
    assert_eq!(traces(format!("\u{FEFF}{loose}\r\n")), traces(&clean));
    assert_eq!(first_span(clean).start_time_unix_nano, 1_798_216_861_870_400_333);
}

#[test]
fn values_are_taken_in_every_spelling() {
    let text = |text: &str| Value::StringValue(text.to_owned());
    let array = |values| Value::ArrayValue(ArrayValue { values });
    let cases = [
        (r#"{"intValue":5.0}"#, Value::IntValue(5)),
        (r#"{"intValue":"-5e2"}"#, Value::IntValue(-500)),
        (r#"{"intValue":500e-2}"#, Value::IntValue(5)),
        (r#"{"intValue":-9223372036854775808}"#, Value::IntValue(i64::MIN)),
        (r#"{"intValue":9007199254740993.0}"#, Value::IntValue(9_007_199_254_740_993)),
        (r#"{"intValue":1e+21}"#, Value::DoubleValue(1e21)),
        (r#"{"doubleValue":"1.5"}"#, Value::DoubleValue(1.5)),
        (r#"{"doubleValue":3}"#, Value::DoubleValue(3.0)),
        (r#"{"doubleValue":"Infinity"}"#, Value::DoubleValue(f64::INFINITY)),
        (r#"{"boolValue":false}"#, Value::BoolValue(false)),
        (r#"{"bytesValue":"-_8"}"#, Value::BytesValue(vec![0xFB, 0xFF])),
        (r#"{"bytesValue":"+\/8="}"#, Value::BytesValue(vec![0xFB, 0xFF])),
        (r#"{"arrayValue":{}}"#, array(vec![])),
        (r#"{"arrayValue":{"values":[null,{}]}}"#, array(vec![AnyValue::default(); 2])),
        (r#"{"stringValue":"","intValue":null}"#, text("")),
        (r#"{"stringValue":"\ud83d\ude00"}"#, text("😀")),
        (r#"{"stringValue":"\ude00a\ud83d\n\ud83d\ud83d\ude00"}"#, text("\u{FFFD}a\u{FFFD}\n\u{FFFD}😀")),
    ];
    for (json, expected) in cases {
        assert_eq!(value(json), Some(expected), "{json}");
    }
    assert!(matches!(value(r#"{"doubleValue":"NaN"}"#), Some(Value::DoubleValue(number)) if number.is_nan()));
}

#[test]
fn invalid_utf8_is_replaced() {
    let json = with_spans(r#"{"name":"cut ??"}"#);
    let (before, after) = json.split_once("??").unwrap();
    assert_eq!(first_span([before.as_bytes(), b"\xE2\x82", after.as_bytes()].concat()).name, "cut \u{FFFD}");
}

#[test]
fn a_bad_id_comes_out_with_a_wrong_length() {
    for id in [r#""abcd""#, r#""abc""#, r#""not hex!""#, r#""zzzzzzzzzzzzzzzz""#, "1234567812345678", "12345678", "{}"]
    {
        let span = first_span(with_spans(&format!(r#"{{"spanId":{id},"parentSpanId":{id}}}"#)));
        assert!(![0, 8].contains(&span.span_id.len()) && span.parent_span_id == span.span_id, "{id}");
    }
}

#[test]
fn errors_name_the_cause_and_never_the_value() {
    let cases = [
        (with_spans(r#"{"startTimeUnixNano":"SECRET"}"#), "Span.startTimeUnixNano takes an unsigned 64-bit integer"),
        (with_spans(r#"{"startTimeUnixNano":1.5}"#), "Span.startTimeUnixNano takes an unsigned 64-bit integer"),
        (with_spans(r#"{"flags":4294967296}"#), "Span.flags takes an unsigned 32-bit integer"),
        (with_spans(r#"{"attributes":{"SECRET":1}}"#), "Span.attributes takes an array"),
        (with_spans(r#""SECRET""#), "ScopeSpans.spans takes an object"),
        (with_value(r#""SECRET""#), "KeyValue.value takes an object"),
        (with_value(r#"{"stringValue":["SECRET"]}"#), "AnyValue.stringValue takes a string"),
        (with_value(r#"{"bytesValue":"SECRET!"}"#), "AnyValue.bytesValue takes a base64 string"),
        (with_spans(r#"{"name":SECRET}"#), "expected value"),
        (r#"{"resourceSpans":[{"schemaUrl":"SECRET"#.to_owned(), "it ends too soon"),
        (r#""SECRET""#.to_owned(), "a request is an object"),
        ("{} SECRET".to_owned(), "trailing characters"),
    ];
    for (json, expected) in cases {
        let error = traces(format!("\n{json}")).unwrap_err();
        assert!(matches!(&error, JsonError::Invalid { cause, line: 2, .. } if cause == expected), "{json}: {error}");
    }
}

#[test]
fn another_signal_is_named() {
    assert_eq!(traces(r#"{"resourceMetrics":[{}]}"#), Err(JsonError::WrongSignal(Signal::Metrics)));
    assert_eq!(traces(r#"{"resource_logs":[]}"#), Err(JsonError::WrongSignal(Signal::Logs)));
    assert_eq!(to_protobuf(Signal::Logs, with_spans("").as_bytes(), 99), Err(JsonError::WrongSignal(Signal::Traces)));
}

#[test]
fn an_empty_request_is_taken() {
    for json in ["", " \n", "{}", r#"{"resourceSpans":[]}"#] {
        assert_eq!(to_protobuf(Signal::Traces, json.as_bytes(), 0), Ok(vec![]));
    }
}

#[test]
fn the_limit_is_exact() {
    for json in [with_spans(&["{}"; 500].join(",")), with_spans(&format!(r#"{{"name":"{}"}}"#, "x".repeat(20_000)))] {
        let size = traces(&json).unwrap().encoded_len();
        assert_eq!(to_protobuf(Signal::Traces, json.as_bytes(), size).unwrap().len(), size);
        assert_eq!(
            to_protobuf(Signal::Traces, json.as_bytes(), size - 1),
            Err(JsonError::TooLarge { limit: size - 1 })
        );
    }
}

#[test]
fn nesting_stops_where_prost_stops() {
    let arrays = |n, core| format!("{}{core}{}", r#"{"arrayValue":{"values":["#.repeat(n), "]}}".repeat(n));
    let lists = |n| format!("{}{{}}{}", r#"{"kvlistValue":{"values":[{"value":"#.repeat(n), "}]}}".repeat(n));
    for deepest in [arrays(47, "{}"), arrays(48, ""), lists(31)] {
        let request = traces(with_value(&deepest)).unwrap();
        assert_eq!(traces(from_protobuf(Signal::Traces, &request.encode_to_vec()).unwrap()), Ok(request));
    }
    for too_deep in [arrays(48, "{}"), arrays(48, "null"), lists(32), arrays(100_000, "")] {
        assert_eq!(traces(with_value(&too_deep)), Err(JsonError::TooDeep));
    }
    let unknown = format!(r#"{{"name":"kept","new":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    assert_eq!(first_span(with_spans(&unknown)).name, "kept");

    // An array's value and an AnyValue's array in turn, inside an attribute of a span.
    let numbers = [1, 5].repeat(48).into_iter().chain([2, 9, 2, 2, 1]);
    let protobuf = numbers.fold(Vec::new(), |inner, number| {
        let mut outer = Vec::new();
        delimited(number, &inner, &mut outer);
        outer
    });
    assert!(ExportTraceServiceRequest::decode(&protobuf[..]).is_err());
    assert_eq!(from_protobuf(Signal::Traces, &protobuf), Err(JsonError::TooDeep));
}

#[test]
fn what_other_senders_and_stores_write_reads_as_the_standard_form() {
    let span = r#"{"traceId":"5b8efff798038103d269b633813fc60c","spanId":"eee19b7ec3c1b174"}"#;
    let clean = with_spans(span).replace(r#""spans""#, r#""scope":{"name":"s"},"spans""#);
    let legacy = clean.replace("scopeSpans", "instrumentationLibrarySpans").replace("scope", "instrumentationLibrary");
    let with_ids = |trace, id| clean.replace("5b8efff798038103d269b633813fc60c", trace).replace("eee19b7ec3c1b174", id);
    for form in [
        with_ids("W47/95gDgQPSabYzgT/GDA==", "7uGbfsPBsXQ="),
        with_ids("W47_95gDgQPSabYzgT_GDA", "7uGbfsPBsXQ"),
        legacy.replace("resourceSpans", "batches"),
        legacy.replace("LibrarySpans", "_library_spans").replace("Library", "_library"),
        format!(" [{{}}, {clean}]"),
        format!(r#"{{"trace": {clean}, "metrics": {{"inspectedBytes": 1}}}}"#),
        format!(r#"{{"result": {clean}}}"#),
    ] {
        assert_eq!(traces(&form), traces(&clean), "{form}");
    }
    assert_eq!(traces(format!("[{clean},{clean}]")).unwrap().resource_spans.len(), 2);
}

#[test]
fn content_with_no_spans_is_refused_with_its_likely_cause() {
    for (json, cause) in [
        (r#"{"data": [{"traceID": "SECRET", "spans": [{}]}], "total": 0}"#, "Jaeger"),
        (r#"[{"traceId": "SECRET", "id": "b", "localEndpoint": {"serviceName": "s"}}]"#, "Zipkin"),
        (r#"{"name": "SECRET", "context": {"trace_id": "0x1"}}"#, "console"),
        (r#"{"batch": [{"type": "trace-create"}]}"#, "Langfuse"),
        (r#"{"resourceSpans": [{"spans": [{}]}]}"#, "lack a layer"),
        (r#"{"resourceSpans": [{"scopeSpans": [{"Spans": [{}]}]}]}"#, "not OTLP's"),
        (r#"{"trace": {"trace": {"resourceSpans": []}}}"#, "not OTLP's"),
    ] {
        let message = traces(json).unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("SECRET"), "{json}: {message}");
    }
    for empty in ["[]", r#"{"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": []}]}], "new": null}"#] {
        assert!(traces(empty).is_ok(), "{empty}");
    }
    assert_eq!(reply_to_protobuf(br#"{"status": "ok"}"#), Ok(vec![]));
}

#[test]
fn a_silly_value_costs_only_its_span() {
    let salvaged = |spans: &str| salvage(Signal::Traces, with_spans(spans).as_bytes(), usize::MAX);
    let kept = to_protobuf(Signal::Traces, with_spans(r#"{"name":"a"},{"name":"b"}"#).as_bytes(), 99).unwrap();
    let deep = format!("{}{}", r#"{"arrayValue":{"values":["#.repeat(200), "]}}".repeat(200));
    for silly in [
        r#"{"name": "x", "startTimeUnixNano": -1}"#,
        r#"{"endTimeUnixNano": "2026-01-01T00:00:00Z"}"#,
        r#"{"attributes": [{"key": "k", "value": {"intValue": "many"}}]}"#,
        r#"{"attributes": {"k": "v"}}"#,
        &format!(r#"{{"attributes": [{{"value": {deep}}}]}}"#),
        "7",
    ] {
        let (protobuf, left_out) = salvaged(&format!(r#"{silly},{{"name":"a"}},{silly},{{"name":"b"}}"#)).unwrap();
        let first_cause = traces(with_spans(silly)).unwrap_err();
        assert_eq!((&protobuf, left_out), (&kept, Some(LeftOut { count: 2, first_cause: first_cause.clone() })));
        assert_eq!(salvaged(silly), Err(first_cause));
    }
    let python = r#"{"name": "NaN \" NaN", "attributes": [{"value": {"doubleValue": -Infinity}}]}"#;
    let quoted = with_spans(&python.replace("-Infinity", r#""-Infinity""#));
    assert_eq!(salvaged(python), Ok((to_protobuf(Signal::Traces, quoted.as_bytes(), 99).unwrap(), None)));
}
