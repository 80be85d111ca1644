"""The gateway's core, which ChatService and HTTP both translate to.

A request is first prepared into a job, which is where bad input is refused, and then run.
"""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from time import perf_counter

from tercet.errors import InvalidInputError, NotFoundError
from tercet.gateway import limits, metrics
from tercet.gateway.backends import Backends
from tercet.gateway.grammars import GrammarSearch
from tercet.gateway.job import Job, Timings, conversation_affinity, prompt_affinity
from tercet.gateway.pipeline import Pipeline
from tercet.gateway.readiness import Readiness
from tercet.gateway.reply import Update, Updates
from tercet.gateway.served_model import ServedModel, mismatch
from tercet.limits import check_prompt_length, check_token_ids
from tercet.rpc.calls import caller_identity
from tercet.v1.chat_pb2 import ChatRequest, CompleteRequest, GenerationOptions
from tercet.v1.common_pb2 import TOOL_MODE_NONE
from tercet.v1.inference_pb2 import GenerateRequest
from tercet.v1.parser_pb2 import ParseContext
from tercet.v1.tokenizer_pb2 import (
    DecodeRequest,
    EncodeRequest,
    RenderChatRequest,
    RenderChatResponse,
    TokenIds,
)


class Gateway:
    """Joins the three services into chats and completions."""

    def __init__(self, backends: Backends, model_aliases: Sequence[str] = ()) -> None:
        self.readiness = Readiness(backends)
        self.model_aliases = model_aliases
        self._backends = backends

    async def model(self, name: str = "") -> ServedModel:
        """The served model, if it goes by `name`."""
        model = await self.readiness.model()
        if name not in ("", model.engine.name, *self.model_aliases):
            raise NotFoundError(
                f"The model {name[:200]!r} is not loaded; this server runs {model.engine.name!r}.",
                reason="MODEL_NOT_FOUND",
                field="model",
            )
        return model

    async def prepare_chat(self, request: ChatRequest) -> Job:
        timings = Timings()
        model = await self.model(request.model)
        options = request.options
        limits.check_options(options)
        conversation = RenderChatRequest(
            messages=request.messages,
            tools=request.tools,
            template_options_json=request.template_options_json,
            continue_last_message=request.continue_last_message,
        )
        with closing(GrammarSearch(self._backends, model, request)) as search:
            prompt = await self.render(conversation)
            timings.render = perf_counter() - timings.received_at
            generate = _generate_request(model, prompt.ids, options)
            grammar = await search.result(prompt.prompt_tail)
        if grammar.HasField("constraint"):
            timings.grammar = perf_counter() - timings.received_at - timings.render
            generate.constraint.CopyFrom(grammar.constraint)
        context = ParseContext(
            tools=() if request.tool_choice.mode == TOOL_MODE_NONE else request.tools,
            prompt_tail=prompt.prompt_tail,
            constrained_answer=_is_constrained(options),
            earlier_call_count=sum(len(message.tool_calls) for message in request.messages),
        )
        return Job(
            generate,
            parse_context=context,
            stop_strings=_stop_strings(model, options),
            include_tokens=options.include_tokens,
            affinity=conversation_affinity(request),
            timings=timings,
            unenforced=grammar.unenforced,
        )

    async def prepare_completion(self, request: CompleteRequest) -> Job:
        timings = Timings()
        model = await self.model(request.model)
        options = request.options
        limits.check_options(options)
        if request.prompt and request.prompt_ids:
            raise InvalidInputError("Give `prompt` or `prompt_ids`, not both.", field="prompt_ids")
        ids = request.prompt_ids or await self.encode(
            request.prompt,
            add_special_tokens=request.add_special_tokens
            or not request.HasField("add_special_tokens"),
            parse_markers=True,
        )
        timings.render = perf_counter() - timings.received_at
        generate = _generate_request(model, ids, options)
        # The engine checks too, but by then another prompt of a batch may have begun to stream.
        check_token_ids(request.prompt_ids, model.engine.vocabulary_size, field="prompt_ids")
        if _is_constrained(options):
            generate.constraint.CopyFrom(options.constraint)
        if request.HasField("prompt_logprob_count"):
            generate.prompt_logprob_count = request.prompt_logprob_count
        return Job(
            generate,
            parse_context=None,
            stop_strings=_stop_strings(model, options),
            include_tokens=options.include_tokens,
            affinity=prompt_affinity(ids),
            timings=timings,
        )

    async def run(self, job: Job, *, streamed: bool = True) -> Updates:
        """Stream a job's reply. Closing the stream releases every service.

        Args:
            streamed: False lets updates gather, for a caller that only folds them.
        """
        model = await self.model()
        pipeline = Pipeline(self._backends, model.tokenizer.name, job, streamed=streamed)
        finished, first = False, True
        try:
            await pipeline.open()
            while not finished:
                update = await pipeline.advance()
                if update.tokens or update.prompt_logprobs:
                    await self._add_pieces(update, model.known_pieces)
                if update.finish:
                    metrics.record_reply(update.finish, job.timings)
                    finished = True
                if first or finished or update.events or update.tokens:
                    yield update
                first = False
        finally:
            await pipeline.close()

    async def render(self, request: RenderChatRequest) -> RenderChatResponse:
        expected = (await self.model()).tokenizer
        request.tokenizer = expected.name
        request.spell_out_tools = True  # or some templates would drop tools in silence
        prompt = await self._backends.render(request)
        if (prompt.vocabulary_fingerprint, prompt.template_fingerprint) != (
            expected.vocabulary_fingerprint,
            expected.template_fingerprint,
        ):
            raise mismatch("a tokenizer answered with another vocabulary or chat template")
        return prompt

    async def encode(
        self, text: str, *, add_special_tokens: bool, parse_markers: bool
    ) -> list[int]:
        request = EncodeRequest(
            tokenizer=(await self.model()).tokenizer.name,
            texts=[text],
            add_special_tokens=add_special_tokens,
            parse_markers=parse_markers,
        )
        return list(await self._backends.encode(request))

    async def decode(self, ids: Sequence[int]) -> str:
        return (await self._backends.decode(await self._decode_request(ids))).texts[0]

    async def pieces(self, ids: Sequence[int]) -> Sequence[bytes]:
        """The bytes of each token, which may be part of a character."""
        request = await self._decode_request(ids)
        request.include_pieces = True
        return (await self._backends.decode(request)).pieces[0].pieces

    async def _decode_request(self, ids: Sequence[int]) -> DecodeRequest:
        return DecodeRequest(
            tokenizer=(await self.model()).tokenizer.name, inputs=[TokenIds(ids=ids)]
        )

    async def _add_pieces(self, update: Update, known: dict[int, bytes]) -> None:
        positions = [*update.prompt_logprobs, *(update.tokens.logprobs if update.tokens else ())]
        entries = [entry for at in positions for entry in (at.token, *at.alternatives)]
        if unknown := list({entry.token_id for entry in entries if entry.token_id not in known}):
            known.update(zip(unknown, await self.pieces(unknown), strict=True))
        for entry in entries:
            entry.piece = known[entry.token_id]


def _generate_request(
    model: ServedModel, ids: Sequence[int], options: GenerationOptions
) -> GenerateRequest:
    max_tokens = options.max_tokens if options.HasField("max_tokens") else None
    check_prompt_length(len(ids), model.engine.context_tokens, max_tokens, field="prompt")
    # Hashed, so that the caller's identity does not count towards the limit on a salt's length.
    salt = hashlib.sha256(f"{caller_identity()}:{options.cache_salt}".encode())
    return GenerateRequest(
        prompt_ids=ids,
        max_tokens=max_tokens,
        sampling=options.sampling,
        stop_ids=options.stop_ids,
        ignore_eos=options.ignore_eos,
        logprob_count=options.logprob_count if options.HasField("logprob_count") else None,
        cache_salt=salt.hexdigest(),
    )


def _is_constrained(options: GenerationOptions) -> bool:
    return options.constraint.WhichOneof("kind") is not None


def _stop_strings(model: ServedModel, options: GenerationOptions) -> list[str]:
    if _is_constrained(options):
        return []
    return [*options.stop_strings, *filter(None, model.engine.default_stop_strings)]
