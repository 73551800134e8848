//! Every place in a request that can hold text.

use serde_json::{Value, json};

use super::{BUILT_IN, redactor};
use crate::config::Signal;
use crate::otlp::json::{from_protobuf, to_protobuf};
use crate::otlp::tests::generate::{delimited, varint};
use crate::otlp::wire::WireError;
use crate::redact::{Removal, Removals};

const MAIL: &str = "jane@example.com";

fn sent(section: &str, signal: Signal, request: &Value) -> (Value, Removals) {
    let protobuf = to_protobuf(signal, request.to_string().as_bytes(), usize::MAX).unwrap();
    let (sent, removals) = redactor(section).request(signal, protobuf.into()).unwrap();
    (serde_json::from_slice(&from_protobuf(signal, &sent).unwrap()).unwrap(), removals)
}

fn text(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

fn map(key: &str, pairs: Value) -> Value {
    json!({"key": key, "value": {"kvlistValue": {"values": pairs}}})
}

fn attributes_sent(section: &str, attributes: Value) -> (Value, Removals) {
    let request = json!({"resourceSpans": [{"scopeSpans": [{"spans": [{"attributes": attributes}]}]}]});
    let (request, removals) = sent(section, Signal::Traces, &request);
    (request["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"].clone(), removals)
}

#[test]
fn all_text_of_every_signal_is_covered() {
    let list = json!({"key": "list", "value": {"arrayValue": {"values": [{"stringValue": MAIL}]}}});
    let attributes = json!([text(MAIL, MAIL), map("map", json!([list]))]);
    let (resource, scope) = (json!({"attributes": attributes}), json!({"name": MAIL, "attributes": attributes}));
    let span = json!({"name": MAIL, "traceState": MAIL, "attributes": attributes, "status": {"message": MAIL},
        "events": [{"name": MAIL, "attributes": attributes}], "links": [{"attributes": attributes}]});
    let log = json!({"body": {"stringValue": MAIL}, "attributes": attributes, "eventName": MAIL});
    let point =
        json!({"attributes": attributes, "bucketCounts": ["1"], "exemplars": [{"filteredAttributes": attributes}]});
    let metric = json!({"description": MAIL, "histogram": {"dataPoints": [point]}});
    for (signal, kind, items, item) in [
        (Signal::Traces, "Spans", "spans", span),
        (Signal::Logs, "Logs", "logRecords", log),
        (Signal::Metrics, "Metrics", "metrics", metric),
    ] {
        let scopes = json!([{"scope": scope, items: [item]}]);
        let request = json!({format!("resource{kind}"): [{"resource": resource, format!("scope{kind}"): scopes}]});
        let (sent, removals) = sent(BUILT_IN, signal, &request);
        assert_eq!(sent, request.to_string().replace(MAIL, "[email]").parse::<Value>().unwrap());
        assert_eq!(removals[Removal::Email as usize], request.to_string().matches(MAIL).count() as u64);
    }
}

#[test]
fn a_card_as_a_number_and_text_as_bytes_are_found() {
    let value = |value: Value| json!({"key": "k", "value": value});
    let binary = value(json!({"bytesValue": "/2phbmVAZXhhbXBsZS5jb20="}));
    let time = value(json!({"intValue": "1735214400000000004"}));
    let before =
        json!([value(json!({"intValue": "4111111111111111"})), value(json!({"bytesValue": "YUBiLmlv"})), binary, time]);
    let after = json!([text("k", "[card]"), value(json!({"bytesValue": "W2VtYWlsXQ=="})), binary, time]);
    assert_eq!(attributes_sent(BUILT_IN, before).0, after);
}

#[test]
fn attributes_are_removed_at_any_depth() {
    let section = r"{attributes: [user.id, {regex: '^http\.request\.header\.'}]}";
    let kept = text("user.idle", MAIL);
    let inner = map("map", json!([text("user.id", "7"), kept]));
    let before = json!([text("user.id", "7"), text("http.request.header.cookie", "c"), inner, kept]);
    let (after, removals) = attributes_sent(section, before);
    assert_eq!((after, removals[Removal::Attribute as usize]), (json!([map("map", json!([kept])), kept]), 3));
}

#[test]
fn a_name_reaches_into_json_text_and_maps() {
    let section = "{attributes: ['meta#user.name', 'meta#pin']}";
    for (before, after) in [
        (r#"{"user": {"name": "Jane", "id": 1.10}, "pin": 1, "n": 1e400}"#, r#"{"user":{"id":1.10},"n":1e400}"#),
        (r#"{"user.name": "Jane", "username": 1}"#, r#"{"username":1}"#),
        (r#"[{"pin": 1}, {"user": "{\"name\": 2}"}]"#, r#"[{},{"user":"{}"}]"#),
        (r#"{"user": {"name": "Jane", "id"#, "[redacted]"),
        (r#"{"other": {"pin": 1}}"#, r#"{"other": {"pin": 1}}"#),
        ("no pin", "no pin"),
    ] {
        assert_eq!(attributes_sent(section, json!([text("meta", before)])).0, json!([text("meta", after)]));
    }
    let nested = |pairs| json!([map("meta", json!([map("user", pairs)]))]);
    let sent = attributes_sent(section, nested(json!([text("name", "Jane"), text("id", "1")])));
    assert_eq!(sent.0, nested(json!([text("id", "1")])));
}

#[test]
fn ids_and_the_stamp_are_left_alone() {
    let own = [
        "ai.observability.record_id",
        "ai.observability.eval_decision.eval_decision_reason",
        "evalsieve.rule",
        "meta.record_id",
    ];
    let own = own.map(|key| text(key, "evaluated"));
    let before = json!([&own[..], &[text("meta.user", "Jane")]].concat());
    assert_eq!(attributes_sent("{values: [{regex: e}], attributes: [{regex: .}]}", before).0, json!(own));
}

#[test]
fn what_cannot_be_read_does_not_leave() {
    let redactor = redactor(BUILT_IN);
    let request = [varint(900, 1), delimited(1, &delimited(1000, MAIL.as_bytes()))].concat();
    let (sent, removals) = redactor.request(Signal::Logs, request.into()).unwrap();
    assert_eq!(sent, [varint(900, 1), delimited(1, &[])].concat());
    assert_eq!(removals[Removal::UnknownField as usize], 1);

    assert_eq!(redactor.request(Signal::Logs, delimited(1, &[0x0a, 9]).into()), Err(WireError::CutOff));
    let body = (0..60).fold(Vec::new(), |value, _| delimited(5, &delimited(1, &value)));
    let deep = [5, 2, 2, 1].into_iter().fold(body, |inner, number| delimited(number, &inner));
    assert_eq!(redactor.request(Signal::Logs, deep.into()), Err(WireError::TooDeep));

    let cut = [MAIL.as_bytes(), &"検".as_bytes()[..2]].concat();
    let (sent, _) = redactor.request(Signal::Logs, delimited(1, &delimited(3, &cut)).into()).unwrap();
    assert_eq!(sent, delimited(1, &delimited(3, "[email]\u{FFFD}".as_bytes())));
}
