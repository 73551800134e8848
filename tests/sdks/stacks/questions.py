"""What every app here asks the mock model: numbered questions, of which the first fails."""

import contextlib
import os
from collections.abc import Callable

import openai

RECORDS = int(os.environ["RECORDS"])


def ask(client: openai.OpenAI, number: int) -> str | None:
    if number == 0:
        client = client.with_options(base_url=f"{client.base_url}absent")
    reply = client.chat.completions.create(
        model="gpt-4o-mini",
        messages=[{"role": "user", "content": f"question-{number:02}"}],
    )
    return reply.choices[0].message.content


def ask_all(answer: Callable[[int], object]) -> None:
    for number in range(RECORDS):
        with contextlib.suppress(openai.NotFoundError):
            answer(number)
