"""Reads JSON that came from outside, under a limit on its depth."""

import json
import math
import re
from itertools import accumulate
from typing import Any

from tercet.errors import InvalidInputError, check_limit

MAX_DEPTH = 128

# The closing quote is optional so that an unterminated string is scanned only once.
_NOT_BRACKETS = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[^"\[\]{}]++', re.DOTALL)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}


def load_json(text: str | bytes, *, field: str) -> Any:
    """Parse `text`, which `field` names in errors. Bytes are UTF-8.

    Raises:
        InvalidInputError: It is not JSON, is nested too deeply, or holds what cannot be passed
            on as JSON: NaN, an infinite number or half a surrogate pair.
    """
    try:
        source = text.decode("utf-8-sig") if isinstance(text, bytes) else text
        _check_depth(source, field)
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


def _check_depth(source: str, field: str) -> None:
    if source.count("[") + source.count("{") > MAX_DEPTH:
        changes = map(_DEPTH_CHANGE.__getitem__, _NOT_BRACKETS.sub("", source))
        depth = max(accumulate(changes), default=0)
        check_limit(f"levels of nesting in {field}", depth, MAX_DEPTH, field=field)


def _finite(number: str) -> float:
    value = float(number)
    if not math.isfinite(value):
        raise ValueError(f"{number[:40]} is not a finite number")
    return value


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
