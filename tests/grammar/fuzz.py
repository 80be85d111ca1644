"""Checks the schema rewriting against the jsonschema library, on random schemas.

The tests run a few seeds. For a longer hunt: python -m tests.grammar.fuzz FIRST_SEED SECONDS
"""

import copy
import itertools
import json
import random
import sys
import time
from collections import Counter

from tercet.constraints.kinds import JsonSchema
from tercet.errors import InvalidInputError
from tercet.parser.generic import GENERIC
from tercet.parser.grammar import GrammarRequest, Mode, Tool, build_grammar
from tests.grammar.helpers import is_valid, tiny_writer

KEYS = ["a", "b", "ab", "é"]
NUMBERS = [-12, -1, -0.35, -0.3, 0, 0.05, 0.5, 1, 2, 2.5, 3, 6, 9.99, 10, 105]
SCALARS = [None, True, False, "", "a", "b", "ab", "ba", "abc", "é", *NUMBERS]
PATTERNS = ["a", "^a", "b$", "^a*$", "^(a|b)c?$", "^a|b$", "(^a$)|(^é)", "^.{2}$", "[^a]"]
LOOKS_AHEAD = ["^(?!a)[abc]+$", "^(?=.*b).{2,}", "^(?=a)(?!ab$)[abcé]*$"]
TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]
JUNK = [
    None,
    True,
    -1,
    1.5,
    1e308,
    5e-324,
    10**60,
    2**63,
    "",
    "#",
    "#/$defs",
    "http://[",
    "(",
    "\\",
]
JUNK += ["\x00\x7f\n/", "a{99999}{99999}", "#a", [], {}, [[]], [1], {"$ref": "#"}, {"$id": 5}]
JUNK_KEYS = [
    "$id",
    "id",
    "$anchor",
    "$schema",
    "$defs",
    "x-guidance",
    "nullable",
    "format",
    "items",
]


def random_value(rng, depth=2):
    kind = rng.random() if depth else 1
    if kind < 0.3:
        return {key: random_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(3))}
    if kind < 0.5:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return rng.choice(SCALARS)


def random_schema(rng, depth=3, *, nested=False):
    """`nested` says that it describes a part of the instance, so it may refer to the root."""
    if rng.random() < 0.05:
        return rng.random() < 0.7

    def same():
        return random_schema(rng, depth - 1, nested=nested)

    def part():
        return random_schema(rng, depth - 1, nested=True)

    def some(options):
        return rng.sample(options, rng.randint(1, 2))

    makers = {
        "enum": lambda: [random_value(rng, rng.randrange(2)) for _ in range(rng.randint(1, 5))],
        "const": lambda: random_value(rng, 1),
        "pattern": lambda: rng.choice(PATTERNS + LOOKS_AHEAD),
        "multipleOf": lambda: rng.choice([0.01, 0.05, 0.1, 0.5, 1, 2, 3, 10]),
        "required": lambda: some(KEYS),
        "uniqueItems": lambda: rng.random() < 0.5,
        "dependentRequired": lambda: {rng.choice(KEYS): some(KEYS)},
    }
    for keyword in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        makers[keyword] = lambda: rng.choice(NUMBERS)
    for bound, unit in itertools.product(("min", "max"), ("Length", "Items", "Properties")):
        makers[bound + unit] = lambda: rng.randrange(4)
    deep = {
        "properties": lambda: {key: part() for key in rng.sample(KEYS, rng.randint(1, 3))},
        "patternProperties": lambda: {pattern: part() for pattern in some(PATTERNS)},
        "prefixItems": lambda: [part() for _ in range(rng.randint(1, 2))],
        "dependentSchemas": lambda: {rng.choice(KEYS): same()},
        **dict.fromkeys(("additionalProperties", "items", "propertyNames"), part),
        **dict.fromkeys(("not", "if", "then", "else"), same),
        **dict.fromkeys(("allOf", "anyOf", "oneOf"), lambda: [same(), same()]),
    }
    keywords = [*makers, *([*deep, *deep, "properties", "required"] if depth else ())]
    schema = {key: (makers | deep)[key]() for key in rng.sample(keywords, rng.randint(1, 3))}
    if rng.random() < 0.6:
        schema["type"] = rng.choice([rng.choice(TYPES), some(TYPES)])
    if nested and rng.random() < 0.1:
        schema["$ref"] = "#"
    return schema


