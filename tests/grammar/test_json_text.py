"""Reading JSON that came from outside."""

import pytest

from tercet.errors import InvalidInputError
from tercet.json_text import MAX_DEPTH, load_json


def test_order_digits_and_brackets_in_strings_survive():
    text = '\ufeff{"z": 9007199254740993, "a": "\\"' + "[" * 500 + '\\ud83e\\udd80"}'
    value = load_json(text.encode(), field="body")
    assert list(value.items()) == [("z", 9007199254740993), ("a", '"' + "[" * 500 + "🦀")]


def test_nesting_is_refused_just_past_the_limit():
    assert load_json("[" * MAX_DEPTH + "]" * MAX_DEPTH, field="body")
    with pytest.raises(InvalidInputError, match=f"body: {MAX_DEPTH + 1}, and the limit is"):
        load_json("[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1), field="body")


@pytest.mark.parametrize(("item", "count"), [("{}", 200_000), ("0", 2_000_001)])
def test_too_many_values_are_refused_but_not_inside_a_string(item, count):
    text = f"[{','.join([item] * count)}]"
    assert load_json(f'["\\\\", "{text}"]', field="body") == ["\\", text]
    with pytest.raises(InvalidInputError, match="and the limit is"):
        load_json(text, field="body")


@pytest.mark.parametrize("text", ["", "{", "NaN", "1e999", '"\\ud800"', b'"\xff"', "9" * 5000])
def test_what_cannot_be_passed_on_as_json_is_refused(text):
    with pytest.raises(InvalidInputError, match="body is not valid JSON"):
        load_json(text, field="body")
