"""What each JSON Schema keyword lets through, and what is refused."""

import json
import random
from decimal import Decimal

import pytest

from tercet.constraints.kinds import JSON_OBJECT, JsonSchema
from tercet.constraints.schema.patterns import matches, whole_match
from tercet.errors import InvalidInputError
from tests.grammar import fuzz
from tests.grammar.helpers import is_valid, tiny_writer
from tests.shared_data import shared_path


def accepts(schema, text):
    return tiny_writer().accepts(JsonSchema(json.dumps(schema)), text)


def refusal(schema):
    with pytest.raises(InvalidInputError) as caught:
        tiny_writer().compiler.compile(JsonSchema(json.dumps(schema)))
    return caught.value


def every_text(schema):
    """All the texts of a finite schema, found by walking the masks."""
    writer = tiny_writer()
    texts, waiting = set(), [(writer.compiler.compile(JsonSchema(json.dumps(schema))), [])]
    while waiting:
        matcher, ids = waiting.pop()
        for token in matcher.allowed_tokens():
            if token in writer.vocabulary.eos_ids:
                texts.add(writer.text(ids))
            else:
                (following := matcher.copy()).advance(token)
                waiting.append((following, [*ids, token]))
    return texts


def pet(kind, extra):
    properties = {"kind": {"const": kind}, extra: {"type": "boolean"}}
    return {"type": "object", "properties": properties, "required": ["kind"]}


PETS = {
    "oneOf": [{"$ref": "#/$defs/cat"}, {"$ref": "#/$defs/dog"}],
    "$defs": {"cat": pet("cat", "purrs"), "dog": pet("dog", "barks")},
}
TREE = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}}
ABC = {key: {"type": "integer"} for key in "abc"}

