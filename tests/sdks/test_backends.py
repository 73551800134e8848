"""Calling a stock grpcio server, and calling through a real proxy."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote

import grpc
import pytest
from backend import Backend
from grpc import StatusCode
from harness import Evalsieve, Process, free_port, is_listening, wait_for
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

PASSWORD = "HUSH-pass.word_1"
SERVING = b"\x08\x01"


class GrpcBackend(service.TraceServiceServicer):
    def __init__(self, seconds):
        self.seconds = seconds
        self.calls = []
        self.stopping = threading.Event()

    def Export(self, request, context):
        self.calls.append(dict(context.invocation_metadata()))
        self.stopping.wait(self.seconds)
        return messages.ExportTraceServiceResponse()


@contextmanager
def grpc_backend(seconds=0):
    """A server with gRPC's default options, which takes `seconds` to answer."""
    backend, server = GrpcBackend(seconds), grpc.server(ThreadPoolExecutor())
    service.add_TraceServiceServicer_to_server(backend, server)
    backend.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield backend
    finally:
        backend.stopping.set()
        server.stop(None)


def send_record(start_app, sieve):
    with start_app("python", "grpc", sieve, RECORDS="1") as app:
        app.finish()


def exporters(sieve):
    return sieve.status()["exporters"]


def test_a_server_that_takes_a_minute_gets_one_call(start_app, tmp_path):
    with grpc_backend(seconds=60) as backend:
        settings = {
            "records": {"settle": "100ms"},
            "exporters": {"otlp_grpc": {"endpoint": backend.url, "timeout": "2m"}},
        }
        with Evalsieve.on_free_ports(tmp_path / "evalsieve", settings) as sieve:
            send_record(start_app, sieve)
            wait_for("the answer", lambda: exporters(sieve)[0]["sent_spans"] == 3)
            assert exporters(sieve)[0]["failures"] == 0
    assert len(backend.calls) == 1


@pytest.fixture
def proxy(tmp_path):
    port, config = free_port(), tmp_path / "tinyproxy.conf"
    config.write_text(f"Listen 127.0.0.1\nPort {port}\nBasicAuth me {PASSWORD}\n")
    with Process(tmp_path / "proxy", ["tinyproxy", "-d", "-c", config]) as process:
        process.wait_until("it listened", lambda: is_listening(port))
        process.port = port
        yield process


@pytest.mark.parametrize("password", [PASSWORD, "HUSH/wrong"])
def test_a_proxy_carries_both_protocols(password, proxy, start_app, tmp_path):
    url = f"http://me:{quote(password, safe='')}@127.0.0.1:{proxy.port}"
    with Backend() as by_http, grpc_backend() as by_grpc:
        settings = {
            "records": {"settle": "100ms"},
            "exporters": {
                "otlp_http": {"endpoint": by_http.url, "proxy_url": url},
                "otlp_grpc": {"endpoint": by_grpc.url, "proxy_url": url},
            },
        }
        with Evalsieve.on_free_ports(tmp_path / "evalsieve", settings) as sieve:
            send_record(start_app, sieve)
            figure = "sent_spans" if password == PASSWORD else "fault"
            wait_for(figure, lambda: all(each[figure] for each in exporters(sieve)))
            shown = sieve.stderr + str(sieve.status())

    assert "HUSH" not in shown
    if password == PASSWORD:
        assert len(by_http.spans()) == 3
        assert [("proxy-authorization" in call) for call in by_grpc.calls] == [False]
        assert f"POST {by_http.url}/v1/traces" in proxy.stdout
        assert f"CONNECT {by_grpc.url.removeprefix('http://')}" in proxy.stdout
    else:
        assert not by_http.spans() and not by_grpc.calls
        assert "check the user and password in proxy_url" in shown


def test_a_proxy_carries_a_sources_questions(proxy, start_app, tmp_path):
    url = f"http://me:{PASSWORD}@127.0.0.1:{proxy.port}"
    with Backend() as platform:
        source = {"endpoint": platform.url, "proxy_url": url, "interval": "1s"}
        settings = {
            "records": {"settle": "100ms"},
            "exporters": {"otlp_http": {"endpoint": platform.url}},
            "sources": {"langfuse": source},
        }
        with Evalsieve.on_free_ports(tmp_path / "evalsieve", settings) as sieve:
            send_record(start_app, sieve)
            # This backend has no such route, so its refusal is the answer that comes back.
            wait_for("the answer", lambda: "HTTP 501" in str(sieve.status()["sources"]))
            shown = sieve.stderr + str(sieve.status())

    assert f"GET {platform.url}/api/public/v3/scores?" in proxy.stdout
    assert "HUSH" not in shown


def test_a_stock_client_checks_and_watches_health(tmp_path):
    with (
        Evalsieve.on_free_ports(tmp_path / "evalsieve", {}) as sieve,
        grpc.insecure_channel(sieve.grpc.removeprefix("http://")) as channel,
    ):
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == SERVING
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        assert next(watch) == SERVING
        sieve.stop()
        assert watch.code() == StatusCode.UNAVAILABLE
