import socket
import sys
from pathlib import Path

import pytest
from harness import Process, avoid_midnight, is_listening
from mock_model import serving
from stack import PHOENIX_PORT, RECORDS

HERE = Path(__file__).parent


@pytest.fixture(scope="session", autouse=True)
def own_network():
    """Phoenix would listen on every interface, and the checks use well-known ports."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if routes or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("these checks need a network of their own: use checks/run", 2)


@pytest.fixture(autouse=True)
def one_day():
    avoid_midnight()


@pytest.fixture(scope="session")
def phoenix(own_network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("phoenix")
    env = {
        "PHOENIX_WORKING_DIR": str(folder),
        "PHOENIX_HOST": "127.0.0.1",
        # Away from the ports of every shipped file.
        "PHOENIX_GRPC_PORT": "6007",
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    }
    command = [Path(sys.executable).with_name("phoenix"), "serve"]
    with Process(folder, command, env) as server:
        server.wait_until("it listened", lambda: is_listening(PHOENIX_PORT))
        yield server


@pytest.fixture(scope="module")
def model():
    with serving() as model:
        yield model


@pytest.fixture
def run_app(model, tmp_path):
    """Runs the app to its end, and returns the trace and span ids that it sent."""

    def run(endpoint, protocol="grpc", project="default"):
        env = {
            "RECORDS": str(RECORDS),
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "mock",
            "OTEL_SERVICE_NAME": "helpdesk",
            "OTEL_RESOURCE_ATTRIBUTES": f"openinference.project.name={project}",
            "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            # Not a multiple of three, so that records straddle requests.
            "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "50",
        }
        with Process(tmp_path / "app", [sys.executable, HERE / "app.py"], env) as app:
            app.finish()
        assert app.stderr == ""
        sent = sorted(tuple(line.split()) for line in app.stdout.splitlines())
        assert len(sent) == 3 * RECORDS
        return sent

    return run
