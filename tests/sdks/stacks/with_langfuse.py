"""The Langfuse SDK, with its wrapper of the OpenAI client."""

from langfuse import get_client, observe, propagate_attributes
from langfuse.openai import OpenAI
from questions import ask, ask_all

client = OpenAI()


@observe
def answer(number: int) -> str | None:
    with propagate_attributes(session_id=f"chat-{number}", version="v1"):
        print(get_client().get_current_trace_id())
        return ask(client, number)


ask_all(answer)
get_client().shutdown()
