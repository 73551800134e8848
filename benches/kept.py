#!/usr/bin/env python3
"""Times feedback with the usual number of skipped records kept, and with ten times it."""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from outage import field
from running import Connection, ask, memory_mib, service

SPANS_A_RECORD = 3
PROMPT = field(9, field(1, b"input.value") + field(2, field(1, b"x" * 700)))
RECORDS_A_REQUEST = 500
RULE = {"name": "down", "match": {"attributes": {"thumb": "down"}}, "sample_rate": 1}


class Side(NamedTuple):
    records: int
    limit_mib: int
    pid: int
    receiver: Connection
    admin: Connection

    def status(self) -> Any:
        self.admin.close()  # It may have been idle for too long.
        return json.loads(ask(self.admin, "/v1/status"))


def span(record: int, place: int) -> bytes:
    parent = field(4, (1).to_bytes(8)) if place > 1 else b""
    ids = field(1, record.to_bytes(16)) + field(2, place.to_bytes(8)) + parent
    return field(2, ids + b"\x41" + time.time_ns().to_bytes(8, "little") + PROMPT)


def fill(side: Side) -> None:
    for first in range(1, side.records + 1, RECORDS_A_REQUEST):
        spans = b"".join(
            span(record, place + 1)
            for record in range(first, min(first + RECORDS_A_REQUEST, side.records + 1))
            for place in range(SPANS_A_RECORD)
        )
        headers = {"Content-Type": "application/x-protobuf"}
        side.receiver.request("POST", "/v1/traces", field(1, field(2, spans)), headers)
        reply = side.receiver.getresponse()
        answer = reply.read()
        if reply.status != 200:
            sys.exit(f"refused after {first} records: {answer!r}")
    while side.status()["records"]["open"]:
        time.sleep(0.1)
    side.receiver.close()


def thumbs_down(side: Side, record: int) -> float:
    body = {"record_id": f"{record:032x}", "attributes": {"thumb": "down"}}
    began = time.perf_counter()
    answer = ask(side.receiver, "/v1/feedback", json.dumps(body).encode())
    took = time.perf_counter() - began
    if not json.loads(answer)["sampled"]:
        sys.exit(f"record {record} was not chosen late")
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/release/evalsieve")
    parser.add_argument("--records", type=int, default=20_000, help="the usual number")
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--memory-mib", type=int, default=512)
    args = parser.parse_args()

    # The last has too little memory for all of its records.
    usual, limit = args.records, args.memory_mib
    plans = [(usual, limit), (10 * usual, limit), (10 * usual, limit // 4)]
    with ExitStack() as stack:
        folder, sides = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for place, (records, limit_mib) in enumerate(plans):
            home = folder / str(place)
            settings = {
                "memory_limit_mib": limit_mib,
                "storage": {"directory": str(home / "data"), "max_size_mib": 4096},
                "records": {"settle": "200ms", "keep_skipped": "24h"},
                "sampling": {"sample_rate": 0, "rules": [RULE]},
                "exporters": {"file": {"path": str(home / "chosen.jsonl")}},
            }
            running = stack.enter_context(service(args.binary, home, settings))
            sides.append(Side(records, limit_mib, *running))
            fill(sides[-1])

        kept = [side.status()["late"]["kept"] for side in sides]
        dice = random.Random(1)
        # The oldest of a full side may give way meanwhile.
        ages = [dice.sample(range(count * 9 // 10), args.calls) for count in kept]
        # In turn, so that whatever else the machine does falls on all alike.
        rounds = [
            [
                thumbs_down(side, side.records - age)
                for side, age in zip(sides, each, strict=True)
            ]
            for each in zip(*ages, strict=True)
        ]
        medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
        print(
            "| skipped | kept | a call, median | against the first | peak memory | of its limit |"
        )
        print("|--:|--:|--:|--:|--:|--:|")
        for side, count, median in zip(sides, kept, medians, strict=True):
            peak = memory_mib(side.pid, "VmHWM")
            print(
                f"| {side.records:,} | {count:,} | {median * 1000:.2f} ms "
                f"| {median / medians[0]:.2f} | {peak:.0f} MiB "
                f"| {peak / side.limit_mib:.0%} of {side.limit_mib} |"
            )


if __name__ == "__main__":
    main()
