"""What the checks share: the shipped files, a fleet, and Phoenix's API."""

import hashlib
import re
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import urllib3
import yaml
from harness import (
    PATIENCE_SECONDS,
    REPO,
    Evalsieve,
    Process,
    free_port,
    is_listening,
    read_yaml,
    wait_for,
)
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

CONFIG = REPO / "config"
PLATFORMS_PAGE = REPO / "docs/platforms.md"
RECORDS = 150
# That of every shipped file.
RATE = 0.1
STAMP = "ai.observability.eval_decision."
PHOENIX_PORT = 6006
PHOENIX = f"http://127.0.0.1:{PHOENIX_PORT}"

SpanIds = list[tuple[str, str]]
"""Sorted pairs of trace id and span id."""


def shipped(name: str, **replaced: object) -> Any:
    """A file of config/, without pacing: its rate would depend on the hour."""
    settings = read_yaml(CONFIG / name) | replaced
    settings["sampling"]["pacing"] = False
    for source in settings.get("sources", {}).values():
        source["interval"] = "2s"
    return settings


def start_shipped(folder: Path, name: str, **replaced: object) -> Evalsieve:
    (folder / name).write_text(yaml.safe_dump(shipped(name, **replaced)))
    return Evalsieve(folder / "evalsieve", folder / name)


def documented_filter(platform: str) -> str:
    """The filter in the shipped file's comment, which the docs must give too."""
    comments = (CONFIG / f"{platform}-all.yaml").read_text()
    [condition] = re.findall(r"^# +(.*eval_decision_reason.*)$", comments, re.MULTILINE)
    assert f"`{condition}`" in PLATFORMS_PAGE.read_text()
    return str(condition)


def send_calls(service: Evalsieve, count: int, name: str = "chat") -> None:
    """Traces of one model call each. Every fifth is about a refund."""
    provider = TracerProvider(resource=Resource({"service.name": "helpdesk"}))
    exporter = OTLPSpanExporter(f"{service.http}/v1/traces")
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for number in range(count):
        attributes = {
            "openinference.span.kind": "LLM",
            "input.value": f"Where is my {'parcel' if number % 5 else 'refund'}?",
            # The filters must not be misled by the word that the stamp uses.
            "output.value": "Your request is being evaluated.",
        }
        provider.get_tracer("checks").start_span(name, attributes=attributes).end()


def scores_of(service: Evalsieve) -> dict[tuple[str, str], tuple[int, float]]:
    """The count and mean of each app and metric."""
    rows = service.status()["scores"]
    return {(row["app"], row["metric"]): (row["count"], row["mean"]) for row in rows}


def weighted_mean(scores_and_rates: list[tuple[float, float]]) -> float:
    total = sum(score / rate for score, rate in scores_and_rates)
    return total / sum(1 / rate for _, rate in scores_and_rates)


class Fleet(ExitStack):
    """Replicas that each have storage. More than one share a real Valkey."""

    def __init__(self, folder: Path, settings: Any, size: int) -> None:
        super().__init__()
        self._folder, self._settings = folder, settings
        if size > 1:
            port = free_port()
            command = ["valkey-server", "--bind", "127.0.0.1", "--port", str(port)]
            valkey = self.enter_context(Process(folder / "valkey", command))
            valkey.wait_until("it listened", lambda: is_listening(port))
            self._settings = settings | {"ledger": {"url": f"redis://127.0.0.1:{port}"}}
        self.replicas = [self._start(place) for place in range(size)]

    def decided(self, reason: str) -> int:
        """Since each replica last started."""
        return sum(each.status()["decisions"][reason] for each in self.replicas)

    def kill_and_restart_one(self) -> None:
        self.replicas[0].__exit__()
        self.replicas[0] = self._start(0)

    def _start(self, place: int) -> Evalsieve:
        folder = self._folder / f"replica-{place}"
        return self.enter_context(Evalsieve.on_free_ports(folder, self._settings))


def wait_for_decisions(service: Evalsieve) -> None:
    wait_for("every decision", lambda: service.decided() >= RECORDS)


def chosen_among(sent: SpanIds) -> SpanIds:
    """What the hash dictates, worked out without evalsieve."""

    def draw(trace_id: str) -> float:
        digest = hashlib.sha256(f":{trace_id}".encode()).digest()
        return int.from_bytes(digest[:8], "big") / 2**64

    chosen = [ids for ids in sent if draw(ids[0]) < RATE]
    assert 0 < len(chosen) < len(sent)
    return chosen


def ask_phoenix(path: str, body: object = None) -> Any:
    method = "GET" if body is None else "POST"
    response = urllib3.request(
        method, PHOENIX + path, json=body, timeout=PATIENCE_SECONDS
    )
    assert response.status == 200, response.data
    return response.json()


def project_ids() -> dict[str, str]:
    return {each["name"]: each["id"] for each in ask_phoenix("/v1/projects")["data"]}


def spans_in(project: str) -> list[Any]:
    if project not in project_ids():
        return []
    page = ask_phoenix(f"/v1/projects/{project}/spans?limit=1000")
    assert page["next_cursor"] is None
    return list(page["data"])


def wait_for_phoenix() -> None:
    """Phoenix stores spans in order of arrival: sends one more, and waits to see it."""
    marker = f"marker-{uuid.uuid4().hex}"
    provider = TracerProvider(resource=Resource({"openinference.project.name": marker}))
    exporter = OTLPSpanExporter(f"{PHOENIX}/v1/traces")
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.get_tracer("checks").start_span("marker").end()
    wait_for("Phoenix to store what it was sent", lambda: spans_in(marker))


def ids_of(spans: list[Any]) -> SpanIds:
    return sorted((s["context"]["trace_id"], s["context"]["span_id"]) for s in spans)


def filtered(project: str, condition: str) -> SpanIds:
    """The spans that Phoenix's page lists when `condition` is typed into its filter."""
    query = """query ($id: ID!, $condition: String) {
      node(id: $id) { ... on Project {
        spans(first: 1000, filterCondition: $condition) {
          edges { node { context { traceId spanId } } }
        }
      } }
    }"""
    variables = {"id": project_ids()[project], "condition": condition}
    answer = ask_phoenix("/graphql", {"query": query, "variables": variables})
    assert "errors" not in answer, answer["errors"]
    found = [e["node"]["context"] for e in answer["data"]["node"]["spans"]["edges"]]
    return sorted((ids["traceId"], ids["spanId"]) for ids in found)
