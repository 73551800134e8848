"""Sends RECORDS traces of three spans through the stock Python SDK.

The standard OTEL_* variables configure it. It prints each span's id; warnings go to
stderr. PROMPT_REPEATS makes the prompt longer, and OTHER_SIGNALS adds a metric and a log.
"""

import logging
import os
from importlib import import_module
from types import ModuleType

from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def exporters(module: str) -> ModuleType:
    transport = os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"].removesuffix("/protobuf")
    return import_module(f"opentelemetry.exporter.otlp.proto.{transport}.{module}")


def send_traces() -> None:
    provider = TracerProvider()
    exporter = exporters("trace_exporter").OTLPSpanExporter()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("sdk-test")
    prompt = "Is the café open? ☕" * int(os.environ.get("PROMPT_REPEATS", "1"))
    for _ in range(int(os.environ["RECORDS"])):
        with tracer.start_as_current_span("answer") as root:
            with tracer.start_as_current_span("retrieve") as retrieve:
                pass
            with tracer.start_as_current_span("chat") as chat:
                chat.set_attribute("gen_ai.operation.name", "chat")
                chat.set_attribute("gen_ai.input.messages", prompt)
                chat.set_attribute("gen_ai.usage.input_tokens", 12)
                chat.set_attribute("gen_ai.request.temperature", 0.2)
        for span in (retrieve, chat, root):
            ids = span.get_span_context()
            print(f"{ids.trace_id:032x} {ids.span_id:016x}")
    # Shutting down would cut a retry short.
    provider.force_flush()
    provider.shutdown()


def send_metric_and_log() -> None:
    metric_exporter = exporters("metric_exporter").OTLPMetricExporter()
    meters = MeterProvider([PeriodicExportingMetricReader(metric_exporter)])
    meters.get_meter("sdk-test").create_counter("questions.asked").add(3)
    meters.shutdown()

    loggers = LoggerProvider()
    log_exporter = exporters("log_exporter").OTLPLogExporter()
    loggers.add_log_record_processor(BatchLogRecordProcessor(log_exporter))
    loggers.get_logger("sdk-test").emit(body="a question was asked")
    loggers.shutdown()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    send_traces()
    if "OTHER_SIGNALS" in os.environ:
        send_metric_and_log()
