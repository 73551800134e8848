"""An evaluator service: takes chosen records by OTLP/HTTP and judges each once.

The evaluation spans, which carry each score and its cost, go back by OTLP to
OTEL_EXPORTER_OTLP_ENDPOINT.
"""

import argparse
import gzip
import io
import logging
import signal
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import Queue

from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from judge import judge_metrics
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)
from records import Assembler, Record
from trulens.core import TruSession
from trulens.core.sampling import ingest_eval_active

MAX_BODY_BYTES = 20 << 20
MAX_QUEUED_RECORDS = 1000

log = logging.getLogger("evaluator")


class Judge:
    """Judges the queued records one by one, until it meets None."""

    def __init__(self) -> None:
        self.queue: Queue[Record | None] = Queue()
        self._metrics = judge_metrics()
        self._costs: list[float] = []
        self._session = TruSession(otel_exporter="otlp")
        # Only for the log: evalsieve reads the cost from the evaluation spans.
        self._session.sampling_controller = self

    def record_cost(self, cost: float) -> None:
        self._costs.append(cost)

    def run(self) -> None:
        ingest_eval_active.set(True)
        for record in iter(self.queue.get, None):
            try:
                self._judge(record)
            except Exception:
                log.exception("could not judge %r", record.root.record_id)

    def _judge(self, record: Record) -> None:
        events = record.to_events()
        if events is None:
            log.info("no answer to judge in %r", record.root.record_id)
            return
        self._costs.clear()
        self._session.compute_feedbacks_on_events(events, self._metrics)
        self._session.force_flush()
        log.info("judged %r for $%.9f", record.root.record_id, sum(self._costs))


class Receiver(HTTPServer):
    def __init__(self, address: tuple[str, int], queue: Queue[Record | None]) -> None:
        super().__init__(address, _Handler)
        self.queue = queue
        self.assembler = Assembler()


class _Handler(BaseHTTPRequestHandler):
    server: Receiver
    # One thread serves everyone, so a silent client may not keep it.
    timeout = 10

    def do_POST(self) -> None:
        try:
            request = ExportTraceServiceRequest.FromString(self._read_body())
        except (DecodeError, EOFError, ValueError, gzip.BadGzipFile, zlib.error) as why:
            self._reply(400, f"expected OTLP traces as protobuf: {why}")
            return
        if self.path != "/v1/traces":
            self._reply(404, "only /v1/traces is served")
        elif self.server.queue.qsize() >= MAX_QUEUED_RECORDS:
            self._reply(503, "the judge is behind")
        else:
            for record in self.server.assembler.take(request):
                self.server.queue.put(record)
            self._reply(200)

    def _read_body(self) -> bytes:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= MAX_BODY_BYTES:
            raise ValueError(f"Content-Length must be 0 to {MAX_BODY_BYTES}")
        body = self.rfile.read(length)
        if self.headers.get("Content-Encoding") == "gzip":
            with gzip.open(io.BytesIO(body)) as inflated:
                body = inflated.read(MAX_BODY_BYTES + 1)
        if len(body) > MAX_BODY_BYTES:
            raise ValueError(f"the body inflates to over {MAX_BODY_BYTES} bytes")
        return body

    def _reply(self, code: int, error: str = "") -> None:
        # Without an error this is empty, as a successful export's response is.
        body = Status(message=error).SerializeToString()
        self.send_response(code)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Stays quiet: the judge logs each record."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=4319)
    args = parser.parse_args()
    logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")
    log.setLevel(logging.INFO)

    stop = threading.Event()
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, lambda *_: stop.set())

    judge = Judge()
    with Receiver((args.host, args.port), judge.queue) as receiver:
        judging = threading.Thread(target=judge.run)
        judging.start()
        threading.Thread(target=receiver.serve_forever).start()
        log.info("listening on %s:%d", args.host, receiver.server_port)
        stop.wait()
        receiver.shutdown()
    # What was acknowledged will not be sent again, so it is judged before the exit.
    judge.queue.put(None)
    judging.join()


if __name__ == "__main__":
    main()
