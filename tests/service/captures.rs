//! Requests from real SDKs, against what `expected.json` says is in them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans};
use serde::Deserialize;

use crate::support::*;

const RATE: f64 = 0.5;

#[derive(Deserialize)]
struct Expected {
    spans: usize,
    records: Vec<Record>,
    context_spans: usize,
    evaluation_spans: usize,
    evaluation_cost_usd: f64,
}

#[derive(Deserialize)]
struct Record {
    record_id: String,
    app: Option<String>,
    service: String,
    spans: usize,
    error: bool,
    conversation: Option<String>,
    llm: bool,
}

impl Record {
    fn draw(&self) -> f64 {
        hash(self.app.as_deref().unwrap_or_default(), &self.record_id)
    }
}

pub fn captures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/captures")
}

/// A span, and its resource and scope with nothing else under them.
#[derive(Debug, Clone, PartialEq)]
struct Placed {
    span: Span,
    resource: ResourceSpans,
    scope: ScopeSpans,
}

type BySpanId = BTreeMap<Vec<u8>, Placed>;

fn placed(requests: &[ExportTraceServiceRequest]) -> BySpanId {
    let mut all = BySpanId::new();
    for mut resource in requests.iter().flat_map(|request| request.resource_spans.clone()) {
        for mut scope in std::mem::take(&mut resource.scope_spans) {
            for span in std::mem::take(&mut scope.spans) {
                let placed = Placed { span, resource: resource.clone(), scope: scope.clone() };
                assert!(all.insert(placed.span.span_id.clone(), placed).is_none(), "a span came twice");
            }
        }
    }
    all
}

fn is_evaluation(span: &Span) -> bool {
    span.get(SPAN_TYPE).as_str().is_some_and(|kind| kind.starts_with("eval"))
        || !span.get("ai.observability.eval.eval_root_id").is_null()
}

struct Capture {
    bodies: Vec<(&'static str, Vec<u8>)>,
    sent: BySpanId,
    expected: Expected,
}

impl Capture {
    fn read(name: &str) -> Self {
        let folder = captures().join(name);
        let body = |number: usize| {
            let read = |kind, ending| Some((kind, std::fs::read(folder.join(format!("{number:03}.{ending}"))).ok()?));
            read(PROTOBUF, "pb").or_else(|| read(JSON, "json"))
        };
        let bodies: Vec<_> = (0..).map_while(body).collect();
        let decode = |(kind, body): &(&str, Vec<u8>)| match *kind {
            JSON => serde_json::from_slice(body).unwrap(),
            _ => Message::decode(&body[..]).unwrap(),
        };
        let sent = placed(&bodies.iter().map(decode).collect::<Vec<_>>());
        let expected: Expected = serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
        assert_eq!(sent.len(), expected.spans);
        Self { bodies, sent, expected }
    }

    /// Returns once every record is decided.
    fn send(&self, sampling: Value) -> Rig {
        let mut rig = Rig::start(holding(json!({"sampling": sampling})));
        for (kind, body) in &self.bodies {
            let reply = rig.http().post("/v1/traces", kind, body.clone()).ok();
            assert!(matches!(&reply.body[..], b"" | b"{}"), "{reply:?}");
        }
        rig.settle();
        rig
    }

    fn decisions(&self, sampling: Value) -> BTreeMap<String, Span> {
        let mut rig = self.send(sampling);
        rig.stop();
        rig.audit.decisions()
    }

    fn spans(&self) -> impl Iterator<Item = &Span> + Clone {
        self.sent.values().map(|placed| &placed.span)
    }

    fn spans_of<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = &'a Span> + Clone {
        self.spans().filter(|span| !is_evaluation(span) && span.record_id() == record.record_id)
    }

    fn context_spans(&self) -> Vec<&Span> {
        let is_of_record =
            |span: &Span| self.expected.records.iter().any(|record| record.record_id == span.record_id());
        self.spans().filter(|span| !is_evaluation(span) && !is_of_record(span)).collect()
    }

    /// What arrived is what was sent, and only these roots are stamped.
    fn assert_unchanged(&self, arrived: &BySpanId, roots: &BTreeMap<Vec<u8>, Span>) {
        for (id, placed) in arrived {
            let Some(decision) = roots.get(id) else {
                assert_eq!(*placed, self.sent[id]);
                continue;
            };
            for key in [REASON, SAMPLE_RATE, SAMPLED, CLOSED_BY] {
                assert_eq!(placed.span.get(key), decision.get(key), "{key}");
            }
            assert_eq!(Placed { span: placed.span.clone().unstamped(), ..placed.clone() }, self.sent[id]);
        }
    }
}

fn records_and_decisions(name: &str) {
    let capture = Capture::read(name);
    let Expected { records, context_spans, evaluation_spans, .. } = &capture.expected;
    assert_eq!(capture.context_spans().len(), *context_spans);
    assert_eq!(capture.spans().filter(|span| is_evaluation(span)).count(), *evaluation_spans);
    let mut rig = capture.send(json!({"sample_rate": RATE}));
    rig.stop();

    let decisions = rig.audit.decisions();
    assert_eq!(
        Vec::from_iter(decisions.keys()),
        Vec::from_iter(BTreeSet::from_iter(records.iter().map(|it| &it.record_id)))
    );
    let mut chosen = BTreeSet::new();
    for record in records {
        let (decision, is_chosen) = (&decisions[&record.record_id], record.draw() < RATE);
        assert_eq!(decision.get(REASON), if is_chosen { "evaluated" } else { "not_sampled" });
        assert_eq!(decision.get(APP_NAME), *record.app.as_ref().unwrap_or(&record.service));
        assert_eq!(capture.spans_of(record).count(), record.spans);
        let is_top = |span: &&Span| capture.spans_of(record).all(|other| other.span_id != span.parent_span_id);
        assert_eq!(decision.parent_span_id, capture.spans_of(record).find(is_top).unwrap().span_id);
        for span in capture.spans_of(record).filter(|_| is_chosen) {
            let context = capture.context_spans().into_iter().filter(|other| other.trace_id == span.trace_id);
            chosen.extend(context.chain([span]).map(|span| span.span_id.clone()));
        }
    }
    assert!(!chosen.is_empty() && chosen.len() < capture.sent.len());

    let roots = decisions.into_values().map(|decision| (decision.parent_span_id.clone(), decision)).collect();
    let (judged, stored) = (placed(&rig.evaluator.requests()), placed(&rig.store.requests()));
    assert_eq!(BTreeSet::from_iter(judged.keys().cloned()), chosen);
    assert_eq!(stored.len(), capture.sent.len());
    capture.assert_unchanged(&judged, &roots);
    capture.assert_unchanged(&stored, &roots);
}

