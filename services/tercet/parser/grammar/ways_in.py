"""The ways in which a call can begin in free text.

Whatever the parser would read as a call must be either constrained or impossible. So each way is
an exit that leads into the grammar of calls, or else it is banned.
"""

from collections.abc import Sequence
from dataclasses import replace

from tercet.constraints.rules import ANY_TEXT, Rules, either, literal
from tercet.json_text import quote
from tercet.parser.description import NAME_KEYS, CallSyntax, Cue, Envelope, JsonArguments
from tercet.parser.grammar.calls import Calls, Layout
from tercet.parser.grammar.markup import Markup
from tercet.parser.grammar.prose import SPACE, Exit, loosely, trigger_text

# A way with nothing but a name to go by costs a lexeme for each tool in all free text.
_MOST_TOOLS_FOR_SPARE_WAYS = 16
_NAME_KEY = f'/"({"|".join(NAME_KEYS)})"/'
_ENVELOPE_START = rf'"{{" {SPACE} (/"type": ?"function",/ {SPACE})? {_NAME_KEY} {SPACE} ":"'


class WaysIn:
    """Sorts the ways to begin a call into `exits` and `banned`.

    Args:
        syntaxes: All that the parser reads, the format's own first.
        names: The tools that the parser knows.
        calls: None bans every way.
    """

    def __init__(
        self,
        rules: Rules,
        markup: Markup,
        syntaxes: Sequence[CallSyntax],
        names: Sequence[str],
        calls: Calls | None,
    ) -> None:
        self.exits: list[Exit] = []
        self.banned: list[Exit] = []
        self._rules = rules
        self._markup = markup
        self._names = names
        self._calls = calls
        if names and syntaxes:
            self._own = syntaxes[0]
            self._add_marked([each for each in syntaxes if each.cue is not Cue.LINE_START])
            self._add_unmarked([each for each in syntaxes if each.cue is Cue.LINE_START])

    def _add_marked(self, syntaxes: list[CallSyntax]) -> None:
        """One syntax for each marker: the first that is offered, or else a ban."""
        seen: set[object] = set()
        for syntax in sorted(syntaxes, key=self._is_offered, reverse=True):
            layout = Layout.of(syntax)
            start = layout.opener + syntax.call_open
            # A word that may be prose commits the reply only together with what follows it.
            cue = start if syntax.cue is Cue.WORD else syntax.start
            text = trigger_text(self._markup, cue)
            marker = text or tuple(self._markup.parts(start.lstrip())[:1])
            if marker in seen:
                continue
            seen.add(marker)
            if self._calls and self._is_offered(syntax):
                self.exits.append(Exit(loosely(text), self._calls.whole(layout, text)))
            else:
                self.banned.append(Exit(loosely(text)))

    def _is_offered(self, syntax: CallSyntax) -> bool:
        # Each further kind of body would write every tool's arguments once more.
        return isinstance(syntax.body, Envelope | JsonArguments) or syntax.body == self._own.body

    def _add_unmarked(self, syntaxes: list[CallSyntax]) -> None:
        """With no marker, a line is a call only once it has named an offered tool."""
        fences = [loosely(syntax.open) for syntax in syntaxes if syntax.open]
        fence = f"({either(fences)} {SPACE})?" if fences else ""
        for layout in self._unfenced(syntaxes):
            start = f"{fence} {_start(layout)}"
            namings = {
                name: literal(layout.naming.replace("{name}", layout.spelled(name)))
                for name in self._names
            }
            is_envelope = isinstance(layout.syntax.body, Envelope)
            affordable = layout.syntax == self._own or len(namings) <= _MOST_TOOLS_FOR_SPARE_WAYS
            if not (self._calls and (is_envelope or affordable)):
                self.banned.append(Exit(f"{start} {either(namings.values())}", on_new_line=True))
                continue
            rests = self._calls.after_naming(layout)
            if is_envelope:
                named = either(
                    f"{self._rules.rule(f'{SPACE} {namings[name]}', 'lazy')} {rests[name]}"
                    for name in namings
                )
                self.exits.append(Exit(start, named, on_new_line=True, tentative=True))
            else:
                self.exits += [
                    Exit(f"{start} {namings[name]}", rests[name], on_new_line=True)
                    for name in namings
                ]
        if any(isinstance(syntax.body, Envelope) for syntax in syntaxes):
            # The parser finds envelopes in more shapes than a grammar can list.
            quoted = either(literal(quote(name)) for name in self._names)
            wrapped = rf"{fence} /[\[{{]/ {ANY_TEXT} {_NAME_KEY} /: ?/ {quoted}"
            self.banned.append(Exit(wrapped, on_new_line=True))

    def _unfenced(self, syntaxes: list[CallSyntax]) -> list[Layout]:
        """One layout for each start of a line. The parser also takes envelopes in a list."""
        by_start: dict[str, Layout] = {}
        for syntax in syntaxes:
            variants = [syntax if syntax == self._own else replace(syntax, open="", close="")]
            if isinstance(syntax.body, Envelope):
                variants.append(replace(variants[0], listed=True, separator=", "))
            for layout in map(Layout.of, variants):
                by_start.setdefault(layout.opener + layout.before_name, layout)
        return list(by_start.values())


def _start(layout: Layout) -> str:
    """A terminal's body for what comes before the name."""
    if layout.before_name != '{"name": ':
        return loosely(layout.opener + layout.before_name)
    return (
        f"{loosely(layout.opener)} {SPACE} {_ENVELOPE_START}" if layout.opener else _ENVELOPE_START
    )
