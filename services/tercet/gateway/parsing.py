"""Turns a reply's text into events, and troubles the parser only with text that needs it."""

from collections.abc import Sequence

from tercet.gateway.backends import Exchange
from tercet.v1.common_pb2 import Event, FinishReason
from tercet.v1.parser_pb2 import ParseContext, ParseStreamRequest, ParseStreamResponse, Passage
from tercet.v1.tokenizer_pb2 import DecodeStreamResponse

# The parser must catch up on the text that passed it by, and this much takes it no time.
_MOST_PASSED_CHARACTERS = 2048

ParseStream = Exchange[ParseStreamRequest, ParseStreamResponse]


class Parsing:
    """One reply's text. Until `open` is called, all of it is content."""

    def __init__(self) -> None:
        self.length = 0
        self._stream: ParseStream | None = None
        self._passage: Passage | None = None
        self._passed = ""
        self._verbatim = False

    async def open(self, stream: ParseStream, context: ParseContext) -> None:
        self._stream = stream
        await self._ask(stream, ParseStreamRequest(context=context))

    async def release_if_done(self) -> None:
        """Let the parser go once it has said that the rest is plain text."""
        if self._stream and self._verbatim:
            await self._stream.finish()
            self._stream = self._passage = None

    async def feed(
        self, decoded: DecodeStreamResponse, finish_reason: FinishReason.ValueType
    ) -> Sequence[Event]:
        text = decoded.text
        self.length += len(text)
        if not self._stream or self._passes(text):
            return self._pass(text)
        if not (text or finish_reason):
            return []
        request = ParseStreamRequest(finish_reason=finish_reason, passed_text=self._passed)
        request.output.text = text
        request.output.control_spans.extend(decoded.control_spans)
        request.output.controls_marked = True
        return await self._ask(self._stream, request)

    def _passes(self, text: str) -> bool:
        return (
            self._passage is not None
            and len(self._passed) + len(text) <= _MOST_PASSED_CHARACTERS
            and not text[-1:].isspace()
            and set(self._passage.until).isdisjoint(text)
        )

    def _pass(self, text: str) -> list[Event]:
        if not text:
            return []
        if self._passage:
            self._passed += text
            if self._passage.reasoning:
                return [Event(reasoning=text, end_offset=self.length)]
        return [Event(content=text, end_offset=self.length)]

    async def _ask(self, stream: ParseStream, request: ParseStreamRequest) -> Sequence[Event]:
        response = await stream.ask(request)
        self._passage = response.passage if response.HasField("passage") else None
        self._passed, self._verbatim = "", response.verbatim
        return response.events
