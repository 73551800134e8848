"""What the tests of the TruLens examples share."""

import sys

import pytest
from harness import REPO, Process
from mock_model import COMPLETION_TOKENS, PROMPT_TOKENS

EXAMPLE = REPO / "examples/with_trulens"
CAPTURES = REPO / "tests/data/captures"

# OpenAI's price list for gpt-4o-mini.
USD_A_CALL = (PROMPT_TOKENS * 0.15 + COMPLETION_TOKENS * 0.60) / 1e6
# One call judges the answer, and one each of the two contexts.
CALLS_A_RECORD = 3
# How many records the examples' budget of $0.005 pays for, at $0.00063 each.
AFFORDABLE = 7


def usd(amount):
    return pytest.approx(amount, abs=1e-9, rel=0)


def start(folder, script, model, *args, **env):
    env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "mock"}
    return Process(folder, [sys.executable, EXAMPLE / script, *args], env)


def ask(app, questions):
    for number in range(questions):
        app.write_line(f"When does the library open on day {number}?")
