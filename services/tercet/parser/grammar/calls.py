"""The markup around calls."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from tercet.constraints.rules import Rules, either
from tercet.constraints.schema.document import check_time
from tercet.json_text import quote
from tercet.parser.description import Body, CallSyntax, Envelope, Literal
from tercet.parser.grammar.arguments import Arguments, write_arguments
from tercet.parser.grammar.markup import Markup
from tercet.parser.grammar.request import Tool

MAX_CATALOGUE_MILLISECONDS = 3_000
"""Of CPU time, for all the tools of a request."""

_NAME = re.compile(r'"?\{name\}[^{]?')


@dataclass(frozen=True)
class Layout:
    """The patterns of a syntax, cut around the first mention of the tool's name.

    Attributes:
        opener: Comes before all calls.
        before_name: Begins each call.
        naming: The name, with the characters that set it off.
        after_name: Leads from there to the arguments.
        tail: Ends each call.
        closer: Comes after all calls.
    """

    syntax: CallSyntax
    opener: str
    before_name: str
    naming: str
    after_name: str
    tail: str
    closer: str

    @staticmethod
    @lru_cache(maxsize=1024)
    def of(syntax: CallSyntax) -> "Layout":
        """The layout of `syntax`."""
        head, tail = syntax.call_open, syntax.call_close
        if isinstance(body := syntax.body, Envelope):
            head, tail = head + body.head, body.tail + tail
        elif isinstance(body, Literal):
            head, tail = head + body.open, body.close + tail
        opener, closer = ("[", "]") if syntax.listed else ("", "")
        name = _NAME.search(head)
        start, end = name.span() if name else (len(head), len(head))
        cuts = head[:start], head[start:end], head[end:]
        return Layout(syntax, syntax.open + opener, *cuts, tail, closer + syntax.close)

    def spelled(self, name: str) -> str:
        """A tool's name as it stands in this syntax."""
        return quote(name)[1:-1] if isinstance(self.syntax.body, Envelope) else name


class Calls:
    """Writes calls to some tools into `rules`, in any number of syntaxes.

    Attributes:
        unenforced: A sentence for each keyword of a tool's schema that was left out.
    """

    def __init__(self, rules: Rules, markup: Markup, tools: Sequence[Tool], parallel: bool) -> None:
        self.names = [tool.name for tool in tools]
        self.unenforced: dict[str, None] = {}
        self._started = time.thread_time()
        self._rules = rules
        self._markup = markup
        self._tools = tools
        self._parallel = parallel
        self._arguments: dict[Body, dict[str, Arguments]] = {}
        self._named: dict[tuple[Body, str, str], str] = {}

    def whole(self, layout: Layout, written: str = "") -> str:
        """The expression for all the calls of a reply, less their start if that is `written`."""
        start = layout.opener + layout.before_name
        if written:
            marker = written.strip()
            start = start.lstrip().removeprefix(marker).removeprefix(written.partition(marker)[2])
        return self._rules.rule(f"{self._call(layout, start)} {self._after_a_call(layout)}")

    def after_naming(self, layout: Layout) -> dict[str, str]:
        """For each tool, the expression for the rest of the calls once it has been named."""
        after = self._after_a_call(layout)
        return {
            name: f"{self._body(layout, name, layout.after_name, layout.tail)} {after}"
            for name in self.names
        }

    def key_hints(self, layout: Layout) -> dict[str, tuple[str, ...]]:
        """For the text that names each tool, its keys."""
        naming = layout.before_name + layout.naming
        return {
            part: arguments.keys
            for name, arguments in self._written(layout.syntax.body).items()
            for part in self._markup.parts(naming, name=layout.spelled(name))
            if isinstance(part, str) and name in part
        }

    def _call(self, layout: Layout, start: str) -> str:
        # Many syntaxes differ only in their outer markup, and so share the rule that lists tools.
        head = layout.naming + layout.after_name
        own_tail = layout.tail if "{name}" in layout.tail else ""
        key = (layout.syntax.body, head, own_tail)
        if key not in self._named:
            tools = (self._body(layout, name, head, own_tail) for name in self.names)
            self._named[key] = self._rules.rule(either(tools))
        tail = self._markup.write(layout.tail.removeprefix(own_tail))
        return f"{self._markup.write(start)} {self._named[key]} {tail}"

    def _body(self, layout: Layout, name: str, head: str, tail: str) -> str:
        before, after = (self._markup.write(p, name=layout.spelled(name)) for p in (head, tail))
        return f"{before} {self._written(layout.syntax.body)[name].expression} {after}"

    def _after_a_call(self, layout: Layout) -> str:
        closer = self._markup.write(layout.closer)
        if not (self._parallel and layout.syntax.parallel):
            return closer
        separator = self._markup.write(layout.syntax.separator)
        if layout.syntax.separator.isspace() and not layout.closer:
            # A model that ends its last call with a newline must not be pushed into another.
            closer = f"({separator})?"
        return self._rules.rule(f"({separator} {self._call(layout, layout.before_name)})* {closer}")

    def _written(self, body: Body) -> dict[str, Arguments]:
        if body not in self._arguments:
            self._arguments[body] = {}
            for tool in self._tools:
                arguments = write_arguments(tool, body, self._markup)
                check_time(self._started, MAX_CATALOGUE_MILLISECONDS, "the tools", "tools")
                self._arguments[body][tool.name] = arguments
                self._rules.include(arguments.rules)
                self.unenforced.update(dict.fromkeys(arguments.unenforced))
        return self._arguments[body]
