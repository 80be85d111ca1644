"""The markup around calls, and how each way of calling begins inside free text."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tercet.constraints.rules import ANY_TEXT, Rules, either
from tercet.parser.description import CallSyntax, Cue, Envelope, Literal
from tercet.parser.grammar.arguments import Arguments, write_arguments
from tercet.parser.grammar.markup import Markup, Part, leading_text, lexemes, loosely, spell
from tercet.parser.grammar.request import Tool

_LINE_START = rf"(/\s*/ | {ANY_TEXT} /\n {{0,3}}/)"


@dataclass(frozen=True)
class Exit:
    """A way out of free text.

    Attributes:
        trigger: A terminal's body for all the text up to the point of no return. Empty if the
            way out is a marker token, with which `rest` then begins.
        rest: The expression for what follows.
    """

    trigger: str
    rest: str


class Calls:
    """Calls to some tools in one syntax, written into `rules`."""

    def __init__(
        self,
        rules: Rules,
        markup: Markup,
        syntax: CallSyntax,
        tools: Sequence[Tool],
        parallel: bool,
    ) -> None:
        self._rules = rules
        self._markup = markup
        self._syntax = syntax
        self._parallel = parallel and syntax.parallel
        self.arguments: dict[str, Arguments] = {
            tool.name: write_arguments(tool, syntax.body, markup) for tool in tools
        }
        for arguments in self.arguments.values():
            rules.include(arguments.rules)
        self._opener, self._head, tail, self._closer = _patterns(syntax)
        self._tail = tail
        self._rest = self._after_a_call()

    def whole(self, lead: str = "") -> str:
        """The expression for all the calls of a reply whose prompt ends with `lead`."""
        pattern = (self._opener + self._head).lstrip() if lead else self._opener + self._head
        return self._from(pattern.removeprefix(lead.rstrip()).removeprefix(lead[len(lead.rstrip()) :]))

    def exits(self) -> list[Exit]:
        """How these calls begin after free text."""
        pattern = self._opener + self._head
        if self._syntax.cue is Cue.LINE_START:
            starts = {
                name: _line_trigger(self._markup, self._syntax, name) for name in self.arguments
            }
            return [
                Exit(trigger, f"{spell(rest)} {self._body(name)} {self._rest}")
                for name, (trigger, rest) in starts.items()
            ]
        text = _marker_text(self._markup, self._syntax)
        trigger = f"{ANY_TEXT} {loosely(text)}" if text else ""
        return [Exit(trigger, self._from(pattern.lstrip().removeprefix(text)))]

    def opening_hint(self) -> str | int:
        """The text or token with which the calls begin."""
        first = self._markup.parts(self._opener + self._head)[0]
        return first if isinstance(first, str | int) else ""

    def key_hints(self) -> dict[str, tuple[str, ...]]:
        """For the text that names each tool, its keys."""
        naming = _through_name(self._head)
        return {
            part: arguments.keys
            for name, arguments in self.arguments.items()
            for part in self._markup.parts(naming, name=_spelled(self._syntax, name))
            if isinstance(part, str) and name in part
        }

    def _from(self, pattern: str) -> str:
        return self._rules.rule(f"{self._call(pattern)} {self._rest}")

    def _call(self, head: str) -> str:
        """One call that begins with `head`. What all tools have in common is written once."""
        heads = [
            lexemes(self._markup.parts(head, name=_spelled(self._syntax, name)))
            for name in self.arguments
        ]
        shared = next((i for i, at in enumerate(zip(*heads, strict=False)) if len(set(at)) > 1), 0)
        tools = (
            " ".join([*own[shared:], self._body(name)])
            for name, own in zip(self.arguments, heads, strict=True)
        )
        return " ".join([*heads[0][:shared], self._rules.rule(either(tools))])

    def _body(self, name: str) -> str:
        tail = self._markup.write(self._tail, name=_spelled(self._syntax, name))
        return f"{self.arguments[name].expression} {self._rules.rule(tail)}"

    def _after_a_call(self) -> str:
        separator = self._syntax.separator
        closer = self._markup.write(self._closer)
        if not self._parallel:
            return closer
        if separator.isspace() and not self._closer:
            # A model that ends its last call with a newline must not be pushed into another.
            closer = f"({self._markup.write(separator)})?"
        more = f"({self._markup.write(separator)} {self._call(self._head)})*"
        return self._rules.rule(f"{more} {closer}")


def triggers(markup: Markup, syntax: CallSyntax, names: Sequence[str]) -> list[str]:
    """Terminal bodies for the free texts at whose end the parser would see a call begin."""
    if syntax.cue is Cue.LINE_START:
        return [_line_trigger(markup, syntax, name)[0] for name in names]
    text = _marker_text(markup, syntax)
    return [f"{ANY_TEXT} {loosely(text)}"] if text else []


def _patterns(syntax: CallSyntax) -> tuple[str, str, str, str]:
    """What comes before all calls, before and after each one's arguments, and after all."""
    body = syntax.body
    head, tail = "", ""
    if isinstance(body, Envelope):
        head, tail = body.head, body.tail
    elif isinstance(body, Literal):
        head, tail = body.open, body.close
    opener, closer = ("[", "]") if syntax.listed else ("", "")
    return (
        syntax.open + opener,
        syntax.call_open + head,
        tail + syntax.call_close,
        closer + syntax.close,
    )


def _through_name(pattern: str) -> str:
    """The start of `pattern`, up to the character that ends the tool's name."""
    named = re.search(r"\{name\}[^{]?", pattern)
    return pattern[: named.end()] if named else pattern


def _spelled(syntax: CallSyntax, name: str) -> str:
    in_json = isinstance(syntax.body, Envelope)
    return json.dumps(name, ensure_ascii=False)[1:-1] if in_json else name


def _marker_text(markup: Markup, syntax: CallSyntax) -> str:
    """The text that commits a reply to a call; empty where a marker token does."""
    if syntax.cue is Cue.MARKER:
        text = leading_text(markup.parts((syntax.open or syntax.call_open).lstrip()))[0]
        return text.partition("\n")[0].rstrip()
    opener = _patterns(syntax)[0] + syntax.call_open
    return leading_text(markup.parts(opener.lstrip()))[0].rstrip()


def _line_trigger(markup: Markup, syntax: CallSyntax, name: str) -> tuple[str, list[Part]]:
    """With no marker, the start of a line is a call only once it has named an offered tool."""
    opener, head, _, _ = _patterns(syntax)
    pattern = opener + head
    cut = len(_through_name(pattern))
    text, rest = leading_text(markup.parts(pattern[:cut], name=_spelled(syntax, name)))
    return f"{_LINE_START} {loosely(text)}", rest + markup.parts(pattern[cut:], name=name)
