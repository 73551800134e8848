"""A real MLflow server with its own online judge: first as the getting-started page
runs it, and then that same server with the shipped files."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import urllib3
from harness import BINARY, PATIENCE_SECONDS, REPO, Evalsieve, Process, wait_for
from stack import (
    STAMP,
    Fleet,
    documented_filter,
    scores_of,
    send_calls,
    shipped,
    weighted_mean,
)

PAGE = (REPO / "docs/getting-started.md").read_text()
MLFLOW = "http://127.0.0.1:5000"
# The mock's 1,000 and 100 tokens, at the example's prices.
JUDGE_USD = 0.00021
ENDED = "the page has been followed"


@pytest.fixture(scope="module")
def tour(own_network, tmp_path_factory):
    """The page's commands in one shell, but for the install, which checks/run does."""
    install, *steps, stop = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    assert "examples/with_mlflow/requirements.txt" in install
    folder = tmp_path_factory.mktemp("tour")
    (folder / "evalsieve").symlink_to(BINARY)
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent)])
    env = {"PATH": f"{path}:{os.environ['PATH']}", "TMPDIR": str(folder)}
    script = f"cd '{REPO}'\n{''.join(steps)}echo '{ENDED}'\nread || true\n{stop}"
    with Process(folder, ["bash", "-ec", script], env) as shell:
        for line in ["now judges every trace", ENDED]:
            shell.wait_until(line, lambda line=line: line in shell.stdout)
        yield shell
        shell.finish()


def ask(url, body=None):
    method = "GET" if body is None else "POST"
    response = urllib3.request(method, url, json=body, timeout=PATIENCE_SECONDS)
    assert response.status == 200, response.data
    return response.json()


def traces(condition, experiment="0"):
    place = {"mlflow_experiment": {"experiment_id": experiment}}
    query = {
        "locations": [{"type": "MLFLOW_EXPERIMENT", **place}],
        "filter": condition,
        "max_results": 500,
    }
    return ask(f"{MLFLOW}/api/3.0/mlflow/traces/search", query).get("traces", [])


def judged(name, count):
    """MLflow's own account of the traces with such a root: (score, rate) and USD."""

    def assessed():
        found = traces(f"span.name = '{name}'")
        return found if sum("assessments" in each for each in found) == count else None

    scores, usd = [], 0
    for trace in wait_for("MLflow's judge", assessed):
        [assessment] = trace["assessments"]
        usd += float(assessment["metadata"]["mlflow.assessment.judgeCost"])
        whole = ask(f"{MLFLOW}/api/3.0/mlflow/traces/get?trace_id={trace['trace_id']}")
        attributes = [a for span in whole["trace"]["spans"] for a in span["attributes"]]
        [rate] = [a["value"] for a in attributes if a["key"] == STAMP + "sample_rate"]
        is_good = assessment["feedback"]["value"] == "yes"
        scores.append((float(is_good), float(*rate.values())))
        assert "@example.com" not in json.dumps(whole) or name != "answer"
    return scores, usd


def test_the_page_ends_in_mlflows_scores_and_costs(tour):
    example = (REPO / "examples/with_mlflow/evalsieve.yaml").read_text()
    assert example.split("\n", 1)[1] in PAGE
    assert re.search(r"helpdesk +helpful", tour.stdout)

    def status():
        return ask("http://127.0.0.1:8888/v1/status")

    assert sum(status()["decisions"].values()) == 300
    chosen = status()["decisions"]["evaluated"]
    scores, usd = judged("answer", chosen)
    assert set(scores) == {(0, 0.5), (1, 0.1)}
    wait_for("every score", lambda: status()["scores"][0]["count"] == chosen)
    assert status()["scores"][0]["mean"] == pytest.approx(weighted_mean(scores))
    assert status()["budget"]["spent_usd"] == pytest.approx(usd)
    assert usd == pytest.approx(chosen * JUDGE_USD)
    print(tour.stdout, chosen, weighted_mean(scores), usd)


@pytest.mark.parametrize("size", [1, 2])
def test_the_budget_is_mlflows_own_costs_through_a_kill(size, tour, tmp_path):
    settings = shipped("mlflow-chosen.yaml")
    refunds = {"attributes": {"input.value": {"regex": "refund"}}}
    # By the estimate, which is a tenth of the truth, every record here would fit.
    settings["sampling"] |= {
        "sample_rate": 0.5,
        "rules": [{"name": "refunds", "match": refunds, "sample_rate": 1}],
        "cost_budget": 4 * size * JUDGE_USD,
        "cost_estimate": JUDGE_USD / 10,
    }
    name = f"fleet of {size}"
    with Fleet(tmp_path, settings, size) as fleet:
        for replica in fleet.replicas:
            send_calls(replica, 20, name)
            wait_for("the decisions", lambda replica=replica: replica.decided() == 20)
        chosen = fleet.decided("evaluated")
        wait_for("delivery", lambda: len(traces(f"span.name = '{name}'")) == chosen)
        fleet.kill_and_restart_one()
        scores, usd = judged(name, chosen)
        assert set(scores) == {(0, 1), (1, 0.5)}

        mean = pytest.approx(weighted_mean(scores))

        def agrees(replica):
            spent = replica.status()["budget"]["spent_usd"]
            is_scored = scores_of(replica) == {("helpdesk", "helpful"): (chosen, mean)}
            return is_scored and spent == pytest.approx(usd)

        wait_for("the scores and costs", lambda: all(map(agrees, fleet.replicas)))
        fleet.kill_and_restart_one()
        replica = fleet.replicas[0]
        wait_for(
            "a new reading", lambda: replica.status()["sources"][0]["requests"] > 2
        )
        send_calls(replica, 5, name)
        wait_for("the decisions", lambda: replica.decided() == 5)
        assert replica.status()["decisions"]["evaluated"] == 0
        assert replica.status()["decisions"]["over_budget"] > 0
        assert all(map(agrees, fleet.replicas))


def test_the_documented_filter_finds_exactly_the_chosen(tour, tmp_path):
    made = ask(f"{MLFLOW}/api/2.0/mlflow/experiments/create", {"name": "everything"})
    experiment = made["experiment_id"]
    settings = shipped("mlflow-all.yaml")
    settings["sampling"]["sample_rate"] = 0.5
    env = {"MLFLOW_EXPERIMENT_ID": experiment}
    with Evalsieve.on_free_ports(tmp_path / "evalsieve", settings, env) as service:
        # The status lists no more than 25.
        send_calls(service, 24)
        wait_for("every trace", lambda: len(traces("", experiment)) == 24)
        decided = service.status()["recent"]
    chosen = {f"tr-{each['record_id']}" for each in decided if each["sampled"]}
    found = traces(documented_filter("mlflow"), experiment)
    assert {trace["trace_id"] for trace in found} == chosen
    assert 0 < len(chosen) < len(decided) == 24
