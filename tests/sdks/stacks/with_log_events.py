"""OpenTelemetry's own OpenAI instrumentation, which puts prompts and answers in log records."""

from openai import OpenAI
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from questions import ask, ask_all

traces, logs = TracerProvider(), LoggerProvider()
traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
OpenAIInstrumentor().instrument(tracer_provider=traces, logger_provider=logs)
client = OpenAI()


def answer(number: int) -> str | None:
    with traces.get_tracer("app").start_as_current_span("answer") as span:
        span.set_attribute("session.id", f"chat-{number}")
        print(f"{span.get_span_context().trace_id:032x}")
        return ask(client, number)


ask_all(answer)
logs.shutdown()
traces.shutdown()
