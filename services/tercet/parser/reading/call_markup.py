"""The compiled patterns of one call syntax."""

from functools import lru_cache

from tercet.parser.description import CallSyntax, Envelope, Literal
from tercet.parser.markers import first_marker, last_marker
from tercet.parser.reading.pattern import patterns


class CallMarkup:
    """Each pattern is in a tuple, which is empty where the syntax has no such markup.

    Attributes:
        cue: As much of the opener as announces a call.
        initials: The characters with which a call can begin; empty if it can begin with any.
        is_bare_name: Nothing comes before the tool's name.
        next_call: What shows that another call follows.
        last_marker: What ends the calls, however malformed they are.
    """

    def __init__(self, syntax: CallSyntax) -> None:
        self.syntax = syntax
        self.open = patterns([syntax.open])
        self.call_open = patterns([syntax.call_open])
        self.call_close = patterns([syntax.call_close])
        self.separator = patterns([syntax.separator])
        self.close = patterns([syntax.close])
        self.last_marker = patterns([last_marker(syntax.close.strip() or syntax.call_close)])

        self.name_comes_first = syntax.call_open.startswith("{name}")
        opener = syntax.open.strip() or ("" if self.name_comes_first else syntax.call_open.lstrip())
        self.cue = patterns([first_marker(opener)])
        self.is_bare_name = not self.cue and self.name_comes_first and not syntax.listed
        if self.cue or self.is_bare_name:
            self.initials = self.cue[0].initial if self.cue else ""
        else:
            self.initials = "[{" if isinstance(syntax.body, Envelope) else "["

        if self.name_comes_first and isinstance(syntax.body, Literal):
            self.next_call = patterns([syntax.call_open + syntax.body.open])
        else:
            self.next_call = self.call_open or patterns(["{"])


compile_markup = lru_cache(maxsize=1024)(CallMarkup)
