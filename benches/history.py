#!/usr/bin/env python3
"""Gives evalsieve ninety days of scores, and times its answers and acknowledgements.

The days pass under libfaketime (Debian's `faketime`), with `storage`. The service is
then killed, and measured after a start with the true clock, beside one with no history.
"""

import argparse
import glob
import json
import random
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from running import Connection, ask, memory_mib, service

HOUR = 3600
DAYS = 90
# A day that is kept whole takes the same room, however many of its hours had scores.
DAYS_BY_THE_HOUR = 10
METRICS = ["relevance", "groundedness", "tone", "safety", "completeness"]
VERSIONS = ["v1", "v2", "v3"]
QUERIES = [
    "since=7d",
    "since=91d",
    "since=91d&by=version",
    "since=91d&by=day&app=app-0",
    "since=91d&by=day",
]
ACKNOWLEDGEMENTS = 2000


def milliseconds(connection: Connection, path: str, body: bytes | None = None) -> float:
    began = time.perf_counter()
    ask(connection, path, body)
    return 1000 * (time.perf_counter() - began)


def settings(folder: Path) -> dict[str, Any]:
    return {
        "records": {"settle": "1ms"},
        "storage": {"directory": str(folder / "state")},
    }


def attributes(values: Mapping[str, str | float]) -> list[Any]:
    kinds = {str: "stringValue", float: "doubleValue"}
    return [
        {"key": key, "value": {kinds[type(value)]: value}}
        for key, value in values.items()
    ]


def scored_records(apps: int, at: float) -> bytes:
    """A record for each app and version, which carries a score for each metric."""

    def score(metric: str) -> Any:
        result: dict[str, str | float] = {
            "gen_ai.evaluation.name": metric,
            "gen_ai.evaluation.score.value": random.random(),
        }
        return {"name": "gen_ai.evaluation.result", "attributes": attributes(result)}

    def record(app: int, version: str) -> Any:
        span = {
            "traceId": random.randbytes(16).hex(),
            "spanId": random.randbytes(8).hex(),
            "startTimeUnixNano": str(int(at * 1e9)),
            "endTimeUnixNano": str(int(at * 1e9)),
            "events": [score(metric) for metric in METRICS],
        }
        resource = {"service.name": f"app-{app}", "service.version": version}
        return {
            "resource": {"attributes": attributes(resource)},
            "scopeSpans": [{"spans": [span]}],
        }

    records = [record(app, version) for app in range(apps) for version in VERSIONS]
    return json.dumps({"resourceSpans": records}).encode()


def fill(binary: str, folder: Path, apps: int) -> int:
    """Returns how many scores it gave."""
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    if not libraries:
        sys.exit("this needs libfaketime: apt-get install faketime")
    clock = folder.with_name("clock")

    def set_clock(hours_ago: int) -> None:
        clock.with_suffix(".new").write_text(f"-{hours_ago * HOUR}\n")
        clock.with_suffix(".new").rename(clock)

    env = {
        "LD_PRELOAD": libraries[0],
        "FAKETIME_TIMESTAMP_FILE": str(clock),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    hours = [
        hours_ago
        for hours_ago in reversed(range(24 * DAYS))
        if hours_ago < 24 * DAYS_BY_THE_HOUR or hours_ago % 24 == 0
    ]
    given = 0
    set_clock(hours[0])
    with service(binary, folder, settings(folder), env) as (_, receiver, admin):
        for hours_ago in hours:
            set_clock(hours_ago)
            body = scored_records(apps, time.time() - hours_ago * HOUR)
            ask(receiver, "/v1/traces", body)
            given += apps * len(VERSIONS) * len(METRICS)
            while sum(status(admin)["score_reports"].values()) < given:
                time.sleep(0.01)
        # An acknowledgement waits until all that came before it is stored.
        ask(receiver, "/v1/costs", b'{"usd": 0}')
    return given


def status(admin: Connection) -> Any:
    return json.loads(ask(admin, "/v1/status"))


def report_acknowledgements(name: str, receiver: Connection) -> None:
    bodies = [scored_records(3, time.time()) for _ in range(ACKNOWLEDGEMENTS)]
    times = [milliseconds(receiver, "/v1/traces", body) for body in bodies]
    cuts = statistics.quantiles(times, n=100)
    print(f"acknowledged {name}: median {cuts[49]:.2f} ms, p99 {cuts[98]:.2f} ms")


@contextmanager
def querying(admin: Connection) -> Iterator[None]:
    done = threading.Event()

    def each_second() -> None:
        while not done.is_set():
            ask(admin, "/v1/scores?since=91d&by=version")
            done.wait(1)

    thread = threading.Thread(target=each_second)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def report_history(pid: int, admin: Connection, given: int) -> None:
    rows = json.loads(ask(admin, "/v1/scores?since=91d"))["scores"]
    history = status(admin)["score_history"]
    print(
        f"{sum(row['count'] for row in rows)} of {given} scores are there, "
        f"in {history['used_bytes'] >> 20} MiB; shed: {history['shed']}; "
        f"resident {memory_mib(pid, 'VmRSS'):.0f} MiB"
    )
    for query in QUERIES:
        path = f"/v1/scores?{query}"
        count = len(json.loads(ask(admin, path))["scores"])
        median = statistics.median(milliseconds(admin, path) for _ in range(9))
        print(f"{query}: {count} rows in {median:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/release/evalsieve")
    parser.add_argument("--apps", type=int, default=100)
    arguments = parser.parse_args()
    random.seed(1)
    with tempfile.TemporaryDirectory() as temporary:
        empty, full = Path(temporary, "empty"), Path(temporary, "full")
        given = fill(arguments.binary, full, arguments.apps)
        with service(arguments.binary, empty, settings(empty)) as (_, receiver, _):
            report_acknowledgements("with no history", receiver)
        with service(arguments.binary, full, settings(full)) as (pid, receiver, admin):
            report_history(pid, admin, given)
            report_acknowledgements("with the history", receiver)
            with querying(admin):
                report_acknowledgements("with a query a second", receiver)


if __name__ == "__main__":
    main()
