"""A full service refuses, the stock Python SDK retries, and nothing counts twice."""

import pytest
from backend import Backend
from harness import Evalsieve, wait_for

# With prompts of 66 kB, this is twice the memory limit.
RECORDS = 500


@pytest.mark.parametrize(
    ("protocol", "refusal"),
    [("grpc", "UNAVAILABLE"), ("http/protobuf", "Service Unavailable")],
)
def test_the_sdk_retries_until_the_backend_returns(
    protocol, refusal, start_app, tmp_path
):
    env = {
        "RECORDS": str(RECORDS),
        "PROMPT_REPEATS": "3000",
        "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "50",
        # The SDK retries only within this many seconds.
        "OTEL_EXPORTER_OTLP_TIMEOUT": "120",
    }
    with Backend() as backend:
        backend.answering.clear()
        settings = {
            "memory_limit_mib": 16,
            "records": {"settle": "100ms"},
            # After a timeout, delivery would rightly be repeated.
            "exporters": {"otlp_http": {"endpoint": backend.url, "timeout": "3m"}},
        }
        with (
            Evalsieve.on_free_ports(tmp_path / "evalsieve", settings) as service,
            start_app("python", protocol, service, **env) as app,
        ):
            app.wait_until("a refusal", lambda: refusal in app.stderr)
            while_stalled = service.status()["spans"]
            backend.answering.set()
            app.finish()
            wait_for("every decision", lambda: service.decided() >= RECORDS)
            status = service.status()
            service.stop()

    assert while_stalled["refused"] > 0
    assert while_stalled["accepted"] < 3 * RECORDS
    assert "ERROR" not in app.stderr
    assert status["spans"]["accepted"] == 3 * RECORDS
    assert status["spans"]["lost"] == 0
    assert sum(status["decisions"].values()) == RECORDS
    assert status["decisions"]["evaluated"] == RECORDS
    sent = sorted(tuple(line.split()) for line in app.stdout.splitlines())
    assert backend.span_ids() == sent
