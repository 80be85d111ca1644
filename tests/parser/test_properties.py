"""What holds for every format, on seeded random replies."""

import random

import pytest

from tercet.parser.description import Cue
from tercet.parser.generic import GENERIC
from tests.parser import fuzz
from tests.parser.reading import NO_MODEL, Result, read, result_of, stream
from tests.parser.writing import random_calls, write_calls, write_reply

every_format = pytest.mark.parametrize("format", fuzz.FORMATS, ids=lambda format: format.name)


@every_format
def test_a_written_reply_reads_back_in_every_syntax_and_chunking(format):
    rng = random.Random(format.name)
    described = NO_MODEL.resolve(format.name).format
    for syntax in format.calls * (1 if format is GENERIC else 4):
        calls = random_calls(rng, rng.randint(1, 3) if syntax.parallel else 1)
        text = write_reply(described, syntax, "Let me see.", "One moment.", calls)
        result = read(format.name, text)
        assert repr(result) == repr(Result("One moment.", calls, "Let me see.")), text


@every_format
def test_a_cut_off_reply_never_yields_a_call_that_the_whole_lacks(format):
    calls = [("weather", {"city": "Oslo", "days": 12}), ("order", {"items": ["a"], "price": 25})]
    text = write_calls(format.calls[0], calls)
    for length in range(len(text)):
        result = result_of(stream(format.name, [text[:length]], cut_off=True))
        assert result.calls == calls[: len(result.calls)], text[:length]
        if "Osl" in text[:length] and not result.calls:
            assert result.invalid == [text[:length].lstrip()]


@every_format
def test_a_call_to_an_unknown_tool_is_kept_whole_and_never_runnable(format):
    text = write_calls(format.calls[0], [("erase", {"path": "/"})]).strip()
    marked = format.calls[0].cue is Cue.MARKER
    assert read(format.name, text) == (Result(invalid=[text]) if marked else Result(text))


def test_damaged_replies_never_raise_and_lose_nothing():
    for seed in range(800):
        fuzz.check(seed)
