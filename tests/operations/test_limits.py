"""Every port refuses input that is far past a limit, in numbers, and goes on serving."""

import re

import pytest

from tests.operations.inputs import DIMENSIONS, send
from tests.probes import chat
from tests.processes import start_stack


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
