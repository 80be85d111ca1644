"""Runs chat templates as transformers does, under limits on time and size.

A template comes with a model, so it is someone else's code. Jinja's sandbox keeps it from Python's
internals and from changing its input.
"""

import json
from collections.abc import Mapping
from datetime import datetime
from types import BuiltinMethodType
from typing import Any, NoReturn

from jinja2 import Template, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from tercet.errors import InvalidInputError
from tercet.model import template_limits as limits

MAX_CAUSE_CHARACTERS = 300

_DICT_ATTRIBUTES = frozenset(dir(dict))
# These change none of the template's input, and give nothing larger than what they were given.
_SAFE_ATTRIBUTES: dict[type, set[str]] = {
    str: {"strip", "lstrip", "rstrip", "split", "startswith", "endswith"},
    dict: {"get", "items", "keys", "values"},
    LoopContext: {"index", "index0", "first", "last", "length", "previtem", "nextitem"},
    limits.OwnList: {"append", "pop"},
}


def compile_template(source: str) -> tuple[Template, nodes.Template]:
    """The template, ready for `run_template`, and its syntax tree."""
    limited = limits.AddLimits().visit(_SANDBOX.parse(source)).set_environment(_SANDBOX)
    return _SANDBOX.from_string(limited), _SANDBOX.parse(source)


def run_template(template: Template, variables: Mapping[str, Any], limit_seconds: float) -> str:
    """Render. `variables` must be plain JSON data; whatever the template raises is passed on."""
    limits.start_clock(limit_seconds)
    return _SANDBOX.concat(template.root_render_func(template.new_context(dict(variables))))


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
    concat = staticmethod(limits.concat)

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if kind is Namespace:
            values = obj._Namespace__attrs
            if attribute in values and not attribute.startswith("_"):
                return values[attribute]
        elif attribute in _SAFE_ATTRIBUTES.get(kind, ()):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(function) is BuiltinMethodType:
            name, subject = function.__name__, function.__self__
            if name in _SAFE_ATTRIBUTES.get(type(subject), ()) and not kwargs:
                return function(*args)
            if name in limits.MULTIPLYING_METHODS:
                args = tuple(list(each) if name == "join" else each for each in args)
                limits.check_product(name, subject, *args)
        elif type(function) is Macro:
            for each in limits.timed((*args, *kwargs.values())):
                limits.sized(each)
        elif method := getattr(function, "__wrapped__", None):  # Jinja wraps str.format.
            limits.check_brace_format(method.__self__, *args, *kwargs.values())
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        limits.check_operation(operator, left, right)
        return super().call_binop(context, operator, left, right)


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
    padding = indent if isinstance(indent, int) else limits.weight([indent, separators])
    if padding > 16:
        limits.check_size(padding * limits.weight(value))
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
    {name: limits.bounded(name, _SANDBOX.filters[name]) for name in limits.MULTIPLYING_FILTERS}
)
_SANDBOX.filters.update(limits.FILTERS, tojson=_tojson, from_json=json.loads, fromjson=json.loads)
_SANDBOX.globals = {
    **{name: _SANDBOX.globals[name] for name in ("range", "cycler", "joiner")},
    "dict": lambda *args, **kwargs: limits.weighed(dict(*args, **kwargs)),
    "namespace": _namespace,
    "raise_exception": _raise_exception,
    "strftime_now": lambda pattern: datetime.now().strftime(pattern),
}
