"""The format for a model whose template shows no calls: every common way of writing one."""

from dataclasses import replace

from tercet.parser.description import HOLE, CallSyntax, Cue, Envelope, Format, Literal
from tercet.parser.families import BUILT_IN
from tercet.parser.markers import FENCE, first_marker, last_marker


def _json_or_python(opener: str, closer: str, cue: Cue) -> list[CallSyntax]:
    return [
        CallSyntax(Envelope(), opener, separator="\n", close=closer, cue=cue),
        CallSyntax(Literal(), opener, "{name}", separator=", ", close=closer, listed=True, cue=cue),
    ]


def _generic_calls() -> tuple[CallSyntax, ...]:
    marked: list[CallSyntax] = []
    for format in BUILT_IN:
        if format.breaks:
            # A message header may begin reasoning or an answer too, which this format lacks.
            marked += [replace(syntax, cue=Cue.WORD) for syntax in format.calls[:1]]
        else:
            marked += [syntax for syntax in format.calls if syntax.cue is not Cue.LINE_START]
    calls = _json_or_python("", "", Cue.LINE_START)
    calls.append(CallSyntax(Literal(), call_open="{name}", cue=Cue.LINE_START))
    for language in ("{id}", ""):
        calls += _json_or_python(FENCE + language, FENCE, Cue.LINE_START)
    calls += marked
    for syntax in marked:
        opener = first_marker(syntax.start).strip()
        is_header = syntax.cue is Cue.WORD and not syntax.open
        if not is_header and not HOLE.search(opener):
            calls += _json_or_python(
                opener, last_marker(syntax.close or syntax.call_close), syntax.cue
            )
    # Of those that begin alike, only the first would ever be chosen.
    distinct: dict[object, CallSyntax] = {}
    for syntax in calls:
        start = syntax.open.strip(), syntax.call_open.strip(), syntax.listed
        distinct.setdefault((*start, type(syntax.body)), syntax)
    return tuple(distinct.values())


GENERIC = Format("generic", _generic_calls())
