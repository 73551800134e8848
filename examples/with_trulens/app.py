"""A TruLens app that answers the questions on its standard input, one a line.

It judges nothing. Its spans go by OTLP to OTEL_EXPORTER_OTLP_ENDPOINT.
"""

import sys

from openai import OpenAI
from trulens.apps.app import TruApp
from trulens.core import TruSession
from trulens.core.otel.instrument import instrument
from trulens.otel.semconv.trace import SpanAttributes

APP_NAME = "helpdesk"
NOTES = (
    "The library opens at nine on weekdays.",
    "A book may be borrowed for three weeks.",
    "The reading room closes at eight.",
)


class Helpdesk:
    def __init__(self) -> None:
        self._model = OpenAI()

    @instrument(
        span_type=SpanAttributes.SpanType.RETRIEVAL,
        attributes={
            SpanAttributes.RETRIEVAL.QUERY_TEXT: "question",
            SpanAttributes.RETRIEVAL.RETRIEVED_CONTEXTS: "return",
        },
    )
    def retrieve(self, question: str) -> list[str]:
        words = set(question.split())
        return sorted(NOTES, key=lambda note: -len(words & set(note.split())))[:2]

    @instrument()
    def answer(self, question: str) -> str:
        notes = "\n".join(self.retrieve(question))
        completion = self._model.chat.completions.create(
            model="gpt-4o-mini",
            messages=[
                {"role": "system", "content": f"Answer from these notes.\n{notes}"},
                {"role": "user", "content": question},
            ],
        )
        return completion.choices[0].message.content or ""


def answer_questions(helpdesk: Helpdesk, recorder: TruApp) -> int:
    """Makes a record for each line of input, and returns how many."""
    answered = 0
    for question in filter(None, map(str.strip, sys.stdin)):
        with recorder:
            print(helpdesk.answer(question))
        answered += 1
    return answered


def main() -> None:
    session = TruSession(otel_exporter="otlp")
    helpdesk = Helpdesk()
    recorder = TruApp(
        helpdesk,
        main_method=helpdesk.answer,
        app_name=APP_NAME,
        app_version="1",
        start_evaluator=False,
    )
    answer_questions(helpdesk, recorder)
    session.force_flush()


if __name__ == "__main__":
    main()
