use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use rand::RngExt;

use super::checks::{self, TakenBy};
use super::generate::Generator;
use super::properties::contains;
use crate::name::Name;
use crate::otlp::write;
use crate::route::fate::{ClosedBy, Fate, Outcome};
use crate::route::item::Stamping;
use crate::route::stamp::Stamp;
use crate::sampling::verdict::{Cause, Verdict};

fn pair(key: String, value: Value) -> KeyValue {
    KeyValue { key, value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}

#[test]
fn a_stamp_replaces_any_earlier_one_and_changes_nothing_else() {
    let mut replaced = 0;
    for seed in 0..100 {
        let mut generator = Generator { bad_text: 0.02, ..Generator::new(seed) };
        let request = generator.request();
        let (rate, rule) = (generator.rng.random(), "é".repeat(generator.rng.random_range(1..128)));
        let verdict =
            Verdict { rate, configured_rate: Some(1.0), rule: Some(Name::new(&rule)), ..Verdict::not_configured(0) };
        let verdict = verdict.skipped_for(Cause::Paced);
        let outcome = Outcome::Decided { verdict, closed_by: Some(ClosedBy::Idle), ours: true, requests: 1.0 };
        let how = Stamping {
            fate: Fate { app: None, outcome }.into(),
            ends_with_root: true,
            on_every_span: false,
            extra_prefix: Some(Name::new("langfuse.")),
            record_id: None,
            is_repeated: false,
            feedback: None,
            decision: None,
        };
        let stamp = Stamp::new(&how).unwrap();

        let text = |text: &str| Value::StringValue(text.into());
        let decision = [
            ("sample_rate", Value::DoubleValue(rate)),
            ("eval_decision_reason", text("not_sampled")),
            ("sampled", Value::BoolValue(false)),
        ];
        let own = [
            ("closed_by", text("idle")),
            ("rule", text(&rule)),
            ("configured_rate", Value::DoubleValue(1.0)),
            ("detail", text("paced")),
        ];
        let groups =
            [("ai.observability.eval_decision.", &decision[..]), ("langfuse.", &decision), ("evalsieve.", &own)];
        let added = Vec::from_iter(groups.iter().flat_map(|(prefix, pairs)| {
            pairs.iter().map(move |(key, value)| pair(format!("{prefix}{key}"), value.clone()))
        }));

        for piece in checks::pieces(&checks::scan(&request).unwrap()) {
            let stamped = stamp.on(&piece);
            let mut expected = Span::decode(piece.span.clone()).unwrap();
            let earlier = expected.attributes.extract_if(.., |old| added.iter().any(|new| new.key == old.key)).count();
            expected.attributes.extend(added.clone());
            assert_eq!(Span::decode(stamped.span.clone()).unwrap().encode_to_vec(), expected.encode_to_vec());
            assert_eq!(stamp.on(&stamped).span, stamped.span);
            let survives = |field: &Vec<u8>| contains(&piece.span, field) == contains(&stamped.span, field);
            assert!(earlier > 0 || generator.unknown.iter().all(survives), "seed {seed}");
            assert_eq!(checks::protobuf(&write::request(&[stamped])), TakenBy::Both);
            replaced += earlier;
        }
    }
    assert!(replaced > 50, "{replaced}");
}
