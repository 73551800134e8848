"""Stock SDKs export to the real binary without a warning, and their spans come out."""

import hashlib

import pytest
from backend import Backend
from harness import Evalsieve, spans_in_file

RECORDS = 60
RATE = 0.5
REASON = "ai.observability.eval_decision.eval_decision_reason"


def is_chosen(trace_id):
    digest = hashlib.sha256(f":{trace_id}".encode()).digest()
    return int.from_bytes(digest[:8], "big") / 2**64 < RATE


def ids_of(spans):
    return sorted((span["traceId"], span["spanId"]) for span in spans)


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize(
    ("sdk", "protocol"),
    [
        ("python", "grpc"),
        ("python", "http/protobuf"),
        ("node", "grpc"),
        ("node", "http/protobuf"),
        ("node", "http/json"),
        ("go", "grpc"),
        ("go", "http/protobuf"),
    ],
)
def test_spans_come_out(sdk, protocol, compression, start_app, tmp_path):
    chosen_file, all_file = tmp_path / "chosen.jsonl", tmp_path / "all.jsonl"
    settings = {
        "sampling": {"sample_rate": RATE},
        "exporters": {
            "file/chosen": {"path": str(chosen_file)},
            "file/all": {"path": str(all_file), "records": "all"},
        },
    }
    env = {
        "RECORDS": str(RECORDS),
        # Not a multiple of three, so that records straddle requests.
        "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "50",
    }
    # No compression is every SDK's default, and Python's gRPC exporter refuses the word "none".
    if compression != "none":
        env["OTEL_EXPORTER_OTLP_COMPRESSION"] = compression
    with (
        Evalsieve.on_free_ports(tmp_path / "evalsieve", settings) as service,
        start_app(sdk, protocol, service, **env) as app,
    ):
        app.finish()
        assert app.stderr == ""
        counts = service.status()["spans"]
        service.stop()

    sent = sorted(tuple(line.split()) for line in app.stdout.splitlines())
    assert len(sent) == counts["accepted"] == 3 * RECORDS
    assert counts["refused"] == counts["lost"] == 0
    assert ids_of(spans_in_file(all_file)) == sent

    chosen = spans_in_file(chosen_file)
    assert ids_of(chosen) == [ids for ids in sent if is_chosen(ids[0])] != []
    attributes = {"answer": [], "retrieve": [], "chat": []}
    for span in chosen:
        attributes[span["name"]].append(span["attributes"])
    assert {root[REASON] for root in attributes["answer"]} == {"evaluated"}
    for chat in attributes["chat"]:
        assert chat == {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": "Is the café open? ☕",
            "gen_ai.usage.input_tokens": 12,
            "gen_ai.request.temperature": 0.2,
        }


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_metrics_and_logs_are_acknowledged(protocol, start_app, tmp_path):
    with (
        Evalsieve.on_free_ports(tmp_path / "evalsieve", {}) as service,
        start_app("python", protocol, service, RECORDS="1", OTHER_SIGNALS="1") as app,
    ):
        app.finish()
        assert app.stderr == ""
        assert service.status()["spans"]["accepted"] == 3


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_metrics_and_logs_reach_an_exporter_that_asks(protocol, start_app, tmp_path):
    with Backend() as backend:
        exporter = {"endpoint": backend.url, "signals": ["metrics", "logs"]}
        settings = {"exporters": {"otlp_http": exporter}}
        env = {"RECORDS": "1", "OTHER_SIGNALS": "1"}
        with (
            Evalsieve.on_free_ports(tmp_path / "evalsieve", settings) as service,
            start_app("python", protocol, service, **env) as app,
        ):
            app.finish()
            assert app.stderr == ""
            service.stop()

    assert sorted(backend.bodies) == ["/v1/logs", "/v1/metrics"]
    assert b"questions.asked" in b"".join(backend.bodies["/v1/metrics"])
    assert b"a question was asked" in b"".join(backend.bodies["/v1/logs"])
