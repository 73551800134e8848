"""The real binary, for the benchmarks that are scripts."""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Connection = http.client.HTTPConnection


def ask(connection: Connection, path: str, body: bytes | None = None) -> bytes:
    method = "GET" if body is None else "POST"
    connection.request(method, path, body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    answer = reply.read()
    if reply.status != 200:
        sys.exit(f"{path}: {reply.status} {answer!r}")
    return answer


def memory_mib(pid: int, field: str) -> float:
    """`VmRSS` is what is resident now, and `VmHWM` its peak."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(it.split()[1]) for it in lines if it.startswith(field)) / 1024


@contextmanager
def service(
    binary: str,
    folder: Path,
    settings: Mapping[str, Any],
    env: Mapping[str, str] | None = None,
) -> Iterator[tuple[int, Connection, Connection]]:
    """The process's id, its receiver and its admin port. It ends by `kill -9`."""
    anywhere = {"endpoint": "127.0.0.1:0"}
    ports = {
        "receivers": {"otlp": {"protocols": {"http": anywhere}}},
        "admin": anywhere,
    }
    folder.mkdir(exist_ok=True)
    config, log = folder / "evalsieve.yaml", folder / "log"
    config.write_text(json.dumps({**ports, **settings}))
    with log.open("w") as errors:
        process = subprocess.Popen(
            [binary, "run", "--config", config],
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env={**os.environ, **(env or {})},
        )

    def connect(listener: str) -> Connection:
        line = re.compile(rf"listening on (\S+) for {listener}")
        while not (found := line.search(log.read_text())):
            if process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.01)
        return Connection(found[1])

    try:
        yield process.pid, connect("http"), connect("admin")
    finally:
        process.kill()
        process.wait()
