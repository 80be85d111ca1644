"""ParserService: translates between protobuf and the parser's core."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial

from tercet.constraints.kinds import constraint_from_proto
from tercet.errors import InvalidInputError
from tercet.json_text import load_json
from tercet.model.template import ChatTemplate
from tercet.model.vocabulary import Vocabulary
from tercet.parser import events as core
from tercet.parser.engine import StreamParser
from tercet.parser.grammar import GrammarRequest, Mode, Tool, build_grammar
from tercet.parser.registry import registry
from tercet.parser.resolve import Resolver
from tercet.parser.tools import tool_schemas
from tercet.rpc.handlers import Context, compute
from tercet.v1 import common_pb2 as common
from tercet.v1 import parser_pb2 as pb

# Work up to a few milliseconds runs on the event loop.
_INLINE_BYTES = 4096
_MODES = {common.TOOL_MODE_NONE: Mode.NONE, common.TOOL_MODE_REQUIRED: Mode.REQUIRED}


class ParserService:
    """Serves one model's format, or any named one. It needs no model at all for the latter."""

    def __init__(
        self,
        template: ChatTemplate | None,
        vocabulary: Vocabulary | None,
        tool_format: str | None,
        reasoning_format: str | None,
    ) -> None:
        self._vocabulary = vocabulary
        self._template = template
        self._control_tokens = frozenset(vocabulary.markers if vocabulary else ())
        self._resolver = Resolver(
            self._template,
            sorted(self._control_tokens),
            tool_format=tool_format,
            reasoning_format=reasoning_format,
        )
        self.detection = self._resolver.resolve()

    async def Parse(self, request: pb.ParseRequest, context: Context) -> pb.ParseResponse:
        def parse() -> pb.ParseResponse:
            finish_reason = request.finish_reason or common.FINISH_REASON_STOP
            return _reply(
                core.fold(_read(self._parser(request.context), request.output, finish_reason))
            )

        return await compute(parse, large=request.ByteSize() > _INLINE_BYTES)

    async def ParseStream(
        self, requests: AsyncIterator[pb.ParseStreamRequest], context: Context
    ) -> AsyncIterator[pb.ParseStreamResponse]:
        parser: core.Parser | None = None

        def step(request: pb.ParseStreamRequest) -> pb.ParseStreamResponse:
            nonlocal parser
            if parser is None:
                parser = self._parser(request.context)
            elif request.HasField("context"):
                raise InvalidInputError(
                    "Only the first message may have a context.", field="context"
                )
            if request.passed_text:
                parser.feed(request.passed_text, () if request.output.controls_marked else None)
            response = _stream_response(_read(parser, request.output, request.finish_reason))
            if isinstance(parser, StreamParser):
                response.verbatim = parser.verbatim
                if passage := parser.passage:
                    response.passage.until, response.passage.reasoning = passage
            return response

        async for request in requests:
            yield await compute(partial(step, request), large=request.ByteSize() > _INLINE_BYTES)
            if request.finish_reason:
                return
        if parser:
            yield _stream_response(parser.finish())

    async def BuildGrammar(
        self, request: pb.BuildGrammarRequest, context: Context
    ) -> pb.BuildGrammarResponse:
        def build() -> pb.BuildGrammarResponse:
            format = self._resolver.resolve(request.format).format
            grammar = build_grammar(_grammar_request(request), format, self._vocabulary)
            response = pb.BuildGrammarResponse(unenforced=grammar.unenforced)
            if grammar.constraint:
                response.constraint.lark = grammar.constraint.text
            return response

        return await asyncio.to_thread(build)

    async def DetectFormat(
        self, request: pb.DetectFormatRequest, context: Context
    ) -> pb.DetectFormatResponse:
        return pb.DetectFormatResponse(
            tool_format=self.detection.tool_format,
            reasoning_format=self.detection.reasoning_format,
            source=pb.FormatSource.Value(f"FORMAT_SOURCE_{self.detection.step.name}"),
            explanation=self.detection.explanation,
            vocabulary_fingerprint=self._vocabulary.fingerprint if self._vocabulary else "",
            template_fingerprint=self._template.fingerprint if self._template else "",
        )

    async def ListFormats(
        self, request: pb.ListFormatsRequest, context: Context
    ) -> pb.ListFormatsResponse:
        formats = [
            pb.FormatInfo(
                name=name, aliases=aliases, tools=entry.reads_calls, reasoning=entry.reads_reasoning
            )
            for entry, (name, *aliases) in registry.names().items()
        ]
        return pb.ListFormatsResponse(formats=sorted(formats, key=lambda each: each.name))

    def _parser(self, context: pb.ParseContext) -> core.Parser:
        if context.earlier_call_count < 0:
            raise InvalidInputError(
                "earlier_call_count must be 0 or more.", field="earlier_call_count"
            )
        tools = tool_schemas(
            [tool.name for tool in context.tools],
            (
                load_json(tool.parameters_json or "{}", field=f"tools[{index}].parameters_json")
                for index, tool in enumerate(context.tools)
            ),
        )
        return self._resolver.resolve(context.format).new_parser(
            core.Context(
                tools,
                context.prompt_tail,
                context.constrained_answer,
                context.earlier_call_count,
                self._control_tokens,
            )
        )


