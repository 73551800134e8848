//! What the scanner makes of each producer's spans.

use serde_json::{Value, json};

use crate::config::{self, Signal};
use crate::otlp::json;
use crate::otlp::keys::Keys;
use crate::otlp::scan::{Span, scan};

const TRACE: &str = "01010101010101010101010101010101";
const PARENT: &str = "0303030303030303";

fn any_value(value: &Value) -> Value {
    match value {
        Value::String(text) => json!({"stringValue": text}),
        Value::Bool(flag) => json!({"boolValue": flag}),
        Value::Array(items) => json!({"arrayValue": {"values": Vec::from_iter(items.iter().map(any_value))}}),
        Value::Object(_) => json!({"kvlistValue": {"values": pairs(value)}}),
        number if number.is_i64() => json!({"intValue": number}),
        number => json!({"doubleValue": number}),
    }
}

fn pairs(attributes: &Value) -> Value {
    attributes.as_object().unwrap().iter().map(|(key, value)| json!({"key": key, "value": any_value(value)})).collect()
}

/// Scans one span with these attributes and further fields, from a service of version 1.
fn read<T>(matching: &str, attributes: &Value, fields: Value, look: impl FnOnce(&Span<'_>) -> T) -> T {
    let settings =
        config::from_yaml(&format!("{{records: {{match: {{{matching}}}}}, sampling: {{sample_by: conversation}}}}"));
    let labels = [vec!["metadata#prompt.version".into(), "service.version".into()], Vec::new()];
    let keys = Keys::new(&settings.records, &settings.sampling).with_labels(&labels);
    let mut span = json!({"traceId": TRACE, "spanId": "0202020202020202", "attributes": pairs(attributes)});
    span.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
    let resource = json!({"attributes": pairs(&json!({"service.version": "1"}))});
    let request = json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]});
    let request = json::to_protobuf(Signal::Traces, request.to_string().as_bytes(), usize::MAX).unwrap();
    look(&scan(&request, &Default::default(), &keys).unwrap().spans[0])
}

