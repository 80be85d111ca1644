"""Published chat templates, and model-labelled outputs for them."""

import json
from functools import cache

from tercet.parser.detection.template_formats import Step
from tercet.parser.registry import Registry
from tercet.parser.resolve import Resolver, read_template
from tests.parser.reading import NO_MODEL, read
from tests.shared_data import shared_path

TEMPLATES = {path.name: path for path in sorted(shared_path("templates").glob("*.jinja"))}
CASES = list(map(json.loads, shared_path("parser/cases.jsonl").read_text().splitlines()))


@cache
def template(name):
    return read_template(TEMPLATES[name])


@cache
def resolver(name):
    return Resolver(template(name)) if name else NO_MODEL


def test_every_case_is_read_by_name_and_by_detection_under_any_chunking():
    for case in CASES:
        tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in case["tools"]}
        for name in {case["format"], None if case["template"] else case["format"]}:
            detection = resolver(case["template"]).resolve(name)
            tail = case.get("prompt_tail") or ""
            result = read(detection, case["output"], tools=tools, prompt_tail=tail)
            found = {
                "reasoning": result.reasoning.strip(),
                "content": result.content.strip(),
                "tool_calls": [{"name": name, "arguments": each} for name, each in result.calls],
            }
            assert json.dumps(found, sort_keys=True) == json.dumps(case["expect"], sort_keys=True)
            assert not result.invalid, case["id"]


def test_derivation_alone_reads_most_templates():
    steps = [Resolver(template(name), formats=Registry()).resolve().step for name in TEMPLATES]
    assert steps.count(Step.DERIVED) >= 80


def test_only_templates_that_never_show_a_call_get_generic_calls():
    generic = {name for name in TEMPLATES if resolver(name).resolve().step is Step.GENERIC}
    assert not [name for name in generic if "tool_call" in template(name).source]
