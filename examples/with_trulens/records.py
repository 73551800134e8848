"""Turns the spans that evalsieve sends into whole records that TruLens can judge."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from cachetools import FIFOCache
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

AO = "ai.observability."
RECORD_ID = AO + "record_id"
SPAN_TYPE = AO + "span_type"
# evalsieve stamps a record's root, and sends the root last.
STAMP = AO + "eval_decision.sampled"

# Where each convention keeps the question and the answer.
TRULENS_TEXT = (AO + "record_root.input", AO + "record_root.output")
OPENINFERENCE_TEXT = ("input.value", "output.value")
OPENLLMETRY_TEXT = ("traceloop.entity.input", "traceloop.entity.output")
GEN_AI_TEXT = ("gen_ai.input.messages", "gen_ai.output.messages")
VERCEL_TEXT = ("ai.prompt.messages", "ai.response.text")

MAX_WAITING_BYTES = 128 << 20
REMEMBERED_RECORDS = 200_000


@dataclass
class Span:
    proto: trace_pb2.Span
    attributes: dict[str, Any]
    resource: dict[str, Any]

    @property
    def record_id(self) -> str:
        return str(self.attributes.get(RECORD_ID) or self.proto.trace_id.hex())


@dataclass
class Record:
    root: Span
    children: list[Span]

    def question_and_answer(self) -> tuple[Any, Any] | None:
        """The root's own, or else those of the last call to a model."""
        anywhere = [GEN_AI_TEXT, VERCEL_TEXT]
        on_root = [TRULENS_TEXT, OPENINFERENCE_TEXT, OPENLLMETRY_TEXT, *anywhere]
        places = [(self.root, keys) for keys in on_root]
        for span in sorted(self.children, key=lambda s: -s.proto.end_time_unix_nano):
            places += [(span, keys) for keys in anywhere]
            if span.attributes.get("openinference.span.kind") == "LLM":
                places.append((span, OPENINFERENCE_TEXT))
        for span, (question, answer) in places:
            if question in span.attributes and answer in span.attributes:
                return span.attributes[question], span.attributes[answer]
        return None

    def to_events(self) -> pd.DataFrame | None:
        """TruLens's table of events, or None if there is no answer to judge."""
        text = self.question_and_answer()
        if text is None:
            return None
        record_id = self.root.record_id
        # TruLens needs these on a root, and other producers don't write them.
        root = {
            AO + "input_id": record_id,
            AO + "app_name": self.root.resource.get("service.name", "unknown"),
            **self.root.attributes,
            **dict(zip(TRULENS_TEXT, text, strict=True)),
            SPAN_TYPE: "record_root",
        }
        rows = [(self.root, root), *((s, s.attributes) for s in self.children)]
        return pd.DataFrame(
            _event(span, {**attributes, RECORD_ID: record_id})
            for span, attributes in rows
        )


class Assembler:
    """Gives each chosen record once, though evalsieve may deliver it twice."""

    def __init__(self) -> None:
        # Context spans never get a root, so the oldest have to give way.
        self._waiting: FIFOCache[str, dict[bytes, Span]] = FIFOCache(
            MAX_WAITING_BYTES,
            getsizeof=lambda spans: sum(s.proto.ByteSize() for s in spans.values()),
        )
        self._given: FIFOCache[str, bool] = FIFOCache(REMEMBERED_RECORDS)

    def take(self, request: ExportTraceServiceRequest) -> list[Record]:
        """The records that this request completes."""
        arrived: dict[str, dict[bytes, Span]] = {}
        for span in _spans(request):
            is_decision = span.attributes.get(SPAN_TYPE) == "eval_decision"
            if not is_decision and span.record_id not in self._given:
                arrived.setdefault(span.record_id, {})[span.proto.span_id] = span

        complete = []
        for record_id, new in arrived.items():
            spans = self._waiting.pop(record_id, {}) | new
            root = next((s for s in new.values() if STAMP in s.attributes), None)
            if root is None:
                self._waiting[record_id] = spans
            elif root.attributes[STAMP]:
                self._given[record_id] = True
                children = [span for span in spans.values() if span is not root]
                complete.append(Record(root, children))
        return complete


def _spans(request: ExportTraceServiceRequest) -> Iterator[Span]:
    for group in request.resource_spans:
        resource = _to_dict(group.resource.attributes)
        for scope in group.scope_spans:
            for span in scope.spans:
                # A copy, since a part of the request would keep all of it in memory.
                own = trace_pb2.Span()
                own.CopyFrom(span)
                yield Span(own, _to_dict(own.attributes), resource)


def _to_dict(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _to_value(pair.value) for pair in pairs}


def _to_value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_to_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _to_dict(value.kvlist_value.values)
        case scalar:
            return getattr(value, scalar)


def _event(span: Span, attributes: dict[str, Any]) -> dict[str, Any]:
    proto = span.proto
    parent_id = _decimal(proto.parent_span_id)
    return {
        "record": {"name": proto.name, "parent_span_id": parent_id},
        "record_attributes": attributes,
        "resource_attributes": span.resource,
        "trace": {
            "trace_id": _decimal(proto.trace_id),
            "span_id": _decimal(proto.span_id),
            "parent_id": parent_id,
        },
        "start_timestamp": pd.Timestamp(proto.start_time_unix_nano),
        "timestamp": pd.Timestamp(proto.end_time_unix_nano),
    }


def _decimal(binary_id: bytes) -> str:
    return str(int.from_bytes(binary_id, "big")) if binary_id else ""
