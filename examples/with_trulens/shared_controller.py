"""A stand-in for TruLens's SamplingController that asks evalsieve.

    session.sampling_controller = SharedController("http://localhost:4318")

Every process that does so shares one sample rate, throttle and budget.
"""

import threading
import uuid
from contextvars import ContextVar
from typing import Any

import urllib3

REASONS = ("evaluated", "not_configured", "not_sampled", "throttled", "over_budget")
# Both calls are safe to repeat: a record is decided once, and a cost has an id.
RETRY = urllib3.Retry(
    total=5,
    backoff_factor=0.5,
    allowed_methods=["POST"],
    status_forcelist=[429, 502, 503, 504],
)

# TruLens calls `record_cost` with no record id, in a copy of the context in which it
# called `should_evaluate`. A cost without its id would not replace the record's
# reservation, and the evaluation would be charged twice.
_being_judged: ContextVar[str | None] = ContextVar("being_judged", default=None)


class EvalsieveError(Exception):
    """evalsieve was out of reach, or refused the call."""


class SharedController:
    def __init__(
        self, url: str, token: str | None = None, retry: urllib3.Retry = RETRY
    ) -> None:
        """`url` is the HTTP receiver's, and `token` one of its `bearer_tokens`."""
        self._url = url.rstrip("/")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = urllib3.PoolManager(
            headers=headers, retries=retry, timeout=10, maxsize=8
        )
        self._lock = threading.Lock()
        self._counters = dict.fromkeys(REASONS, 0)

    @property
    def counters(self) -> dict[str, int]:
        """The answers that this process was given, by reason."""
        with self._lock:
            return dict(self._counters)

    def should_evaluate(
        self, record_id: str, app_name: str | None = None
    ) -> tuple[bool, dict[str, Any]]:
        """On an error, TruLens judges nothing and asks again in its next round."""
        question = {"record_id": record_id, "app_name": app_name}
        decision = self._post("/v1/decide", question).json()
        with self._lock:
            self._counters[decision["eval_decision_reason"]] += 1
        if decision["sampled"]:
            _being_judged.set(record_id)
        return decision["sampled"], decision

    def record_cost(self, cost: float) -> None:
        report = {"usd": cost, "record_id": _being_judged.get(), "id": uuid.uuid4().hex}
        self._post("/v1/costs", report)

    def _post(self, path: str, fields: dict[str, Any]) -> urllib3.BaseHTTPResponse:
        url = self._url + path
        body = {key: value for key, value in fields.items() if value is not None}
        try:
            response = self._http.request("POST", url, json=body)
        except urllib3.exceptions.HTTPError as error:
            raise EvalsieveError(f"could not reach {url}: {error}") from error
        if response.status >= 300:
            raise EvalsieveError(f"{url} answered {response.status}: {response.data!r}")
        return response