# A schema, the texts that it allows, and some that it does not.
CASES = {
    "boolean": ({"type": "boolean"}, ["true", "false"], ["null", "True", " true"]),
    "null": ({"type": "null"}, ["null"], ["0", ""]),
    "nullable": ({"type": "integer", "nullable": True}, ["1", "null"], ['"1"']),
    "length counts characters": (
        {"type": "string", "minLength": 1, "maxLength": 2},
        ['"é🦀"', r'"\n\u00e9"', r'"\ud83e\udd80a"', r'"\/"'],
        ['""', '"abc"', r'"\ud83e"', '"\n"'],
    ),
    "a choice that begins another": (
        {"enum": ["a", "ab", 1, 12, 1.5, True, None, [1], {"k": "v"}]},
        ['"a"', '"ab"', "1", "12", "1.5", "true", "null", "[1]", '{"k": "v"}'],
        ['"abc"', "2", "1.", "false", "[]", "{}"],
    ),
    "enum within a length": ({"enum": ["a", "long"], "maxLength": 2}, ['"a"'], ['"long"']),
    "pattern matches anywhere": ({"pattern": r"\d/"}, ['"a1/b"'], ['"1"', '"٣/"']),
    "pattern with inner anchors": ({"pattern": "(^a$)|^b|c$"}, ['"a"', '"bx"', '"xc"'], ['"ax"']),
    "pattern sees decoded text": ({"pattern": '^"\n$'}, [r'"\"\n"'], [r'"\\n"']),
    "date": (
        {"format": "date"},
        ['"2024-02-29"', '"2000-02-29"'],
        ['"1900-02-29"', '"2023-04-31"'],
    ),
    "unknown format is an annotation": ({"type": "string", "format": "colour"}, ['"x"'], ["1"]),
    "no number overflows": ({"type": "number"}, ["-0.5", "1e-7", "2.5E+10"], ["1e999", "01", "1."]),
    "exponent within bounds": (
        {"exclusiveMinimum": 0, "maximum": 1},
        ["1e-5", "1.0"],
        ["0", "2e0"],
    ),
    "open bound survives rounding": ({"exclusiveMaximum": 1}, ["0.999"], ["0." + "9" * 20]),
    "64-bit bound is exact": (
        {"type": "integer", "maximum": 2**63 - 1},
        [str(2**63 - 1), "-5"],
        [str(2**63), "1.5"],
    ),
    "largest double as a bound": ({"maximum": 1.7976931348623157e308}, ["12.5"], ["1e999"]),
    "draft 4 open bound": ({"minimum": 1, "exclusiveMinimum": True}, ["1.5"], ["1"]),
    "wide multiples": ({"type": "integer", "multipleOf": 7}, ["-7007", "0"], ["7008"]),
    "array bounds": (
        {"items": {"type": "integer"}, "minItems": 1, "maxItems": 2},
        ["[1]", "[1, 2]"],
        ["[]", "[1, 2, 3]", "[1,2]", '["1"]'],
    ),
    "tuple": ({"prefixItems": [{"const": 1}], "items": False}, ["[]", "[1]"], ["[2]", "[1, 1]"]),
    "old tuple": ({"items": [{"const": 1}], "additionalItems": {"const": 2}}, ["[1, 2]"], ["[2]"]),
    "set": ({"items": {"enum": [1, 2]}, "uniqueItems": True}, ["[2, 1]", "[]"], ["[1, 1]"]),
    "empty object": ({"type": "object", "additionalProperties": False}, ["{}"], ['{"a": 1}']),
    "required keys": (
        {"properties": ABC, "required": ["b"]},
        ['{"b": 1}', '{"a": 1, "b": 2, "z\\\\": []}'],
        ['{"a": 1}', '{"b": 1, "b": "x"}', r'{"b": 1, "\u0061": "x"}'],
    ),
    "key count": (
        {"properties": ABC, "minProperties": 2, "maxProperties": 2},
        ['{"a": 1, "c": 1}'],
        ['{"a": 1}', '{"a": 1, "b": 1, "c": 1}', '{"z": 1, "z": 1}'],
    ),
    "key patterns": (
        {"patternProperties": {"^x": {"minimum": 1}, "y$": {"maximum": 2}}},
        ['{"xy": 2, "x": 9}'],
        ['{"xy": 3}', '{"x": 0}'],
    ),
    "key names": ({"propertyNames": {"maxLength": 1}}, ['{"a": 1}'], ['{"ab": 1}']),
    "dependent keys": (
        {"properties": ABC, "dependentRequired": {"a": ["b"]}},
        ['{"a": 1, "b": 1}', '{"b": 1}'],
        ['{"a": 1}'],
    ),
    "recursion": (TREE, ['{"kids": [{"kids": [{}]}]}'], ['{"kids": [{"kids": [1]}]}']),
    "anchor": ({"$ref": "#n", "$defs": {"x": {"$anchor": "n", "const": 1}}}, ["1"], ["2"]),
    "tagged union": (PETS, ['{"kind": "dog", "barks": true}'], ['{"kind": "dog", "barks": 1}']),
    "overlapping oneOf": ({"oneOf": [{"minimum": 2}, {"maximum": 5}]}, ["1", "6"], ["3", "null"]),
    "not": ({"type": "string", "not": {"enum": ["a"]}}, ['"ab"'], ['"a"', r'"\u0061"']),
    "if": (
        {"type": "integer", "if": {"minimum": 10}, "then": {"multipleOf": 10}},
        ["9", "20"],
        ["21"],
    ),
    "a rule for each of many kinds": (
        {
            "properties": {"kind": {"enum": list(range(25))}},
            "allOf": [
                {"if": {"properties": {"kind": {"const": n}}}, "then": {"required": [f"x{n}"]}}
                for n in range(25)
            ],
        },
        ['{"kind": 3, "x3": 1}'],
        ['{"kind": 3}', '{"kind": 3, "x4": 1}'],
    ),
    "many tagged cases beside other types": (
        {"oneOf": [*(pet(n, "tame") for n in range(200)), {"type": ["string", "null"]}]},
        ['{"kind": 7}', '"x"', "null"],
        ['{"kind": 200}', "7"],
    ),
    "a caller cannot loosen the engine": (
        {"type": "array", "x-guidance": {"lenient": True, "whitespace_flexible": True}},
        ["[]"],
        ["[ ]"],
    ),
}


@pytest.mark.parametrize(("schema", "allowed", "refused"), CASES.values(), ids=list(CASES))
def test_keyword_allows_just_the_valid_texts(schema, allowed, refused):
    assert [text for text in allowed + refused if accepts(schema, text)] == allowed


@pytest.mark.parametrize("line_end", ["\n", "\r", "\u2028", "\u2029"])
def test_a_dot_matches_a_line_end_only_under_the_flag_s(line_end):
    patterns = ("^a.b$", "(?s)^a.b$", "^a(?s:.)b$", "^(?s:a).b$")
    found = [matches(whole_match(pattern), f"a{line_end}b") for pattern in patterns]
    assert found == [False, True, True, False]


def test_any_json_object_is_an_object():
    texts = ['{"a": [1, {"b": null}], "": "x"}', "{}", "[]", "1", '{"a": }']
    assert [text for text in texts if tiny_writer().accepts(JSON_OBJECT, text)] == texts[:2]


