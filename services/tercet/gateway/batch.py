"""Runs several replies to several prompts as one stream."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from tercet.gateway import limits
from tercet.gateway.core import Gateway
from tercet.gateway.job import Job
from tercet.gateway.reply import Update


async def run_choices(
    gateway: Gateway, prompts: Sequence[Job], count: int, *, streamed: bool
) -> AsyncGenerator[tuple[int, Update], None]:
    """Yield the updates of `count` replies to each prompt, with the number of their reply.

    If one fails, all end.
    """
    if len(prompts) * count == 1:
        async with aclosing(gateway.run(prompts[0], streamed=streamed)) as updates:
            async for update in updates:
                yield 0, update
        return

    ready: asyncio.Queue[tuple[int, Update] | Exception | None] = asyncio.Queue(maxsize=1)
    slots = asyncio.Semaphore(limits.MAX_CHOICES_AT_ONCE)
    prefilled = [asyncio.Event() for _ in prompts]

    async def produce(index: int) -> None:
        prompt, variant = divmod(index, count)
        leads = count > 1 and variant == 0
        try:
            if variant:  # The first choice reads the prompt, and the others find it in the cache.
                await prefilled[prompt].wait()
            updates = gateway.run(prompts[prompt].variant(variant), streamed=streamed or leads)
            async with slots, aclosing(updates):
                async for update in updates:
                    prefilled[prompt].set()
                    await ready.put((index, update))
            await ready.put(None)
        except Exception as error:
            await ready.put(error)

    tasks = [asyncio.create_task(produce(index)) for index in range(len(prompts) * count)]
    try:
        for _ in tasks:
            while item := await ready.get():
                if isinstance(item, Exception):
                    raise item
                yield item
    finally:
        for task in tasks:
            task.cancel()
