"""Weighs how well a description fits what a template renders or mentions."""

import json
import re
from collections.abc import Sequence

from tercet.parser.description import HOLE, CallSyntax, Cue, Envelope, Format, Literal, Tagged
from tercet.parser.detection.markup import squeeze
from tercet.parser.detection.probe import SCHEMAS, Call
from tercet.parser.engine import StreamParser
from tercet.parser.events import Context, fold
from tercet.parser.markers import first_marker


def reads_back(format: Format, text: str, calls: Sequence[Call], prompt_tail: str) -> bool:
    """Whether the parser finds exactly these calls in the text, and nothing else."""
    parser = StreamParser(format, Context(SCHEMAS, prompt_tail))
    reply = fold([*parser.feed(text), *parser.finish()])
    found = [(call.name, json.loads(call.arguments_json)) for call in reply.tool_calls]
    is_clean = not reply.content.strip() and not reply.invalid_calls
    # As text, since Python takes true for 1.
    return is_clean and json.dumps(found, sort_keys=True) == json.dumps(calls, sort_keys=True)


def spelling(syntax: CallSyntax) -> str:
    """How a syntax begins a call, up to its first value, as a pattern."""
    start = syntax.open + "[" * syntax.listed + syntax.call_open
    match syntax.body:
        case Envelope(head):
            return start + head
        case Tagged(open):
            return start + open
        case Literal(open, _, assign):
            return f"{start}{open}{{key}}{assign}"
    return start + "{"


def is_shown(syntax: CallSyntax, reply: str) -> bool:
    """Whether a rendered call begins as the syntax says, whitespace aside."""
    return re.search(_expression(squeeze(spelling(syntax))), squeeze(reply)) is not None


def is_exact(syntax: CallSyntax, reply: str) -> bool:
    """Whether the reply has the syntax's whitespace too."""
    return re.search(_expression(spelling(syntax)), reply) is not None


def mentions(syntax: CallSyntax, text: str) -> tuple[float, int]:
    """The share and the number of a syntax's markers in the text; nothing without its opener."""
    opener = HOLE.split(first_marker(syntax.start))[0].strip()
    if syntax.cue is Cue.MARKER:
        opener = opener.partition("\n")[0]
    else:
        opener += "[" * syntax.listed
    if syntax.cue is Cue.LINE_START or len(opener) < 4 or opener not in text:
        return 0, 0
    body = [syntax.body.open, syntax.body.close] if isinstance(syntax.body, Tagged) else []
    spellings = [syntax.open, syntax.call_open, syntax.call_close, syntax.close, *body]
    pieces = {word for each in spellings for word in HOLE.sub(" ", each).split() if len(word) > 3}
    count = sum(piece in text for piece in pieces)
    return count / max(len(pieces), 1), count


def _expression(pattern: str) -> str:
    return r"[\w.:-]*".join(map(re.escape, HOLE.split(pattern)[::2]))
