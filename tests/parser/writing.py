"""Writes replies from a description as a model would, and makes random ones."""

import json

from tercet.parser.description import HOLE, Envelope, JsonArguments, Literal, Tagged

TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
PIECES = [*"ab 7\n\t\"'\\,:=(){}[]<>é🦀", "true", "</tool_call>", "<think>", "```", "  ", "null"]


def fill(pattern, **holes):
    values = {"id": "a1B2c3D4e", "index": "0", "any": ""} | holes
    return HOLE.sub(lambda hole: values[hole[1]], pattern)


def write_calls(syntax, calls):
    written = [
        fill(syntax.call_open, name=name) + _body(syntax.body, name, arguments) + syntax.call_close
        for name, arguments in calls
    ]
    inside = syntax.separator.join(written)
    return fill(syntax.open) + (f"[{inside}]" if syntax.listed else inside) + syntax.close


def write_reply(format, syntax, reasoning, content, calls):
    gap = format.breaks[0] if format.breaks else ""
    parts = []
    for region, text in ((format.reasoning, reasoning), (format.answer, content)):
        if text and region:
            parts.append(region.open[0] + text + (region.close[0] if region.close else gap))
        elif text:
            parts.append(text + "\n")
    return "".join(parts) + (write_calls(syntax, calls) if calls else "")


def random_text(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(0, 8)))


def random_calls(rng, count):
    choices = {
        "weather": {"city": random_text(rng), "days": rng.randint(-9, 10**20), "metric": False},
        "write": {"path": "007", "text": random_text(rng)},
        "order": {
            "items": [random_text(rng) for _ in range(rng.randint(0, 2))],
            "size": {"width": 3, "unit": random_text(rng)},
            "price": rng.choice([0.5, -2e-07, 3]),
        },
        "now": {},
    }
    return [
        (name, {key: value for key, value in choices[name].items() if rng.random() < 0.8})
        for name in rng.choices(list(choices), k=count)
    ]


def _body(body, name, arguments):
    match body:
        case Envelope(head, tail):
            return fill(head, name=name) + json.dumps(arguments) + tail
        case JsonArguments():
            return json.dumps(arguments, ensure_ascii=False)
        case Tagged():
            return _tags(body, arguments.items())
        case Literal():
            return body.open + _members(body, arguments) + body.close


def _tags(body, pairs):
    written = ""
    for key, value in pairs:
        if body.item_key and isinstance(value, dict):
            text = _tags(body, value.items())
        elif body.item_key and isinstance(value, list):
            text = _tags(body, [(body.item_key, item) for item in value])
        else:
            text = value if isinstance(value, str) else json.dumps(value)
        word = dict(body.type_words).get(TYPES.get(type(value), "object"))
        written += fill(body.open, key=key, type=word) + text + fill(body.close, key=key)
    return written


def _members(body, members):
    return body.separator.join(k + body.assign + _literal(body, v) for k, v in members.items())


def _literal(body, value):
    if not body.quote:
        return repr(value)
    if isinstance(value, dict):
        return "{" + _members(body, value) + "}"
    if isinstance(value, list):
        return "[" + body.separator.join(_literal(body, item) for item in value) + "]"
    return body.quote + value + body.quote if isinstance(value, str) else json.dumps(value)
