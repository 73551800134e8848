"""No Langfuse server is run. This holds the tests' stand-in to Langfuse's own SDK."""

import json
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import ClassVar
from urllib.parse import parse_qsl, urlsplit

from harness import REPO, Evalsieve, wait_for
from langfuse.api import LangfuseAPI
from langfuse.api.core.pydantic_utilities import parse_obj_as
from langfuse.api.scores import GetScoresV3Response
from stack import scores_of, send_calls, shipped

SCORES = (REPO / "tests/data/langfuse-scores.json").read_text()
PAGE = 5


class StandIn(BaseHTTPRequestHandler):
    """Takes traces, and has the same scores for each. Its third reply is a 429."""

    calls: ClassVar[list[tuple[str, dict[str, str]]]] = []

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.reply(200, {})

    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        self.calls.append((url.path, query))
        if len(self.calls) == 3:
            return self.reply(429, {"message": "Rate limit exceeded"})
        traces = query["traceId"].split(",") if "traceId" in query else []
        scores = [s for t in traces for s in json.loads(SCORES.replace("TRACE", t))]
        start = int(query.get("cursor", 0))
        meta = {"limit": PAGE}
        if start + PAGE < len(scores):
            meta["cursor"] = str(start + PAGE)
        page = {"data": scores[start : start + PAGE], "meta": meta}
        # It raises if the SDK would not take the page.
        parsed = parse_obj_as(GetScoresV3Response, page)
        assert parsed.meta.cursor == meta.get("cursor")
        self.reply(200, page)

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def test_the_source_asks_as_the_sdk_does_and_reads_what_it_reads(tmp_path):
    server = HTTPServer(("127.0.0.1", 0), StandIn)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    settings = shipped("langfuse-chosen.yaml")
    settings["sampling"]["sample_rate"] = 1
    env = {"LANGFUSE_BASE_URL": url, "LANGFUSE_AUTH": "cGs6c2s="}
    with Evalsieve.on_free_ports(tmp_path / "evalsieve", settings, env) as service:
        send_calls(service, 4)
        means = {"helpful": 0.75, "correct": 1, "verdict": 0}
        expected = {("helpdesk", name): (4, mean) for name, mean in means.items()}
        wait_for(f"{expected}", lambda: scores_of(service) == expected)
        assert service.status()["sources"][0]["rate_limited"] == 1

    path, query = next(call for call in StandIn.calls[3:] if "cursor" in call[1])
    sdk = LangfuseAPI(base_url=url, username="pk", password="sk")
    sdk.scores.get_many(
        source=query["source"],
        fields=query["fields"],
        trace_id=query["traceId"],
        from_timestamp=datetime.fromisoformat(query["fromTimestamp"]),
        limit=100,
        cursor=query["cursor"],
    )
    sdk_path, sdk_query = StandIn.calls[-1]
    for each in (query, sdk_query):
        each["fromTimestamp"] = datetime.fromisoformat(each["fromTimestamp"])
    assert (path, query) == (sdk_path, sdk_query)
    server.shutdown()
