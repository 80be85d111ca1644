"""Ids and prompts equal those of transformers, as recorded by make_references.py."""

import pytest

from tercet.model import sandbox
from tercet.model.template import ChatTemplate
from tercet.model.tokenizers.encoder import unguard
from tercet.tokenizer.chat import ChatRenderer
from tests.shared_data import shared_path
from tests.tokenizer import cases
from tests.tokenizer.cases import digest
from tests.tokenizer.support import REFERENCES, conversation_of, load


@pytest.fixture(autouse=True)
def frozen_clock(monkeypatch):
    monkeypatch.setattr(sandbox, "datetime", cases.FrozenClock)


@pytest.mark.parametrize("model", cases.MODELS)
def test_a_checkpoint_encodes_and_decodes_as_its_tokenizer_json_does(model):
    tokenizer, texts = load(model), cases.mixed_texts(300)
    ids = list(map(tokenizer.vocabulary.encode, texts))
    encode = tokenizer.vocabulary.encoder.encode
    surrounded = [encode(text, add_special_tokens=True).ids for text in texts]

    assert digest(ids) == REFERENCES[model]["ids"]
    assert digest(surrounded) == REFERENCES[model]["with special tokens"]
    assert digest(list(map(tokenizer.decoder.decode, ids))) == REFERENCES[model]["decoded"]


@pytest.mark.parametrize("model", cases.CHAT_MODELS)
def test_harmless_conversations_give_exactly_the_reference_ids(model):
    for name, case in (cases.CONVERSATIONS | {"long": cases.long_conversation(0)}).items():
        prompt = load(model).render_chat(conversation_of(case))
        assert digest(prompt.ids) == REFERENCES[model][name], name


def differences(path):
    """The conversations that render differently, as they are and once fitted to the template."""
    template = ChatTemplate(path.read_text(), cases.NAMED_TOKENS)
    renderer = ChatRenderer(template, ["<s>", "</s>", "<think>"])
    for name, expected in REFERENCES[path.name].items():
        options = dict(cases.CONVERSATIONS[name])
        if digest(unguard(renderer.render(conversation_of(options)).guarded_text)) != expected:
            yield path.stem, name, "fitted"
        if "continue_final_message" not in options:
            messages, tools = options.pop("messages"), options.pop("tools", None)
            opens = options.pop("add_generation_prompt", True)
            text = template.render(messages, tools, add_generation_prompt=opens, options=options)
            if digest(text) != expected:
                yield path.stem, name, "as it is"


def test_jinja_features_render_byte_for_byte():
    assert len(REFERENCES["features.jinja"]) == len(cases.CONVERSATIONS)
    assert list(differences(cases.HERE / "templates" / "features.jinja")) == []


def test_real_templates_render_byte_for_byte():
    """Fitting changes two prompts, from which transformers loses the call or writes Python."""
    paths = [path for path in shared_path("templates").glob("*.jinja") if path.name in REFERENCES]
    assert paths
    assert {each for path in paths for each in differences(path)} == {
        ("deepseek-r1-distill-llama", "call", "fitted"),
        ("vllm-phi4-mini", "call", "fitted"),
    }
