import subprocess
import sys
from pathlib import Path

import pytest
from harness import Process

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def go_app(tmp_path_factory):
    binary = tmp_path_factory.mktemp("go") / "app"
    build = ["go", "build", "-buildvcs=false", "-o", binary]
    subprocess.run(build, cwd=HERE / "go", check=True)
    return binary


@pytest.fixture
def start_app(request, tmp_path):
    def start(sdk, protocol, service, **env):
        if sdk == "go":
            command = [request.getfixturevalue("go_app")]
        elif sdk == "node":
            command = ["node", HERE / "node/app.js"]
        else:
            command = [sys.executable, HERE / "python/app.py"]
        endpoint = service.grpc if protocol == "grpc" else service.http
        env["OTEL_EXPORTER_OTLP_PROTOCOL"] = protocol
        env["OTEL_EXPORTER_OTLP_ENDPOINT"] = endpoint
        return Process(tmp_path / "app", command, env)

    return start
