"""Runs the real binary and its neighbours as processes, for the Python test suites."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import urllib3
import yaml

REPO = Path(__file__).resolve().parents[2]
BINARY = os.path.abspath(
    os.environ.get("EVALSIEVE_BIN", REPO / "target/debug/evalsieve")
)
# Only a hung test waits this long.
PATIENCE_SECONDS = int(os.environ.get("EVALSIEVE_PATIENCE_SECONDS", "180"))
# The developer's own exporter or model settings must not redirect a test.
NOT_INHERITED = ("OTEL_", "OPENAI_", "PHOENIX_", "MLFLOW_", "LANGFUSE_", "EVALSIEVE_")

T = TypeVar("T")


def wait_for(what: str, probe: Callable[[], T | None]) -> T:
    """Polls until `probe` gives something truthy, and returns it."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)
    return found


def avoid_midnight() -> None:
    """Spend and scores start afresh at UTC midnight, so no test may straddle it."""
    seconds_left = -time.time() % 86400
    if seconds_left < PATIENCE_SECONDS:
        time.sleep(seconds_left + 1)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def read_yaml(path: Path) -> Any:
    return yaml.safe_load(path.read_text())


class Process:
    """A child process that works in `folder` and writes its output to files there."""

    def __init__(
        self,
        folder: Path,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
    ) -> None:
        folder.mkdir(exist_ok=True)
        self.folder = folder
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(NOT_INHERITED)
        }
        with open(folder / "stdout", "w") as out, open(folder / "stderr", "w") as err:
            self._child = subprocess.Popen(
                command,
                cwd=folder,
                env={**inherited, "PYTHONUNBUFFERED": "1", **(env or {})},
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                text=True,
                process_group=0,
            )

    @property
    def stdout(self) -> str:
        return (self.folder / "stdout").read_text()

    @property
    def stderr(self) -> str:
        return (self.folder / "stderr").read_text()

    def write_line(self, line: str) -> None:
        print(line, file=self._child.stdin, flush=True)

    def close_input(self) -> None:
        assert self._child.stdin
        self._child.stdin.close()

    def wait_until(self, what: str, probe: Callable[[], T | None]) -> T:
        """`wait_for`, but failing at once if this process ends first."""

        def while_alive() -> T | None:
            ended = self._child.poll() is not None
            found = probe()
            assert found or not ended, f"{self.folder.name} ended before {what}"
            return found

        return wait_for(what, while_alive)

    def finish(self) -> None:
        """Closes the input, and expects the process to end well."""
        self.close_input()
        assert self._child.wait(PATIENCE_SECONDS) == 0, self.stderr

    def stop(self) -> None:
        """Sends SIGTERM, and expects the process to drain and end well."""
        self._child.terminate()
        self.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # With any that it has started.
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        # pytest shows this when the test fails.
        print(f"--- {self.folder.name}\n{self.stderr[-4000:]}")


class Evalsieve(Process):
    """The service, ready. `grpc`, `http` and `admin` are the URLs of its listeners."""

    def __init__(
        self, folder: Path, config: Path, env: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(folder, [BINARY, "run", "--config", config], env)
        try:
            self.grpc, self.http, self.admin = map(self._url, ("grpc", "http", "admin"))
            self.wait_until("readiness", lambda: self._get("/readyz").status == 200)
        except BaseException:
            self.__exit__()
            raise

    @classmethod
    def on_free_ports(
        cls,
        folder: Path,
        settings: Mapping[str, Any],
        env: Mapping[str, str] | None = None,
    ) -> Self:
        def anywhere() -> dict[str, str]:
            return {"endpoint": "127.0.0.1:0"}

        listeners = {
            "receivers": {
                "otlp": {"protocols": {"grpc": anywhere(), "http": anywhere()}}
            },
            "admin": anywhere(),
        }
        folder.mkdir(exist_ok=True)
        config = folder / "evalsieve.yaml"
        config.write_text(yaml.safe_dump({**settings, **listeners}))
        return cls(folder, config, env)

    def status(self) -> Any:
        return self._get("/v1/status").json()

    def decided(self) -> int:
        return int(sum(self.status()["decisions"].values()))

    def _get(self, path: str) -> urllib3.BaseHTTPResponse:
        return urllib3.request("GET", self.admin + path, timeout=PATIENCE_SECONDS)

    def _url(self, listener: str) -> str:
        line = re.compile(rf"listening on \S+:(\d+) for {listener}")
        found = self.wait_until("it listened", lambda: line.search(self.stderr))
        return f"http://127.0.0.1:{found[1]}"


def spans_in_file(path: Path) -> list[Any]:
    """The spans in a file of OTLP JSON lines, with `attributes` as a plain dict."""
    text = path.read_text() if path.exists() else ""
    # What follows the last newline is still being written.
    lines = text.split("\n")[:-1]
    return [
        {**span, "attributes": _plain(span.get("attributes", []))}
        for line in lines
        for resource in json.loads(line).get("resourceSpans", [])
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]


def _plain(attributes: list[Any]) -> dict[str, Any]:
    return {
        pair["key"]: int(value) if kind == "intValue" else value
        for pair in attributes
        for kind, value in pair["value"].items()
    }
