"""Rendering a conversation: its tail, its options, and the choice of template."""

import re

import pytest

from tercet.errors import InvalidInputError, SetupError
from tercet.model.families import FAMILIES, find_family
from tercet.model.source import ModelSource
from tercet.model.template import ChatTemplate
from tercet.tokenizer import core
from tercet.tokenizer.chat import ChatRenderer
from tercet.tokenizer.conversation import Conversation, Message, Tool
from tercet.tokenizer.core import Tokenizer
from tests.tiny_tokenizer import MARKERS
from tests.tokenizer.rendering import ASK, CALLS, each_message, render
from tests.tokenizer.support import sentencepiece_fields, tiny_model, write_gguf

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.mark.parametrize(
    ("body", "last", "expected"),
    [
        ("{{ m.content }}|", Message("assistant", "It is "), "Hi|It is "),
        ("{{ m.content | trim }}|", Message("assistant", "It is "), "Hi|It is"),
        ("({{ m.reasoning_content }}){{ m.content }}", Message("assistant", "", "So"), "()Hi(So"),
    ],
)
def test_the_last_message_can_be_left_open(body, last, expected):
    assert render(each_message(body), [ASK, last], continue_last_message=True) == expected


@pytest.mark.parametrize(
    ("source", "messages", "settings", "cause"),
    [
        (
            "{{ raise_exception('No ' + messages[0].content) }}",
            [Message("user", "<think>")],
            {},
            "No <think>$",
        ),
        ("{{ messages[5].content.x }}", [ASK], {}, "failed on this conversation: UndefinedError"),
        ("a", [], {}, "at least one message"),
        ("a", [Message("user", tool_calls=CALLS)], {}, "not the assistant's"),
        ("a", [ASK], {"continue_last_message": True}, "must be the assistant's"),
        ("a", [Message("assistant", "b")], {"continue_last_message": True}, "cannot be continued"),
        ("a", [ASK], {"template_options_json": "[]"}, "must be a JSON object"),
        ("a", [ASK], {"template_options_json": '{"messages": []}'}, "messages cannot be set"),
        ("a", [ASK], {"tools": [Tool("f", "", "{")]}, r"tools\[0\].parameters_json is not valid"),
    ],
)
def test_a_refusal_names_its_cause(source, messages, settings, cause):
    with pytest.raises(InvalidInputError, match=cause):
        render(source, messages, **settings)


def test_the_tail_starts_after_the_last_input_whatever_was_typed():
    source = (
        each_message("{{ m.content | trim }}.")
        + "bot{{ '<think>' if 'hard' in messages[0].content }}"
    )
    renderer = ChatRenderer(ChatTemplate(source), MARKERS)
    for text in ("Hi", "bot", "<think>", ".", "", " x\n"):
        for start, tail in (("easy", ".bot"), ("hard", ".bot<think>")):
            messages = [Message("system", start), Message("user", text)]
            assert renderer.render(Conversation(messages)).tail == tail
    continued = Conversation([ASK, Message("assistant", "So")], continue_last_message=True)
    assert renderer.render(continued).tail == ".So"


def test_template_options_are_listed_and_passed():
    source = (
        "{% set n = 1 %}{% set mode = mode | default('a') %}{{ mode }}{{ effort }}{{ bos_token }}"
    )
    assert ChatTemplate(source).option_names == ["effort", "mode"]
    assert render(source, [ASK], template_options_json='{"effort": 3}') == "a3"


@pytest.mark.parametrize("start", ["{{ bos_token }}", ""])
def test_there_is_exactly_one_bos_through_every_entry_point(tmp_path, start):
    fields = sentencepiece_fields() | {
        "tokenizer.chat_template": start + "{{ messages[0].content }}"
    }
    tokenizer = Tokenizer(str(write_gguf(tmp_path / "model.gguf", fields)))
    prompt = tokenizer.render_chat(Conversation([Message("user", "red")]))
    encode = tokenizer.vocabulary.encoder.encode
    assert prompt.ids == [1, *tokenizer.vocabulary.encode("red")]
    assert (
        encode(prompt.guarded_text, add_special_tokens=True, parse_markers=True).ids == prompt.ids
    )


def test_a_model_with_two_templates_uses_the_one_for_tools_only_with_tools(tmp_path):
    named = [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "tools"}]
    tokenizer = Tokenizer(tiny_model(tmp_path, chat_template=named))
    assert tokenizer.render_chat(Conversation([ASK])).guarded_text == "plain"
    assert tokenizer.render_chat(Conversation([ASK], [Tool("f")])).guarded_text == "tools"


def test_the_operators_template_replaces_the_models_and_a_broken_one_names_its_line(tmp_path):
    model, own = tiny_model(tmp_path), tmp_path / "own.jinja"
    own.write_text("own")
    assert (
        Tokenizer(model, chat_template=own).render_chat(Conversation([ASK])).guarded_text == "own"
    )
    own.write_text("\n{% if %}")
    with pytest.raises(SetupError, match="line 2"):
        Tokenizer(model, chat_template=own)


def test_ollamas_system_layer_is_the_default_system_message(tmp_path, monkeypatch):
    tiny_model(tmp_path, each_message("{{ m.role }}:{{ m.content }} "))
    source = ModelSource("ollama:tiny", tmp_path, "checkpoint", system_prompt="Ahoy")
    monkeypatch.setattr(core, "find_tokenizer", lambda *_: source)
    render_chat = Tokenizer("ollama:tiny").render_chat
    assert render_chat(Conversation([ASK])).guarded_text == "system:Ahoy user:Hi "
    own = Conversation([Message("developer", "Mine"), ASK])
    assert render_chat(own).guarded_text == "system:Mine user:Hi "


@pytest.mark.parametrize(
    "family", [each for each in FAMILIES if each.template], ids=lambda each: each.name
)
def test_a_familys_template_shows_every_turn_and_is_recognised_as_its_own(family):
    turns = [
        Message(role, f"text{at}")
        for at, role in enumerate(["system", "user", "assistant", "user"])
    ]
    template = ChatTemplate(family.template, {"bos_token": "<s>", "eos_token": "</s>"})
    text = ChatRenderer(template, family.markers).render(Conversation(turns)).guarded_text
    assert re.findall(r"text(\d)", text) == list("0123")
    assert find_family(text, ()) is find_family(None, family.markers) is family
