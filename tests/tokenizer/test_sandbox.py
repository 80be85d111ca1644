"""A template is someone else's code."""

import pytest

from tercet.errors import InvalidInputError
from tercet.model import template
from tercet.model.template import ChatTemplate

BIG = "{% set big = 'x' * 1000000 %}"
FORTY_TIMES = (
    "{% set ns = namespace(a=START) %}{% for _ in range(40) %}{% set ns.a = STEP %}{% endfor %}"
)


def render(source):
    return ChatTemplate(source).render([{"role": "user", "content": "Hi", "tags": []}])


def doubling(start, step):
    return FORTY_TIMES.replace("START", start).replace("STEP", step)


@pytest.mark.parametrize(
    "source",
    [
        "{{ messages[0].__class__.__name__ }}",
        "{{ messages[0].get.__self__.clear() }}",
        "{{ ''.__class__.__mro__ }}",
        "{{ raise_exception.__globals__.keys() }}",
        "{{ '{0.__class__.__name__}'.format(messages) }}",
        "{{ namespace().__class__.__name__ }}",
        "{{ namespace(_x=1) }}",
        "{% for m in messages %}{{ loop._iterator.x }}{% endfor %}",
        "{{ messages.append(1) }}",
        "{{ messages[0].tags.append(1) }}",
        "{{ messages[0].pop('role') }}",
        "{% include 'pyproject.toml' %}",
    ],
)
def test_a_template_cannot_reach_python_or_change_its_input(source):
    with pytest.raises(InvalidInputError, match="failed on this conversation"):
        render(source)


def test_a_template_may_keep_a_queue_of_its_own():
    assert (
        render("{% set q = [] %}{% set _ = q.append(7) %}{{ q }}{{ q.pop(0) }}{{ q }}") == "[7]7[]"
    )


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{% set comma = joiner() %}{{ comma() }}a{{ comma() }}b", "a, b"),
        ("{% set turn = cycler('a', 'b') %}{{ turn.next() }}{{ turn.next() }}", "ab"),
        ("{{ '**%d**' | format(1700000000) }}", "**1700000000**"),
        ("""{{ '{"at": 1700000000} %s' % 'a' }}""", '{"at": 1700000000} a'),
    ],
)
def test_the_limits_leave_ordinary_jinja_alone(source, text):
    assert render(source) == text


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        BIG + "{% for a in range(99999) if big.upper() == '' %}{% endfor %}",
        "{% macro f(n) %}{{ n and f(n - 1) ~ f(n - 1) }}{% endmacro %}{{ f(60) }}",
    ],
)
def test_an_endless_template_is_stopped(source, monkeypatch):
    monkeypatch.setattr(template, "BASE_SECONDS", 0.019)
    with pytest.raises(InvalidInputError, match=r"milliseconds spent .* the limit is 20\."):
        render(source)


@pytest.mark.parametrize(
    "source",
    [
        "{{ 'x' * 10**12 }}",
        "{{ 10**12 * [1] }}",
        "{{ 9 ** (9 ** 99) }}",
        "{{ 'x' | center(10**12) }}",
        "{{ 'x'.ljust(10**12) }}",
        "{{ '%999999999999d' % 1 }}",
        "{{ '%*d' % (10**12, 1) }}",
        "{{ '{:999999999999}'.format(1) }}",
        "{{ '%5.999999999999f' % 1 }}",
        "{{ '%*d' | format(-10**12, 1) }}",
        "{{ '{:5.999999999999f}'.format(1) }}",
        "{{ '{:>{}}'.format(1, 10**12) }}",
        "{{ [1] | tojson(indent=10**12) }}",
        BIG + "{{ big.replace('x', big) }}",
        BIG + "{{ big | replace('', big) }}",
        BIG + "{{ big.join(big) }}",
        BIG + "{{ range(99999) | join(big) }}",
        BIG + "{% for _ in range(99999) %}{{ big }}{% endfor %}",
        BIG + "{% set kept %}{% for _ in range(999) %}{{ big }}{% endfor %}{% endset %}",
        BIG + "{% macro f(s) %}{{ f(s + s) }}{% endmacro %}{{ f(big) }}",
        doubling("'x'", "ns.a + ns.a"),
        doubling("'x'", "(ns.a ~ ns.a).strip()"),
        doubling("9", "ns.a * ns.a"),
        BIG + doubling("big", "[ns.a, ns.a]"),
    ],
)
def test_a_template_cannot_fill_memory(source):
    with pytest.raises(InvalidInputError, match=r"Too many (characters|bits).* the limit is"):
        render(source)
