"""Formats by name: the built-in ones, and those that plugins add to `registry`."""

import importlib
import runpy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Protocol, TypeVar

from tercet.errors import NotFoundError, SetupError
from tercet.parser.description import CallSyntax, Cue, Envelope, Format, Tagged
from tercet.parser.events import Context, Parser
from tercet.parser.families import ALIASES, BUILT_IN
from tercet.parser.generic import GENERIC

ENTRY_POINT_GROUP = "tercet.formats"


class ParserClass(Protocol):
    """Makes a parser for each output, for a format that no description fits.

    It is taken to read calls alone, unless it sets `reads_calls` or `reads_reasoning`.
    """

    def __call__(self, context: Context, /) -> Parser: ...


Definition = Format | ParserClass
_Class = TypeVar("_Class", bound=ParserClass)


@dataclass(eq=False)
class Entry:
    """A registered format. `source` is its definition, or "module:attribute" until it is used."""

    name: str
    source: Definition | str

    @property
    def definition(self) -> Definition:
        if isinstance(self.source, str):
            module, _, attribute = self.source.partition(":")
            with _loading(self.source):
                self.source = _checked(getattr(importlib.import_module(module), attribute))
        return self.source

    @property
    def reads_calls(self) -> bool:
        if isinstance(self.definition, Format):
            return bool(self.definition.calls)
        return getattr(self.definition, "reads_calls", True)

    @property
    def reads_reasoning(self) -> bool:
        if isinstance(self.definition, Format):
            return self.definition.reasoning is not None
        return getattr(self.definition, "reads_reasoning", False)


class Registry:
    """Names are matched whatever their case, and with `-` and `_` alike."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[str, Entry]] = {}

    @classmethod
    def with_built_ins(cls) -> "Registry":
        registry = cls()
        for format in (*BUILT_IN, GENERIC):
            registry.register(format, format.name, *ALIASES.get(format.name, ()))
        return registry

    def register(self, definition: Definition, *names: str, force: bool = False) -> None:
        """Add a description or a parser class. A description needs no name but its own.

        Raises:
            SetupError: A name is taken, and `force` is not set.
        """
        own_name = [definition.name] if isinstance(definition, Format) else []
        self._add(_checked(definition), names or own_name, force)

    def register_lazily(
        self, module: str, attribute: str, *names: str, force: bool = False
    ) -> None:
        """Add a description or a parser class whose module is imported when it is first used."""
        self._add(f"{module}:{attribute}", names, force)

    def parser(self, *names: str, force: bool = False) -> Callable[[_Class], _Class]:
        """A decorator that registers a parser class."""

        def decorate(parser_class: _Class) -> _Class:
            self.register(parser_class, *names, force=force)
            return parser_class

        return decorate

    def load_plugins(self, files: Iterable[Path] = ()) -> None:
        """Load the installed entry points, and then run each file.

        An entry point names a definition, or a module that registers its own.

        Raises:
            SetupError: A plugin failed; the message has its cause.
        """
        for entry_point in entry_points(group=ENTRY_POINT_GROUP):
            with _loading(entry_point.value):
                loaded = entry_point.load()
                if entry_point.attr:
                    self.register(loaded, entry_point.name)
        for file in files:
            with _loading(str(file)):
                runpy.run_path(str(file))

    def find(self, name: str, *, for_reasoning: bool = False) -> Entry:
        """Where one name means two formats, the reasoning one is NAME_reasoning.

        Raises:
            NotFoundError: No format has this name.
        """
        for key in ([f"{name}_reasoning"] if for_reasoning else []) + [name]:
            if found := self._entries.get(_key(key)):
                return found[1]
        known = ", ".join(sorted(spelling for spelling, _ in self._entries.values()))
        raise NotFoundError(
            f"There is no format named {name[:60]!r}. The known ones are: {known}.",
            reason="UNKNOWN_FORMAT",
            field="format",
        )

    def names(self) -> dict[Entry, list[str]]:
        """Each entry with all its names, in the order of registration."""
        names: dict[Entry, list[str]] = {}
        for spelling, entry in self._entries.values():
            names.setdefault(entry, []).append(spelling)
        return names

    def descriptions(self) -> list[Format]:
        """The descriptions that detection may choose from. It imports no lazy plugin."""
        sources = (entry.source for entry in self.names())
        return [each for each in sources if isinstance(each, Format) and each is not GENERIC]

    def _add(self, source: Definition | str, names: Iterable[str], force: bool) -> None:
        spellings = list(names)
        if not spellings:
            raise SetupError("A parser class needs at least one name.")
        for name in spellings:
            if _key(name) in self._entries and not force:
                raise SetupError(
                    f"A format named {name!r} is registered already. Pass force=True to replace it."
                )
        entry = Entry(spellings[0], source)
        self._entries.update({_key(name): (name, entry) for name in spellings})


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _checked(definition: Definition) -> Definition:
    if isinstance(definition, Format):
        for syntax in definition.calls:
            if flaw := _flaw(syntax):
                raise SetupError(f"A call syntax of the format {definition.name} {flaw}.")
    elif not (hasattr(definition, "feed") and hasattr(definition, "finish")):
        raise SetupError(f"{definition!r} is neither a Format nor a class with feed and finish.")
    return definition


def _flaw(syntax: CallSyntax) -> str:
    body = syntax.body
    if "{name}" not in (body.head if isinstance(body, Envelope) else syntax.call_open):
        return "has no {name} in its call_open or envelope"
    if isinstance(body, Tagged) and not ("{key}" in body.open and body.close):
        return "needs {key} in an argument's opener, and a closer"
    has_opener = syntax.open.strip() or syntax.call_open.removeprefix("{name}").strip()
    if not has_opener and syntax.cue is not Cue.LINE_START:
        return "has no opener, so its cue must be Cue.LINE_START"
    return ""


@contextmanager
def _loading(plugin: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A plugin can raise anything.
        raise SetupError(
            f"The parser plugin {plugin} failed to load: {type(error).__name__}: {error}",
            reason="PLUGIN_FAILED",
        ) from error


registry = Registry.with_built_ins()