def _read(parser: core.Parser, output: pb.OutputText, finish_reason: int) -> list[core.Event]:
    text = output.text
    events = parser.feed(text, _spans(output, len(text)) if output.controls_marked else None)
    if finish_reason:
        events += parser.finish(cut_off=finish_reason == common.FINISH_REASON_LENGTH)
    return events


def _spans(output: pb.OutputText, length: int) -> list[core.Span]:
    spans, end = [], 0
    for span in output.control_spans:
        if not end <= span.start <= span.end <= length:
            raise InvalidInputError(
                "Control spans must lie within the text, in order and without overlap.",
                field="output.control_spans",
            )
        spans.append((span.start, end := span.end))
    return spans


def _grammar_request(request: pb.BuildGrammarRequest) -> GrammarRequest:
    choice = request.tool_choice
    return GrammarRequest(
        tools=tuple(Tool(tool.name, tool.parameters_json, tool.strict) for tool in request.tools),
        mode=_MODES.get(choice.mode, Mode.AUTO),
        named=choice.name,
        parallel=choice.parallel or not choice.HasField("parallel"),
        answer=constraint_from_proto(request.answer),
        prompt_tail=request.prompt_tail,
        max_reasoning_tokens=(
            request.max_reasoning_tokens if request.HasField("max_reasoning_tokens") else None
        ),
    )


def _reply(reply: core.Reply) -> pb.ParseResponse:
    message = common.Message(
        role=common.ROLE_ASSISTANT,
        content=reply.content,
        reasoning=reply.reasoning,
        tool_calls=[
            common.ToolCall(id=call.id, name=call.name, arguments_json=call.arguments_json)
            for call in reply.tool_calls
        ],
    )
    return pb.ParseResponse(message=message, invalid_calls=map(_aborted, reply.invalid_calls))


def _aborted(call: core.CallAborted) -> common.CallAborted:
    return common.CallAborted(index=call.index, raw_text=call.raw_text, reason=call.reason)


def _stream_response(events: Sequence[core.Event]) -> pb.ParseStreamResponse:
    response = pb.ParseStreamResponse()
    for event in events:
        sent = response.events.add(end_offset=event.end_offset)
        match event:
            case core.Content(text):
                sent.content = text
            case core.Reasoning(text):
                sent.reasoning = text
            case core.CallArguments(index, fragment):
                sent.call_arguments.index, sent.call_arguments.fragment = index, fragment
            case core.CallStart(index, call_id, name):
                sent.call_start.CopyFrom(common.CallStart(index=index, id=call_id, name=name))
            case core.CallEnd(index, fragment):
                sent.call_end.index, sent.call_end.fragment = index, fragment
            case core.CallAborted():
                sent.call_aborted.CopyFrom(_aborted(event))
    return response
