"""Helpers that run the parser in process, and check what must hold for every output."""

import json
import random
from dataclasses import dataclass, field

from tercet.parser import events
from tercet.parser.description import Format
from tercet.parser.engine import StreamParser
from tercet.parser.resolve import Resolver

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
TOOLS = {
    "weather": {"properties": {"city": STRING, "days": INTEGER, "metric": {"type": "boolean"}}},
    "write": {"properties": {"path": STRING, "text": STRING}},
    "order": {
        "properties": {
            "items": {"type": "array", "items": STRING},
            "size": {"type": "object", "properties": {"width": INTEGER, "unit": STRING}},
            "price": {"type": "number"},
        }
    },
    "now": {},
}
NO_MODEL = Resolver(None)


@dataclass
class Result:
    """A reply without its random ids. An invalid call is its raw text."""

    content: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    invalid: list = field(default_factory=list)


def new_parser(format, tools=TOOLS, **context):
    """`format` is a name, a description or a detection."""
    context = events.Context(tools, **context)
    if isinstance(format, Format):
        return StreamParser(format, context)
    return (NO_MODEL.resolve(format) if isinstance(format, str) else format).new_parser(context)


def stream(format, chunks, *, cut_off=False, **context):
    parser = new_parser(format, **context)
    found, promises, length = parser.feed(""), [], 0
    passage = getattr(parser, "passage", None)
    for place, chunk in enumerate(chunks, start=1):
        found += (fresh := parser.feed(chunk))
        length += len(chunk)
        if passage and chunk[-1:].strip() and set(passage.until).isdisjoint(chunk):
            kind = events.Reasoning if passage.reasoning else events.Content
            assert fresh == [kind(chunk, length)], passage
        else:
            passage = getattr(parser, "passage", None)
        if not promises and getattr(parser, "verbatim", False):
            promises.append((len(found), "".join(chunks[place:])))
    found += parser.finish(cut_off=cut_off)
    for count, rest in promises:
        assert result_of(found[count:]) == Result(rest)
    check_events(found, "".join(chunks))
    return found


def result_of(found):
    reply = events.fold(found)
    calls = [(call.name, json.loads(call.arguments_json)) for call in reply.tool_calls]
    invalid = [call.raw_text for call in reply.invalid_calls]
    return Result(reply.content, calls, reply.reasoning, invalid)


def random_chunks(text, rng):
    cuts = sorted(rng.sample(range(len(text) + 1), rng.randint(0, min(len(text), 12))))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def read(format, text, **options):
    """The result, which must be the same whole, by the character and cut at random."""
    whole = result_of(stream(format, [text], **options))
    for chunks in (list(text), random_chunks(text, random.Random(len(text)))):
        assert repr(result_of(stream(format, chunks, **options))) == repr(whole), chunks
    return whole


def check_events(found, text):
    """Text is verbatim at its offset, and each call is started, in order, and settled once."""
    open_call, count, fragments = None, 0, ""
    for event in found:
        match event:
            case events.Content(piece, end) | events.Reasoning(piece, end):
                assert piece
                assert text[end - len(piece) : end] == piece
            case events.CallStart(index):
                assert (open_call, index) == (None, count)
                open_call, count, fragments = index, count + 1, ""
            case events.CallArguments(index, fragment):
                assert index == open_call
                fragments += fragment
            case events.CallEnd(index, fragment):
                assert (index, fragment) == (open_call, "}")
                assert isinstance(json.loads(fragments + fragment), dict)
                open_call = None
            case events.CallAborted(index, raw_text, reason, end):
                assert index == open_call
                assert reason
                assert text[end - len(raw_text) : end] == raw_text
                open_call = None
    assert open_call is None
