"""Helpers for the tokenizer's tests."""

import base64
import hashlib
import json
import lzma
from functools import cache
from importlib import resources
from unittest.mock import patch

import gguf
import numpy as np
import tiktoken
from tiktoken_ext import openai_public

from tercet.model.tokenizers.files import BYTE_ALPHABET
from tercet.tokenizer.conversation import Conversation, Message, Tool, ToolCall
from tercet.tokenizer.core import Tokenizer
from tercet.v1 import common_pb2, tokenizer_pb2
from tests.tiny_tokenizer import write_tokenizer
from tests.tokenizer.cases import HERE

REFERENCES = json.loads((HERE / "references.json").read_text())

load = cache(Tokenizer)


def rank_file(name):
    folder = resources.files("tercet.model.tokenizers") / "encodings"
    return lzma.decompress((folder / f"{name}.tiktoken.xz").read_bytes())


def reference_encoding(name):
    """tiktoken's own encoding, with the package's file standing in for its download."""

    def read_ranks(url, expected_hash):
        content = rank_file(name)
        assert hashlib.sha256(content).hexdigest() == expected_hash
        lines = map(bytes.split, content.splitlines())
        return {base64.b64decode(token): int(rank) for token, rank in lines}

    with patch.object(openai_public, "load_tiktoken_bpe", read_ranks):
        return tiktoken.Encoding(**openai_public.ENCODING_CONSTRUCTORS[name]())


def conversation_of(case):
    """A case in transformers' form, as Tercet's core takes it."""
    options = dict(case)
    messages = [
        Message(
            message["role"],
            message["content"],
            message.get("reasoning_content", ""),
            [_call_of(call) for call in message.get("tool_calls", ())],
            message.get("tool_call_id", ""),
            message.get("name", ""),
        )
        for message in options.pop("messages")
    ]
    functions = [tool["function"] for tool in options.pop("tools", ())]
    return Conversation(
        messages,
        [
            Tool(each["name"], each["description"], json.dumps(each["parameters"]))
            for each in functions
        ],
        continue_last_message=options.pop("continue_final_message", False),
        add_generation_prompt=options.pop("add_generation_prompt", None),
        template_options_json=json.dumps(options),
    )


def request_of(conversation, **fields):
    messages = [
        message._asdict()
        | {
            "role": common_pb2.Role.Value(f"ROLE_{message.role.upper()}"),
            "tool_calls": [call._asdict() for call in message.tool_calls],
        }
        for message in conversation.messages
    ]
    tools = [tool._asdict() for tool in conversation.tools]
    parts = vars(conversation) | {"messages": messages, "tools": tools}
    return tokenizer_pb2.RenderChatRequest(**parts, **fields)


def _call_of(call):
    arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
    return ToolCall(call["id"], call["function"]["name"], arguments)


def write_gguf(path, fields, tensor_names=()):
    """A GGUF file with no weights. A key with no dot is one of tokenizer.ggml's."""
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in fields.items():
        full_key = key if "." in key else f"tokenizer.ggml.{key}"
        if isinstance(value, bytes):
            writer.add_array(full_key, value)
        elif value is not None:
            writer.add_key_value(full_key, value, gguf.GGUFValueType.get_type(value))
    for name in tensor_names:
        writer.add_tensor_info(name, (2, 2), np.dtype(np.float32), 16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    return path


def sentencepiece_fields(**changes):
    """A small vocabulary like Llama 2's, with byte fallback and ChatML's markers."""
    words = ["▁", "A", "r", "e", "d", "f", "o", "x", "<", "s", ">", "▁A", "▁r", "ed", "▁red", "▁f"]
    words += ["ox", "▁fox", "<s"]
    controls = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]
    tokens = ["<unk>", *controls, "<think>", *(f"<0x{byte:02X}>" for byte in range(256)), *words]
    return {
        "model": "llama",
        "tokens": tokens,
        "scores": [-float(index) for index in range(len(tokens))],
        "token_type": [2, 3, 3, 3, 3, 4] + [6] * 256 + [1] * len(words),
    } | changes


def byte_level_fields(**changes):
    """The 256 bytes, "ab", and "abc", which no merge makes."""
    tokens = [*BYTE_ALPHABET, "ab", "abc"]
    return {"model": "gpt2", "pre": "gpt-2", "tokens": tokens, "merges": ["a b"]} | changes


def tiny_model(folder, template=None, **config):
    """A folder with a small ChatML tokenizer, and perhaps another template."""
    write_tokenizer(folder, 320)
    if template is not None:
        (folder / "chat_template.jinja").write_text(template)
    settings = folder / "tokenizer_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | config))
    (folder / "config.json").write_text("{}")
    return str(folder)
