"""Free text, and the points at which it stops being free.

Whatever the parser would read as a call must be constrained or else impossible. A marker token
is simply a choice of the grammar. A marker that is text ends a lazy lexeme, its trigger.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from tercet.constraints.rules import ANY_TEXT, Rules, either, literal
from tercet.parser.description import CallSyntax, Cue, Envelope, JsonArguments, Literal
from tercet.parser.grammar.calls import Calls, Layout
from tercet.parser.grammar.markup import Markup, leading_text, spell
from tercet.parser.reading.pattern import ATOM, is_tag

_SPACE = r"/[ \t\r\n]*/"
# An envelope may say what it is before its name, and may have another word for "name".
_ENVELOPE_START = (
    rf'"{{" {_SPACE} (/"type": ?"function",/ {_SPACE})?'
    rf' /"(name|tool_name|function_name|tool)"/ {_SPACE} ":" {_SPACE}'
)


@dataclass(frozen=True)
class Exit:
    """A way out of free text.

    Attributes:
        trigger: A terminal's body for the text that commits the reply. Empty if a marker token
            does, with which `rest` then begins.
        rest: The expression for what follows.
        on_new_line: The trigger counts only at the start of the text or of a line.
    """

    trigger: str
    rest: str = ""
    on_new_line: bool = False

    def after(self, text: str) -> str:
        """A terminal's body for `text` and then the trigger."""
        before = rf"({_SPACE} | {text} /\n {{0,3}}/)" if self.on_new_line else text
        return f"{before} {self.trigger}"


