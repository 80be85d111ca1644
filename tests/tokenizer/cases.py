"""Inputs that both the tests and the reference script use. Imports nothing of Tercet's."""

import hashlib
import json
import random
from datetime import datetime
from pathlib import Path

HERE = Path(__file__).parent
GRANITE = "ibm-granite/granite-4.0-350m"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT = "google-bert/bert-base-uncased"
T5 = "google-t5/t5-small"
CHAT_MODELS = (GRANITE, SMOLLM)
MODELS = (*CHAT_MODELS, "openai-community/gpt2", BERT, T5)
NAMED_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}

PROSE = (HERE.parents[1] / "LICENSE").read_text()
CODE = "def mean(xs):\r\n\tif not xs:\n        return 0.0  # n/a\n    return sum(xs)/len(xs)\n\n\n"
CJK = "明天上午十点在三号会议室开会。天気がいいので、公園を散歩しました。오늘은 날씨가 좋습니다."
_ATOMS = (
    *(" ", "  ", "     ", "\n", "\n\n", "\r\n", "\t", "\u00a0", "\u3000", "\u2028", "\u200d"),
    *(
        "1",
        "12",
        "12345",
        "½",
        "٣٤",
        "3.14",
        "'s",
        "'LL",
        "'",
        '"',
        "...",
        "!?",
        "/",
        "-",
        "{",
        "<",
    ),
    *("the", "Hello", "CamelCase", "URL", "naïve", "e\u0301", "ß", "İ", "Ελλάς", "привет"),
    *("你好", "東京", "です", "한국어", "مرحبا", "नमस्ते", "ไทย", "🦀", "👩‍💻", "\ufffd"),
)


def mixed_texts(count, seed=0):
    """Random joins of odd spaces, digits, marks, scripts and emoji, after three real texts."""
    draw = random.Random(seed)
    joins = ("".join(draw.choices(_ATOMS, k=draw.randint(0, 12))) for _ in range(count))
    return [PROSE, CODE, CJK, *joins]


def digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:10]


class FrozenClock(datetime):
    """For templates that write today's date."""

    @classmethod
    def now(cls, tz=None):
        return cls(2025, 3, 14, 15, 9, 26)


def _tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def _say(role, content, **more):
    return {"role": role, "content": content, **more}


def _call(call_id, name, **arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


TOOLS = [
    _tool(
        "forecast",
        "Weather for a <é> & 'more'",
        zone={"type": "string", "description": "Where", "enum": ["Oslo", "東京"]},
        ahead={"type": "number", "description": "Days", "minimum": 1e-07, "default": 2.0},
    ),
    _tool(
        "note",
        "Keep notes",
        lines={"type": "array", "description": "", "items": {"type": "string"}},
    ),
]
_ASK = _say("user", "Weather in Oslo?")
_FORECAST = _call("abc123XYZ", "forecast", zone="Oslo", ahead=1.5)
_RESULT = _say("tool", '{"celsius": -3}', tool_call_id="abc123XYZ", name="forecast")
_NOTE = _call("def456UVW", "note", lines=['a "b"\n', "<é>"])
_TURNS = [_say("system", "Be brief."), _say("user", " a < b\n"), _say("assistant", "Yes."), _ASK]

CONVERSATIONS = {
    "question": {"messages": [_ASK]},
    "turns": {"messages": _TURNS},
    "closed": {"messages": _TURNS[:3], "add_generation_prompt": False},
    "continued": {
        "messages": [_ASK, _say("assistant", "It is ")],
        "add_generation_prompt": False,
        "continue_final_message": True,
    },
    "no thinking": {"messages": [_ASK], "enable_thinking": False},
    "reasoning": {
        "messages": [
            _ASK,
            _say("assistant", "Cold.", reasoning_content="Winter."),
            _say("user", "Why?"),
        ]
    },
    "tools": {"messages": _TURNS, "tools": TOOLS},
    "call": {
        "messages": [_ASK, _say("assistant", "", tool_calls=[_FORECAST]), _RESULT],
        "tools": TOOLS,
    },
    "two calls": {
        "messages": [
            _ASK,
            _say("assistant", "On it.", tool_calls=[_FORECAST, _NOTE]),
            _RESULT,
            _say("tool", "kept", tool_call_id="def456UVW", name="note"),
            _say("assistant", "Cold."),
            _say("user", "Thanks"),
        ],
        "tools": TOOLS,
    },
}


def long_conversation(seed, turns=50, tools=20):
    """An agent's history, in which every tenth turn is a call."""
    draw = random.Random(seed)
    words = PROSE.split()

    def passage(length):
        start = draw.randrange(len(words) - length)
        return " ".join(words[start : start + length])

    def field():
        return {"type": draw.choice(["string", "integer"]), "description": passage(10)}

    messages = [_say("system", passage(80))]
    while len(messages) < turns:
        messages.append(_say("user", passage(70)))
        if len(messages) % 10 == 2:
            call_id = f"call{len(messages):05d}"
            call = _call(call_id, "tool_0", query=passage(8), limit=3)
            messages.append(_say("assistant", "", tool_calls=[call]))
            messages.append(_say("tool", passage(120), tool_call_id=call_id))
        messages.append(_say("assistant", passage(110)))
    offered = [
        _tool(f"tool_{number}", passage(25), query=field(), limit=field(), scope=field())
        for number in range(tools)
    ]
    return {"messages": [*messages[: turns - 1], _say("user", passage(30))], "tools": offered}
