"""Stepping each kind of constraint by hand, and the limits on compiling one."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tercet.constraints import engine, limits
from tercet.constraints.cost import may_be_slow
from tercet.constraints.kinds import Choices, Gbnf, JsonSchema, Lark, Regex
from tercet.constraints.lowering import to_lark
from tercet.constraints.schema.formats import FORMATS
from tercet.errors import InvalidInputError
from tests.grammar.helpers import real_writer, tiny_writer
from tests.processes import DEFAULT_MODEL
from tests.shared_data import shared_path

SUMS = 'root ::= term ("+" term)*  # a sum\r\nterm ::= [0-9]+ | "(" root ")"\r\n'
ORDER = JsonSchema(
    json.dumps(
        {
            "type": "object",
            "properties": {"customer_name": {"type": "string"}, "note": {"type": "string"}},
            "required": ["customer_name"],
        }
    )
)


@pytest.mark.parametrize(
    ("constraint", "allowed", "refused"),
    [
        (Regex(r"\d{2}/(a|b)"), ["12/a"], ["12/", "٣٣/a", "12/ab"]),
        (Regex("^a*$"), ["", "aa"], ["b"]),
        (Choices(("", "no", "none", 'é"\n')), ["", "no", "none", 'é"\n'], ["non", "nonee"]),
        (Lark('start: "(" start* ")"'), ["(()())"], ["(()"]),
        (Gbnf("\ufeff" + SUMS), ["1+(22+3)"], ["1+", "(1"]),
        (Gbnf('root ::= [a-z]+ "a"'), ["banana"], ["bananas"]),
        (Gbnf(r'root ::= "\u00e9a\[\x41" [\u00e9a] .'), ["éa[Aé\n", "éa[Aax"], ["éa[Abx"]),
        (Gbnf('root ::= start Start\nstart ::= "a"\nStart ::= "b"'), ["ab"], ["aa"]),
    ],
)
def test_each_kind_allows_just_its_language(constraint, allowed, refused):
    texts = allowed + refused
    assert [text for text in texts if tiny_writer().accepts(constraint, text)] == allowed


@pytest.mark.parametrize(
    ("constraint", "cause"),
    [
        (Regex("a("), "unclosed group"),
        (Regex("a)(b"), "unopened group"),
        (Regex("a\\"), "escape"),
        (Regex("(?=a)"), "look-around"),
        (Regex("[a&&b]"), "no output"),
        (Choices(()), "at least one"),
        (Lark("start: missing"), "missing"),
        (Lark('// likely: 3\nstart: "a"'), "hints"),
        (Gbnf("root ::= missing"), "missing"),
        (Gbnf('other ::= "a"'), "root"),
        (Gbnf("root ::= " + "(" * 5000), "not a valid grammar"),
        (JsonSchema("{"), "not valid JSON"),
        (JsonSchema("[]"), "must be a JSON Schema"),
    ],
)
def test_broken_constraint_is_refused_with_its_cause(constraint, cause):
    with pytest.raises(InvalidInputError, match=cause):
        tiny_writer().compiler.compile(constraint)


def doubling(levels):
    """A small schema whose cases double at each level."""
    both = [{"anyOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]} for n in range(levels)]
    return JsonSchema(json.dumps({"type": "object", "allOf": both}))


@pytest.mark.parametrize(
    "constraint",
    [
        JsonSchema(json.dumps({"description": "x" * 500_000})),
        JsonSchema('{"items":' * 200 + "{}" + "}" * 200),
        doubling(40),
        JsonSchema(json.dumps({"anyOf": [{"pattern": rf"^\p{{L}}{{{n}}}$"} for n in range(9000)]})),
        Regex("a" * 2_000_001),
        Choices(("a",) * 1_000_001),
        Lark("/" * 2_000_001),
        Gbnf("#" * 100_001),
        Regex("(a{1000}){1000}{1000}"),
        Lark("start: T\nT: " + '"a"? ' * 20_000),
        Lark("start: %json " + json.dumps({"anyOf": [{}] * 50_001})),
    ],
    ids=lambda constraint: f"{type(constraint).__name__} {repr(constraint)[-20:]}",
)
def test_constraint_over_a_limit_is_refused_with_the_limit_and_the_value(constraint):
    with pytest.raises(InvalidInputError) as caught:
        tiny_writer().compiler.compile(constraint)
    assert int(caught.value.metadata["value"]) > int(caught.value.metadata["limit"])


@pytest.mark.parametrize(
    ("constraint", "slow"),
    [
        (Regex("a" + "{8}" * 10), True),
        (Lark("".join(f"T{n}: T{n + 1} T{n + 1}\n" for n in range(15)) + 'T15: "a"?'), True),
        (Lark('start: A\nA: B{200}\nB: "b"~200'), True),
        (Lark("".join(f"T{n}: /{'a?' * 3000}/\n" for n in range(50))), True),
        (Regex(r"\d{4}-\d{12}-\d{12}-\d{12} (.{0,100000})"), False),
        (JsonSchema(json.dumps({"prefixItems": [{"format": name} for name in FORMATS]})), False),
    ],
    ids=["small counts", "doubling", "counts apart", "many long", "side by side", "formats"],
)
def test_only_a_grammar_that_is_long_when_written_out_gets_a_trial(constraint, slow):
    assert may_be_slow(to_lark(constraint)) == slow


def test_long_grammar_that_compiles_quickly_passes_its_trial():
    constraint = Choices(tuple(f"item {n}" for n in range(3000)))
    assert may_be_slow(to_lark(constraint))
    assert tiny_writer().accepts(constraint, "item 2999")


@pytest.mark.parametrize("name", ["r", "T"], ids=["rules", "terminals"])
def test_longest_chain_of_definitions_does_not_overflow_the_stack(name, monkeypatch):
    monkeypatch.setattr(engine, "may_be_slow", lambda _: False)
    last = engine.MAX_GRAMMAR_LEVELS // 2 - 1
    links = [f'{name}{n}: ("b" {name}{n + 1})?' for n in range(last)]
    lark = "\n".join([f"start: {name}0", *links, f'{name}{last}: "a"'])
    assert tiny_writer().accepts(Lark(lark), "bb")
    with pytest.raises(InvalidInputError, match="definitions and groups"):
        tiny_writer().compiler.compile(Lark(lark + "\n"))


def test_grammar_that_grows_too_dear_raises_and_never_looks_finished():
    writer = tiny_writer()
    branches = " | ".join(f'"b" "{n}"' for n in range(limits.MAX_ROW_ITEMS + 1))
    matcher = writer.compiler.compile(Lark(f"start: /[a-z]/ /[a-z]/ part\npart: {branches}"))
    with pytest.raises(InvalidInputError, match=r"at least [\d,]+ parser items .* limit is [\d,]+"):
        for token in writer.ids("aab"):
            matcher.advance(token)
    with pytest.raises(InvalidInputError):
        assert matcher.finished


def test_stepping_by_hand():
    writer = tiny_writer()
    matcher = writer.compiler.compile(Choices(("no", "not")))
    assert (matcher.allowed_tokens(), matcher.can_end) == (writer.ids("n"), False)
    for token in writer.ids("no"):
        matcher.advance(token)
    assert set(matcher.allowed_tokens()) == {*writer.ids("t"), *writer.vocabulary.eos_ids}
    assert (matcher.can_end, matcher.finished) == (True, False)
    longer = matcher.copy()
    longer.advance(*writer.ids("t"))
    assert (longer.finished, matcher.finished) == (True, False)


@pytest.mark.parametrize("token", [ord("x"), -1, 10**6])
def test_illegal_token_raises(token):
    with pytest.raises(InvalidInputError, match=f"does not allow token {token}"):
        tiny_writer().compiler.compile(Regex("a")).advance(token)


def test_free_text_has_no_markers_and_no_ids_past_the_vocabulary():
    writer = tiny_writer("<think>")
    mask = writer.compiler.compile(Regex("(?s:.*)")).mask()
    assert len(mask) == writer.vocabulary.size + 5
    assert np.flatnonzero(mask).max() < writer.vocabulary.markers["<think>"]


def test_requests_that_arrive_together_share_one_compilation(monkeypatch):
    compilations, start = [], engine.start
    monkeypatch.setattr(engine, "start", lambda *given: compilations.append(1) or start(*given))
    writer = tiny_writer()
    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(writer.compiler.compile, [Regex("shared|x")] * 8)
    first.advance(*writer.ids("x"))
    assert len(compilations) == 1
    assert not any(matcher.finished for matcher in others)


def test_logits_that_favour_a_space_still_close_the_object():
    writer = tiny_writer()
    schema = {"type": "object", "properties": {"a": {"enum": [[1, 2]]}}, "required": ["a"]}
    matcher = writer.compiler.compile(JsonSchema(json.dumps(schema)))
    favourites, ids = writer.ids(" ") + writer.ids("\n") + writer.ids("}"), []
    while not matcher.finished and len(ids) < 50:
        ids.append(next(filter(matcher.allows, favourites), matcher.allowed_tokens()[0]))
        matcher.advance(ids[-1])
    assert writer.text(ids) == '{"a": [1, 2]}'


def test_forced_tokens_and_guesses_are_spelled_as_the_tokenizer_would():
    writer = real_writer(DEFAULT_MODEL)
    assert writer.compiler.compile(ORDER).forced_tokens() == writer.ids('{"customer_name":')
    assert [writer.after(ORDER, '{"customer_name":').likely_token()] == writer.ids(' "')
    assert writer.after(ORDER, '{"customer_name": "Ines').likely_token() is None


@pytest.mark.parametrize("name", ["llama-spm", "gpt-2"])
def test_forced_tokens_spell_just_the_forced_text_in_other_vocabularies(name):
    writer = real_writer(str(shared_path(f"gguf-vocab/ggml-vocab-{name}.gguf")))
    forced = writer.compiler.compile(Choices(("hello wide world é🦀",))).forced_tokens()
    assert writer.text(forced) == "hello wide world é🦀"
