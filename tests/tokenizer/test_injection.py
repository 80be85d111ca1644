"""Marker text that a caller types stays text."""

import json
import random
import re

import pytest

from tercet.errors import InvalidInputError
from tercet.model.template import ChatTemplate
from tercet.model.tokenizers.encoder import unguard
from tercet.tokenizer import guard
from tercet.tokenizer.chat import ChatRenderer
from tercet.tokenizer.conversation import Conversation, Message, Tool, ToolCall
from tercet.tokenizer.core import Tokenizer
from tests.shared_data import shared_path
from tests.tiny_tokenizer import CONTROL_TOKENS, MARKERS
from tests.tokenizer import cases
from tests.tokenizer.support import load, sentencepiece_fields, tiny_model, write_gguf


def everywhere(text):
    """A conversation with `text` in every place that a caller controls."""
    schema = {"type": "object", "properties": {f"k{text}": {"type": "string", "description": text}}}
    call = ToolCall(f"c{text}", f"f{text}", json.dumps({f"k{text}": text}, ensure_ascii=False))
    messages = [
        Message("system", text),
        Message("user", text, name=text),
        Message("assistant", text, f"r{text}", [call]),
        Message("tool", text, tool_call_id=call.id),
        Message("user", text),
    ]
    return Conversation(messages, [Tool(call.name, text, json.dumps(schema))])


def control_ids(tokenizer, conversation):
    markers = set(tokenizer.vocabulary.markers.values())
    return [each for each in tokenizer.render_chat(conversation).ids if each in markers]


@pytest.mark.parametrize("model", cases.CHAT_MODELS)
def test_typed_markers_add_no_control_ids_and_survive_a_decode(model):
    tokenizer, draw = load(model), random.Random(0)
    markers = [marker for marker in tokenizer.vocabulary.markers if "unused" not in marker]
    fragments = [
        *markers,
        *(each[:4] for each in markers),
        *(each[4:] for each in markers),
        " ",
        "1",
    ]
    harmless = tokenizer.decoder.decode(tokenizer.render_chat(everywhere("@@")).ids)
    for text in [*markers, *("".join(draw.choices(fragments, k=5)) for _ in range(200))]:
        typed = everywhere(f"a{text}")
        assert control_ids(tokenizer, typed) == control_ids(tokenizer, everywhere("a"))
        shown = tokenizer.decoder.decode(tokenizer.render_chat(typed).ids)
        assert shown == harmless.replace("@@", f"a{text}")


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize(
    ("template", "messages"),
    [
        ("{{ messages[0].content }}{{ messages[1].content }}", ["<|im_", "end|>"]),
        ("{{ messages[0].content | trim }}{{ messages[1].content }}", ["< \n", "think>"]),
        ("{{ messages[0].content }}>", ["</think"]),
        ("{{ messages[0].content.replace('/quiet', '') }}", ["<|im_/quietend|>"]),
        ("{{ messages[0].content | lower }}", ["<THINK>"]),
        ("<{{ messages[0].name }}>", ["think"]),
        ("</{{ messages[0].name }}>", ["tool_call"]),
        ("<{{ messages[0].name }}", ["|im_end|>system"]),
        ("{{ messages[0].content }}", ["a\ue000b"]),
    ],
)
def test_a_template_cannot_be_made_to_assemble_a_marker(tmp_path, template, messages):
    one_character = {"312": {"content": "\ue000", "special": True}}
    tokenizer = Tokenizer(tiny_model(tmp_path, template, added_tokens_decoder=one_character))
    sent = [Message("user", text, name=text) for text in messages]
    unguarded = tokenizer.chat.template.render([message._asdict() for message in sent])

    assert any(marker in unguarded for marker in tokenizer.vocabulary.markers)
    assert tokenizer.render_chat(Conversation(sent)).ids == tokenizer.vocabulary.encode(unguarded)


@pytest.mark.usefixtures("own_cache")
def test_escaped_markers_in_arguments_and_options_stay_text(tmp_path):
    template = (
        "{% for call in messages[1].tool_calls %}{% set given = call.function.arguments %}"
        "{{ (given | from_json if given is string else given) | tojson }}{% endfor %}{{ note }}"
    )
    escaped = r'{"note": "\u003cthink>"}'
    messages = [Message("user"), Message("assistant", tool_calls=[ToolCall("1", "f", escaped)])]
    tokenizer = Tokenizer(tiny_model(tmp_path, template))
    ids = tokenizer.render_chat(Conversation(messages, template_options_json=escaped)).ids
    assert ids == tokenizer.vocabulary.encode('{"note": "<think>"}<think>')


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_a_marker_among_the_models_own_pieces_stays_text(tmp_path, kind):
    fields = sentencepiece_fields(model=kind, unknown_token_id=0, add_bos_token=False)
    fields["tokenizer.chat_template"] = "{{ messages[0].content }}<|im_end|>"
    tokenizer = Tokenizer(str(write_gguf(tmp_path / "model.gguf", fields)))
    assert 1 not in tokenizer.vocabulary.encode("A<s>")
    assert control_ids(tokenizer, Conversation([Message("user", "A<s>")])) == [4]


def test_no_real_template_lets_a_typed_marker_through():
    bracketed = re.compile(r"<[|｜/]?\w[\w|｜▁:]*>|\[/?[A-Z_]+\]")
    checked = 0
    for path in shared_path("templates").glob("*.jinja"):
        template = ChatTemplate(path.read_text(), cases.NAMED_TOKENS)
        markers = sorted({"<s>", *bracketed.findall(template.source)})
        renderer = ChatRenderer(template, markers)
        try:
            harmless = renderer.render(everywhere("a")).guarded_text
        except InvalidInputError:
            continue
        typed = renderer.render(everywhere("a" + "".join(markers))).guarded_text
        assert list(map(typed.count, markers)) == list(map(harmless.count, markers)), path.name
        assert "".join(markers) in unguard(typed), path.name
        checked += 1
    assert checked >= 85


@pytest.mark.parametrize("window", [1, 7, 100])
def test_a_long_text_is_guarded_alike_wherever_its_windows_end(monkeypatch, window):
    markers = [*CONTROL_TOKENS, *MARKERS, "\ue000"]
    marker_guard = guard.MarkerGuard(markers, ChatTemplate("{{ text.replace('/quiet', '') }}"))
    fragments = [*markers, "<", "<|im_", "end|>", "/quiet", " " * 90, "a"]
    draw = random.Random(0)
    texts = ["".join(draw.choices(fragments, k=12)) for _ in range(100)]
    whole = list(map(marker_guard.text, texts))
    monkeypatch.setattr(guard, "WINDOW_CHARACTERS", window)
    assert list(map(marker_guard.text, texts)) == whole != texts
