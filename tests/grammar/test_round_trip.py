"""Whatever a format's grammar allows, its parser reads as valid calls."""

import json
import random
import re
from dataclasses import astuple
from itertools import groupby

import pytest

from tercet.model.template import ChatTemplate
from tercet.parser.description import HOLE
from tercet.parser.detection.template_formats import Step, TemplateFormats
from tercet.parser.engine import StreamParser
from tercet.parser.events import Context, fold
from tercet.parser.families import BUILT_IN
from tercet.parser.generic import GENERIC
from tercet.parser.grammar import GrammarRequest, Mode, Tool, build_grammar
from tercet.parser.grammar.calls import Layout
from tests.grammar.helpers import is_valid, tiny_writer

SEEDS = 2
SCHEMAS = {
    "get": {"type": "object", "properties": {}, "additionalProperties": False},
    "get_weather": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "minLength": 1, "maxLength": 12},
            "city_code": {"type": "string", "pattern": "^[A-Z]{3}$"},
            "unit": {"enum": ["c", "celsius", "7", 'a "b"\n']},
            "days": {"type": "integer", "minimum": -3, "maximum": 14},
            "exact": {"type": "boolean"},
        },
        "required": ["city", "days"],
        "additionalProperties": False,
    },
    "notes.add": {
        "type": "object",
        "properties": {
            "text": {"type": "string"},
            "size": {"anyOf": [{"type": "string"}, {"type": "integer", "minimum": 10}]},
            "due": {"type": ["string", "null"], "format": "date"},
            "at": {"$ref": "#/$defs/point"},
            "tags": {"type": "array", "items": {"type": "string", "maxLength": 3}, "maxItems": 2},
        },
        "required": ["at"],
        "additionalProperties": {"type": "boolean"},
        "$defs": {
            "point": {
                "type": "object",
                "properties": {
                    "x": {"type": "number", "minimum": -1, "maximum": 1, "multipleOf": 0.01},
                    "next": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/point"}]},
                },
                "required": ["x"],
                "additionalProperties": False,
            }
        },
    },
}
TOOLS = tuple(Tool(name, json.dumps(schema), strict=True) for name, schema in SCHEMAS.items())
FORMATS = [format for format in (*BUILT_IN, GENERIC) if format.calls]


def patterns_of(value):
    if isinstance(value, tuple):
        return [text for item in value for text in patterns_of(item)]
    return [value] if isinstance(value, str) else []


def phrases_of(format):
    """The format's markup, whole and in pieces, to tempt the grammar with."""
    starts = [Layout.of(syntax) for syntax in format.calls]
    named = [(s.opener + s.before_name + s.naming).replace("{name}", "get_weather") for s in starts]
    pieces = [piece for text in patterns_of(astuple(format)) + named for piece in HOLE.split(text)]
    return [piece for piece in dict.fromkeys(pieces) if piece] + ["5", "null", "true"]


def markers_of(format):
    """What a vocabulary made for the format would hold as single tokens."""
    text = "\0".join(patterns_of(astuple(format)))
    tags = re.findall(r'<\|"\|>|<[^<>{}\0\s"]+>|\[[A-Z_/]+\]', text)
    return tuple(dict.fromkeys(tags))


def read_back(format, writer, ids, **context):
    markers = writer.vocabulary.markers
    text, spans = "", []
    for is_marker, run in groupby(ids, set(markers.values()).__contains__):
        for piece in map(writer.text, ([token] for token in run) if is_marker else [run]):
            spans += [(len(text), len(text) + len(piece))] if is_marker else []
            text += piece
    parser = StreamParser(format, Context(SCHEMAS, control_tokens=frozenset(markers), **context))
    return text, fold([*parser.feed(text, spans), *parser.finish()])


def check_random_replies(format, writer, mode, seeds):
    """Return how many calls the replies held."""
    grammar = build_grammar(GrammarRequest(TOOLS, mode), format, writer.vocabulary).constraint
    call_count, phrases = 0, phrases_of(format)
    for seed in seeds:
        rng, ids = random.Random(seed), None
        while ids is None:
            ids = writer.sample(grammar, rng, phrases, limit=400)
        text, reply = read_back(format, writer, ids)
        assert not reply.invalid_calls, text
        assert reply.tool_calls or mode is not Mode.REQUIRED, text
        assert not reply.tool_calls or mode is not Mode.NONE, text
        for call in reply.tool_calls:
            assert is_valid(SCHEMAS[call.name], call.arguments_json), (text, call)
        call_count += len(reply.tool_calls)
    return call_count


@pytest.mark.parametrize("as_tokens", [True, False], ids=["tokens", "text"])
@pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.name)
def test_random_text_from_the_grammar_parses_into_valid_calls(format, as_tokens):
    writer = tiny_writer(*(markers_of(format) if as_tokens else ()))
    assert check_random_replies(format, writer, Mode.REQUIRED, range(SEEDS)) > 0
    check_random_replies(format, writer, Mode.AUTO, range(SEEDS))
    check_random_replies(format, writer, Mode.NONE, range(SEEDS))


def template(call):
    """A chat template that writes each call as the Jinja in `call` says."""
    return (
        "{% for m in messages %}<turn>{{ m.role }}\n{{ m.content or '' }}"
        "{% for c in m.tool_calls or [] %}{% set f = c.function %}" + call + "{% endfor %}</turn>"
        "{% endfor %}{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
    )


def derived(source):
    return TemplateFormats(ChatTemplate(source), [], ()).calls


@pytest.mark.parametrize(
    "call",
    [
        '⟦do⟧{"fn": "{{ f.name }}", "with": {{ f.arguments | tojson }}}⟦done⟧',
        "<run {{ f.name }}>{{ f.arguments | tojson }}</run>",
        "<act>{{ f.name }}{% for k, v in f.arguments.items() %}<in {{ k }}>"
        "{{ v if v is string else v | tojson }}</in>{% endfor %}</act>",
    ],
    ids=["envelope", "name and JSON", "tagged"],
)
def test_format_derived_from_unseen_markers_parses_back(call):
    found = derived(template(call))
    assert found.step is Step.DERIVED
    for writer in (tiny_writer(), tiny_writer(*markers_of(found.format))):
        assert check_random_replies(found.format, writer, Mode.REQUIRED, range(SEEDS)) > 0
        check_random_replies(found.format, writer, Mode.AUTO, range(SEEDS))
