"""An app instrumented with OpenInference, that answers RECORDS questions.

The standard OTEL_* and OPENAI_* variables configure it. It prints each span's ids.
"""

import os
from importlib import import_module

from openai import OpenAI
from openinference.instrumentation import TracerProvider
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor


class PrintIds(SpanProcessor):
    def on_end(self, span: ReadableSpan) -> None:
        print(f"{span.context.trace_id:032x} {span.context.span_id:016x}")


def main() -> None:
    transport = os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"].removesuffix("/protobuf")
    otlp = import_module(
        f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter"
    )
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(otlp.OTLPSpanExporter()))
    provider.add_span_processor(PrintIds())
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    tracer = provider.get_tracer("helpdesk")
    model = OpenAI()

    @tracer.tool
    def opening_hours(question: str) -> str:
        return "The café opens at nine."

    @tracer.chain
    def answer(question: str) -> str | None:
        completion = model.chat.completions.create(
            model="gpt-4o-mini",
            messages=[
                {"role": "system", "content": opening_hours(question)},
                {"role": "user", "content": question},
            ],
        )
        return completion.choices[0].message.content

    for number in range(int(os.environ["RECORDS"])):
        # The filters must not be misled by the word that the stamp uses.
        topic = "refund" if number % 5 == 0 else "order"
        answer(f"Has the café evaluated {topic} {number}?")
    provider.shutdown()


if __name__ == "__main__":
    main()
