"""A tiny model that reasons and calls tools, and shorthand for scripting its replies."""

import json

from tercet.testing import Script
from tercet.v1 import common_pb2 as pb
from tercet.v1.chat_pb2 import ChatRequest, GenerationOptions
from tests.tiny_models import write_model

ALIAS = "gpt-test"
SHARED_ORIGIN = "https://app.example"

TEMPLATE = """\
{% if reasoning_effort %}<|im_start|>system
Effort: {{ reasoning_effort }}<|im_end|>
{% endif %}{% if tools %}<|im_start|>system
Tools: {{ tools | tojson }}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}\
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is true or messages[0].content == "Think hard." %}<think>{% endif %}\
{% if enable_thinking is false %}<think></think>{% endif %}\
{% endif %}"""

_OBJECT = {"type": "object", "additionalProperties": True}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": _OBJECT}} for name in "ab"]
PROTO_TOOLS = [pb.Tool(name=name, parameters_json=json.dumps(_OBJECT)) for name in "ab"]


def write_thinking_model(folder, **config):
    write_model(folder, "llama", **config)
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"chat_template": TEMPLATE}))
    return folder


def call(name, arguments="{}"):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def says(*pieces, **script):
    """A conversation to which the engine replies with these pieces."""
    return [{"role": "user", "content": Script(pieces, **script).as_prompt()}]


def chat_request(*pieces, options=None, script=None, **fields):
    [message] = says(*pieces, **script or {})
    return ChatRequest(
        messages=[pb.Message(role=pb.ROLE_USER, content=message["content"])],
        options=GenerationOptions(**options or {}),
        **fields,
    )


def post_chat(http, messages, headers=None, **fields):
    return http.post("/v1/chat/completions", json={"messages": messages, **fields}, headers=headers)


def engine_sees(http, before=(), headers=None, **fields):
    """The engine's report on a chat request with these fields."""
    response = post_chat(http, [*before, *says(report=True)], headers, **fields)
    assert response.status_code == 200, response.text
    return json.loads(response.json()["choices"][0]["message"]["content"])


def prompt_of(http, messages, **fields):
    """The text of the prompt that the engine gets for a conversation."""
    response = post_chat(http, messages, return_token_ids=True, **fields)
    assert response.status_code == 200, response.text
    ids = response.json()["prompt_token_ids"]
    return http.post("/detokenize", json={"tokens": ids}).json()["prompt"]


def events_of(response):
    """The data of a response's server-sent events; `[DONE]` stays a string."""
    lines = [line[6:] for line in response.text.split("\n") if line.startswith("data: ")]
    return [line if line == "[DONE]" else json.loads(line) for line in lines]


def refusal(response, status=400):
    """The error in a response that must have this status and OpenAI's shape."""
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return error
