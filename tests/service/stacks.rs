//! What real stacks sent for a plain, a tool-using and a failing request, against what their apps say they did.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::support::*;

#[derive(Deserialize)]
struct Record {
    record_id: String,
    request: String,
    error: bool,
    conversation: Option<String>,
    tokens: Option<u64>,
}

pub fn stacks() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/stacks")
}

/// The shipped file makes no record of an embedding alone.
fn records(stack: &str) -> Vec<Record> {
    let text = std::fs::read(stacks().join(stack).join("expected.json")).unwrap();
    let all = serde_json::from_slice::<Value>(&text).unwrap()["records"].take();
    Vec::<Record>::deserialize(all).unwrap().into_iter().filter(|record| record.request != "embedding").collect()
}

/// Returns once every record is decided, under the `records` of the shipped file.
fn send(stack: &str, config: Value) -> Rig {
    let shipped: Value = serde_yaml::from_str(include_str!("../../config/evalsieve.yaml")).unwrap();
    let mut rig = Rig::start(holding(merged(json!({"records": shipped["records"]}), config)));
    let mut files = Vec::from_iter(std::fs::read_dir(stacks().join(stack)).unwrap().map(|file| file.unwrap().path()));
    files.sort();
    for file in files.iter().filter(|file| !file.ends_with("expected.json")) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let route = if name.contains(".logs.") { "/v1/logs" } else { "/v1/traces" };
        let kind = if name.ends_with(".json") { JSON } else { PROTOBUF };
        let reply = rig.http().post(route, kind, std::fs::read(file).unwrap()).ok();
        assert!(matches!(&reply.body[..], b"" | b"{}"), "{reply:?}");
    }
    rig.change(json!({"records": {"settle": "0s"}}));
    rig.wait_for_decisions(records(stack).len() as u64);
    rig
}

/// With a rule for each combination, the name of the one that matches says what was read.
fn each_record_is_read_right(stack: &str) {
    let mut rules = Vec::new();
    for tokens in [241, 240, 121, 120, 1, 0] {
        for (error, generation) in [(false, true), (true, false), (true, true)] {
            let matching = json!({"min_tokens": tokens, "error": error, "generation": generation});
            rules.push(json!({"name": format!("{error} {generation} {tokens}"), "match": matching, "sample_rate": 1}));
        }
    }
    let mut rig = send(stack, json!({"sampling": {"rules": rules, "sample_by": "conversation"}}));
    for record in records(stack) {
        let about = rig.explain(&record.record_id);
        let (facts, tokens) = about["rule"].as_str().unwrap().rsplit_once(' ').unwrap();
        assert_eq!(facts, format!("{} {}", record.error, !record.error), "{}", record.request);
        assert!(record.tokens.is_none_or(|expected| expected.to_string() == tokens), "{}: {tokens}", record.request);
        let draw = record.conversation.map_or(hash("", &record.record_id), |id| hash("conversation", &id));
        assert_eq!(about["h"], draw, "{}", record.request);
    }
    rig.stop();
    assert_eq!(rig.audit.decisions().len(), records(stack).len());
}

/// Only the failing request is chosen, and every good answer ends with the same words.
fn no_text_of_a_skipped_record_reaches_an_evaluator(stack: &str) {
    let (attaching, signals) = (Backend::start(), json!({"signals": ["traces", "logs", "metrics"]}));
    let exporters = json!({
        "otlp_grpc/evaluator": signals,
        "otlp_http/store": signals,
        "otlp_http/audit": signals,
        "otlp_http/attaching": attaching.exporter(json!({"attach_logs": true})),
    });
    let mut rig = send(stack, json!({"sampling": crate::traffic::errors_only(), "exporters": exporters}));
    rig.stop();
    let has_an_answer = |backend: &Backend| backend.received().iter().any(|request| request.holds("ships on Monday"));
    assert_eq!([&rig.store, &rig.evaluator, &attaching, &rig.audit].map(has_an_answer), [true, false, false, false]);
    let failed = BTreeSet::from_iter(records(stack).into_iter().filter(|it| it.error).map(|it| it.record_id));
    for judge in [&rig.evaluator, &attaching] {
        assert_eq!(BTreeSet::from_iter(judge.spans().iter().map(Span::record_id)), failed);
    }
}

macro_rules! for_each_stack {
    ($($name:ident),*) => {
        #[test]
        fn no_stack_is_left_out() {
            assert_eq!(std::fs::read_dir(stacks()).unwrap().count(), [$(stringify!($name)),*].len());
        }
        $(mod $name {
            #[test]
            fn each_record_is_read_right() {
                super::each_record_is_read_right(&stringify!($name).replace('_', "-"));
            }

            #[test]
            fn no_text_of_a_skipped_record_reaches_an_evaluator() {
                super::no_text_of_a_skipped_record_reaches_an_evaluator(&stringify!($name).replace('_', "-"));
            }
        })*
    };
}

for_each_stack!(
    google_adk,
    langfuse_sdk,
    langgraph_openinference,
    litellm_otel,
    llamaindex_otel,
    mlflow_tracing,
    otel_openai_v2_log_events,
    otel_openai_v2_span_content,
    pydantic_ai,
    strands,
    vercel_ai_7
);

#[test]
fn the_shipped_file_makes_a_record_of_each_llm_request_in_every_capture() {
    let shipped = concat!(env!("CARGO_MANIFEST_DIR"), "/config/evalsieve.yaml");
    let folders = [stacks(), crate::captures::captures()].map(|all| std::fs::read_dir(all).unwrap());
    for folder in folders.into_iter().flatten().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()) {
        let all: Value = serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
        let wanted =
            all["records"].as_array().unwrap().iter().filter(|it| it["llm"] == true && it["request"] != "embedding");
        let ended =
            Folder::new(json!({})).run(&["replay", "--config", shipped, "--decisions", folder.to_str().unwrap()]);
        let decided = ended.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let id = |record: &Value| record["record_id"].to_string();
        let (mut decided, mut wanted) = (Vec::from_iter(decided.map(|it| id(&it))), Vec::from_iter(wanted.map(id)));
        decided.sort();
        wanted.sort();
        assert_eq!(decided, wanted, "{folder:?}");
    }
}
