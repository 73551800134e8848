"""The TruLens metrics that both examples judge with."""

from trulens.core import Metric, Selector
from trulens.providers.openai import OpenAI


def judge_metrics() -> list[Metric]:
    provider = OpenAI(model_engine="gpt-4o-mini", rpm=500)
    # TruLens 2.16 prices chat completions, but reports a cost of 0 for the Responses
    # API, which it would otherwise prefer. It has no public switch for this.
    provider._set_capabilities({"responses_api": False})
    return [
        Metric(
            name="answer_relevance",
            implementation=provider.relevance,
            selectors={
                "prompt": Selector.select_record_input(),
                "response": Selector.select_record_output(),
            },
        ),
        Metric(
            name="context_relevance",
            implementation=provider.context_relevance,
            selectors={
                "question": Selector.select_record_input(),
                "context": Selector.select_context(collect_list=False),
            },
        ),
    ]
