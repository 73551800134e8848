"""An OpenInference app, evalsieve with the shipped files, and a real Phoenix."""

import sys
from pathlib import Path

import pytest
from harness import Process, wait_for
from stack import (
    PHOENIX,
    RATE,
    STAMP,
    Fleet,
    ask_phoenix,
    chosen_among,
    documented_filter,
    filtered,
    ids_of,
    scores_of,
    shipped,
    spans_in,
    start_shipped,
    wait_for_decisions,
    wait_for_phoenix,
    weighted_mean,
)

pytestmark = pytest.mark.usefixtures("phoenix")


def roots_of(spans):
    return [span for span in spans if span["parent_id"] is None]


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
    assert filtered("all", documented_filter("phoenix")) == chosen_among(roots)


def annotate_trace(span, name, kind, score):
    note = {
        "trace_id": span["context"]["trace_id"],
        "name": name,
        "annotator_kind": kind,
        "result": {"score": score},
    }
    ask_phoenix("/v1/trace_annotations?sync=true", {"data": [note]})


@pytest.mark.parametrize("size", [1, 2])
def test_the_scores_of_phoenix_evals_come_back_weighted(size, model, run_app, tmp_path):
    project = f"scored-by-{size}"
    settings = shipped("phoenix-chosen.yaml")
    refunds = {"attributes": {"input.value": {"regex": "refund"}}}
    settings["sampling"]["rules"] = [
        {"name": "refunds", "match": refunds, "sample_rate": 0.5}
    ]
    with Fleet(tmp_path, settings, size) as fleet:
        for replica in fleet.replicas:
            run_app(replica.grpc, project=project)
            wait_for_decisions(replica)
        chosen = fleet.decided("evaluated")
        wait_for("every span", lambda: len(spans_in(project)) == 3 * chosen)
        roots = roots_of(spans_in(project))
        for root in roots:
            annotate_trace(root, "brief", "CODE", 0.75)
            annotate_trace(root, "thumb", "HUMAN", 0)
        wait_for("a first score", lambda: scores_of(fleet.replicas[0]))
        fleet.kill_and_restart_one()

        job = [sys.executable, Path(__file__).with_name("phoenix_judge.py"), project]
        env = {
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "mock",
            "PHOENIX_COLLECTOR_ENDPOINT": PHOENIX,
            "PHOENIX_TELEMETRY_ENABLED": "false",
        }
        with Process(tmp_path / "judge", job, env) as judge:
            judge.finish()

        rates = {
            root["context"]["trace_id"]: root["attributes"][STAMP + "sample_rate"]
            for root in roots
        }
        judged = []
        for span in spans_in(project):
            path = f"/v1/projects/{project}/span_annotations"
            notes = ask_phoenix(f"{path}?span_ids={span['context']['span_id']}")
            rate = rates[span["context"]["trace_id"]]
            judged += [(note["result"]["score"], rate) for note in notes["data"]]
        assert len(judged) == chosen
        assert set(judged) == {(0, 0.5), (1, RATE)}
        expected = {
            (project, "brief"): (chosen, pytest.approx(0.75)),
            (project, "helpful"): (chosen, pytest.approx(weighted_mean(judged))),
        }
        wait_for(
            f"{expected} at every replica",
            lambda: all(scores_of(each) == expected for each in fleet.replicas),
        )
