//! What the scanner should find, worked out the slow way from what prost decodes.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;

use crate::config::Records;
use crate::otlp::attributes::{self, SpanType};
use crate::otlp::keys::Keys;
use crate::otlp::scan::{self, MAX_RECORD_ID};
use crate::sampling::SamplingConfig;
use crate::sampling::rules::{AttributeTest, Expected, Match, Rule};

const AO: &str = "ai.observability.";
pub const APP_KEYS: [&str; 2] = ["ai.observability.app_name", "service.name"];
pub const CONVERSATION_KEYS: [&str; 2] = ["gen_ai.conversation.id", "session.id"];
pub const TOKEN_KEYS: [&str; 3] = [
    "ai.observability.cost.num_tokens gen_ai.usage.total_tokens llm.usage.total_tokens llm.token_count.total \
     ai.usage.tokens ai.usage.totalTokens",
    "ai.observability.cost.num_prompt_tokens gen_ai.usage.input_tokens gen_ai.usage.prompt_tokens \
     llm.token_count.prompt ai.usage.inputTokens ai.usage.promptTokens",
    "ai.observability.cost.num_completion_tokens gen_ai.usage.output_tokens gen_ai.usage.completion_tokens \
     llm.token_count.completion ai.usage.outputTokens ai.usage.completionTokens",
];
pub const LLM_KEYS: [&str; 4] = ["openinference.span.kind", "traceloop.span.kind", "ai.operationId", "ai.model.id"];

/// Keys that make the scanner gather everything it can: tokens, conversations, and two attribute tests.
pub fn keys() -> Keys {
    let attributes = vec![
        AttributeTest::new("user.feedback".into(), Expected::OneOf(vec!["bad".into()])),
        AttributeTest::new("retries".into(), Expected::Range { gte: Some(2.0), lte: None }),
    ];
    let matching = Match { min_tokens: Some(1), attributes, ..Match::default() };
    let rules = vec![Rule { name: "all".into(), matching, rate: 1.0, paced: true }];
    let records = Records {
        settle: Default::default(),
        remote_settle: Default::default(),
        llm_wait: Default::default(),
        keep_skipped: Default::default(),
        idle: Default::default(),
        max_age: Default::default(),
        max_size: 0,
        matching: Match::default(),
        app_attributes: APP_KEYS.map(String::from).into(),
        conversation_attributes: Some(CONVERSATION_KEYS.map(String::from).into()),
    };
    Keys::new(&records, &SamplingConfig { rules, by_conversation: true, ..SamplingConfig::default() })
}

#[derive(Debug, PartialEq)]
pub struct Facts {
    ids: [Vec<u8>; 3],
    times: [u64; 2],
    remote_parent: bool,
    error: bool,
    llm: bool,
    span_type: SpanType,
    evaluation: bool,
    tokens: u32,
    app: Option<String>,
    conversation: Option<String>,
    record_id: Option<String>,
    target_record_id: Option<String>,
    /// As bits, so that NaN equals itself.
    cost: Option<u64>,
    score: Option<u64>,
    pub tests: u64,
}

impl Facts {
    pub fn scanned(span: &scan::Span<'_>) -> Self {
        let (found, stated) = (&span.attributes, span.attributes.stated.as_deref().cloned().unwrap_or_default());
        let id = |value: attributes::AnyValue<'_>| value.id().map(String::from);
        Self {
            ids: [span.trace.into(), span.id.into(), span.parent.into()],
            times: [span.start, span.end],
            remote_parent: span.remote_parent,
            error: found.error,
            llm: found.llm,
            span_type: found.span_type,
            evaluation: span.is_evaluation(),
            tokens: found.tokens(),
            app: id(found.app.value),
            conversation: id(found.conversation.value),
            record_id: span.record_id().and_then(id),
            target_record_id: id(stated.target_record_id),
            cost: stated.cost.number().map(f64::to_bits),
            score: stated.score.number().map(f64::to_bits),
            tests: found.tests,
        }
    }
}

/// One span with all that surrounds it.
pub struct Placed<'a> {
    resource: &'a ResourceSpans,
    scope: &'a ScopeSpans,
    span: &'a Span,
}

pub fn spans(request: &ExportTraceServiceRequest) -> impl Iterator<Item = Placed<'_>> {
    request.resource_spans.iter().flat_map(|resource| {
        let scopes = resource.scope_spans.iter();
        scopes.flat_map(move |scope| scope.spans.iter().map(move |span| Placed { resource, scope, span }))
    })
}

impl<'a> Placed<'a> {
    /// In prost's own encoding, which compares NaN too.
    pub fn encoded(&self) -> impl PartialEq + std::fmt::Debug {
        let resource = self.resource.resource.as_ref().map(Message::encode_to_vec);
        let scope = self.scope.scope.as_ref().map(Message::encode_to_vec);
        (resource, self.resource.schema_url.clone(), scope, self.scope.schema_url.clone(), self.span.encode_to_vec())
    }

    pub fn is_valid(&self) -> bool {
        let is_id = |id: &[u8], length| id.len() == length && id.iter().any(|byte| *byte != 0);
        is_id(&self.span.trace_id, 16)
            && is_id(&self.span.span_id, 8)
            && matches!(self.span.parent_span_id.len(), 0 | 8)
            && self.last_id("record_id").is_none_or(|id| id.len() <= MAX_RECORD_ID)
    }