def test_bounded_number_with_two_decimals_takes_all_620_values_and_no_other():
    texts = every_text({"type": "number", "minimum": -0.32, "maximum": 5.87, "multipleOf": 0.01})
    assert set(map(Decimal, texts)) == {Decimal(n) / 100 for n in range(-32, 588)}
    assert {"5.8", "5.80", "-0.3", "5", "0"} <= texts


@pytest.mark.parametrize("seed", range(25))
def test_random_range_takes_just_its_multiples(seed):
    rng = random.Random(seed)
    step = Decimal(rng.choice(["1", "0.1", "0.01", "0.05", "3"]))
    low = Decimal(rng.randrange(-1500, 1500)) / 10 * step
    high = low + Decimal(rng.randrange(30, rng.choice([300, 6000]))) / 10 * step
    bounds = {"exclusiveMinimum": float(low), "maximum": float(high), "multipleOf": float(step)}
    wanted = {n * step for n in range(-200, 800) if low < n * step <= high}
    texts = every_text({"type": "number", **bounds})
    assert set(map(Decimal, texts)) == wanted
    assert {f"{value.normalize() + 0:f}" for value in wanted} <= texts


@pytest.mark.parametrize("name", ["date", "email", "ipv4", "ipv6", "uuid"])
def test_random_text_in_a_format_is_valid(name):
    schema, writer = {"type": "string", "format": name}, tiny_writer()
    for seed in range(25):
        ids = writer.sample(JsonSchema(json.dumps(schema)), random.Random(seed), ["@", ".", ":"])
        assert is_valid(schema, writer.text(ids))


@pytest.mark.parametrize(
    ("keyword", "schema"),
    [
        ("uniqueItems", {"type": "array", "uniqueItems": True}),
        ("contains", {"contains": {"const": 1}}),
        ("unevaluatedProperties", {"unevaluatedProperties": False}),
        ("pattern", {"pattern": "^(?!a)"}),
        ("oneOf", {"oneOf": [{"type": "integer"}, {"type": "number"}]}),
        ("not", {"properties": {"a": {"not": {"multipleOf": 2}}}}),
        ("minProperties", {"minProperties": 2}),
        ("multipleOf", {"multipleOf": 0.123456789}),
        ("$ref", {"$ref": "https://example.com/schema.json"}),
        ("$ref", {"$ref": "#"}),
        ("type", {"type": "text"}),
        ("maxLength", {"maxLength": "3"}),
    ],
)
def test_keyword_that_cannot_be_enforced_is_refused_by_name(keyword, schema):
    error = refusal(schema)
    assert error.metadata["keyword"] == keyword
    assert f'"{keyword}"' in str(error)


@pytest.mark.parametrize(
    "schema",
    [
        False,
        {"type": "integer", "minimum": 1.2, "maximum": 1.8},
        {"type": "string", "pattern": "^aaa$", "maxLength": 2},
        {"type": "object", "properties": {"me": {"$ref": "#"}}, "required": ["me"]},
    ],
)
def test_schema_with_no_instance_is_refused(schema):
    assert refusal(schema).reason == "UNSATISFIABLE_SCHEMA"


def test_impossible_optional_key_is_never_begun():
    endless = {"type": "array", "items": {"$ref": "#/properties/a"}, "minItems": 1}
    schema = {"type": "object", "properties": {"a": endless}, "additionalProperties": False}
    assert every_text(schema) == {"{}"}


def test_negation_of_a_recursive_schema_is_read_to_its_end():
    assert fuzz.check_meaning(902) == "compiled"
    assert fuzz.check_arguments(138) == "partly enforced"


@pytest.mark.parametrize("check", fuzz.CHECKS)
def test_random_schemas_agree_with_a_validator(check):
    outcomes = [check(seed) for seed in range(80)]
    assert outcomes.count("compiled") > 25


def test_real_schemas_compile_or_name_a_keyword_and_admit_nothing_invalid():
    compiled = 0
    for line in shared_path("schemas/schemas.jsonl").read_text().splitlines():
        case = json.loads(line)
        try:
            for instance in case["tests"]:
                text = json.dumps(instance["data"], ensure_ascii=False)
                assert instance["valid"] or not accepts(case["schema"], text), case["id"]
            accepts(case["schema"], "")
            compiled += 1
        except InvalidInputError as error:
            assert "keyword" in error.metadata, case["id"]
    assert compiled >= 290
