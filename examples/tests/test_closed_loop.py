"""A TruLens app, the real binary and the evaluator, with only the model's API mocked."""

import json
import re
from contextlib import contextmanager

import pytest
import urllib3
from harness import Evalsieve, free_port, read_yaml, wait_for
from scenario import (
    AFFORDABLE,
    CALLS_A_RECORD,
    CAPTURES,
    EXAMPLE,
    USD_A_CALL,
    ask,
    start,
    usd,
)


@contextmanager
def closed_loop(tmp_path, model, sampling=None):
    port = free_port()
    settings = read_yaml(EXAMPLE / "closed-loop.yaml")
    settings["sampling"] = sampling or settings["sampling"]
    settings["records"]["remote_settle"] = "2s"
    settings["exporters"]["otlp_http/evaluator"]["endpoint"] = (
        f"http://127.0.0.1:{port}"
    )
    with (
        Evalsieve.on_free_ports(tmp_path / "evalsieve", settings) as service,
        start(
            tmp_path / "evaluator",
            "evaluator.py",
            model,
            f"--port={port}",
            OTEL_EXPORTER_OTLP_ENDPOINT=service.grpc,
        ) as evaluator,
    ):
        evaluator.wait_until("it listened", lambda: "listening" in evaluator.stderr)
        yield service, evaluator


def start_app(tmp_path, model, service):
    return start(
        tmp_path / "app",
        "app.py",
        model,
        OTEL_EXPORTER_OTLP_ENDPOINT=service.grpc,
        OTEL_BSP_SCHEDULE_DELAY="50",
    )


def judged(evaluator):
    """Each record that was judged, with what TruLens says it cost."""
    lines = re.findall(r"judged '(.+)' for \$([\d.]+)\n", evaluator.stderr)
    return [(record_id, float(cost)) for record_id, cost in lines]


def settle(service, evaluator, records):
    """Waits until that many records are decided, and the chosen judged and charged."""
    wait_for("the decisions", lambda: service.decided() >= records)
    chosen = service.status()["decisions"]["evaluated"]
    evaluator.wait_until(
        "it had judged",
        lambda: len(judged(evaluator)) + evaluator.stderr.count("no answer") >= chosen,
    )
    # Less a margin for rounding; the tests then compare the exact figures.
    cost = sum(cost for _, cost in judged(evaluator)) - USD_A_CALL / 2
    wait_for("the cost", lambda: service.status()["budget"]["spent_usd"] > cost)


def test_a_burst_stops_at_the_budget_and_spend_is_what_trulens_says(tmp_path, model):
    questions = 60
    with (
        closed_loop(tmp_path, model) as (service, evaluator),
        start_app(tmp_path, model, service) as app,
    ):
        ask(app, questions)
        app.finish()
        settle(service, evaluator, questions)
        evaluator.stop()
        status = service.status()

    costs = dict(judged(evaluator))
    assert len(costs) == status["decisions"]["evaluated"] == AFFORDABLE
    assert status["decisions"]["over_budget"] > 0
    assert sum(status["decisions"].values()) == questions
    judge_calls = model.calls - questions
    assert judge_calls == AFFORDABLE * CALLS_A_RECORD

    budget = status["budget"]
    assert budget["spent_usd"] == usd(sum(costs.values()))
    assert budget["spent_usd"] == usd(judge_calls * USD_A_CALL)
    assert budget["spent_usd"] <= budget["limit_usd"]
    assert budget["reserved_usd"] == budget["unbudgeted_usd"] == 0
    scores = {
        (s["app"], s["metric"]): (s["count"], s["mean"]) for s in status["scores"]
    }
    assert scores == {
        ("helpdesk", "answer_relevance"): (AFFORDABLE, pytest.approx(2 / 3)),
        ("helpdesk", "context_relevance"): (AFFORDABLE, pytest.approx(2 / 3)),
    }


def test_reported_cost_alone_stops_evaluation(tmp_path, model):
    """With no estimate, only the evaluation spans can tell evalsieve to stop."""
    sampling = {"cost_budget": 2 * CALLS_A_RECORD * USD_A_CALL}
    with (
        closed_loop(tmp_path, model, sampling) as (service, evaluator),
        start_app(tmp_path, model, service) as app,
    ):
        for asked in range(1, 5):
            ask(app, 1)
            settle(service, evaluator, asked)
        app.finish()
        evaluator.stop()
        status = service.status()

    assert status["decisions"]["evaluated"] == status["decisions"]["over_budget"] == 2
    assert model.calls == 4 + 2 * CALLS_A_RECORD
    assert status["budget"]["spent_usd"] == usd(sampling["cost_budget"])


def test_other_producers_records_are_judged_once_and_charged(tmp_path, model):
    folders = ["openinference", "openllmetry", "otel-genai", "node-json"]
    records = {
        record["record_id"]: record
        for folder in folders
        for record in json.loads((CAPTURES / folder / "expected.json").read_text())[
            "records"
        ]
        if record["llm"]
    }
    with closed_loop(tmp_path, model, {"sample_rate": 1.0}) as (service, evaluator):
        for folder in folders:
            for path in sorted((CAPTURES / folder).glob("[0-9]*")):
                kind = "json" if path.suffix == ".json" else "x-protobuf"
                response = urllib3.request(
                    "POST",
                    service.http + "/v1/traces",
                    body=path.read_bytes(),
                    headers={"Content-Type": f"application/{kind}"},
                )
                assert response.status == 200
        settle(service, evaluator, len(records))
        evaluator.stop()
        status = service.status()

    costs = dict(judged(evaluator))
    # A record that failed may have no answer to judge.
    answered = {id for id, record in records.items() if not record["error"]}
    assert answered <= costs.keys() <= records.keys()
    assert model.calls == len(costs)
    assert status["budget"]["spent_usd"] == usd(sum(costs.values()))
    assert status["budget"]["spent_usd"] == usd(model.calls * USD_A_CALL)
    assert sum(score["count"] for score in status["scores"]) == len(costs)
