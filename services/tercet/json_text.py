"""Reads JSON that came from outside, under limits on its depth and size."""

import json
import math
import re
from itertools import accumulate
from typing import Any

from tercet.errors import InvalidInputError, check_limit

MAX_DEPTH = 128
MAX_CONTAINERS = 200_000
MAX_VALUES = 2_000_000

_NOT_BRACKETS = re.compile(r"[^\[\]{}]+")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}

quote = json.encoder.encode_basestring
"""Gives text as a JSON string."""


def load_json(text: str | bytes, *, field: str) -> Any:
    """Parse `text`, which `field` names in errors. Bytes are UTF-8.

    Raises:
        InvalidInputError: It is not JSON, is over a limit, or holds what cannot be passed
            on as JSON: NaN, an infinite number or half a surrogate pair.
    """
    try:
        source = text.decode("utf-8-sig") if isinstance(text, bytes) else text
        _check_structure(source, field)
        value = _DECODER.decode(source)
        if _SURROGATE_ESCAPE.search(source):
            json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        cause = "a string holds half a surrogate pair"
    except ValueError as error:
        cause = str(error)
    else:
        return value
    raise InvalidInputError(
        f"{field} is not valid JSON: {cause}.", reason="INVALID_JSON", field=field
    )


def _check_structure(source: str, field: str) -> None:
    if len(source) <= MAX_VALUES and source.count("[") + source.count("{") <= MAX_DEPTH:
        return
    # With the escapes gone, every other piece between quotes lies outside the strings.
    outside = "".join(source.replace("\\\\", "").replace('\\"', "").split('"')[::2])
    containers = outside.count("[") + outside.count("{")
    check_limit(f"arrays and objects in {field}", containers, MAX_CONTAINERS, field=field)
    check_limit(f"values in {field}", outside.count(",") + 1, MAX_VALUES, field=field)
    brackets = _NOT_BRACKETS.sub("", outside, count=2 * containers + 1)[: 2 * containers]
    depth = max(accumulate(map(_DEPTH_CHANGE.__getitem__, brackets)), default=0)
    check_limit(f"levels of nesting in {field}", depth, MAX_DEPTH, field=field)


def _finite(number: str) -> float:
    value = float(number)
    if not math.isfinite(value):
        raise ValueError(f"{number[:40]} is not a finite number")
    return value


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