fn cost(name: &str) {
    avoid_midnight();
    let capture = Capture::read(name);
    for (rate, counted, other) in [(1, "spent_usd", "unbudgeted_usd"), (0, "unbudgeted_usd", "spent_usd")] {
        let rig = capture.send(json!({"sample_rate": rate}));
        rig.wait_for_figure(&format!("/budget/{counted}"), capture.expected.evaluation_cost_usd);
        assert_eq!(rig.figure(&format!("/budget/{other}")), 0.0);
    }
}

fn error_llm_and_conversation(name: &str) {
    let capture = Capture::read(name);
    let rule = |error: bool, llm: bool| json!({"name": format!("{error}-{llm}"), "match": {"error": error, "llm": llm}, "sample_rate": RATE});
    let rules = [rule(true, true), rule(true, false), rule(false, true), rule(false, false)];
    let rig = capture.send(json!({"rules": rules, "sample_by": "conversation"}));
    for record in &capture.expected.records {
        let about = rig.explain(&record.record_id);
        let draw = record.conversation.as_ref().map_or(record.draw(), |id| hash("conversation", id));
        assert_eq!(about["rule"], format!("{}-{}", record.error, record.llm), "{about}");
        assert_eq!((&about["h"], &about["sampled"]), (&json!(draw), &json!(draw < RATE)), "{about}");
    }
}

/// The figure that a span gives, whether it made the call or only repeats a child's.
fn tokens(span: &Span) -> u64 {
    let spellings: [&[&str]; 6] = [
        &["ai.observability.cost.num_tokens"],
        &["llm.token_count.total"],
        &["gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"],
        &["ai.usage.promptTokens", "ai.usage.completionTokens"],
        &["ai.usage.inputTokens", "ai.usage.outputTokens"],
        &["ai.usage.tokens"],
    ];
    spellings.iter().map(|keys| keys.iter().filter_map(|key| span.get(key).as_u64()).sum()).max().unwrap()
}

fn min_tokens(name: &str) {
    let capture = Capture::read(name);
    let used = |record| -> u64 {
        let counting = capture.spans_of(record).filter(|span| tokens(span) > 0);
        let is_call = |span: &&Span| counting.clone().all(|other| other.parent_span_id != span.span_id);
        counting.clone().filter(is_call).map(tokens).sum()
    };
    // With a rule at each figure and one just above it, the rule that matches gives the count exactly.
    let steps: BTreeSet<u64> = capture.expected.records.iter().flat_map(|it| [used(it), used(it) + 1]).collect();
    assert!(steps.len() > 4, "the capture has no token counts");
    let rule = |step| json!({"name": format!("from-{step}"), "match": {"min_tokens": step}, "sample_rate": 1});
    let decisions = capture.decisions(json!({"rules": Vec::from_iter(steps.iter().rev().map(rule))}));
    for record in &capture.expected.records {
        assert_eq!(decisions[&record.record_id].get("evalsieve.rule"), format!("from-{}", used(record)));
    }
}

macro_rules! for_each_capture {
    ($($name:ident),*) => {
        const TESTED: &[&str] = &[$(stringify!($name)),*];
        $(mod $name {
            for_each_capture!(@tests $name: records_and_decisions, cost, error_llm_and_conversation, min_tokens);
        })*
    };
    (@tests $name:ident: $($check:ident),*) => {
        $(#[test]
        fn $check() {
            super::$check(&stringify!($name).replace('_', "-"));
        })*
    };
}

for_each_capture!(
    node_json,
    openinference,
    openllmetry,
    otel_genai,
    trulens_eval,
    trulens_nested,
    trulens_rag,
    trulens_unpriced
);

#[test]
fn no_capture_is_left_out() {
    let entries = std::fs::read_dir(captures()).unwrap().map(|entry| entry.unwrap().path());
    for folder in entries.filter(|path| path.is_dir()) {
        assert!(TESTED.contains(&&*folder.file_name().unwrap().to_string_lossy().replace('-', "_")), "{folder:?}");
    }
}

#[test]
fn unpriced_judge() {
    avoid_midnight();
    let capture = Capture::read("trulens-unpriced");
    let rig = capture.send(json!({"cost_budget": 5, "cost_estimate": 0.01, "cost_settle": "100ms"}));
    let records = capture.expected.records.len() as f64;
    rig.wait_for_figure("/budget/spent_usd", 0.01 * records);
    assert_eq!([rig.figure("/budget/reserved_usd"), rig.figure("/budget/unpriced_records")], [0.0, records]);
    assert_contains(&rig.status()["warnings"].to_string(), "charged the cost estimate");
    rig.wait_for_log("some chosen records are unpriced");
}
