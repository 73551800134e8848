#!/usr/bin/env python3
"""Fills the disk while the evaluator is dead, kills evalsieve, and lets it catch up."""

import argparse
import json
import re
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import ClassVar

from running import Connection, ask, memory_mib, service

MIB = 1 << 20
SPANS_A_RECORD = 5
PROMPT = b"x" * 4950
RECORDS_A_REQUEST = 20
# Each span's name, which the evaluator finds without decoding the request.
NAME = re.compile(rb"span-\d{10}")


class Evaluator(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    is_up = False
    names: ClassVar[set[bytes]] = set()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200 if self.is_up else 503)
        self.names.update(NAME.findall(body) if self.is_up else [])
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def field(number: int, content: bytes) -> bytes:
    head, length = bytearray([number << 3 | 2]), len(content)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + content


def span(record: int, place: int) -> bytes:
    parent = field(4, (1).to_bytes(8)) if place > 1 else b""
    return field(
        2,
        field(1, record.to_bytes(16))
        + field(2, place.to_bytes(8))
        + parent
        + field(5, b"span-%09d%d" % (record, place))
        + b"\x41"  # The end time, without which a root closes nothing.
        + time.time_ns().to_bytes(8, "little")
        + field(9, field(1, b"input.value") + field(2, field(1, PROMPT))),
    )


def fill(receiver: Connection) -> tuple[int, int, float]:
    """The records and bytes taken before the first refusal, and the longest wait."""
    records, size, longest = 0, 0, 0.0
    while True:
        spans = b"".join(
            span(record + 1, place + 1)
            for record in range(records, records + RECORDS_A_REQUEST)
            for place in range(SPANS_A_RECORD)
        )
        began, headers = time.monotonic(), {"Content-Type": "application/x-protobuf"}
        receiver.request("POST", "/v1/traces", field(1, field(2, spans)), headers)
        reply = receiver.getresponse()
        reply.read()
        if reply.status != 200:
            return records, size, longest
        records, size = records + RECORDS_A_REQUEST, size + len(spans)
        longest = max(longest, time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/release/evalsieve")
    parser.add_argument("--disk-mib", type=int, default=2048)
    parser.add_argument("--memory-mib", type=int, default=128)
    args = parser.parse_args()

    evaluator = ThreadingHTTPServer(("127.0.0.1", 0), Evaluator)
    threading.Thread(target=evaluator.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{evaluator.server_port}"
    with tempfile.TemporaryDirectory() as scratch:
        settings = {
            "memory_limit_mib": args.memory_mib,
            "storage": {"directory": f"{scratch}/state", "max_size_mib": args.disk_mib},
            "exporters": {"otlp_http": {"endpoint": endpoint, "compression": "none"}},
        }
        with service(args.binary, Path(scratch), settings) as (pid, receiver, _):
            records, size, longest = fill(receiver)
            peak = memory_mib(pid, "VmHWM")
        print(f"taken before the first refusal: {records} records")
        print(f"their payload ÷ max_size_mib: {size / MIB / args.disk_mib:.3f}")
        print(f"the longest acknowledgement: {1000 * longest:.0f} ms")

        Evaluator.is_up, began = True, time.monotonic()
        with service(args.binary, Path(scratch), settings) as (pid, _, admin):
            ask(admin, "/readyz")
            print(f"ready after kill -9: {time.monotonic() - began:.2f} s")
            while True:
                status = json.loads(ask(admin, "/v1/status"))
                if (
                    status["records"]["open"] + status["exporters"][0]["queued_spans"]
                    == 0
                ):
                    break
                time.sleep(0.5)
            peak = max(peak, memory_mib(pid, "VmHWM"))
    print(f"peak resident memory ÷ memory_limit_mib: {peak / args.memory_mib:.2f}")
    print(f"spans that arrived: {len(Evaluator.names)} of {records * SPANS_A_RECORD}")
    sys.exit(len(Evaluator.names) != records * SPANS_A_RECORD)


if __name__ == "__main__":
    main()
