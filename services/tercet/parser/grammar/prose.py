"""Free text, and the points at which it stops being free.

A marker token is simply a choice of the grammar. A marker that is text ends a lazy lexeme, which
wins over the free text around it as soon as it is complete.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from tercet.constraints.rules import ANY_TEXT, Rules, either, literal
from tercet.parser.grammar.markup import Markup, leading_text, spell
from tercet.parser.markers import ATOM, is_tag

SPACE = r"/[ \t\r\n]*/"


@dataclass(frozen=True)
class Exit:
    """A way out of free text.

    Attributes:
        trigger: A terminal's body for the text that leads out. Empty if a marker token does, with
            which `rest` then begins.
        rest: The expression for what follows.
        on_new_line: The trigger counts only at the start of the text or of a line.
        tentative: Free text may go on after the trigger, until a lazy lexeme of `rest` is complete.
    """

    trigger: str
    rest: str = ""
    on_new_line: bool = False
    tentative: bool = False

    def after(self, text: str) -> str:
        """A terminal's body for `text` and then the trigger."""
        before = rf"({SPACE} | {text} /\n {{0,3}}/)" if self.on_new_line else text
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

    def until(self, exits: list[Exit], banned: list[Exit], *, may_end: bool) -> str:
        """Any text that holds no trigger of `banned`, up to the first of `exits`."""
        clean = self._without(banned)
        ends = [way.rest for way in exits if not way.trigger] + (['""'] if may_end else [])
        options = [f"{clean} {either(ends)}"] if ends else []
        options += [f"{self._lazy(way, clean)} {way.rest}" for way in exits if way.trigger]
        stretches = [self._lazy(way, clean) for way in exits if way.tentative]
        stretches += [f"{clean} {self._spare}"] if self._spare else []
        before = f"({either(stretches)})*" if stretches else ""
        return self._rules.rule(f"{before} {either(options)}")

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
            text = trigger_text(self._markup, closer)
            rest = self._markup.parts(closer.lstrip().removeprefix(text))
            exits.setdefault(text or tuple(rest[:1]), Exit(loosely(text), f"{spell(rest)} {then}"))
        texts = dict.fromkeys(trigger_text(self._markup, pattern) for pattern in banned)
        bans = [Exit(loosely(text)) for text in texts if text not in exits]
        if max_tokens is None:
            return self.until(list(exits.values()), bans, may_end=may_end)
        forced = f"{self._markup.write(closers[0])} {then}"
        if max_tokens == 0:
            return forced
        clean, limit = self._without(bans), f"max_tokens={max_tokens}"
        # At the limit llguidance ends the first of the lexemes, so the order matters.
        options = [f"{self._rules.rule(clean, limit)} {forced}"]
        options += [f"{self._lazy(e, clean, limit)} {e.rest}" for e in exits.values() if e.trigger]
        return either(options)

    def _without(self, banned: list[Exit]) -> str:
        groups = []
        for on_new_line in (False, True):
            if texts := [e.trigger for e in banned if e.trigger and e.on_new_line == on_new_line]:
                groups.append(Exit(either(texts), on_new_line=on_new_line).after(ANY_TEXT))
        ban = f" & ~({either(groups)} {ANY_TEXT})" if groups else ""
        return self._rules.terminal(ANY_TEXT + ban)

    def _lazy(self, way: Exit, text: str, *options: str) -> str:
        return self._rules.rule(way.after(text), "lazy", *options)


@lru_cache(maxsize=1024)
def trigger_text(markup: Markup, pattern: str) -> str:
    """The text of `pattern` up to its first tag or hole; empty if only a token completes it."""
    text, rest = leading_text(markup.parts(pattern.lstrip()))
    if tag := next((atom for atom in ATOM.finditer(text) if is_tag(atom[0])), None):
        return text[: tag.end()]
    return "" if any(isinstance(part, int) for part in rest) else text.rstrip()


@lru_cache(maxsize=1024)
def loosely(text: str) -> str:
    """A terminal's body for `text` as the parser finds it, whatever whitespace it has."""
    atoms = [atom for atom in ATOM.findall(text) if not atom.isspace()]
    spaced = [literal(atoms[0])] if atoms else []
    for before, atom in pairwise(atoms):
        apart = is_tag(before) or is_tag(atom) or before + atom not in text or atom in "[{"
        spaced += [SPACE, literal(atom)] if apart else [literal(atom)]
    return " ".join(spaced)
