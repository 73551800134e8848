"""Real LLM tracing SDKs, between the mock model and the real binary."""

import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from backend import Backend
from harness import BINARY, REPO, Evalsieve, Process, read_yaml
from mock_model import COMPLETION_TOKENS, PROMPT_TOKENS, serving

RECORDS = 12
RATE = 0.5
TOKENS = PROMPT_TOKENS + COMPLETION_TOKENS


@pytest.fixture(scope="module")
def model():
    with serving() as model:
        yield model


def environment(stack, url):
    """What docs/stacks.md says to set, and what keeps each SDK from calling its maker."""
    return {
        "langfuse": {
            "LANGFUSE_BASE_URL": url,
            "LANGFUSE_PUBLIC_KEY": "any",
            "LANGFUSE_SECRET_KEY": "any",
        },
        "mlflow": {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{url}/v1/traces",
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
            "MLFLOW_TRACKING_URI": url,
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_MODEL_CATALOG_URI": "",
        },
        "log_events": {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
        },
    }[stack]


def is_drawn(number):
    digest = hashlib.sha256(f"conversation:chat-{number}".encode()).digest()
    return int.from_bytes(digest[:8], "big") / 2**64 < RATE


def questions_at(backend):
    everything = b"".join(body for sent in backend.bodies.values() for body in sent)
    return {int(number) for number in re.findall(rb"question-(\d\d)", everything)}


def command(*arguments):
    return subprocess.run([BINARY, *arguments], check=True, capture_output=True).stdout


@pytest.mark.parametrize("stack", ["langfuse", "mlflow", "log_events"])
def test_the_judge_gets_the_prompts_of_the_chosen_and_no_others(stack, model, tmp_path):
    shipped, archive = read_yaml(REPO / "config/evalsieve.yaml"), tmp_path / "archive"
    # Only a record whose tokens were counted exactly can be drawn.
    counted = {"min_tokens": TOKENS, "not": {"min_tokens": TOKENS + 1}}
    rule = {"name": "counted", "match": {"generation": True, **counted}}
    with Backend() as judge, Backend() as judge_without_logs:
        settings = {
            "records": shipped["records"],
            "sampling": {
                "sample_rate": 0,
                "sample_by": "conversation",
                "rules": [*shipped["sampling"]["rules"], {**rule, "sample_rate": RATE}],
            },
            "exporters": {
                "otlp_http": {"endpoint": judge.url, "signals": ["traces", "logs"]},
                "otlp_http/spans": {
                    "endpoint": judge_without_logs.url,
                    "attach_logs": True,
                },
                "file": {
                    "path": str(archive),
                    "records": "all",
                    "signals": ["traces", "logs"],
                },
            },
        }
        with Evalsieve.on_free_ports(tmp_path / "evalsieve", settings) as service:
            env = environment(stack, service.http) | {
                "RECORDS": str(RECORDS),
                "OTEL_SERVICE_NAME": "shop",
                "OPENAI_BASE_URL": model.url,
                "OPENAI_API_KEY": "mock",
            }
            script = Path(__file__).parent / f"stacks/with_{stack}.py"
            with Process(tmp_path / "app", [sys.executable, script], env) as app:
                app.finish()
            service.stop()

        chosen = {0, *filter(is_drawn, range(RECORDS))}
        assert 1 < len(chosen) < RECORDS
        traces = app.stdout.split()
        for backend in (judge, judge_without_logs):
            assert questions_at(backend) == chosen
            assert {t for t, _ in backend.span_ids()} == {traces[n] for n in chosen}

        [seen] = json.loads(command("inspect", "--json", archive))["apps"]
        assert (seen["app"], seen["records"], seen["outside"]) == ("shop", RECORDS, 0)
        for fact in ("root", "prompt", "answer", "tokens", "model", "conversation"):
            assert seen[fact]["key"], fact

        config = service.folder / "evalsieve.yaml"
        judge.bodies.clear()
        command("backfill", "--config", config, "--skipped", archive)
        assert questions_at(judge) == set(range(RECORDS)) - chosen
