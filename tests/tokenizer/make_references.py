"""Writes references.json: hashes of what transformers makes of the inputs in cases.py.

transformers cannot share an environment with tokenizers 1.x, so run this in a second one:

    python -m venv /tmp/reference && /tmp/reference/bin/pip install transformers jinja2
    /tmp/reference/bin/python -m tests.tokenizer.make_references [FOLDER_OF_TEMPLATES...]
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

import transformers
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers.utils import chat_template_utils

from tests.tokenizer import cases


def apply(tokenizer, case, **settings):
    options = {"add_generation_prompt": True} | case | settings
    return tokenizer.apply_chat_template(options.pop("messages"), **options)


def template_references(path, tokenizer):
    """Leaves out the conversations that the template refuses."""
    references = {}
    for name, case in cases.CONVERSATIONS.items():
        with suppress(Exception):
            source = path.read_text()
            text = apply(
                tokenizer, case, chat_template=source, tokenize=False, **cases.NAMED_TOKENS
            )
            references[name] = cases.digest(text)
    return references


def model_references(model):
    # The file as it is: some of transformers' classes replace parts of it with their own.
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    texts = cases.mixed_texts(300)
    ids = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
    references = {
        "ids": cases.digest(ids),
        "with special tokens": cases.digest([tokenizer.encode(text).ids for text in texts]),
        "decoded": cases.digest(tokenizer.decode_batch(ids, skip_special_tokens=False)),
    }
    if model in cases.CHAT_MODELS:
        chat = transformers.AutoTokenizer.from_pretrained(model)
        for name, case in (cases.CONVERSATIONS | {"long": cases.long_conversation(0)}).items():
            text = apply(chat, case, tokenize=False)
            references[name] = cases.digest(tokenizer.encode(text, add_special_tokens=False).ids)
    return references


def main():
    chat_template_utils.datetime = cases.FrozenClock
    tokenizer = transformers.AutoTokenizer.from_pretrained(cases.SMOLLM)
    folders = [cases.HERE / "templates", *map(Path, sys.argv[1:])]
    paths = sorted(path for folder in folders for path in folder.glob("*.jinja"))
    references = {"transformers": transformers.__version__}
    references |= {model: model_references(model) for model in cases.MODELS}
    references |= {path.name: template_references(path, tokenizer) for path in paths}
    lines = ",\n".join(
        f"{json.dumps(key)}: {json.dumps(value)}" for key, value in references.items()
    )
    (cases.HERE / "references.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
