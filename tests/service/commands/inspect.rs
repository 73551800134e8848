use super::json_lines;
use crate::stacks::stacks;
use crate::support::*;

const FACTS: [&str; 7] = ["root", "prompt", "answer", "tokens", "model", "version", "conversation"];

fn apps(ended: Ended) -> Value {
    serde_json::from_str::<Value>(&ended.with_code(0).stdout).unwrap()["apps"].take()
}

#[test]
fn it_names_the_key_of_each_fact_and_prints_no_prompt() {
    let cases = [
        (
            "langfuse-sdk",
            "Langfuse",
            "a span with no parent, langfuse.observation.input, langfuse.observation.output, \
             langfuse.observation.usage_details#total_tokens, langfuse.observation.model.name, langfuse.version, session.id",
        ),
        (
            "mlflow-tracing",
            "MLflow",
            "a span with no parent, mlflow.spanInputs, mlflow.spanOutputs, mlflow.chat.tokenUsage#total_tokens, \
             mlflow.llm.model, -, -",
        ),
        (
            "otel-openai-v2-log-events",
            "OpenTelemetry GenAI",
            "a span with no parent, the event gen_ai.user.message, the event gen_ai.choice, gen_ai.usage.input_tokens, \
             gen_ai.response.model, -, session.id",
        ),
        (
            "llamaindex-otel",
            "LlamaIndex",
            "a span with no parent, the event LLMChatStartEvent, the event LLMChatEndEvent, \
             response.additional_kwargs.total_tokens, model_dict.model_name, -, -",
        ),
    ];
    for (stack, convention, keys) in cases {
        let (folder, path) = (Folder::new(json!({})), stacks().join(stack));
        let embeddings = u8::from(stack == "llamaindex-otel");
        let app = &apps(folder.run(&["inspect", "--json", path.to_str().unwrap()]))[0];
        assert_eq!(
            json!([app["conventions"], app["records"], app["outside"]]),
            json!([[convention], 4 - embeddings, embeddings])
        );
        assert_eq!(FACTS.map(|fact| app[fact]["key"].as_str().unwrap_or("-")).join(", "), keys);
        assert!(FACTS.iter().all(|fact| app[fact]["key"].is_string() || app[fact]["advice"].is_string()), "{app}");

        let text = folder.run(&["inspect", path.to_str().unwrap()]).with_code(0).stdout;
        keys.split(", ").filter(|key| *key != "-").for_each(|key| assert_contains(&text, key));
        assert!(!text.contains("ship") && !text.contains("conv-1"), "{text}");
        assert_eq!(text.contains("attach_logs"), stack.contains("log-events"));
    }
}

#[test]
fn it_says_why_an_app_is_not_seen_and_what_to_set() {
    let folder = Folder::new(json!({"records": {"match": {"error": true}}}));
    let unknown = |trace| span(trace, 1).with("service.name", "home-made").with("vendor.prompt", "SECRET");
    folder
        .write("input", json_lines([vec![unknown(1), unknown(2), span(3, 2).under(1).llm(), eval_root(4, "r", 1.0)]]));

    let [home_made, shop] = &apps(folder.run(&["inspect", "--json", "input"])).as_array().unwrap().clone()[..] else {
        panic!("two apps were expected")
    };
    assert_eq!(json!([home_made["records"], home_made["outside"], shop["records"]]), json!([0, 2, 1]));
    assert_contains(&home_made["advice"].to_string(), "vendor.prompt");
    assert_contains(&shop["root"]["advice"].to_string(), "records.idle");
    assert_contains(&shop["prompt"]["advice"].to_string(), "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");

    let text = folder.run(&["inspect", "--config", CONFIG_FILE, "input"]).with_code(0).stdout;
    assert_contains(&text, "records.match leaves all of its traces out");
    assert!(!text.contains("SECRET"));
}
