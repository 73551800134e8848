"""A user's evaluation job: phoenix.evals judges each LLM span of a project."""

import sys

from phoenix.client import Client
from phoenix.evals import LLM, create_classifier

judge = create_classifier(
    name="helpful",
    prompt_template="Does {output} help the customer who asked {input}?",
    llm=LLM(provider="openai", model="gpt-4o-mini"),
    choices={"yes": 1, "no": 0},
)
spans = Client().spans
for span in spans.get_spans(project_identifier=sys.argv[1], limit=1000):
    if span["span_kind"] == "LLM":
        texts = {key: span["attributes"][f"{key}.value"] for key in ("input", "output")}
        [score] = judge.evaluate(texts)
        spans.add_span_annotation(
            span_id=span["context"]["span_id"],
            annotation_name=score.name,
            annotator_kind="LLM",
            label=score.label,
            score=score.score,
            sync=True,
        )
