"""Polls a Phoenix project's annotations into evalsieve's POST /v1/scores.

Scores on a chosen record's trace, or on any of its spans, are posted under the
annotation's name. Tokens, if needed, come from PHOENIX_API_KEY and EVALSIEVE_TOKEN.
"""

import argparse
import logging
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from statistics import fmean
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

RECORD_ID = "ai.observability.record_id"
CHOSEN = [
    f"ai.observability.eval_decision.eval_decision_reason:{reason}"
    for reason in ("evaluated", "not_configured")
]
# Ids travel in the query string, which servers and proxies keep short.
IDS_PER_REQUEST = 100

log = logging.getLogger("poll_scores")

Scores = dict[tuple[str, str], float]
"""By record id and metric."""


class ApiError(Exception):
    """A server was out of reach (no `status`), or refused the call."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, url: str, token: str | None) -> None:
        self._url = url.rstrip("/")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = urllib3.PoolManager(headers=headers, timeout=30)

    def call(
        self, method: str, path: str, query: str = "", body: object = None
    ) -> urllib3.BaseHTTPResponse:
        url = self._url + path
        try:
            response = self._http.request(method, f"{url}?{query}", json=body)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(f"could not reach {url}: {error}") from error
        if response.status >= 300:
            answer = f"{url} answered {response.status}: {response.data[:200]!r}"
            raise ApiError(answer, response.status)
        return response


class Project:
    def __init__(self, phoenix: Api, name: str) -> None:
        self._phoenix = phoenix
        self._path = f"/v1/projects/{quote(name, safe='')}"

    def scores(self, since: datetime) -> Scores:
        """Several scores under one name in a record are averaged."""
        records_of_trace = defaultdict(set)
        for stamp in CHOSEN:
            for root in self.items("spans", attribute=stamp, start_time=since):
                records_of_trace[root["context"]["trace_id"]].add(_record_id(root))
        traces = list(records_of_trace)
        record_of_span = {
            span["context"]["span_id"]: _record_id(span)
            for span in self._items_by("spans", "trace_id", traces)
            if _record_id(span) in records_of_trace[span["context"]["trace_id"]]
        }

        annotations = [
            (record_of_span[note["span_id"]], note)
            for note in self._items_by(
                "span_annotations", "span_ids", [*record_of_span]
            )
        ] + [
            (record_id, note)
            for note in self._items_by("trace_annotations", "trace_ids", traces)
            for record_id in records_of_trace[note["trace_id"]]
        ]
        found = defaultdict(list)
        for record_id, note in annotations:
            # An annotation may be only a label or a comment.
            if (score := (note["result"] or {}).get("score")) is not None:
                found[record_id, note["name"]].append(score)
        return {key: fmean(scores) for key, scores in found.items()}

    def items(self, kind: str, **query: object) -> Iterator[Any]:
        query["limit"] = 1000
        while True:
            encoded = urlencode(query, doseq=True)
            page = self._phoenix.call("GET", f"{self._path}/{kind}", encoded).json()
            yield from page["data"]
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]

    def _items_by(self, kind: str, key: str, ids: Sequence[str]) -> Iterator[Any]:
        for start in range(0, len(ids), IDS_PER_REQUEST):
            yield from self.items(kind, **{key: ids[start : start + IDS_PER_REQUEST]})


def _record_id(span: Any) -> str:
    return str(span["attributes"].get(RECORD_ID) or span["context"]["trace_id"])


def post_new(evalsieve: Api, scores: Scores, posted: Scores) -> None:
    """Skipping `posted` only saves requests: evalsieve counts a repeat once."""
    taken = 0
    for record_id, metric in scores.keys() - posted.keys():
        score = scores[record_id, metric]
        body = {"record_id": record_id, "metric": metric, "score": score}
        try:
            evalsieve.call("POST", "/v1/scores", body=body)
            taken += 1
        except ApiError as error:
            # One score that evalsieve cannot use must not hold up the others.
            if error.status not in (400, 404, 422):
                raise
            log.warning("%r of record %r was not taken: %s", metric, record_id, error)
    log.info("posted %d of the %d scores in Phoenix", taken, len(scores))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--phoenix", default="http://localhost:6006", help="Phoenix's URL")
    add("--project", default="default", help="the project's name or id")
    add("--evalsieve", default="http://localhost:4318", help="the HTTP receiver's URL")
    add("--hours", type=float, default=2, help="how old a record may be")
    add("--every", type=float, default=60, help="seconds between polls")
    add("--once", action="store_true", help="poll once and exit")
    args = parser.parse_args()
    logging.basicConfig(format="%(levelname)s %(message)s", level=logging.INFO)

    phoenix = Api(args.phoenix, os.environ.get("PHOENIX_API_KEY"))
    project = Project(phoenix, args.project)
    evalsieve = Api(args.evalsieve, os.environ.get("EVALSIEVE_TOKEN"))
    posted: Scores = {}
    while True:
        try:
            scores = project.scores(datetime.now(UTC) - timedelta(hours=args.hours))
            post_new(evalsieve, scores, posted)
            posted = scores
        except ApiError as error:
            log.error("%s", error)
            if args.once:
                sys.exit(1)
        if args.once:
            return
        time.sleep(args.every)


if __name__ == "__main__":
    main()