    fn own(&self, key: &str) -> Vec<Option<&'a Value>> {
        values(&self.span.attributes, key)
    }

    fn own_or_inherited(&self, key: &str) -> Vec<Option<&'a Value>> {
        let inherited = self.resource.resource.iter().flat_map(|resource| values(&resource.attributes, key));
        self.own(key).into_iter().chain(inherited).collect()
    }

    fn stated(&self, key: &str) -> Vec<Option<&'a Value>> {
        self.own(&format!("{AO}{key}"))
    }

    fn last_id(&self, key: &str) -> Option<String> {
        self.stated(key).into_iter().filter_map(id).next_back()
    }

    fn first_of(&self, keys: &[&str]) -> Option<String> {
        keys.iter().flat_map(|key| self.own_or_inherited(key)).find_map(id)
    }

    /// The attribute tests that pass, with or without looking inside arrays.
    pub fn tests(&self, in_arrays: bool) -> u64 {
        fn passes(value: Option<&Value>, in_arrays: bool, test: fn(Option<&Value>) -> bool) -> bool {
            match value {
                Some(Value::ArrayValue(array)) => {
                    in_arrays && array.values.iter().any(|element| passes(element.value.as_ref(), true, test))
                }
                _ => test(value),
            }
        }
        let any = |key, test| {
            let in_events = self.span.events.iter().flat_map(|event| values(&event.attributes, key));
            in_events.chain(self.own_or_inherited(key)).any(|value| passes(value, in_arrays, test))
        };
        u64::from(any("user.feedback", |value| text(value) == Some("bad")))
            | u64::from(any("retries", |value| number(value).is_some_and(|number| number >= 2.0))) << 1
    }

    pub fn facts(&self) -> Facts {
        let span = self.span;
        let parent = if span.parent_span_id.is_empty() { vec![0; 8] } else { span.parent_span_id.clone() };
        let has_parent = parent != [0; 8];
        let span_type = match self.stated("span_type").pop().and_then(text) {
            Some("record_root" | "nested_record_root") => SpanType::RecordRoot,
            Some("eval_root") => SpanType::EvalRoot,
            Some("eval") => SpanType::Eval,
            Some("eval_decision") => SpanType::EvalDecision,
            _ => SpanType::Other,
        };
        let shows_llm = |key: &str| {
            LLM_KEYS.contains(&key)
                || key.starts_with("llm.")
                || key.starts_with("gen_ai.") && key != "gen_ai.conversation.id"
        };
        let mut kinds = self.own("openinference.span.kind").into_iter().filter_map(text);
        let [total, input, output] = TOKEN_KEYS.map(|keys| {
            let counts = keys.split(' ').flat_map(|key| self.own(key)).filter_map(number);
            counts.filter(|count| *count < 1e9).map(|count| count as u32).max().unwrap_or(0)
        });
        let last_number = |key| self.stated(key).pop().and_then(number).map(f64::to_bits);
        Facts {
            ids: [span.trace_id.clone(), span.span_id.clone(), parent],
            times: [span.start_time_unix_nano, span.end_time_unix_nano],
            remote_parent: has_parent && span.flags & 0x200 != 0,
            error: span.status.as_ref().is_some_and(|status| status.code == 2)
                || self.stated("record_root.error").into_iter().any(|value| text(value).is_some()),
            llm: span.attributes.iter().any(|pair| shows_llm(&pair.key))
                || self.stated("span_type").into_iter().filter_map(text).any(|name| name != "unknown")
                || self.last_id("record_id").is_some(),
            span_type,
            evaluation: !matches!(span_type, SpanType::Other | SpanType::RecordRoot)
                || self.last_id("eval.eval_root_id").is_some()
                || kinds.any(|kind| kind.eq_ignore_ascii_case("evaluator")),
            tokens: total.max(input.saturating_add(output)),
            app: self.first_of(&APP_KEYS),
            conversation: self.first_of(&CONVERSATION_KEYS),
            record_id: self.last_id("record_id"),
            target_record_id: self.last_id("eval.target_record_id"),
            cost: last_number("cost.cost"),
            score: last_number("eval_root.score"),
            tests: self.tests(true),
        }
    }
}

fn values<'a>(attributes: &'a [KeyValue], key: &str) -> Vec<Option<&'a Value>> {
    let pairs = attributes.iter().filter(|pair| pair.key == key);
    pairs.map(|pair| pair.value.as_ref().and_then(|AnyValue { value }| value.as_ref())).collect()
}

fn text(value: Option<&Value>) -> Option<&str> {
    match value? {
        Value::StringValue(text) if !text.is_empty() => Some(text),
        _ => None,
    }
}

fn id(value: Option<&Value>) -> Option<String> {
    match value? {
        Value::IntValue(int) => Some(int.to_string()),
        _ => text(value).map(String::from),
    }
}

fn number(value: Option<&Value>) -> Option<f64> {
    match value? {
        Value::IntValue(int) => Some(*int as f64),
        Value::DoubleValue(double) => Some(*double),
        _ => text(value)?.trim().parse().ok(),
    }
}
