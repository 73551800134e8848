//! Random requests and random JSON, read back by prost and serde_json.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{BUILT_IN, redactor};
use crate::config::Signal;
use crate::otlp::tests::generate::Generator;

#[test]
fn a_redacted_request_decodes_and_keeps_its_ids() {
    let redactor = redactor("{values: [email, card, phone, {regex: 検}, {regex: 'x{9}'}], attributes: [retries]}");
    let ids = |request: &ExportTraceServiceRequest| {
        let spans = request.resource_spans.iter().flat_map(|each| &each.scope_spans).flat_map(|each| &each.spans);
        Vec::from_iter(spans.map(|span| [&span.trace_id, &span.span_id, &span.parent_span_id].map(Vec::clone)))
    };
    let mut changed = 0;
    for seed in 0..300 {
        let mut generator = Generator::new(seed);
        let original = generator.request();
        let (sent, removals) = redactor.request(Signal::Traces, original.clone().into()).unwrap();
        let mut decoded = ExportTraceServiceRequest::decode(sent.clone()).unwrap();
        assert_eq!(ids(&decoded), ids(&ExportTraceServiceRequest::decode(&original[..]).unwrap()), "seed {seed}");
        assert_eq!(sent != original, removals.iter().any(|count| *count > 0), "seed {seed}");
        changed += usize::from(sent != original);

        for resource in &mut decoded.resource_spans {
            let mut lists = Vec::from_iter(resource.resource.iter_mut().map(|each| &mut each.attributes));
            for scope in &mut resource.scope_spans {
                lists.extend(scope.scope.iter_mut().map(|each| &mut each.attributes));
                for span in &mut scope.spans {
                    lists.extend(span.events.iter_mut().map(|each| &mut each.attributes));
                    lists.extend(span.links.iter_mut().map(|each| &mut each.attributes));
                    lists.push(&mut span.attributes);
                }
            }
            let is_own = |key: &str| key.ends_with("_id") || key.contains("eval_decision.") || key == "evalsieve.rule";
            lists.into_iter().for_each(|list| list.retain(|pair| !is_own(&pair.key)));
        }
        let text = format!("{decoded:?}");
        assert!(!["検", "xxxxxxxxx", "retries"].iter().any(|word| text.contains(word)), "seed {seed}");
    }
    assert!(changed > 250);
}

#[test]
fn a_damaged_request_is_refused_or_no_worse_than_before() {
    let redactor = redactor("{values: [email, card, phone, {regex: 'a.'}], attributes: [retries, 'user.feedback#a']}");
    let mut refused = 0;
    for seed in 0..1000 {
        let mut generator = Generator::new(seed);
        generator.bad_text = 0.01;
        let mut request = generator.request();
        generator.damage(&mut request);
        let was_valid = ExportTraceServiceRequest::decode(&request[..]).is_ok();
        match redactor.request(Signal::Traces, request.into()) {
            Ok((sent, _)) => assert!(!was_valid || ExportTraceServiceRequest::decode(sent).is_ok(), "seed {seed}"),
            Err(_) => refused += 1,
        }
    }
    assert!((100..900).contains(&refused), "{refused}");
}

/// Writes JSON with escapes chosen at random, beside the value that it should have once it is redacted.
struct Author(SmallRng);

impl Author {
    fn value(&mut self, depth: u32) -> (String, Value) {
        match self.0.random_range(0..if depth < 4 { 8 } else { 4 }) {
            0 => ("4111111111111111".into(), json!("[card]")),
            1 => ("-12.5e3".into(), json!(-12500.0)),
            2 | 3 => {
                let (text, expected) = self.sentence();
                (self.string(&text), json!(expected))
            }
            4 | 5 => {
                let (texts, values): (Vec<_>, Vec<_>) = (0..3).map(|_| self.value(depth + 1)).unzip();
                (format!("[{}]", texts.join(" ,")), json!(values))
            }
            6 => {
                let ((key, expected), (text, value)) = (self.sentence(), self.value(depth + 1));
                (format!("{{{}: {text}}}", self.string(&key)), json!({expected: value}))
            }
            _ => {
                let (text, value) = self.value(depth + 1);
                (self.string(&format!("[{text}]")), json!([value]))
            }
        }
    }

    fn sentence(&mut self) -> (String, String) {
        const WORDS: [(&str, &str); 7] = [
            ("josé@example.com", "[email]"),
            ("5555 5555 5555 4444", "[card]"),
            ("(415) 555-0132", "[phone]"),
            ("😀", "😀"),
            ("\\ ", "\\ "),
            ("say \"no\"", "say \"no\""),
            ("7%,", "7%,"),
        ];
        let (mut text, mut expected) = ("so:".to_owned(), "so:".to_owned());
        for _ in 0..self.0.random_range(0..4) {
            let ((word, after), gap) = (WORDS.choose(&mut self.0).unwrap(), ["\n", "\t", ", "].choose(&mut self.0));
            text.extend([word, *gap.unwrap()]);
            expected.extend([after, *gap.unwrap()]);
        }
        (text, expected)
    }

    fn string(&mut self, text: &str) -> String {
        let spell = |letter: char| match self.0.random_bool(0.15) {
            true => letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
            false => json!(letter).to_string().strip_prefix('"').unwrap().strip_suffix('"').unwrap().to_owned(),
        };
        format!("\"{}\"", text.chars().map(spell).collect::<String>())
    }
}

/// With lists that are in strings parsed too.
fn opened(value: Value) -> Value {
    match value {
        Value::String(text) if text.starts_with('[') && text != "[card]" => opened(text.parse().unwrap()),
        Value::Array(items) => items.into_iter().map(opened).collect(),
        Value::Object(members) => members.into_iter().map(|(key, value)| (key, opened(value))).collect(),
        other => other,
    }
}

#[test]
fn json_loses_exactly_its_matches_at_any_depth() {
    let redactor = redactor(BUILT_IN);
    for seed in 0..1000 {
        let (text, expected) = Author(SmallRng::seed_from_u64(seed)).value(0);
        let redacted = redactor.on_text(&format!("[{text}]"));
        assert_eq!(opened(redacted.parse().unwrap()), json!([expected]), "seed {seed}: {text}");
    }
}

#[test]
fn no_regex_keeps_json_from_parsing() {
    for regex in [r".", r"\\", r#"""#, r"u00", r"\d+", r"[,:\[\]]", r"\S+", r#"": .{5}"#, r"\W{3}", r"n", r"e3.*"] {
        let redactor = redactor(&format!("{{values: [email, card, {{regex: '{regex}'}}]}}"));
        for seed in 0..100 {
            let text = format!("[{}]", Author(SmallRng::seed_from_u64(seed)).value(0).0);
            assert!(redactor.on_text(&text).parse::<Value>().is_ok(), "{regex} on {text}");
        }
    }
}
