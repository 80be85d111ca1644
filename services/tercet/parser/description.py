"""A model's output format as data. One description yields both the parser and the grammar.

Markup is given as *patterns*: text with holes. The grammar writes a pattern exactly as it is
spelled. The parser is more lenient, and takes the whitespace in and around it as optional.

    {name}   the tool's name
    {key}    an argument's name
    {type}   the word for a value's type
    {id}     a call id, or another short word that carries no meaning
    {index}  the call's number
    {any}    a few characters that are ignored; the grammar writes nothing for it

Where a field holds several spellings, the first is the one that the grammar writes.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto

HOLE = re.compile(r"\{(name|key|type|id|index|any)\}")
"""Finds the holes of a pattern. `HOLE.split` alternates literal text and hole names."""

JSON_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")

NAME_KEYS = ("name", "tool_name", "function_name", "tool", "function")
"""The keys that hold a tool's name in any envelope."""


@dataclass(frozen=True)
class Envelope:
    """A JSON object that holds both the name and the arguments: `head`, arguments, `tail`.

    The parser takes the members in any order, and knows the usual keys besides these.
    """

    head: str = '{"name": "{name}", "arguments": '
    tail: str = "}"


@dataclass(frozen=True)
class JsonArguments:
    """The arguments as a JSON object. The name is in the call's opener."""


@dataclass(frozen=True)
class Tagged:
    """Each argument is `open`, a value, `close`. The name is in the call's opener.

    A string is written raw, and any other value as JSON. Whitespace at the end of `open` and at
    the start of `close` frames the value, and exactly that much is removed from it.

    Attributes:
        open: Holds `{key}`, and perhaps `{type}`.
        close: May repeat `{key}`.
        type_words: Pairs of a JSON Schema type and what `{type}` says for it. Without `{type}`,
            the tool's schema tells a string from other values.
        item_key: When set, values nest instead of being JSON: an object's members are tagged
            like arguments, and so are a list's items, under this key.
        verbatim: The two marks, if any, between which a string may hold markup.
    """

    open: str
    close: str
    type_words: tuple[tuple[str, str], ...] = ()
    item_key: str = ""
    verbatim: tuple[str, str] | None = None


@dataclass(frozen=True)
class Literal:
    """Arguments in the manner of a programming language: `(key=value, key=value)`.

    The name is in the call's opener. Nested values are `[value, value]` and `{key: value}`.

    Attributes:
        open: What comes before the first argument.
        close: What comes after the last.
        assign: What stands between an argument's bare key and its value.
        separator: What stands between arguments.
        quote: Empty for Python, whose strings have quotes and escapes and whose nested keys are
            strings. Otherwise the delimiter on both sides of a raw string; nested keys are then
            bare, and nested values use `assign` and `separator` too.
        constants: How true, false and null are written. The parser reads JSON's and Python's.
        quotes_any_value: A number or boolean may be delimited too, so the schema types it.
    """

    open: str = "("
    close: str = ")"
    assign: str = "="
    separator: str = ", "
    quote: str = ""
    constants: tuple[str, str, str] = ("True", "False", "None")
    quotes_any_value: bool = False


Body = Envelope | JsonArguments | Tagged | Literal


class Cue(Enum):
    """How surely the start of a call syntax announces a call."""

    MARKER = auto()
    """It means nothing else, so what follows is a call or an invalid call."""
    WORD = auto()
    """It may be prose, and stays text unless a call to an offered tool follows."""
    LINE_START = auto()
    """Like WORD, and it counts only at the start of the answer or of a line."""


@dataclass(frozen=True)
class CallSyntax:
    """One way to write calls: `open`, calls joined by `separator`, `close`.

    A call is `call_open`, its body, `call_close`. Any of the five may be empty.

    Attributes:
        listed: The calls stand between `[` and `]`, inside `open` and `close`.
        parallel: The model knows how to make several calls in one reply.
    """

    body: Body
    open: str = ""
    call_open: str = ""
    call_close: str = ""
    separator: str = ""
    close: str = ""
    listed: bool = False
    parallel: bool = True
    cue: Cue = Cue.MARKER

    @property
    def start(self) -> str:
        """The markup with which the first call begins."""
        return self.open or self.call_open


@dataclass(frozen=True)
class Region:
    """Markers around reasoning or around the answer.

    Attributes:
        open: The spellings of the opener.
        close: The spellings of the closer. With none, a message break or the end closes it.
        optional: For an answer: the model often leaves the markers out, and the grammar does.
    """

    open: tuple[str, ...]
    close: tuple[str, ...] = ()
    optional: bool = False


class IdStyle(Enum):
    """The call ids that a chat template can read back."""

    FREE = auto()
    NINE_ALPHANUMERICS = auto()
    NAME_AND_INDEX = auto()
    """`functions.NAME:INDEX`, for templates that show the id in place of the name."""


@dataclass(frozen=True)
class Format:
    """How a model writes a reply: reasoning, then an answer, then calls, each if it likes.

    Attributes:
        name: What the registry and `tercet inspect` call it.
        calls: The ways to write calls. Empty for a format that describes only reasoning.
        reasoning: The markers around reasoning.
        answer: The markers around the answer.
        breaks: For formats whose reply is a series of messages, the spellings of what stands
            between reasoning, answer and calls. A break ends any region.
        id_style: The ids to give calls.
        turn_start: The template's header for the assistant's turn. What the prompt holds after it
            is the start of the reply.
    """

    name: str
    calls: tuple[CallSyntax, ...] = ()
    reasoning: Region | None = None
    answer: Region | None = None
    breaks: tuple[str, ...] = ()
    id_style: IdStyle = IdStyle.FREE
    turn_start: str = ""
