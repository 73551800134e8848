"""What the checks share: the shipped files, and Phoenix's API."""

import hashlib
import uuid
from pathlib import Path
from typing import Any

import urllib3
import yaml
from harness import PATIENCE_SECONDS, REPO, Evalsieve, read_yaml, wait_for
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


def start_shipped(folder: Path, name: str, **replaced: object) -> Evalsieve:
    """Runs a file of config/, without pacing: its rate would depend on the hour."""
    settings = read_yaml(CONFIG / name) | replaced
    settings["sampling"]["pacing"] = False
    (folder / name).write_text(yaml.safe_dump(settings))
    return Evalsieve(folder / "evalsieve", folder / name)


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
