"""A TruLens worker that judges its own records, within limits shared through evalsieve.

It answers the questions on its standard input, one a line. Its spans stay in TruLens's
database in the working directory: evalsieve hears only record ids and costs.
"""

import argparse
import os
import time
import uuid

from app import APP_NAME, Helpdesk, answer_questions
from judge import judge_metrics
from shared_controller import SharedController
from trulens.apps.app import TruApp
from trulens.core import TruSession


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evalsieve", default="http://localhost:4318", metavar="URL")
    url = parser.parse_args().evalsieve

    session = TruSession()
    controller = SharedController(url, os.environ.get("EVALSIEVE_TOKEN"))
    session.sampling_controller = controller

    helpdesk = Helpdesk()
    recorder = TruApp(
        helpdesk,
        main_method=helpdesk.answer,
        app_name=APP_NAME,
        # TruLens asks about every stored record of a version, so each run has its own.
        app_version=uuid.uuid4().hex,
        feedbacks=judge_metrics(),
        start_evaluator=False,
    )
    answered = answer_questions(helpdesk, recorder)
    session.force_flush()

    # A server would leave TruLens's evaluator thread running from the start.
    recorder.start_evaluator()
    while sum(controller.counters.values()) < answered:
        time.sleep(0.1)
    recorder.stop_evaluator()
    print(controller.counters)


if __name__ == "__main__":
    main()
