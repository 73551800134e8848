"""MLflow tracing, with its autologging of the OpenAI client."""

import mlflow
import mlflow.openai
from openai import OpenAI
from questions import ask, ask_all

mlflow.openai.autolog()
client = OpenAI()


@mlflow.trace
def answer(number: int) -> str | None:
    span = mlflow.get_current_active_span()
    span.set_attribute("session.id", f"chat-{number}")
    print(span.trace_id.removeprefix("tr-"))
    return ask(client, number)


ask_all(answer)
