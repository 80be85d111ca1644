"""Every port refuses input that is far past a limit, in numbers, and goes on serving."""

import re

import pytest

from tests.operations.inputs import DIMENSIONS, send
from tests.probes import chat
from tests.processes import start_stack
from tests.shared_data import ROOT

LIMIT = re.compile(r"^(MAX_\w+) = ([\d_]+)( \* 2\*\*20)?", re.MULTILINE)


@pytest.fixture(scope="module")
def tiny_stack(tiny_model):
    with start_stack(tiny_model) as stack:
        yield stack
        assert chat(stack.url, "Hello", max_tokens=1).status_code == 200
        assert "restarting" not in stack.output()
        assert "Traceback" not in stack.output()


@pytest.mark.parametrize("dimension", DIMENSIONS, ids=str)
def test_too_much_is_refused_with_the_value_and_the_limit(tiny_stack, dimension):
    if dimension.usual:
        assert send(tiny_stack, dimension, dimension.build(dimension.usual)) is None
    refusal = send(tiny_stack, dimension, dimension.build(dimension.too_much))
    numbers = [int(each) for each in re.findall(r"\d+", refusal.replace(",", ""))]
    assert min(numbers) < max(numbers), refusal


def test_the_manual_states_the_value_of_every_limit():
    """By convention, a limit is a public constant whose name begins with MAX_."""
    manual = (ROOT / "docs/operations.md").read_text()
    missing = []
    for path in (ROOT / "services").rglob("*.py"):
        for name, digits, mebi in LIMIT.findall(path.read_text()):
            stated = rf"(?<![\d,]){int(digits):,}(?!,?\d){' Mi' if mebi else ''}"
            if not re.search(stated, manual):
                missing.append(name)
    assert missing == []
