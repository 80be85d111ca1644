"""What the demo asks of a running stack, through the Python client."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import typer
from pydantic import BaseModel

from tercet.cli.chat_display import show
from tercet.cli.streams import printable
from tercet.client import ChatOptions, ChatStream, Client, NoAnswerError, Reply
from tercet.errors import TercetError
from tercet.v1.common_pb2 import ROLE_USER, Message, TokenOrigin
from tercet.wire import short_name

_OPTIONS = ChatOptions(temperature=0, max_tokens=200, max_reasoning_tokens=0, include_tokens=True)


def get_weather(city: str, unit: Literal["celsius", "fahrenheit"]) -> dict[str, object]:
    """Get the current weather in a city."""
    return {"city": city, "temperature": 17 if unit == "celsius" else 63, "sky": "clear"}


class Order(BaseModel):
    customer: str
    item: str
    quantity: int
    urgent: bool


def play(client: Client) -> None:
    messages = _open_scene(
        "A Python function as a tool", "What is the weather in Oslo, in celsius?"
    )
    reply = _watch(client.stream(messages, tools=[get_weather], **_OPTIONS))
    if results := reply.run_tools():
        for result in results:
            typer.secho(f"← {printable(result.content)}", fg="cyan")
        messages += [reply.message, *results]
        _watch(client.stream(messages, tools=[get_weather], **_OPTIONS))

    messages = _open_scene(
        "A Pydantic model as the answer's schema",
        "Describe this order: Ada wants three blue notebooks, and she is in a hurry.",
    )
    reply = _watch(client.stream(messages, schema=Order, **_OPTIONS))
    try:
        typer.secho(f"= {reply.parsed!r}", fg="cyan")
    except NoAnswerError as error:
        raise TercetError(str(error)) from None


def _open_scene(title: str, question: str) -> list[Message]:
    typer.secho(f"\n{title}", bold=True)
    typer.secho(f"› {question}", fg="green")
    return [Message(role=ROLE_USER, content=question)]


def _watch(stream: ChatStream[Any]) -> Reply[Any]:
    started = time.perf_counter()
    reply = show(stream)
    seconds, usage = time.perf_counter() - started, reply.finish.usage
    typer.secho(
        f"  {seconds:.2f} s. Prompt: {usage.prompt_token_count} tokens, "
        f"{usage.cached_token_count} cached. Output: {_tally(reply.tokens.origins)}.",
        dim=True,
    )
    return reply


def _tally(origins: Sequence[TokenOrigin.ValueType]) -> str:
    names = Counter(short_name(TokenOrigin.DESCRIPTOR, origin) for origin in origins)
    return ", ".join(f"{count} {name}" for name, count in names.most_common())