#[test]
fn each_producer_shows_its_llm_spans_model_calls_and_generations() {
    for (attributes, expected) in [
        (json!({"gen_ai.operation.name": "chat"}), "llm call generation"),
        (json!({"gen_ai.operation.name": "embeddings", "gen_ai.usage.output_tokens": 1}), "llm call"),
        (json!({"gen_ai.operation.name": "create_agent", "gen_ai.request.model": "m"}), "llm"),
        (json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.output_tokens": 9}), "llm generation"),
        (json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.output.messages": "[]"}), "llm generation"),
        (json!({"gen_ai.request.model": "m"}), "llm call generation"),
        (json!({"gen_ai.request.model": "m", "llm.request.type": "embedding"}), "llm call"),
        (json!({"gen_ai.conversation.id": "c", "output_tokens": 5, "llm": 1}), ""),
        (json!({"openinference.span.kind": "LLM"}), "llm call generation"),
        (json!({"openinference.span.kind": "RETRIEVER"}), "llm"),
        (json!({"ai.operationId": "ai.streamText.doStream"}), "llm call generation"),
        (json!({"ai.operationId": "ai.embed", "ai.model.id": "m"}), "llm"),
        (json!({"ai.observability.span_type": "generation"}), "llm call generation"),
        (json!({"ai.observability.span_type": "retrieval", "ai.observability.cost.model": "m"}), "llm"),
        (json!({"langfuse.observation.type": "generation"}), "llm call generation"),
        (json!({"langfuse.observation.type": "generation", "langfuse.observation.level": "ERROR"}), "llm call error"),
        (json!({"langfuse.observation.type": "span", "langfuse.internal.as_root": true}), "llm root"),
        (json!({"langfuse.internal.is_app_root": "true"}), "root"),
        (json!({"langfuse.internal.is_app_root": false}), ""),
        (json!({"mlflow.spanType": "\"CHAT_MODEL\""}), "llm call generation"),
        (json!({"mlflow.spanType": "\"EMBEDDING\""}), "llm call"),
        (json!({"langsmith.span.kind": "LLM"}), "llm call generation"),
        (json!({"braintrust.span_attributes": r#"{"type": "llm"}"#}), "llm call generation"),
        (json!({"braintrust.input_json": "[]"}), "llm"),
    ] {
        let found = read("generation: true", &attributes, Value::Null, |span| {
            let it = &span.attributes;
            assert_eq!(it.tests == 1, it.generation);
            let facts = [it.llm, it.model_call, it.generation, it.root_mark, it.error];
            let words = ["llm", "call", "generation", "root", "error"].into_iter().zip(facts);
            words.filter(|(_, holds)| *holds).map(|(word, _)| word).collect::<Vec<_>>().join(" ")
        });
        assert_eq!(found, expected, "{attributes}");
    }
}

#[test]
fn tokens_are_found_in_json_text_and_a_silly_count_is_none() {
    for (attributes, expected) in [
        (json!({"langfuse.observation.usage_details": r#"{"input": 900, "output": 100}"#}), 1000),
        (json!({"langfuse.observation.usage_details": r#"{"details": {"total": 9}, "total_tokens": 7}"#}), 7),
        (json!({"mlflow.chat.tokenUsage": r#"{"input_tokens": 5, "output_tokens": null, "total_tokens": 6}"#}), 6),
        (json!({"input_tokens": 60, "output_tokens": "5"}), 65),
        (json!({"input_tokens": -1, "output_tokens": 5, "total_tokens": u32::MAX}), 5),
        (json!({"input_tokens": 1e300, "output_tokens": "NaN"}), 0),
    ] {
        assert_eq!(read("min_tokens: 1", &attributes, Value::Null, |span| span.attributes.tokens()), expected);
    }
}

#[test]
fn a_judge_is_known_in_every_convention_and_a_score_on_the_apps_own_span_makes_none() {
    let (child, root) = (|| json!({"parentSpanId": PARENT}), || json!({}));
    let (score, plain) = (json!({"gen_ai.system": "x", "gen_ai.evaluation.name": "tone"}), json!({}));
    let linked = |trace: &str| json!({"links": [{"traceId": trace, "spanId": PARENT}]});
    let remote = |kind| json!({"parentSpanId": PARENT, "flags": 0x300, "kind": kind});
    let event = json!([{"name": "gen_ai.evaluation.result"}]);
    for (attributes, fields, is_judge, carries_score) in [
        (&json!({"openinference.span.kind": "EVALUATOR"}), child(), true, false),
        (&json!({"langfuse.observation.type": "evaluator"}), child(), true, false),
        (&json!({"mlflow.spanType": "\"EVALUATOR\""}), root(), true, false),
        (&json!({"braintrust.span_attributes": r#"{"type": "score"}"#}), child(), true, false),
        (&json!({"logfire.msg_template": "Calling evaluator: {evaluator_name}"}), child(), true, false),
        (&json!({"openinference.span.kind": "GUARDRAIL"}), child(), false, false),
        (&json!({"evaluations.0.evaluation.score": 1}), child(), false, true),
        (&score, child(), true, true),
        (&score, root(), false, true),
        (&score, linked(TRACE), false, true),
        (&score, linked(&"f".repeat(32)), true, true),
        (&score, remote("SPAN_KIND_INTERNAL"), true, true),
        (&score, remote("SPAN_KIND_SERVER"), false, true),
        (&plain, json!({"parentSpanId": PARENT, "events": event}), true, true),
        (&json!({"gen_ai.operation.name": "chat"}), json!({"parentSpanId": PARENT, "events": event}), false, true),
    ] {
        let found = read("", attributes, fields.clone(), |span| (span.is_evaluation(), span.attributes.carries_score));
        assert_eq!(found, (is_judge, carries_score), "{attributes} {fields}");
    }
}

#[test]
fn a_test_reaches_into_json_text_maps_and_events() {
    let passes = |test: &str, attributes: Value| {
        let matching = format!("attributes: {{{test}}}");
        let as_event = json!({"events": [{"name": "e", "attributes": pairs(&attributes)}]});
        let on_span = read(&matching, &attributes, Value::Null, |span| span.attributes.tests == 1);
        assert_eq!(read(&matching, &json!({}), as_event, |span| span.attributes.tests == 1), on_span);
        on_span
    };
    for (test, holds, fails) in [
        ("'k#v': b", json!(r#"{"v": "b"}"#), json!(r#"{"w": {"v": "b"}}"#)),
        ("'k#v': b", json!({"v": "b"}), json!("b")),
        ("'k#v': b", json!(r#"{"v": ["a", "b"]}"#), json!(r#"{"v": null}"#)),
        ("'k#v': é", json!(json!(r#"{"v": "\u00e9"}"#).to_string()), json!(r#"{"v": "e"}"#)),
        ("'k#v.w': {gte: 2}", json!(r#"[{"v": {"w": 1}}, {"v": {"w": 2.5}}]"#), json!([{"v": {"w": 1}}])),
        ("'k#1': true", json!([false, true]), json!("[true, false]")),
        ("k: TOOL", json!("\"TOOL\""), json!("\"TOOL\" or \"TOOL\"")),
        ("k: '\"TOOL\"'", json!("\"TOOL\""), json!("TOOL")),
        ("k: {regex: '^a$'}", json!(r#"["b", "a"]"#), json!("[a] b")),
    ] {
        assert_eq!([holds, fails].map(|value| passes(test, json!({"k": value}))), [true, false], "{test}");
    }
    assert!(passes("'k#v': b", json!({"k#v": "b"})), "a key may have a # of its own");
}

#[test]
fn conversations_and_labels_take_the_best_name_that_is_there() {
    for (attributes, expected) in [
        (json!({}), [None, Some("1"), None]),
        (json!({"session.id": "\"s\"", "mlflow.llm.model": "\"m\""}), [Some("s"), Some("1"), Some("m")]),
        (json!({"session.id": "\"\"", "langfuse.session.id": 7, "service.version": "2"}), [Some("7"), Some("2"), None]),
        (
            json!({"gen_ai.conversation.id": "sub", "pydantic_ai.root_conversation_id": "top",
                   "metadata": r#"{"prompt": {"version": 1.10}}"#,
                   "gen_ai.request.model": "asked", "gen_ai.response.model": "answered"}),
            [Some("top"), Some("1.10"), Some("answered")],
        ),
        (json!({"metadata": r#"{"prompt": {"version": null}}"#}), [None, Some("1"), None]),
    ] {
        read("", &attributes, Value::Null, |Span { attributes: it, .. }| {
            let found = [it.conversation, it.label(0), it.label(1)].map(|ranked| ranked.value.id());
            assert_eq!(found.each_ref().map(Option::as_deref), expected, "{attributes}");
        });
    }
}

#[test]
fn an_upstream_threshold_gives_the_adjusted_count() {
    for (trace_state, expected) in [
        ("ot=th:8", 2.0),
        ("vendor=th:8, ot=rv:9b8233f7e3a151;th:c", 4.0),
        ("ot=th:0", 1.0),
        ("ot=th:e666", 10.0),
        ("ot=th:fff9724", 10_000.0),
        ("ot=th:ffff", 1.0),
        ("ot=th:ffffffffffffff", 1.0),
        ("ot=th:800000000000000", 1.0),
        ("ot=th:+8", 1.0),
        ("ot=th:", 1.0),
        ("not=th:8", 1.0),
    ] {
        let count = read("", &json!({}), json!({"traceState": trace_state}), |span| span.adjusted_count);
        assert!((count / expected - 1.0).abs() < 1e-3, "{trace_state}: {count}");
    }
}

#[test]
fn a_silly_time_gives_no_duration() {
    const NOW: u64 = 1_800_000_000_000_000_000;
    for (start, end, expected) in
        [(NOW, NOW + 5, 5), (0, NOW, 0), (NOW / 1_000_000, NOW, 0), (NOW, 0, 0), (NOW, u64::MAX, 0), (NOW + 1, NOW, 0)]
    {
        let times = json!({"startTimeUnixNano": start, "endTimeUnixNano": end});
        assert_eq!(read("", &json!({}), times, |span| span.duration()), expected, "{start} to {end}");
    }
}
