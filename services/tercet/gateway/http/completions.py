"""POST /v1/completions."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from aiohttp import web
from pydantic import BeforeValidator, Field

from tercet.errors import check_limit
from tercet.gateway import limits
from tercet.gateway.core import Gateway
from tercet.gateway.http.body import Count, TokenIds, at_most
from tercet.gateway.http.choices import Choices, envelope, finite_logprob
from tercet.gateway.http.options import ChoicesBody
from tercet.gateway.http.respond import Json
from tercet.gateway.job import Job
from tercet.gateway.reply import Update
from tercet.v1.chat_pb2 import CompleteRequest
from tercet.v1.common_pb2 import PositionLogprobs

DEFAULT_MAX_TOKENS = 16


def _as_batch(prompt: object) -> object:
    is_batch = isinstance(prompt, list) and prompt and not isinstance(prompt[0], int)
    return prompt if is_batch else [prompt]


class CompletionBody(ChoicesBody):
    prompt: Annotated[
        list[str | TokenIds],
        at_most(limits.MAX_CHOICES, "prompts", "prompt"),
        BeforeValidator(_as_batch, json_schema_input_type=str | list[int] | list[str | list[int]]),
    ]
    echo: bool = False
    logprobs: Count | None = None
    prompt_logprobs: Count | None = Field(None, description="As in vLLM; needs no `echo`.")
    add_special_tokens: bool = Field(True, description="Add BOS to a text, if the model has one.")

    def to_request(self, prompt: str | list[int]) -> CompleteRequest:
        request = CompleteRequest(model=self.model, options=self.options())
        if isinstance(prompt, str):
            request.prompt = prompt
            request.add_special_tokens = self.add_special_tokens
        else:
            request.prompt_ids.extend(prompt)
        if self.max_tokens is None:
            request.options.max_tokens = DEFAULT_MAX_TOKENS
        if self.logprobs is not None:
            request.options.logprob_count = self.logprobs
        if self.echo and self.logprobs is not None and self.max_tokens == 1:
            # Harnesses score a prompt by dropping the last entry, and an end token gets none.
            request.options.ignore_eos = True
        wanted = (self.prompt_logprobs, self.logprobs if self.echo else None)
        if counts := [count for count in wanted if count is not None]:
            request.prompt_logprob_count = max(counts)
        return request


@dataclass(frozen=True)
class _Echo:
    """A prompt to repeat. Its first token has no logprob, so the engine does not report it."""

    text: str
    first_piece: bytes


async def create_completion(
    request: web.Request, gateway: Gateway, body: CompletionBody
) -> web.StreamResponse:
    """Continue plain prompts, given as text or as ids."""
    check_limit("choices", body.n * len(body.prompt), limits.MAX_CHOICES, field="n")
    model = await gateway.model(body.model)
    jobs = [await gateway.prepare_completion(body.to_request(prompt)) for prompt in body.prompt]
    writers = []
    for prompt, job in zip(body.prompt, jobs, strict=True):
        echo = await _echo(gateway, prompt, job) if body.echo else None
        writers += [_CompletionWriter(body, echo) for _ in range(body.n)]
    head = envelope("text_completion", "cmpl", model.engine.name)
    return await Choices(gateway, body, jobs).respond(request, head, writers)


async def _echo(gateway: Gateway, prompt: str | list[int], job: Job) -> _Echo:
    text = prompt if isinstance(prompt, str) else await gateway.decode(prompt)
    [first_piece] = await gateway.pieces(job.generate.prompt_ids[:1])
    return _Echo(text, first_piece)


class _CompletionWriter:
    def __init__(self, body: CompletionBody, echo: _Echo | None) -> None:
        self._body = body
        self._echo = echo
        self._begun = False
        self._offset = 0
        self._characters = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def whole(self, reply: Update) -> Json:
        body, echo = self._body, None if self._begun else self._echo
        choice: Json = {"text": (echo.text if echo else "") + reply.text, "logprobs": None}
        if body.logprobs is not None:
            choice["logprobs"] = self._logprobs(reply, echo)
        if body.prompt_logprobs is not None and not self._begun:
            ranked = [_by_id(position, body.prompt_logprobs) for position in reply.prompt_logprobs]
            choice["prompt_logprobs"] = [None, *ranked]
        self._begun = True
        return choice

    def opening(self) -> list[Json]:
        return []

    def deltas(self, update: Update) -> list[Json]:
        return [self.whole(update)]

    def _logprobs(self, update: Update, echo: _Echo | None) -> Json:
        output = list(update.tokens.logprobs) if update.tokens else []
        scored = [*update.prompt_logprobs, *output] if echo else output
        unscored = [echo.first_piece] if echo else []
        pieces = unscored + [position.token.piece for position in scored]
        offsets = []
        if echo:
            offsets = self._advance(pieces[: len(pieces) - len(output)])
            # The pieces may begin with a BOS or a space that the text does not have.
            surplus, self._offset = self._offset - len(echo.text), len(echo.text)
            offsets = [max(0, offset - surplus) for offset in offsets]
        blanks = [None for _ in unscored]
        return {
            "tokens": list(map(_token_text, pieces)),
            "token_logprobs": [*blanks, *(finite_logprob(position.token) for position in scored)],
            "top_logprobs": [*blanks, *map(self._top, scored)],
            "text_offset": offsets + self._advance(pieces[len(offsets) :]),
        }

    def _top(self, position: PositionLogprobs) -> Json:
        entries = [*position.alternatives[: self._body.logprobs], position.token]
        return {_token_text(entry.piece): finite_logprob(entry) for entry in entries}

    def _advance(self, pieces: Sequence[bytes]) -> list[int]:
        """Where each piece begins in the choice's text."""
        starts = []
        for piece in pieces:
            starts.append(self._offset)
            self._offset += len(self._characters.decode(piece))
        return starts


def _by_id(position: PositionLogprobs, count: int) -> Json:
    ranks = {entry.token_id: rank for rank, entry in enumerate(position.alternatives, start=1)}
    return {
        str(entry.token_id): {
            "logprob": finite_logprob(entry),
            "rank": ranks.get(entry.token_id),
            "decoded_token": _token_text(entry.piece),
        }
        for entry in [position.token, *position.alternatives[:count]]
    }


def _token_text(piece: bytes) -> str:
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in piece)
