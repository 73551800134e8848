"""An OpenInference app, evalsieve with the shipped files, and a real Phoenix."""

import re
import sys
from statistics import fmean

import pytest
from harness import REPO, Process, wait_for
from stack import (
    CONFIG,
    PHOENIX,
    PLATFORMS_PAGE,
    RATE,
    STAMP,
    ask_phoenix,
    chosen_among,
    filtered,
    ids_of,
    spans_in,
    start_shipped,
    wait_for_decisions,
    wait_for_phoenix,
)

pytestmark = pytest.mark.usefixtures("phoenix")


def roots_of(spans):
    return [span for span in spans if span["parent_id"] is None]


def documented_filter():
    """The filter in the shipped file's comment, which the docs must give too."""
    comments = (CONFIG / "phoenix-all.yaml").read_text()
    [condition] = re.findall(r"^# +(.*eval_decision_reason.*)$", comments, re.MULTILINE)
    assert f"`{condition}`" in PLATFORMS_PAGE.read_text()
    return condition


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_phoenix_shows_exactly_the_chosen_records(protocol, run_app, tmp_path):
    project = f"chosen-{protocol[:4]}"
    with start_shipped(tmp_path, "phoenix-chosen.yaml") as service:
        endpoint = service.grpc if protocol == "grpc" else service.http
        sent = run_app(endpoint, protocol, project)
        wait_for_decisions(service)
        service.stop()
    wait_for_phoenix()

    spans = spans_in(project)
    assert ids_of(spans) == chosen_among(sent)
    assert spans_in("default") == []
    assert len(roots_of(spans)) * 3 == len(spans)
    for root in roots_of(spans):
        attributes = root["attributes"]
        assert attributes[STAMP + "eval_decision_reason"] == "evaluated"
        assert attributes[STAMP + "sampled"] is True
        assert attributes[STAMP + "sample_rate"] == RATE
        assert attributes["evalsieve.closed_by"] == "root"
        root_id = root["context"]["span_id"]
        children = {s["span_kind"]: s for s in spans if s["parent_id"] == root_id}
        assert children.keys() == {"LLM", "TOOL"}
        llm = children["LLM"]["attributes"]
        assert llm["llm.input_messages.1.message.content"] == attributes["input.value"]
        assert llm["llm.token_count.total"] == 1100


def test_the_documented_filter_finds_exactly_the_chosen(run_app, tmp_path):
    with start_shipped(tmp_path, "phoenix-all.yaml") as service:
        sent = run_app(service.grpc, project="all")
        wait_for_decisions(service)
        service.stop()
    wait_for_phoenix()

    spans = spans_in("all")
    assert ids_of(spans) == sent
    roots = ids_of(roots_of(spans))
    assert filtered("all", documented_filter()) == chosen_among(roots)


def annotate(level, target, name, **result):
    note = {
        f"{level}_id": target["context"][f"{level}_id"],
        "name": name,
        "annotator_kind": "LLM",
        "result": result,
    }
    ask_phoenix(f"/v1/{level}_annotations?sync=true", {"data": [note]})


def poll(tmp_path, service, project):
    command = [
        sys.executable,
        REPO / "examples/with_phoenix/poll_scores.py",
        f"--phoenix={PHOENIX}",
        f"--project={project}",
        f"--evalsieve={service.http}",
        "--once",
    ]
    with Process(tmp_path / "poller", command) as poller:
        poller.finish()
    scores = service.status()["scores"]
    return {(s["app"], s["metric"]): (s["count"], s["mean"]) for s in scores}


def test_the_pollers_scores_appear_in_the_status_once(run_app, tmp_path):
    with start_shipped(tmp_path, "phoenix-all.yaml") as service:
        sent = run_app(service.grpc, project="scored")
        wait_for("every span", lambda: len(spans_in("scored")) == len(sent))
        spans = spans_in("scored")
        chosen = [span for span in spans if ids_of([span])[0] in chosen_among(sent)]
        roots = roots_of(chosen)
        assert poll(tmp_path, service, "scored") == {}

        helpfulness = [number % 4 / 4 for number in range(len(roots))]
        for root, score in zip(roots, helpfulness, strict=True):
            annotate("trace", root, "helpfulness", score=score)
            annotate("span", root, "tone", label="polite")
        for span in chosen:
            if span["span_kind"] == "LLM":
                annotate("span", span, "faithfulness", score=0.75)
        skipped = next(root for root in roots_of(spans) if root not in roots)
        annotate("trace", skipped, "helpfulness", score=100)

        expected = {
            ("helpdesk", "helpfulness"): (
                len(roots),
                pytest.approx(fmean(helpfulness)),
            ),
            ("helpdesk", "faithfulness"): (len(roots), pytest.approx(0.75)),
        }
        assert poll(tmp_path, service, "scored") == expected
        # A new process, which posts every score again.
        assert poll(tmp_path, service, "scored") == expected
