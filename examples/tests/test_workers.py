"""In-process TruLens workers share the real binary's limits through the stand-in."""

import json
import sqlite3
from contextlib import ExitStack, closing

import pytest
import urllib3
from harness import Evalsieve, free_port, read_yaml
from mock_model import REPLY
from scenario import AFFORDABLE, CALLS_A_RECORD, EXAMPLE, USD_A_CALL, ask, start, usd
from shared_controller import EvalsieveError, SharedController
from trulens.core.sampling import SamplingConfig, SamplingController

AO = "ai.observability."


def judge_costs(worker):
    """The cost of each of the judge's model calls, from TruLens's own database."""
    with closing(sqlite3.connect(worker.folder / "default.sqlite")) as database:
        rows = database.execute("SELECT record_attributes FROM trulens_events")
        spans = [json.loads(attributes) for (attributes,) in rows]
    return [
        span[AO + "cost.cost"]
        for span in spans
        if AO + "eval.eval_root_id" in span
        and AO + "cost.cost" in span
        and span[AO + "span_type"] != "eval_root"
    ]


def test_three_workers_stop_at_one_budget(tmp_path, model):
    questions_each = 20
    settings = read_yaml(EXAMPLE / "workers.yaml")
    with ExitStack() as running:
        service = running.enter_context(
            Evalsieve.on_free_ports(tmp_path / "evalsieve", settings)
        )
        url = f"--evalsieve={service.http}"
        workers = [
            running.enter_context(start(tmp_path / name, "worker.py", model, url))
            for name in ("worker-a", "worker-b", "worker-c")
        ]
        for worker in workers:
            ask(worker, questions_each)
        # A worker starts to judge when its input ends, so all three compete.
        for worker in workers:
            worker.wait_until(
                "it had answered",
                lambda w=worker: w.stdout.count(REPLY) == questions_each,
            )
        for worker in workers:
            worker.close_input()
        for worker in workers:
            worker.finish()
        status = service.status()

    questions = len(workers) * questions_each
    assert sum(status["decisions"].values()) == questions
    assert status["decisions"]["evaluated"] == AFFORDABLE
    assert status["decisions"]["over_budget"] > 0
    judge_calls = model.calls - questions
    assert judge_calls == AFFORDABLE * CALLS_A_RECORD

    budget = status["budget"]
    assert budget["spent_usd"] == usd(sum(sum(judge_costs(w)) for w in workers))
    assert budget["spent_usd"] == usd(judge_calls * USD_A_CALL)
    assert budget["spent_usd"] <= budget["limit_usd"]
    # A cost reported without its record id would leave the reservation standing.
    assert budget["reserved_usd"] == budget["unbudgeted_usd"] == 0


def test_answers_are_those_of_trulens_own_controller(tmp_path):
    sampling = {"sample_rate": {"shop": 0.4, "café": 0.9}, "throttle": 1000}
    theirs = SamplingController(SamplingConfig(**sampling))
    with Evalsieve.on_free_ports(tmp_path, {"sampling": sampling}) as service:
        ours = SharedController(service.http)
        for number in range(200):
            question = f"record-{number}", ["shop", "café", "other", None][number % 4]
            assert ours.should_evaluate(*question) == theirs.should_evaluate(*question)
    assert ours.counters == theirs.counters


def test_a_record_asked_about_again_is_not_reserved_again(tmp_path):
    sampling = {"cost_budget": 1, "cost_estimate": 1}
    with Evalsieve.on_free_ports(tmp_path, {"sampling": sampling}) as service:
        one, other = SharedController(service.http), SharedController(service.http)
        assert one.should_evaluate("first")[0]
        assert other.should_evaluate("first")[0]
        assert not other.should_evaluate("second")[0]
        assert service.status()["budget"]["reserved_usd"] == 1


def test_a_refused_cost_names_the_cause(tmp_path):
    with (
        Evalsieve.on_free_ports(tmp_path, {}) as service,
        pytest.raises(EvalsieveError, match="/v1/costs answered 4"),
    ):
        SharedController(service.http).record_cost(-1.0)


def test_nothing_is_chosen_while_evalsieve_is_away():
    away = SharedController(f"http://127.0.0.1:{free_port()}", retry=urllib3.Retry(0))
    with pytest.raises(EvalsieveError, match="could not reach"):
        away.should_evaluate("record")
