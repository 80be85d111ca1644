"""Runs chat templates as transformers does, under limits on time and size.

A template comes with a model, so it is someone else's code. Jinja's sandbox keeps it from Python's
internals. This module also keeps it from running forever or filling memory.
"""

import json
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from datetime import datetime
from types import BuiltinMethodType
from typing import Any, NoReturn

from jinja2 import Template, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment, SecurityError
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from tercet.errors import InvalidInputError, check_limit

MAX_OUTPUT_CHARACTERS = 32 * 2**20
MAX_CAUSE_CHARACTERS = 300
_MAX_NUMBER_BITS = 2**14

_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_FIELDS = frozenset({"index", "index0", "first", "last", "length", "previtem", "nextitem"})
# Methods that change nothing and whose result is no larger than what they were given.
_HARMLESS_METHODS = {
    str: frozenset({"strip", "lstrip", "rstrip", "split", "startswith", "endswith"}),
    dict: frozenset({"get", "items", "keys", "values"}),
}
# Filters and methods whose result may be as large as the product of their arguments.
_MULTIPLYING_FILTERS = (
    "center",
    "indent",
    "batch",
    "slice",
    "wordwrap",
    "replace",
    "join",
    "format",
)
_MULTIPLYING_METHODS = {"center", "ljust", "rjust", "zfill", "expandtabs", "replace", "join"}
_FIELD_WIDTH = re.compile(r"(?:%(?:\(\w*\))?[-+ #.]*|\{[^{}:]*:[^{}\d]*)(\d{1,18})")


def compile_template(source: str) -> tuple[Template, nodes.Template]:
    """The template, ready for `run_template`, and its syntax tree."""
    limited = _AddLimits().visit(_SANDBOX.parse(source)).set_environment(_SANDBOX)
    return _SANDBOX.from_string(limited), _SANDBOX.parse(source)


def run_template(template: Template, variables: Mapping[str, Any], limit_seconds: float) -> str:
    """Render. `variables` must be plain JSON data; whatever the template raises is passed on."""
    _CLOCK.set(_Clock(limit_seconds))
    return _SANDBOX.concat(template.root_render_func(template.new_context(dict(variables))))


class _Clock:
    """Counts the thread's CPU time, so that a busy machine does not fail an honest template."""

    def __init__(self, limit_seconds: float) -> None:
        self._limit_seconds = limit_seconds
        self._started = time.thread_time()
        self.next_check = time.monotonic() + limit_seconds

    def check(self) -> None:
        used_seconds = time.thread_time() - self._started
        limit_ms = int(self._limit_seconds * 1000)
        check_limit("milliseconds spent in the chat template", int(used_seconds * 1000), limit_ms)
        self.next_check = time.monotonic() + self._limit_seconds - used_seconds


_CLOCK: ContextVar[_Clock] = ContextVar("template_clock")


def _timed(value: Any) -> Any:
    if time.monotonic() > (clock := _CLOCK.get()).next_check:
        clock.check()
    return value


def _check_size(size: int) -> None:
    check_limit("characters made by the chat template", size, MAX_OUTPUT_CHARACTERS)


def _sized(value: Any) -> Any:
    if type(value) in (str, list, tuple) and len(value) > MAX_OUTPUT_CHARACTERS:
        _check_size(len(value))
    return value


def _weight(value: Any) -> int:
    """About how long `value` is as text. A list that holds another twice weighs twice as much."""
    if isinstance(value, str):
        return len(value) + 1
    if not isinstance(value, dict | list | tuple):
        return 1
    weight = 1
    for item in _timed([*value, *value.values()] if isinstance(value, dict) else value):
        weight += _weight(item)
        _check_size(weight)
    return weight


def _weighed(value: Any) -> Any:
    _weight(value)
    return value


def _check_product(name: str, subject: Any, *arguments: Any) -> None:
    """Refuse, before it is made, a padded, joined or formatted value that would be too large."""
    widths = [each for each in arguments if isinstance(each, int)]
    texts = [each for each in arguments if isinstance(each, str)]
    if name == "format":
        stated = _FIELD_WIDTH.findall(str(subject))
        _check_size(sum(map(int, stated)) + (sum(widths) if re.search(r"\*|:\{", subject) else 0))
    elif name == "replace" and len(texts) == 2:
        _check_size(str(subject).count(texts[0]) * len(texts[1]))
    elif name == "join":
        separator, items = (texts[0], subject) if texts else (subject, [*arguments, ()][0])
        _check_size(len(separator) * len(items) if isinstance(separator, str) else 0)
    else:
        repeats = sum(map(str(subject).count, "\n\t")) + 1
        _check_size(repeats * max([0, *widths, *map(len, texts)]))


