"""Real Collectors in front of evalsieve and behind it, with the shipped files."""

import os
import re
from contextlib import contextmanager

import pytest
import yaml
from backend import Backend
from harness import Evalsieve, Process
from stack import PLATFORMS_PAGE, STAMP, chosen_among, start_shipped, wait_for_decisions

OTLP_GRPC = "http://localhost:4317"
STORE_GRPC_PORT = 24317
# The shipped files' defaults.
STORE_HTTP_PORT = 24318
EVALUATOR_PORT = 4319


@contextmanager
def collector(folder, settings):
    """Runs a Collector, drains it afterwards, and expects no complaint about data."""
    # Several run at once, and each would serve its own metrics on one port.
    settings["service"]["telemetry"] = {"metrics": {"level": "none"}}
    config = folder.with_suffix(".yaml")
    config.write_text(yaml.safe_dump(settings))
    with Process(folder, [os.environ["OTELCOL"], "--config", config]) as process:
        process.wait_until("it was ready", lambda: "is ready" in process.stderr)
        started = len(process.stderr)
        yield
        process.stop()
        assert not re.findall(r".*\t(?:warn|error)\t.*", process.stderr[started:])


def documented_collector():
    """The Collector in front, as the docs give it, and the name of its store exporter."""
    page = PLATFORMS_PAGE.read_text()
    [text] = re.findall(r"```yaml\n(# collector.yaml\n.*?)```", page, re.DOTALL)
    settings = yaml.safe_load(text)
    [store] = [name for name in settings["exporters"] if name.endswith("/store")]
    return settings, store


def relay(folder, protocol, port, backend):
    """A Collector that passes on what it receives to where a check can read it."""
    pipeline = {"receivers": ["otlp"], "exporters": ["otlp_http"]}
    listener = {protocol: {"endpoint": f"127.0.0.1:{port}"}}
    settings = {
        "receivers": {"otlp": {"protocols": listener}},
        "exporters": {"otlp_http": {"endpoint": backend.url}},
        "service": {"pipelines": {"traces": pipeline}},
    }
    return collector(folder, settings)


def traces_stamped_evaluated(backend):
    return sorted(
        span.trace_id.hex()
        for span in backend.spans()
        for pair in span.attributes
        if pair.key == STAMP + "eval_decision_reason"
        and pair.value.string_value == "evaluated"
    )


def traces_of(span_ids):
    return sorted({trace_id for trace_id, _ in span_ids})


def test_beside_a_store_the_evaluator_gets_only_the_chosen(run_app, tmp_path):
    front, store_exporter = documented_collector()
    front["exporters"][store_exporter] = {
        "endpoint": f"127.0.0.1:{STORE_GRPC_PORT}",
        "tls": {"insecure": True},
    }
    with (
        Backend() as store,
        Backend() as evaluator,
        relay(tmp_path / "store", "grpc", STORE_GRPC_PORT, store),
        relay(tmp_path / "evaluator", "http", EVALUATOR_PORT, evaluator),
        start_shipped(tmp_path, "collector-chosen.yaml") as service,
    ):
        with collector(tmp_path / "front", front):
            sent = run_app(OTLP_GRPC)
        wait_for_decisions(service)
        service.stop()

    assert store.span_ids() == sent
    assert evaluator.span_ids() == chosen_among(sent)
    assert traces_stamped_evaluated(evaluator) == traces_of(chosen_among(sent))


JSON_EXPORTER = {
    "otlp_http": {
        "endpoint": f"http://127.0.0.1:{STORE_HTTP_PORT}",
        "encoding": "json",
        "records": "all",
    }
}
GRPC_EXPORTER = {
    "otlp_grpc": {
        "endpoint": f"127.0.0.1:{STORE_GRPC_PORT}",
        "tls": {"insecure": True},
        "records": "all",
    }
}


@pytest.mark.parametrize(
    ("protocol", "port", "replaced"),
    [
        pytest.param("http", STORE_HTTP_PORT, {}, id="as-shipped"),
        pytest.param("http", STORE_HTTP_PORT, {"exporters": JSON_EXPORTER}, id="json"),
        pytest.param("grpc", STORE_GRPC_PORT, {"exporters": GRPC_EXPORTER}, id="grpc"),
    ],
)
def test_between_collectors_every_trace_arrives_stamped(
    protocol, port, replaced, run_app, tmp_path
):
    front, store_exporter = documented_collector()
    del front["exporters"][store_exporter]
    front["service"]["pipelines"]["traces"]["exporters"].remove(store_exporter)
    with (
        Backend() as store,
        relay(tmp_path / "store", protocol, port, store),
        start_shipped(tmp_path, "collector-all.yaml", **replaced) as service,
    ):
        with collector(tmp_path / "front", front):
            sent = run_app(OTLP_GRPC)
        wait_for_decisions(service)
        service.stop()

    assert store.span_ids() == sent
    assert traces_stamped_evaluated(store) == traces_of(chosen_among(sent))


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_collectors_send_and_take_zstd(protocol, run_app, tmp_path):
    def with_zstd(port, **more):
        endpoint = {"endpoint": f"http://127.0.0.1:{port}", "tls": {"insecure": True}}
        return {f"otlp_{protocol}": {**endpoint, "compression": "zstd", **more}}

    own_port = {"grpc": 4317, "http": 4318}[protocol]
    front_port, store_port = 14317, STORE_GRPC_PORT
    listener = {"grpc": {"endpoint": f"127.0.0.1:{front_port}"}}
    pipeline = {"receivers": ["otlp"], "exporters": [f"otlp_{protocol}"]}
    front = {
        "receivers": {"otlp": {"protocols": listener}},
        "exporters": with_zstd(own_port),
        "service": {"pipelines": {"traces": pipeline}},
    }
    config = tmp_path / "evalsieve.yaml"
    config.write_text(yaml.safe_dump({"exporters": with_zstd(store_port)}))
    with (
        Backend() as store,
        relay(tmp_path / "store", protocol, store_port, store),
        Evalsieve(tmp_path / "evalsieve", config) as service,
    ):
        with collector(tmp_path / "front", front):
            sent = run_app(f"http://127.0.0.1:{front_port}")
        wait_for_decisions(service)
        service.stop()

    assert store.span_ids() == sent
