#!/usr/bin/env python3
"""Replays a real traffic shape through evalsieve, and prints what a budget buys on it.

A shape is a CSV file with the columns `minute` and `requests`: one row for each bin
of equal length. Only the shape is real. Its scale, and each request's time within
its bin, are drawn here from a fixed seed.
"""

import argparse
import csv
import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
FIRST_MIDNIGHT_MS = 1_798_761_600_000  # 2027-01-01
PRICE = 0.01
# These days are left out of the means: the first has no history to learn from.
LEARNING_DAYS = 3
# A day with fewer records says little about pacing.
LEAST_RECORDS = 50


def request_times(shape: Path, per_day: int, shift_hours: int) -> list[int]:
    """Milliseconds from the first midnight, in order, over the shape's whole days."""
    with shape.open(newline="", encoding="utf-8-sig") as file:
        bins = [
            (int(row["minute"]), float(row["requests"])) for row in csv.DictReader(file)
        ]
    width = (bins[1][0] - bins[0][0]) * MINUTE_MS
    days = len(bins) * width // DAY_MS
    weights = [requests for _, requests in bins[: days * DAY_MS // width]]
    chance = random.Random(2027)
    starts = chance.choices(range(0, days * DAY_MS, width), weights, k=per_day * days)
    times = (
        start + chance.randrange(width) - shift_hours * HOUR_MS for start in starts
    )
    return sorted(time % (days * DAY_MS) for time in times)


def write_traces(times: list[int], path: Path) -> None:
    with path.open("w") as file:
        for number, time in enumerate(times, start=1):
            nanos = str((FIRST_MIDNIGHT_MS + time) * 1_000_000)
            span = {
                "traceId": f"{number:032x}",
                "spanId": f"{number:016x}",
                "startTimeUnixNano": nanos,
                "endTimeUnixNano": nanos,
            }
            print(
                json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}),
                file=file,
            )


def replay_days(
    binary: str, traces: Path, sampling: dict[str, Any]
) -> list[dict[str, Any]]:
    config = traces.with_name("config.yaml")
    config.write_text(json.dumps({"sampling": {"cost_estimate": PRICE, **sampling}}))
    command = [binary, "replay", "--json", "--config", str(config), str(traces)]
    days: list[dict[str, Any]] = json.loads(subprocess.check_output(command))["days"]
    return days


def report_days(binary: str, traces: Path, budget: float) -> None:
    for name, pacing in [("first come, first served", False), ("paced", True)]:
        days = replay_days(binary, traces, {"cost_budget": budget, "pacing": pacing})
        later = [day for day in days[LEARNING_DAYS:] if day["records"] >= LEAST_RECORDS]
        spent = statistics.mean(day["spent_usd"] / budget for day in later)
        worth = statistics.mean(day["worth"] for day in later)
        print(
            f"{name}: spent {spent:.0%}, worth {worth:.2f}; on the first day {days[0]['worth']:.2f}"
        )


def report_months(binary: str, traces: Path, budget: float) -> None:
    spent: Counter[str] = Counter()
    days: Counter[str] = Counter()
    for day in replay_days(binary, traces, {"monthly_budget": budget, "pacing": True}):
        spent[day["day"][:7]] += day["spent_usd"]
        days[day["day"][:7]] += 1
    for month in spent:
        print(
            f"{month}, {days[month]} days with records: spent {spent[month] / budget:.1%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", type=Path)
    parser.add_argument("--binary", default="target/release/evalsieve")
    parser.add_argument(
        "--per-day", type=int, default=15_000, help="records a day, on average"
    )
    parser.add_argument(
        "--shift",
        type=int,
        default=0,
        help="hours that its clock is ahead of the budget's",
    )
    parser.add_argument(
        "--budget", type=float, default=5, help=f"USD a day, at ${PRICE} a record"
    )
    parser.add_argument(
        "--monthly", type=float, help="USD a month, in place of --budget"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        traces = Path(folder, "traces.jsonl")
        try:
            write_traces(
                request_times(arguments.shape, arguments.per_day, arguments.shift),
                traces,
            )
        except (OSError, KeyError, IndexError, ValueError) as error:
            sys.exit(
                f"{arguments.shape}: expected at least a day of `minute,requests` rows: {error!r}"
            )
        if arguments.monthly:
            report_months(arguments.binary, traces, arguments.monthly)
        else:
            report_days(arguments.binary, traces, arguments.budget)


if __name__ == "__main__":
    main()
