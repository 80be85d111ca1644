"""Keeps a chat template from running forever or filling memory."""

import re
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from tercet.errors import check_limit

MAX_OUTPUT_CHARACTERS = 32 * 2**20
MAX_NUMBER_BITS = 2**14

# Their result may be as large as the product of their arguments.
MULTIPLYING_FILTERS = {
    "center",
    "indent",
    "batch",
    "slice",
    "wordwrap",
    "replace",
    "join",
    "format",
}
MULTIPLYING_METHODS = {"center", "ljust", "rjust", "zfill", "expandtabs", "replace", "join"}

# A field's width or precision: a number, or a sign that an argument gives it.
_PERCENT_WIDTH = re.compile(r"%(?:\(\w*\))?[-+ #]*(\d+|\*)?(?:\.(\d+|\*))?")
_BRACE_WIDTH = re.compile(r"\{[^{}:]*:[^{}\d]*(\d+|\{)(?:[^{}\d]*(\d+|\{))?")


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


def start_clock(limit_seconds: float) -> None:
    """Begin a render on this thread."""
    _CLOCK.set(_Clock(limit_seconds))


def timed(value: Any) -> Any:
    """Check the clock, and pass `value` on."""
    if time.monotonic() > (clock := _CLOCK.get()).next_check:
        clock.check()
    return value


def check_size(size: int) -> None:
    check_limit("characters made by the chat template", size, MAX_OUTPUT_CHARACTERS)


def sized(value: Any) -> Any:
    """Check the length of `value`, and pass it on."""
    if isinstance(value, str | list | tuple) and len(value) > MAX_OUTPUT_CHARACTERS:
        check_size(len(value))
    return value


def weight(value: Any) -> int:
    """About how long `value` is as text. A list that holds another twice weighs twice as much."""
    if isinstance(value, str):
        return len(value) + 1
    if not isinstance(value, dict | list | tuple):
        return 1
    total = 1
    for item in timed([*value, *value.values()] if isinstance(value, dict) else value):
        total += weight(item)
        check_size(total)
    return total


def weighed(value: Any) -> Any:
    """Check the weight of `value`, and pass it on."""
    weight(value)
    return value


def check_product(name: str, subject: Any, *arguments: Any) -> None:
    """Refuse, before it is made, a padded, joined or formatted value that would be too large."""
    widths = [each for each in arguments if isinstance(each, int)]
    texts = [each for each in arguments if isinstance(each, str)]
    if name == "format":
        _check_widths(_PERCENT_WIDTH, str(subject), arguments)
    elif name == "replace" and len(texts) == 2:
        check_size(str(subject).count(texts[0]) * len(texts[1]))
    elif name == "join":
        separator, items = (texts[0], subject) if texts else (subject, [*arguments, ()][0])
        check_size(len(separator) * len(items) if isinstance(separator, str) else 0)
    else:
        repeats = sum(map(str(subject).count, "\n\t")) + 1
        check_size(repeats * max([0, *widths, *map(len, texts)]))


def check_brace_format(subject: str, *arguments: Any) -> None:
    """The same for `str.format`."""
    _check_widths(_BRACE_WIDTH, subject, arguments)


def _check_widths(field: re.Pattern[str], subject: str, arguments: Iterable[Any]) -> None:
    widths = [width for found in field.findall(subject) for width in found if width]
    size = sum(int(width[:18]) for width in widths if width.isdigit())
    if not all(map(str.isdigit, widths)):
        size += sum(abs(each) for each in arguments if isinstance(each, int))
    check_size(size)


def check_operation(operator: str, left: Any, right: Any) -> None:
    """The same for `*`, `**` and `%`."""
    if isinstance(left, int) and isinstance(right, int):
        bits = left.bit_length() * right if operator == "**" else left.bit_length()
        check_limit("bits in a number in the chat template", bits, MAX_NUMBER_BITS)
    elif operator == "*" and isinstance(right, int):
        check_size(weight(left) * right)
    elif operator == "*" and isinstance(left, int):
        check_size(weight(right) * left)
    elif isinstance(left, str):
        check_product("format", left, *(right if isinstance(right, tuple) else [right]))


def bounded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A filter that checks the size of its result first."""
    context_count = int(hasattr(function, "jinja_pass_arg"))

    def checked(*args: Any, **kwargs: Any) -> Any:
        subject, *rest = args[context_count:]
        if name == "join":
            subject = list(subject)
        check_product(name, subject, *rest, *kwargs.values())
        return function(*args[:context_count], subject, *rest, **kwargs)

    vars(checked).update(vars(function))
    return checked


def concat(pieces: Iterable[str]) -> str:
    """Join a template's output, or a macro's, stopping as soon as it is too long."""
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        size += len(piece)
        if size > MAX_OUTPUT_CHARACTERS:
            check_size(size)
    return "".join(kept)


class OwnList(list[Any]):
    """A list that the template began empty, and so may add to. Kimi's templates keep a queue."""

    def append(self, item: Any) -> None:
        super().append(weighed(item))


class AddLimits(NodeTransformer):
    """Checks the clock in every loop, and the size of every value that a template keeps."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        match node:
            case nodes.For():
                # On a constant, the filter would run once, while compiling.
                tick = _filtered(nodes.EnvironmentAttribute("sandboxed"), "timed")
                node.body.insert(0, nodes.ExprStmt(tick))
                node.test = node.test and _filtered(node.test, "timed")
            case nodes.Assign() if node.find((nodes.Add, nodes.Concat)):  # type: ignore[arg-type]
                node.node = _filtered(node.node, "sized")
            case nodes.With():
                node.values = [_filtered(value, "sized") for value in node.values]
            case nodes.List(items=[]):
                return _filtered(node, "own")
            case nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load") if node.find(nodes.Name):
                return _filtered(node, "weighed")
        return node


def _filtered(expression: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(expression, name, [], [], None, None, lineno=expression.lineno)


FILTERS: dict[str, Callable[..., Any]] = {
    "own": OwnList,
    "timed": timed,
    "sized": sized,
    "weighed": weighed,
}
"""The filters that `AddLimits` writes into a template."""
