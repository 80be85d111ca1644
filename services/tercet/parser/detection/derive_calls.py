"""Derives a call syntax from the text that a template puts around sentinel calls."""

import re
from dataclasses import replace

from tercet.parser.description import (
    Body,
    CallSyntax,
    Cue,
    Envelope,
    Literal,
)
from tercet.parser.detection.derive_bodies import BODY, cut_bodies, with_holes
from tercet.parser.detection.markup import common_prefix, common_suffix
from tercet.parser.detection.probe import FIRST_VALUE
from tercet.parser.families.parts import listed

_EXAMPLE = re.compile(
    r"(?P<opener><[^<>/\s]+>)(?P<gap>\s*)(?P<bracket>\[?)\s*\{"
    r"""(?=[^{}]{0,80}['"]name['"]:)(?=[^{}]{0,80}['"]arguments['"]:)"""
)


def derive_syntax(one_call: str, two_calls: str, constants: str) -> CallSyntax | None:
    """Cut the bodies out of two renders, and divide what is left among the markers.

    Args:
        one_call: A reply with the sentinel call.
        two_calls: A reply with it twice; the template may have refused this or shown only one.
        constants: A reply with a boolean, to show how that is spelled.
    """
    parallel = two_calls.count(FIRST_VALUE) == 2
    found = cut_bodies(two_calls if parallel else one_call)
    if found is None:
        return None
    body, markup = found
    if isinstance(body, Literal) and "false" in constants:
        body = replace(body, constants=("true", "false", "null"))
    head, *between, tail = with_holes(markup).split(BODY)
    if between:
        syntax = _divide(body, head, between[0], tail)
    else:
        syntax = CallSyntax(body, call_open=head, call_close=tail, parallel=False)
    return _with_cue(_as_list(syntax))


def without_arguments(syntax: CallSyntax, empty_call: str) -> CallSyntax:
    """The spelling of a call with no arguments, where that leaves out markup too."""
    call = with_holes(empty_call).removeprefix(syntax.open).removesuffix(syntax.close)
    opener = common_prefix(call, syntax.call_open)
    return replace(syntax, call_open=opener, call_close=call.removeprefix(opener))


def instructed_syntax(source: str) -> CallSyntax | None:
    """The syntax of the example call in a template's instructions to the model."""
    found = _EXAMPLE.search(source.replace("\\n", "\n").replace('\\"', '"'))
    if found is None:
        return None
    opener = found["opener"]
    closer = opener.replace("<", "</").replace("</|", "<|/")
    closer = found["gap"] + closer if closer in source else ""
    if found["bracket"]:
        return listed(Envelope(), opener + found["gap"], closer)
    return CallSyntax(
        Envelope(), call_open=opener + found["gap"], call_close=closer, separator="\n"
    )


def _divide(body: Body, head: str, between: str, tail: str) -> CallSyntax:
    """`between` is one call's closer, a separator and the next call's opener."""
    before_name = head.partition("{name}")[0]
    after_name = head.removeprefix(before_name)
    call_open = common_suffix(before_name, between.removesuffix(after_name)).lstrip() + after_name
    between = between.removesuffix(call_open)
    call_close = common_prefix(between, tail).rstrip()
    return CallSyntax(
        body,
        open=head.removesuffix(call_open),
        call_open=call_open,
        call_close=call_close,
        separator=between.removeprefix(call_close),
        close=tail.removeprefix(call_close),
    )


def _as_list(syntax: CallSyntax) -> CallSyntax:
    """Recognise square brackets around the calls."""
    opener, closer = syntax.open.rstrip(), syntax.close.lstrip()
    if opener.endswith("[") and closer.startswith("]") and syntax.separator.strip() == ",":
        return replace(syntax, open=opener[:-1], close=closer[1:], listed=True)
    return syntax


def _with_cue(syntax: CallSyntax) -> CallSyntax:
    """Judge whether the opener could also be the start of ordinary text."""
    opener = (syntax.open.strip() or syntax.call_open).strip().partition("{name}")[0]
    if not opener or opener.startswith(("{", "```")):
        return replace(syntax, cue=Cue.LINE_START)
    is_prose = re.fullmatch(r"\w.*|[^\w<\[]{1,3}", opener, re.DOTALL | re.ASCII)
    return replace(syntax, cue=Cue.WORD) if is_prose and opener.isascii() else syntax
