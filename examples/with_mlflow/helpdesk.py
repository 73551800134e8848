"""A help desk, traced by MLflow's SDK. It knows nothing of evalsieve.

It answers as many questions as its argument says. Every fifth is about a refund.
"""

import sys

import mlflow
from openai import OpenAI

mlflow.openai.autolog()
model = OpenAI()


@mlflow.trace
def answer(question: str, topic: str) -> str | None:
    if span := mlflow.get_current_active_span():
        span.set_attribute("topic", topic)
    completion = model.chat.completions.create(
        model="gpt-4o-mini", messages=[{"role": "user", "content": question}]
    )
    return completion.choices[0].message.content


if __name__ == "__main__":
    for number in range(int(sys.argv[1])):
        topic = "refund" if number % 5 == 0 else "parcel"
        answer(f"Where is my {topic}? Write to customer{number}@example.com", topic)
