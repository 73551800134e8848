"""A stand-in for OpenAI's chat completions, to try the examples without a key."""

import argparse
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

PROMPT_TOKENS = 1000
COMPLETION_TOKENS = 100
# A TruLens judge reads this as 2 out of 3.
REPLY = "Score: 2"
# A judge that asks for JSON is told that whatever mentions this is bad.
SORE_POINT = "refund"


def reply_to(request: dict[str, Any]) -> str:
    schema = request.get("response_format", {}).get("json_schema")
    if not schema:
        return REPLY
    verdict = "no" if SORE_POINT in json.dumps(request["messages"]) else "yes"
    return json.dumps(dict.fromkeys(schema["schema"]["properties"], verdict))


class MockModel(HTTPServer):
    """Gives every prompt a fixed reply and usage, and counts its calls."""

    def __init__(self, port: int = 0) -> None:
        self.calls = 0
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"


@contextmanager
def serving() -> Iterator[MockModel]:
    with MockModel() as model:
        threading.Thread(target=model.serve_forever).start()
        try:
            yield model
        finally:
            model.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: MockModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/chat/completions":
            self.send_error(404, "only /v1/chat/completions is served")
            return
        self.server.calls += 1
        message = {"role": "assistant", "content": reply_to(request)}
        completion = {
            "id": f"chatcmpl-{self.server.calls}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {
                "prompt_tokens": PROMPT_TOKENS,
                "completion_tokens": COMPLETION_TOKENS,
                "total_tokens": PROMPT_TOKENS + COMPLETION_TOKENS,
            },
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(completion).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Stays quiet."""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=4400)
    model = MockModel(parser.parse_args().port)
    print(f"export OPENAI_BASE_URL={model.url} OPENAI_API_KEY=mock", flush=True)
    model.serve_forever()
