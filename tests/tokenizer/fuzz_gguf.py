"""Feeds damaged GGUF files to the reader and the converters. Only Tercet's own errors may result.

python -m tests.tokenizer.fuzz_gguf SECONDS [FIRST_SEED]
"""

import itertools
import random
import struct
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from tercet.errors import TercetError
from tercet.model.gguf import read_gguf
from tercet.model.tokenizers.conversion import Conversion
from tercet.tokenizer.conversation import Conversation, Message
from tercet.tokenizer.core import Tokenizer
from tests.tiny_tokenizer import CHAT_TEMPLATE
from tests.tokenizer.support import byte_level_fields, sentencepiece_fields, write_gguf

# A trie of 1,024 bytes in which only "A" has a replacement, "r".
_UNITS = {0: 1 << 10, 1 ^ 65: 65 | 1 << 8 | 1 << 10, 65: 1 << 31}
CHARSMAP = struct.pack("<257I", 1024, *(_UNITS.get(at, 0) for at in range(256))) + b"r\0"
SAMPLES = [
    byte_level_fields(bos_token_id=1, add_bos_token=True),
    byte_level_fields(pre="qwen2") | {"tokenizer.chat_template": CHAT_TEMPLATE},
    sentencepiece_fields(eot_token_id=4) | {"general.name": "Phi3"},
    sentencepiece_fields(model="gemma4", merges=["▁ r", "e d", "▁r ed"]),
    sentencepiece_fields(model="bert"),
    sentencepiece_fields(model="t5", add_space_prefix=True, remove_extra_whitespaces=True),
    sentencepiece_fields(model="t5", precompiled_charsmap=CHARSMAP),
]
NUMBERS = [0, 1, 2, 3, 4, 8, 9, 255, 2**31 - 1, 2**31, 2**32 - 1]
TEXTS = [
    "",
    " ",
    "  ",
    "\n",
    "\0",
    "a",
    "a b",
    "<s>",
    "▁",
    "##",
    "<0x00>",
    "Ġ",
    "é",
    "x" * 300,
    "{%",
]
VALUES = [
    None,
    True,
    False,
    -1,
    0,
    257,
    2**31 - 1,
    float("nan"),
    float("inf"),
    [0],
    [["a"]],
    *TEXTS,
]


def mutate_fields(draw, fields):
    name = draw.choice([*fields, "bos_token_id", "unknown_token_id", "add_eos_token"])
    value = fields.get(name)
    if isinstance(value, list | bytes) and value and draw.random() < 0.9:
        items = list(value)
        like = {str: TEXTS, float: [float("inf"), -1e38, float("nan"), 0.0]}.get(type(items[0]))
        for _ in range(draw.choice([1, 1, 1, 20])):
            at = draw.choice([draw.randrange(len(items)), -1, 0])
            items[at] = draw.choice(like or [0, 1, 2, 3, 4, 5, 6, 128, 255])
        return fields | {name: bytes(items) if isinstance(value, bytes) else items}
    kind = int if name.endswith("_id") else bool if value is None else type(value)
    alike = [each for each in VALUES if type(each) is kind]
    return fields | {name: draw.choice(alike if alike and draw.random() < 0.8 else VALUES)}


def mutate_bytes(draw, content):
    # Most of a file is its tokens, and most of its structure is near a key.
    near_key = content.find(b"tokenizer.", draw.randrange(len(content))) + draw.randint(-8, 48)
    at = draw.choice([draw.randrange(len(content)), draw.randrange(64), max(near_key, 0)])
    patch = draw.choice([draw.randbytes(1), struct.pack("<I", draw.choice(NUMBERS)), b"\xff" * 8])
    removed = draw.choice([len(patch)] * 8 + [0, len(content)])
    return content[:at] + patch + content[at + removed :]


def try_one(draw, folder):
    fields, path = draw.choice(SAMPLES), folder / "model.gguf"
    field_changes = draw.randint(0, 2)
    for _ in range(field_changes):
        fields = mutate_fields(draw, fields)
    write_gguf(path, fields, tensor_names=["first", "second"])
    for _ in range(0 if field_changes else draw.randint(1, 3)):
        path.write_bytes(mutate_bytes(draw, path.read_bytes()))
    # Writing each conversion to the cache would take most of the time.
    with patch.object(Conversion, "_read", lambda self, part: self._parts[part]):
        try:
            dict(read_gguf(path).metadata)
            tokenizer = Tokenizer(str(path))
            text = "A red  fox é🦀<s>\0\n"
            ids = tokenizer.vocabulary.encoder.encode(text, add_special_tokens=True).ids
            tokenizer.decoder.decode(ids)
            if tokenizer.chat:
                tokenizer.render_chat(Conversation([Message("user", text)]))
        except TercetError:
            return "refused"
    return "loaded"


def main(seconds, first_seed=0):
    outcomes, deadline = Counter(), time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        for seed in itertools.count(first_seed):
            if time.monotonic() > deadline:
                break
            try:
                outcomes[try_one(random.Random(seed), Path(folder))] += 1
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # A panic in Rust is not an Exception.
                print(f"seed {seed}: {error!r:.200}")
                outcomes["failed"] += 1
    print(dict(outcomes))
    return bool(outcomes["failed"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