def spellings(value):
    """The value as JSON, with its keys in every order."""
    if isinstance(value, list):
        return [f"[{', '.join(items)}]" for items in itertools.product(*map(spellings, value))]
    if not isinstance(value, dict):
        return [json.dumps(value, ensure_ascii=False)]
    members = [[f'"{key}": {text}' for text in spellings(value[key])] for key in value]
    orders = itertools.permutations(members)
    return [f"{{{', '.join(m)}}}" for order in orders for m in itertools.product(*order)]


def check_meaning(seed):
    """All that the grammar allows is valid, and all that is valid is allowed in some key order."""
    rng, writer = random.Random(seed), tiny_writer()
    schema = random_schema(rng)
    text = json.dumps(schema)
    constraint, values = JsonSchema(text), [*SCALARS, *(random_value(rng) for _ in range(25))]
    # The grammar counts only declared keys, so with these it allows less than the schema does.
    narrower = "minProperties" in text or "maxProperties" in text
    try:
        writer.compiler.compile(constraint)
    except InvalidInputError as error:
        if error.reason == "UNSATISFIABLE_SCHEMA":
            assert not any(is_valid(schema, json.dumps(value)) for value in values), text
        else:
            assert error.reason in ("UNENFORCEABLE_SCHEMA", "LIMIT_EXCEEDED"), (text, error)
        return error.reason
    for value in values:
        allowed = any(writer.accepts(constraint, spelling) for spelling in spellings(value))
        valid = is_valid(schema, json.dumps(value))
        assert allowed == valid or (narrower and valid), (text, value, valid)
    for _ in range(2):
        if ids := writer.sample(constraint, rng, ['"a"', '"b"', '"ab"'], limit=80):
            assert is_valid(schema, writer.text(ids)), (text, writer.text(ids))
    return "compiled"


def check_arguments(seed):
    """The same for arguments in any order. What a lenient tool does not report is enforced."""
    rng, writer = random.Random(seed), tiny_writer()
    schema = {"properties": {key: random_schema(rng, 1, nested=True) for key in KEYS[:3]}}
    schema = {"allOf": [random_schema(rng, 2)], **schema}
    request = GrammarRequest((Tool("f", json.dumps(schema)),), Mode.REQUIRED, parallel=False)
    try:
        grammar = build_grammar(request, GENERIC, writer.vocabulary)
    except InvalidInputError as error:
        assert error.reason in ("UNSATISFIABLE_SCHEMA", "LIMIT_EXCEEDED"), (schema, error)
        return error.reason
    for _ in range(3):
        ids = writer.sample(grammar.constraint, rng, ['"a"', '"b"', '"ab"'], limit=120)
        if ids and not grammar.unenforced:
            arguments = writer.text(ids).removeprefix('{"name": "f", "arguments": ')[:-1]
            assert is_valid(schema, arguments), (json.dumps(schema), arguments)
    return "partly enforced" if grammar.unenforced else "compiled"


def check_damage(seed):
    """A damaged schema is refused with Tercet's own error, or gives a grammar with no dead end."""
    rng, writer = random.Random(seed), tiny_writer()
    schema = {"type": "object", "properties": {"a": random_schema(rng, nested=True)}}
    for _ in range(rng.randint(1, 4)):
        node = schema["properties"]
        while rng.random() < 0.8 and (inner := [v for v in node.values() if isinstance(v, dict)]):
            node = rng.choice(inner)
        node[rng.choice([*node, *node, "$ref", *JUNK_KEYS])] = copy.deepcopy(rng.choice(JUNK))
    tool = Tool("f", json.dumps(schema), strict=rng.random() < 0.3)
    try:
        grammar = build_grammar(GrammarRequest((tool,), Mode.REQUIRED), GENERIC, writer.vocabulary)
        writer.sample(grammar.constraint, rng, limit=60)
    except InvalidInputError as error:
        assert error.reason != "INVALID_GRAMMAR", (tool, error)
        return error.reason
    return "compiled"


CHECKS = (check_meaning, check_arguments, check_damage)

if __name__ == "__main__":
    outcomes, deadline = Counter(), time.monotonic() + float(sys.argv[2])
    for seed in itertools.takewhile(
        lambda _: time.monotonic() < deadline, itertools.count(int(sys.argv[1]))
    ):
        for check in CHECKS:
            try:
                outcomes[check(seed)] += 1
            except Exception as error:
                outcomes["FAILED"] += 1
                print(f"{check.__name__}({seed}): {error!r}"[:700])
    print(f"Up to seed {seed}, in {time.process_time():.0f} s of CPU: {dict(outcomes)}")
