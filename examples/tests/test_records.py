"""The evaluator's assembly of records, with deliveries that evalsieve may make."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)
from records import SPAN_TYPE, STAMP, Assembler


def request(*spans):
    """Spans of one trace, each given as its number and its attributes."""
    message = ExportTraceServiceRequest()
    scope = message.resource_spans.add().scope_spans.add()
    for number, attributes in spans:
        span = scope.spans.add(trace_id=b"t" * 16, span_id=bytes([number] * 8))
        for key, value in attributes.items():
            kind = "bool_value" if isinstance(value, bool) else "string_value"
            span.attributes.add(key=key, value={kind: value})
    return message


ROOT = (1, {STAMP: True})
CHAT = (2, {"gen_ai.input.messages": "Why?", "gen_ai.output.messages": "Because."})


def test_a_record_in_several_requests_is_given_whole():
    assembler = Assembler()
    assert assembler.take(request(CHAT)) == []
    assert assembler.take(request(CHAT, (3, {}))) == []
    [record] = assembler.take(request(ROOT))
    assert len(record.children) == 2
    assert record.question_and_answer() == ("Why?", "Because.")


def test_a_record_delivered_twice_is_given_once():
    assembler = Assembler()
    assert len(assembler.take(request(CHAT, ROOT))) == 1
    assert assembler.take(request(CHAT, ROOT)) == []


def test_a_skipped_record_is_not_given():
    assert Assembler().take(request(CHAT, (1, {STAMP: False}))) == []


def test_a_decision_span_is_not_a_root():
    decision = (4, {STAMP: True, SPAN_TYPE: "eval_decision"})
    assert Assembler().take(request(CHAT, decision)) == []


def test_a_record_with_no_answer_has_nothing_to_judge():
    [record] = Assembler().take(request((2, {"gen_ai.input.messages": "Why?"}), ROOT))
    assert record.to_events() is None
