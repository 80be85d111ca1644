"""A loaded model: its engine, its vocabulary, and the rules that requests to it must meet."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import structlog

from tercet.constraints.compiler import GrammarCompiler
from tercet.constraints.kinds import Constraint
from tercet.constraints.matcher import Matcher
from tercet.errors import InvalidInputError, SetupError, check_limit
from tercet.inference.devices import load_runtime
from tercet.inference.engine.engine import Engine
from tercet.inference.engine.request import Output, Request
from tercet.inference.engine.sampling import Sampling
from tercet.inference.settings import MAX_QUEUED_REQUESTS, RuntimeSettings
from tercet.limits import MAX_LOGIT_BIASES, check_prompt_length, check_salt, check_token_ids
from tercet.model.defaults import load_generation_defaults
from tercet.model.source import ModelSource
from tercet.model.vocabulary import Vocabulary, load_vocabulary

MAX_LOGPROBS = 20
MAX_STOP_IDS = 256

log = structlog.get_logger()


@dataclass(frozen=True)
class Generation:
    """A request as it arrived. `sampling` holds only the settings that were given."""

    prompt: list[int]
    max_tokens: int | None = None
    sampling: Mapping[str, Any] = field(default_factory=dict)
    constraint: Constraint | None = None
    stop_ids: Collection[int] = ()
    ignore_eos: bool = False
    logprob_count: int | None = None
    prompt_logprob_count: int | None = None
    cache_salt: str = ""
    caller: str = ""


class ServedModel:
    """Make one with `await ServedModel.load(...)`."""

    def __init__(
        self,
        source: ModelSource,
        vocabulary: Vocabulary,
        engine: Engine,
        context_tokens: int | None,
    ) -> None:
        self.name = source.name
        self.vocabulary = vocabulary
        self.engine = engine
        self.defaults = load_generation_defaults(source)
        info = engine.info
        self.vocabulary_size = info.logits_width
        self.kv_capacity_tokens = info.block_count * info.block_tokens
        longest = min(info.context_tokens, self.kv_capacity_tokens)
        self.context_tokens = context_tokens or longest
        if not 1 < self.context_tokens <= longest:
            raise SetupError(
                f"A context of {self.context_tokens:,} tokens cannot be served: the model's "
                f"window is {info.context_tokens:,} and its KV store holds "
                f"{self.kv_capacity_tokens:,}."
            )
        self._compiler = GrammarCompiler(vocabulary, info.logits_width, vocabulary.eos_ids)
        # Enough that a few slow grammars do not hold up the cached ones.
        self._threads = ThreadPoolExecutor(32)
        self._compiling = 0

    @classmethod
    async def load(
        cls,
        source: ModelSource,
        settings: RuntimeSettings,
        *,
        chat_template: Path | None = None,
        drafts: bool = True,
        max_queued: int = MAX_QUEUED_REQUESTS,
    ) -> Self:
        """Load the model, and see that it can produce a token."""
        vocabulary = await asyncio.to_thread(load_vocabulary, source, chat_template)
        load = partial(load_runtime, source, settings, vocabulary.size)
        engine = await Engine.start(load, drafts=drafts, max_queued=max_queued)
        model = await asyncio.to_thread(cls, source, vocabulary, engine, settings.context_tokens)
        for note in source.notes:
            log.warning(note)
        if model.defaults.unused:
            log.warning("model settings not applied", settings=model.defaults.unused)
        async for _ in await model.generate(Generation([0], max_tokens=1)):
            pass
        return model

    async def generate(self, generation: Generation) -> AsyncGenerator[Output]:
        """Check a request and compile its grammar, off the engine's thread.

        Raises:
            InvalidInputError: The request is wrong, or over a limit.
            OverloadedError: The queue is full.
        """
        self.engine.check_room(self._compiling)
        self._check(generation)
        sampling = Sampling(**{**self.defaults.sampling(), **generation.sampling})
        matcher = await self._compile(generation.constraint) if generation.constraint else None
        room = self.context_tokens - len(generation.prompt)
        eos_ids = () if generation.ignore_eos else self.vocabulary.eos_ids
        request = Request(
            prompt=generation.prompt,
            max_tokens=room if generation.max_tokens is None else min(room, generation.max_tokens),
            sampling=sampling,
            stop_ids={*eos_ids, *generation.stop_ids},
            matcher=matcher,
            logprob_count=generation.logprob_count,
            prompt_logprob_count=generation.prompt_logprob_count,
            cache_salt=f"{generation.caller}/{generation.cache_salt}",
        )
        return self.engine.generate(request)

    async def _compile(self, constraint: Constraint) -> Matcher:
        self._compiling += 1
        try:
            return await asyncio.wrap_future(
                self._threads.submit(self._compiler.compile, constraint)
            )
        finally:
            self._compiling -= 1

    def _check(self, generation: Generation) -> None:
        check_prompt_length(
            len(generation.prompt), self.context_tokens, generation.max_tokens, field="prompt_ids"
        )
        for name in ("max_tokens", "logprob_count", "prompt_logprob_count"):
            count = getattr(generation, name) or 0
            if count < 0:
                raise InvalidInputError(f"{name} is {count}; it cannot be negative.", field=name)
            if name != "max_tokens":
                check_limit("logprob alternatives", count, MAX_LOGPROBS, field=name)
        if generation.constraint and (generation.ignore_eos or generation.stop_ids):
            name = "ignore_eos" if generation.ignore_eos else "stop_ids"
            raise InvalidInputError(
                f"{name} cannot be used with a constraint, which decides the end.", field=name
            )
        biases = generation.sampling.get("logit_bias", {})
        check_limit("logit biases", len(biases), MAX_LOGIT_BIASES, field="sampling.logit_bias")
        check_limit("stop ids", len(generation.stop_ids), MAX_STOP_IDS, field="stop_ids")
        check_salt(generation.cache_salt)
        check_token_ids(generation.prompt, self.vocabulary_size, field="prompt_ids")
        check_token_ids(generation.stop_ids, self.vocabulary_size, field="stop_ids")
        check_token_ids(biases, self.vocabulary_size, field="sampling.logit_bias")
