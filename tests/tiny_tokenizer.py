"""A small byte-level tokenizer, with a ChatML template that offers tools."""

import json

CONTROL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
MARKERS = ("<tool_call>", "</tool_call>", "<think>", "</think>")
EOS_ID = 256 + CONTROL_TOKENS.index("<|im_end|>")
# As in many real models, the logits are wider than the vocabulary.
PADDING_IDS = 8

MERGES = [["Ġ", "t"], ["h", "e"], ["Ġt", "he"], ["i", "n"], ["e", "r"], ['"', ":"], ["{", '"']]
CHAT_TEMPLATE = """\
{% if tools %}<|im_start|>system
Tools: {{ tools | tojson }}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def token_texts(logits_width):
    """Each token by id: the 256 bytes, the added tokens, the merges, and then made-up words."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    stand_ins = iter(range(256, 512))
    texts = [chr(byte if byte in printable else next(stand_ins)) for byte in range(256)]
    texts += [*CONTROL_TOKENS, *MARKERS, *("".join(pair) for pair in MERGES)]
    return texts + [f"Ġw{number}" for number in range(len(texts), logits_width - PADDING_IDS)]


def write_tokenizer(folder, logits_width):
    ids = {text: token_id for token_id, text in enumerate(token_texts(logits_width))}
    unset = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": ids[text], "content": text, "special": text in CONTROL_TOKENS} | unset
            for text in CONTROL_TOKENS + MARKERS
        ],
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "post_processor": None,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": ids, "merges": MERGES},
    }
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": "<|im_end|>",
        "chat_template": CHAT_TEMPLATE,
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
