"""The grammar of one tool's arguments, for each kind of body."""

from dataclasses import dataclass
from threading import Lock

from cachetools import LRUCache, cached

from tercet.constraints.rules import Rules, either, literal
from tercet.constraints.schema.document import Document
from tercet.constraints.schema.notation import Notation
from tercet.constraints.schema.shapes import Object, Schema, Text
from tercet.constraints.schema.writer import SchemaWriter
from tercet.parser.description import Body, Literal, Tagged
from tercet.parser.grammar.markup import Markup
from tercet.parser.grammar.notations import bare_key, bare_name, literal_notation
from tercet.parser.grammar.request import Tool
from tercet.parser.grammar.tagged import TaggedArguments

CACHE_CHARACTERS = 8 << 20

_NO_ARGUMENTS = '{"type": "object", "properties": {}}'


@dataclass(frozen=True)
class Arguments:
    """One tool's part of a grammar.

    Attributes:
        expression: For JSON, the whole object. Otherwise only its members.
        keys: The declared keys as they are spelled, for hints.
        unenforced: A sentence for each keyword that was left out.
        size: The characters that it and its schema take.
    """

    expression: str
    rules: Rules
    keys: tuple[str, ...]
    unenforced: tuple[str, ...]
    size: int


def write_arguments(tool: Tool, body: Body, markup: Markup) -> Arguments:
    """Write the arguments of `tool`, or take them from the cache.

    Raises:
        InvalidInputError: Its schema is malformed, has no instance, is over a limit, or is strict
            and cannot be enforced.
    """
    return _write(tool, body if isinstance(body, Literal | Tagged) else None, markup)


# Each tool has its own entry, since callers add to a catalogue and take from it.
@cached(LRUCache(CACHE_CHARACTERS, lambda arguments: arguments.size), lock=Lock())
def _write(tool: Tool, body: Literal | Tagged | None, markup: Markup) -> Arguments:
    title = f'the parameters of tool "{tool.name[:100]}"'
    writer = SchemaWriter(
        Document(tool.parameters_json.strip() or _NO_ARGUMENTS, "tools", title),
        literal_notation(body, markup) if isinstance(body, Literal) else Notation(),
        strict=tool.strict,
        arguments=True,
        variant=repr(body),
    )
    objects = [shape for shape in writer.root() if isinstance(shape, Object)]
    if isinstance(body, Tagged):
        options = list(map(TaggedArguments(writer, body, markup).members, objects))
    elif isinstance(body, Literal):
        options = [_assignments(writer, body, shape) for shape in objects]
    else:
        options = writer.options([*objects])
    expression = writer.rules.rule(either(options))
    writer.finish()
    size = len(tool.parameters_json) + writer.rules.size
    return Arguments(expression, writer.rules, tuple(writer.keys), writer.unenforced, size)


def _assignments(writer: SchemaWriter, body: Literal, shape: Object) -> str:
    def pair(key: str | Text, schema: Schema) -> str:
        if isinstance(key, Text):
            target = writer.rules.terminal(f"{bare_key(key)} {literal(body.assign)}")
        else:
            spelled = bare_name(key, body) + body.assign
            writer.keys[spelled] = None
            target = literal(spelled)
        return f"{target} {writer.value(schema)}"

    return writer.members(shape, pair, literal(body.separator))
