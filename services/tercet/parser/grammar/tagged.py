"""Arguments that each stand between two tags, with strings written raw."""

import re
from fractions import Fraction
from functools import partial

from tercet.constraints.rules import ANY_TEXT, either, is_terminal, lacking, literal
from tercet.constraints.schema.notation import bare_text
from tercet.constraints.schema.shapes import Array, Constant, Number, Object, Schema, Shape, Text
from tercet.constraints.schema.writer import SchemaWriter
from tercet.parser.description import Tagged
from tercet.parser.grammar.markup import Markup, leading_text, spell
from tercet.parser.grammar.notations import bare_key, may_end_unseen, unspellable

_TAG_KEY = re.compile(r'[^\n<>"]{1,256}')
# Raw text that the parser would read as a value of another type, where the schema allows one.
_LOOKS_LIKE = {
    "number": r"/\s*-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?\s*/",
    "boolean": r"/\s*(?i:true|false)\s*/",
    "null": r"/\s*(?i:null|none)\s*/",
    "array": rf"(/\s*[\[(]/ {ANY_TEXT})",
    "object": rf"(/\s*\{{/ {ANY_TEXT})",
}


class TaggedArguments:
    """Writes the arguments of one tool."""

    def __init__(self, writer: SchemaWriter, body: Tagged, markup: Markup) -> None:
        self._writer = writer
        self._rules = writer.rules
        self._body = body
        self._markup = markup

    def members(self, shape: Object) -> str:
        """The expression for the members of `shape`."""
        # A grammar cannot make a closing tag repeat a key that it does not know beforehand.
        closed = "{key}" in self._body.close
        return self._writer.members(shape, self._pair, '""', closed=closed)

    def _pair(self, key: str | Text, schema: Schema) -> str:
        if isinstance(key, str):
            if not _TAG_KEY.fullmatch(key) or key != key.strip():
                raise unspellable(key)
            opener = self._markup.parts(self._body.open, key=key)
            texts = [part for part in opener if isinstance(part, str) and key in part]
            self._writer.keys.update(dict.fromkeys(texts))
        return self._writer.later((key, schema), partial(self._tagged, key, schema))

    def _tagged(self, key: str | Text, schema: Schema) -> str:
        shapes = self._writer.shapes(schema)
        if "{type}" not in self._body.open:
            return f"{self._open(key, '')} {self._value(key, shapes)}"
        words = dict(self._body.type_words)
        groups: dict[str, list[Shape]] = {}
        for shape in shapes:
            groups.setdefault(words.get(_type_of(shape), _type_of(shape)), []).append(shape)
        return either(f"{self._open(key, w)} {self._value(key, groups[w])}" for w in groups)

    def _open(self, key: str | Text, word: str) -> str:
        """The opening tag. A key is one lexeme with the text after it, so keys never clash."""
        before, _, after = self._body.open.partition("{key}")
        text, rest = leading_text(self._markup.parts(after, type=word))
        name = literal(key) if isinstance(key, str) else bare_key(key)
        head = self._rules.rule(self._markup.write(before, type=word))
        return f"{head} {self._rules.terminal(f'{name} {literal(text)}')} {spell(rest)}"

    def _value(self, key: str | Text, shapes: list[Shape]) -> str:
        """A value and its closing tag."""
        closer = self._markup.parts(self._body.close, key=key if isinstance(key, str) else "")
        text, rest = leading_text(closer)
        others = [shape for shape in shapes if _type_of(shape) != "string"]
        nested = [s for s in others if self._body.item_key and isinstance(s, Array | Object)]
        options = [f"{self._nested(shape)} {spell(closer)}" for shape in nested]
        # Raw text could run on into the closer, so whatever competes with it takes the closer's
        # text into its own lexeme too.
        terminals = self._raw(shapes, others, text)
        for option in self._writer.options([shape for shape in others if shape not in nested]):
            if is_terminal(option):
                terminals.append(option)
            else:
                options.append(f"{option} {spell(closer)}")
        if terminals:
            closed = self._rules.closed(either(terminals), text)
            options.append(f"{closed} {spell(rest)}")
        return either(options)

    def _raw(self, shapes: list[Shape], others: list[Shape], closer: str) -> list[str]:
        """Terminal bodies for the strings among `shapes`."""
        rivals = {_type_of(shape).replace("integer", "number") for shape in others}
        factors = [f"~{_LOOKS_LIKE[kind]}" for kind in sorted(rivals)]
        if tags := [tag for tag in (closer.strip(), self._nested_opener()) if tag]:
            factors.append(lacking(tags))
        if not closer and any(may_end_unseen(s, factors) for s in shapes if isinstance(s, Text)):
            self._rules.may_force = False
        return [
            f"({' & '.join([bare_text(s), *factors])})" if isinstance(s, Text) else literal(s.value)
            for s in shapes
            if isinstance(s, Text) or (isinstance(s, Constant) and s.kind is str)
        ]

    def _nested_opener(self) -> str:
        opener = leading_text(self._markup.parts(self._body.open))[0]
        return opener.strip() if self._body.item_key else ""

    def _nested(self, shape: Array | Object) -> str:
        if isinstance(shape, Object):
            return self.members(shape)
        return self._writer.items(shape, partial(self._pair, self._body.item_key), '""')


def _type_of(shape: Shape) -> str:
    match shape:
        case Constant(value=Fraction() as value) | Number(step=Fraction() as value):
            return "integer" if value.denominator == 1 else "number"
        case Number():
            return "number"
        case Text() | Constant(value=str()):
            return "string"
        case Constant():
            return "null" if shape.value is None else "boolean"
    return "array" if isinstance(shape, Array) else "object"
