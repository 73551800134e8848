//! The producers. Where a span has names from several rows, the earlier row wins.

use super::Convention;

const NOTHING: Convention = Convention {
    name: "",
    llm: &[],
    generation: &[],
    embedding: &[],
    generated: &[],
    root: &[],
    error: &[],
    judge: &[],
    verdict: &[],
    score: &[],
    total_tokens: &[],
    input_tokens: &[],
    output_tokens: &[],
    model: &[],
    version: &[],
    conversation: &[],
    prompt: &[],
    answer: &[],
    to_get_content: "",
};

pub const ALL: &[Convention] = &[
    // Its record ids, roots and evaluation spans also decide how spans are grouped: see `otlp::keys`.
    Convention {
        name: "TruLens",
        generation: &["ai.observability.span_type=generation"],
        generated: &["ai.observability.record_root.output"],
        total_tokens: &["ai.observability.cost.num_tokens"],
        input_tokens: &["ai.observability.cost.num_prompt_tokens"],
        output_tokens: &["ai.observability.cost.num_completion_tokens"],
        model: &["ai.observability.cost.model"],
        version: &["ai.observability.app_version"],
        conversation: &["ai.observability.conversation_id"],
        prompt: &["ai.observability.record_root.input"],
        answer: &["ai.observability.record_root.output"],
        ..NOTHING
    },
    Convention {
        name: "Pydantic AI",
        judge: &["logfire.msg_template=Calling evaluator: {evaluator_name}|evaluator: {evaluator_name}"],
        // A sub-agent has a `gen_ai.conversation.id` of its own.
        conversation: &["pydantic_ai.root_conversation_id"],
        ..NOTHING
    },
    Convention {
        name: "OpenTelemetry GenAI",
        llm: &["gen_ai.*"],
        generation: &["gen_ai.operation.name=chat|text_completion|generate_content"],
        embedding: &["gen_ai.operation.name=embeddings"],
        generated: &["gen_ai.output.messages"],
        verdict: &["gen_ai.evaluation.*", "@gen_ai.evaluation.result"],
        total_tokens: &["gen_ai.usage.total_tokens"],
        input_tokens: &["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"],
        output_tokens: &["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"],
        model: &["gen_ai.response.model", "gen_ai.request.model"],
        conversation: &["gen_ai.conversation.id"],
        prompt: &["gen_ai.input.messages", "gen_ai.prompt", "gen_ai.prompt.0.*", "@gen_ai.user.message#content"],
        answer: &[
            "gen_ai.output.messages",
            "gen_ai.completion",
            "gen_ai.completion.0.*",
            "@gen_ai.choice#message.content",
            "@gen_ai.choice#message",
        ],
        to_get_content: "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true in the app, and export its logs too",
        ..NOTHING
    },
    Convention {
        name: "OpenInference",
        llm: &["openinference.span.kind"],
        generation: &["openinference.span.kind=LLM"],
        embedding: &["openinference.span.kind=EMBEDDING|RERANKER"],
        judge: &["openinference.span.kind=EVALUATOR"],
        score: &["evaluations.*"],
        total_tokens: &["llm.token_count.total"],
        input_tokens: &["llm.token_count.prompt"],
        output_tokens: &["llm.token_count.completion"],
        model: &["llm.model_name"],
        conversation: &["session.id"],
        prompt: &["input.value", "llm.input_messages.*"],
        answer: &["output.value", "llm.output_messages.*"],
        to_get_content: "unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS in the app",
        ..NOTHING
    },
    // LiteLLM writes the same `llm.request.type`, with an `a` before an asynchronous call's.
    Convention {
        name: "OpenLLMetry",
        llm: &["traceloop.span.kind"],
        generation: &["llm.request.type=chat|completion|acompletion|responses|aresponses"],
        embedding: &["llm.request.type=embedding|aembedding|rerank|arerank"],
        total_tokens: &["llm.usage.total_tokens"],
        conversation: &["traceloop.association.properties.session_id"],
        prompt: &["traceloop.entity.input"],
        answer: &["traceloop.entity.output"],
        to_get_content: "set TRACELOOP_TRACE_CONTENT=true in the app",
        ..NOTHING
    },
    // It writes on the caller's span, and if that has ended, only its raw request is left.
    Convention {
        name: "LiteLLM",
        llm: &["litellm.call_id"],
        generated: &["llm.openai.choices"],
        prompt: &["llm.openai.messages"],
        answer: &["llm.openai.choices"],
        ..NOTHING
    },
    Convention {
        name: "Vercel AI",
        llm: &["ai.operationId", "ai.model.id"],
        generation: &[
            "ai.operationId=ai.generateText.doGenerate|ai.streamText.doStream",
            "ai.operationId=ai.generateObject.doGenerate|ai.streamObject.doStream",
        ],
        embedding: &["ai.operationId=ai.embed.doEmbed|ai.embedMany.doEmbed"],
        total_tokens: &["ai.usage.tokens", "ai.usage.totalTokens"],
        input_tokens: &["ai.usage.inputTokens", "ai.usage.promptTokens"],
        output_tokens: &["ai.usage.outputTokens", "ai.usage.completionTokens"],
        model: &["ai.response.model", "ai.model.id"],
        conversation: &["ai.telemetry.metadata.sessionId", "ai.settings.context.sessionId"],
        prompt: &["ai.prompt", "ai.prompt.messages"],
        answer: &["ai.response.text", "ai.response.object"],
        to_get_content: "leave recordInputs and recordOutputs on in the call's telemetry settings",
        ..NOTHING
    },
    Convention {
        name: "Langfuse",
        llm: &["langfuse.observation.type", "langfuse.observation.model.name"],
        generation: &["langfuse.observation.type=generation"],
        embedding: &["langfuse.observation.type=embedding"],
        root: &["langfuse.internal.as_root=true", "langfuse.internal.is_app_root=true"],
        error: &["langfuse.observation.level=ERROR"],
        judge: &["langfuse.observation.type=evaluator"],
        total_tokens: &["langfuse.observation.usage_details#total", "langfuse.observation.usage_details#total_tokens"],
        input_tokens: &[
            "langfuse.observation.usage_details#input",
            "langfuse.observation.usage_details#input_tokens",
            "langfuse.observation.usage_details#prompt_tokens",
        ],
        output_tokens: &[
            "langfuse.observation.usage_details#output",
            "langfuse.observation.usage_details#output_tokens",
            "langfuse.observation.usage_details#completion_tokens",
        ],
        model: &["langfuse.observation.model.name"],
        version: &["langfuse.version"],
        conversation: &["langfuse.session.id"],
        prompt: &["langfuse.observation.input", "langfuse.trace.input"],
        answer: &["langfuse.observation.output", "langfuse.trace.output"],
        to_get_content: "leave capture_input and capture_output on in @observe",
        ..NOTHING
    },
    Convention {
        name: "MLflow",
        llm: &["mlflow.spanType"],
        generation: &["mlflow.spanType=CHAT_MODEL|LLM"],
        embedding: &["mlflow.spanType=EMBEDDING|RERANKER"],
        judge: &["mlflow.spanType=EVALUATOR"],
        total_tokens: &["mlflow.chat.tokenUsage#total_tokens"],
        input_tokens: &["mlflow.chat.tokenUsage#input_tokens"],
        output_tokens: &["mlflow.chat.tokenUsage#output_tokens"],
        model: &["mlflow.llm.model"],
        conversation: &["session.id"],
        prompt: &["mlflow.spanInputs"],
        answer: &["mlflow.spanOutputs"],
        ..NOTHING
    },
    Convention {
        name: "LangSmith",
        llm: &["langsmith.span.kind"],
        generation: &["langsmith.span.kind=llm"],
        embedding: &["langsmith.span.kind=embedding"],
        model: &["langsmith.metadata.ls_model_name"],
        conversation: &[
            "langsmith.metadata.thread_id",
            "langsmith.metadata.session_id",
            "langsmith.metadata.conversation_id",
        ],
        ..NOTHING
    },
    Convention {
        name: "Braintrust",
        llm: &["braintrust.*"],
        generation: &["braintrust.span_attributes#type=llm", "braintrust.span_attributes.type=llm"],
        judge: &["braintrust.span_attributes#type=score", "braintrust.span_attributes.type=score"],
        total_tokens: &["braintrust.metrics#tokens", "braintrust.metrics.tokens"],
        input_tokens: &["braintrust.metrics#prompt_tokens", "braintrust.metrics.prompt_tokens"],
        output_tokens: &["braintrust.metrics#completion_tokens", "braintrust.metrics.completion_tokens"],
        model: &["braintrust.metadata#model", "braintrust.metadata.model"],
        prompt: &["braintrust.input*"],
        answer: &["braintrust.output*"],
        ..NOTHING
    },
    // Its own exporter says all in span events, and nothing in attributes.
    Convention {
        name: "LlamaIndex",
        llm: &[
            "@LLMChatStartEvent",
            "@LLMChatEndEvent",
            "@LLMCompletionStartEvent",
            "@LLMCompletionEndEvent",
            "@EmbeddingStartEvent",
        ],
        generation: &["@LLMChatStartEvent", "@LLMCompletionStartEvent"],
        embedding: &["@EmbeddingStartEvent"],
        total_tokens: &["response.additional_kwargs.total_tokens"],
        input_tokens: &["response.additional_kwargs.prompt_tokens"],
        output_tokens: &["response.additional_kwargs.completion_tokens"],
        model: &["model_dict.model_name"],
        prompt: &["@LLMChatStartEvent#messages", "@LLMCompletionStartEvent#prompt"],
        answer: &["@LLMChatEndEvent#response.message.blocks", "@LLMCompletionEndEvent#response.text"],
        ..NOTHING
    },
    Convention { name: "Spring AI", conversation: &["spring.ai.chat.client.conversation.id"], ..NOTHING },
    // Names that belong to no one producer. Some coding agents write their usage with no prefix at all.
    Convention {
        name: "generic",
        llm: &["llm.*"],
        total_tokens: &["total_tokens"],
        input_tokens: &["input_tokens"],
        output_tokens: &["output_tokens"],
        version: &["service.version"],
        ..NOTHING
    },
];
