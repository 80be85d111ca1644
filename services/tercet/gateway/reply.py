"""A reply as the core streams it, and the same reply folded into one piece."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from tercet.v1.chat_pb2 import Finish, OutputTokens
from tercet.v1.common_pb2 import Event, PositionLogprobs


@dataclass(slots=True)
class Update:
    """More of a reply. The first has the prompt's logprobs, and the last has the finish."""

    events: Sequence[Event]
    tokens: OutputTokens | None = None
    prompt_logprobs: Sequence[PositionLogprobs] = ()
    finish: Finish | None = None

    @property
    def text(self) -> str:
        return "".join([event.content for event in self.events])


Updates = AsyncGenerator[Update, None]


def join(updates: Sequence[Update]) -> Update:
    """Join all the updates of a reply into one."""
    tokens = OutputTokens()
    for update in updates:
        if update.tokens:
            tokens.MergeFrom(update.tokens)
    return Update(
        events=[event for update in updates for event in update.events],
        tokens=tokens if tokens.ids or tokens.logprobs else None,
        prompt_logprobs=updates[0].prompt_logprobs,
        finish=updates[-1].finish,
    )


async def fold(updates: Updates) -> Update:
    async with aclosing(updates):
        return join([update async for update in updates])


def visible_text(event: Event) -> str:
    """What an event adds to the content, in an API that has no place for an aborted call."""
    return event.content or event.call_aborted.raw_text