class Prose:
    """Writes free text into `rules`.

    Args:
        spare_ids: Marker tokens that mean nothing to the format, and so are text like any other.
    """

    def __init__(self, rules: Rules, markup: Markup, spare_ids: Sequence[int]) -> None:
        self._rules = rules
        self._markup = markup
        self._spare = f"<[{','.join(map(str, spare_ids))}]>" if spare_ids else ""

    def region(
        self,
        closers: Sequence[str],
        then: str,
        *,
        may_end: bool,
        banned: Sequence[str],
        max_tokens: int | None = None,
    ) -> str:
        """Any text, one of the patterns `closers`, and the expression `then`.

        Args:
            banned: Patterns that must not begin in the text.
            max_tokens: After this many, the first closer is forced.
        """
        exits: dict[object, Exit] = {}
        for closer in closers:
            text = self._first_marker(closer)
            rest = self._markup.parts(closer.lstrip().removeprefix(text))
            exits.setdefault(text or tuple(rest[:1]), Exit(_loosely(text), f"{spell(rest)} {then}"))
        texts = dict.fromkeys(map(self._first_marker, banned))
        bans = [Exit(_loosely(text)) for text in texts if text not in exits]
        if max_tokens is None:
            return self._until(list(exits.values()), bans, may_end=may_end)
        forced = f"{self._markup.write(closers[0])} {then}"
        if max_tokens == 0:
            return forced
        clean, limit = self._without(bans), f"max_tokens={max_tokens}"
        # At the limit llguidance ends the first of the lexemes, so the order matters.
        options = [f"{self._rules.rule(clean, limit)} {forced}"]
        return either(options + self._triggered(list(exits.values()), clean, limit))

    def _until(self, exits: list[Exit], banned: list[Exit], *, may_end: bool) -> str:
        """Any text that holds no trigger of `banned`, up to the first of `exits`."""
        clean = self._without(banned)
        ends = [way.rest for way in exits if not way.trigger] + (['""'] if may_end else [])
        options = [f"{clean} {either(ends)}"] if ends else []
        spare = f"({clean} {self._spare})*" if self._spare else ""
        return self._rules.rule(f"{spare} {either(options + self._triggered(exits, clean))}")

    def _without(self, banned: list[Exit]) -> str:
        groups = [
            Exit(either(triggers), on_new_line=on_new_line).after(ANY_TEXT)
            for on_new_line in (False, True)
            if (
                triggers := [
                    e.trigger for e in banned if e.trigger and e.on_new_line == on_new_line
                ]
            )
        ]
        ban = f" & ~({either(groups)} {ANY_TEXT})" if groups else ""
        return self._rules.terminal(ANY_TEXT + ban)

    def _triggered(self, exits: list[Exit], clean: str, *options: str) -> list[str]:
        return [
            f"{self._rules.rule(way.after(clean), 'lazy', *options)} {way.rest}"
            for way in exits
            if way.trigger
        ]

    def before_calls(
        self, syntaxes: Sequence[CallSyntax], names: Sequence[str], calls: Calls | None
    ) -> str:
        """An answer that may end in `calls`. `names` are the tools that the parser knows."""
        exits: list[Exit] = []
        banned: list[Exit] = []
        for layout in self._distinct(syntaxes if names else ()):
            syntax = layout.syntax
            # Each further kind of body would write every tool's arguments once more.
            usual = isinstance(syntax.body, Envelope | JsonArguments)
            offered = calls if usual or syntax.body in (syntaxes[0].body, Literal()) else None
            if syntax.cue is not Cue.LINE_START:
                text = self._commitment(layout)
                way = Exit(_loosely(text), offered.whole(layout, text) if offered else "")
                (exits if offered else banned).append(way)
                continue
            # With no marker, a line is a call only once it has named an offered tool.
            # A call inside a fence begins a line, and so is caught by the syntax without one.
            if offered and (syntax == syntaxes[0] or not syntax.open):
                exits += [
                    Exit(self._naming(layout, [name]), rest, on_new_line=True)
                    for name, rest in offered.after_naming(layout).items()
                ]
            else:
                banned.append(Exit(self._naming(layout, names), on_new_line=True))
            if isinstance(syntax.body, Envelope):
                banned.append(_any_envelope(layout, names))
        return self._until(exits, banned, may_end=True)

    def _distinct(self, syntaxes: Sequence[CallSyntax]) -> list[Layout]:
        """The first syntax with each start. The parser also takes bare envelopes in a list."""
        by_start: dict[object, Layout] = {}
        for syntax in syntaxes:
            layout = Layout.of(syntax)
            start = layout.opener + layout.before_name
            if syntax.cue is not Cue.LINE_START:
                first = self._markup.parts(start.lstrip())[:1]
                by_start.setdefault(self._commitment(layout) or tuple(first), layout)
                continue
            by_start.setdefault(start, layout)
            if isinstance(syntax.body, Envelope) and not layout.opener:
                listed = Layout.of(replace(syntax, listed=True, separator=", "))
                by_start.setdefault(f"[{start}", listed)
        return list(by_start.values())

    def _commitment(self, layout: Layout) -> str:
        """The text that commits a reply to a call; empty where a marker token does."""
        syntax = layout.syntax
        if syntax.cue is Cue.WORD:
            return self._first_marker(layout.opener + syntax.call_open)
        return self._first_marker(syntax.open or syntax.call_open)

    def _first_marker(self, pattern: str) -> str:
        """The text of `pattern` up to its first tag or hole; empty if only a token completes it."""
        text, rest = leading_text(self._markup.parts(pattern.lstrip()))
        if tag := next((atom for atom in ATOM.finditer(text) if is_tag(atom[0])), None):
            return text[: tag.end()]
        return "" if any(isinstance(part, int) for part in rest[:3]) else text.rstrip()

    def _naming(self, layout: Layout, names: Sequence[str]) -> str:
        """A terminal's body for the start of a call, up to the name of one of these tools."""
        start = _loosely(layout.opener + layout.before_name)
        if layout.before_name == '{"name": ':
            start = f"{_loosely(layout.opener)} {_SPACE} {_ENVELOPE_START}"
            start = start if layout.opener else _ENVELOPE_START
        namings = (layout.naming.replace("{name}", layout.spelled(name)) for name in names)
        return f"{self._rules.terminal(start) if start else ''} {either(map(literal, namings))}"


def _any_envelope(layout: Layout, names: Sequence[str]) -> Exit:
    """JSON that has a tool's name for a value: the parser finds calls in many such shapes."""
    quoted = either(literal(f'"{layout.spelled(name)}"') for name in names)
    start = rf'{_loosely(layout.syntax.open)} {_SPACE} /[\[{{]/ {ANY_TEXT} /"(tool_|function_)?(name|tool|function)"/'
    return Exit(f'{start} {_SPACE} ":" {_SPACE} {quoted}', on_new_line=True)


def _loosely(text: str) -> str:
    """A terminal's body for `text` as the parser finds it, whatever whitespace it has."""
    atoms = [atom for atom in ATOM.findall(text) if not atom.isspace()]
    spaced = [literal(atoms[0])] if atoms else []
    for before, atom in pairwise(atoms):
        apart = is_tag(before) or is_tag(atom) or before + atom not in text or atom in "[{"
        spaced += [_SPACE, literal(atom)] if apart else [literal(atom)]
    return " ".join(spaced)