class _AddLimits(NodeTransformer):
    """Checks the clock in every loop, and the size of every value that a template keeps."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        match node:
            case nodes.For():
                # On a constant, the filter would run once, while compiling.
                tick = _filtered(nodes.EnvironmentAttribute("sandboxed"), "timed")
                node.body.insert(0, nodes.ExprStmt(tick))
                node.test = node.test and _filtered(node.test, "timed")
            case nodes.Assign(
                node=nodes.Add() | nodes.Concat() | nodes.CondExpr() | nodes.Filter()
            ):
                node.node = _filtered(node.node, "sized")
            case nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load") if node.find(nodes.Name):
                return _filtered(node, "weighed")
        return node


def _filtered(expression: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(expression, name, [], [], None, None, lineno=expression.lineno)


class _Generation(Extension):
    """`{% generation %}` marks text for training, and changes nothing in the output."""

    tags = {"generation"}  # noqa: RUF012 (the base class declares it)

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


class _Sandbox(ImmutableSandboxedEnvironment):
    """Most of a render is attribute lookups, so the ones known to be safe skip the checks."""

    intercepted_binops = frozenset({"*", "**", "%"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if kind is Namespace:
            values = obj._Namespace__attrs
            if attribute in values and not attribute.startswith("_"):
                return values[attribute]
        elif attribute in (
            _LOOP_FIELDS if kind is LoopContext else _HARMLESS_METHODS.get(kind, ())
        ):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(function) is BuiltinMethodType:
            name, subject = function.__name__, function.__self__
            if name in _HARMLESS_METHODS.get(type(subject), ()) and not kwargs:
                return function(*args)
            if name in _MULTIPLYING_METHODS:
                args = tuple(list(each) if name == "join" else each for each in args)
                _check_product(name, subject, *args)
        elif type(function) is Macro:
            for each in _timed((*args, *kwargs.values())):
                _sized(each)
        elif method := getattr(function, "__wrapped__", None):  # Jinja wraps str.format.
            _check_product("format", method.__self__, *args, *kwargs.values())
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length()
            check_limit("bits in a number in the chat template", bits, _MAX_NUMBER_BITS)
        elif operator == "*" and isinstance(right, int):
            _check_size(_weight(left) * right)
        elif operator == "*" and isinstance(left, int):
            _check_size(_weight(right) * left)
        elif isinstance(left, str):
            _check_product("format", left, *(right if isinstance(right, tuple) else [right]))
        return super().call_binop(context, operator, left, right)

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:  # type: ignore[override]
        kept, size = [], 0
        for piece in pieces:
            kept.append(piece)
            size += len(piece)
            if size > MAX_OUTPUT_CHARACTERS:
                _check_size(size)
        return "".join(kept)


def _bounded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A filter that checks the size of its result first."""
    context_count = int(hasattr(function, "jinja_pass_arg"))

    def bounded(*args: Any, **kwargs: Any) -> Any:
        subject, *rest = args[context_count:]
        if name == "join":
            subject = list(subject)
        _check_product(name, subject, *rest, *kwargs.values())
        return function(*args[:context_count], subject, *rest, **kwargs)

    vars(bounded).update(vars(function))
    return bounded


_plain_json = json.JSONEncoder(ensure_ascii=False).encode


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own, this keeps the order of keys and escapes no HTML."""
    if not (ensure_ascii or sort_keys) and indent is None and separators is None:
        return _plain_json(value)
    padding = indent if isinstance(indent, int) else _weight([indent, separators])
    if padding > 16:
        _check_size(padding * _weight(value))
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise_exception(message: str) -> NoReturn:
    raise InvalidInputError(
        f"The chat template refused the conversation: {str(message)[:MAX_CAUSE_CHARACTERS]}",
        reason="TEMPLATE_REFUSED",
    )


def _namespace(*args: Any, **kwargs: Any) -> Namespace:
    values = dict(*args, **kwargs)
    if any(str(name).startswith("_") for name in values):
        raise SecurityError("A name in a namespace may not begin with an underscore.")
    return Namespace(values)


_SANDBOX = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _Generation])
_SANDBOX.filters.update(
    {name: _bounded(name, _SANDBOX.filters[name]) for name in _MULTIPLYING_FILTERS}
)
_SANDBOX.filters.update(timed=_timed, sized=_sized, weighed=_weighed, tojson=_tojson)
_SANDBOX.filters.update(from_json=json.loads, fromjson=json.loads)
_SANDBOX.globals = {
    "range": _SANDBOX.globals["range"],
    "dict": lambda *args, **kwargs: _weighed(dict(*args, **kwargs)),
    "namespace": _namespace,
    "raise_exception": _raise_exception,
    "strftime_now": lambda pattern: datetime.now().strftime(pattern),
}
