"""Requests that grow along one dimension, for each port that takes them."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import grpc
import httpx

from tercet.v1 import chat_pb2, inference_pb2, parser_pb2, tokenizer_pb2
from tercet.v1.common_pb2 import Constraint, Message, Tool

USER = Message(role="ROLE_USER", content="Hello")


@dataclass(frozen=True)
class Dimension:
    """`build(size)` is a gRPC request or an HTTP body. Ten times `usual` is still allowed."""

    port: str
    what: str
    build: Callable
    usual: int | None
    too_much: int

    def __str__(self):
        return f"{self.port}: {self.what}"


def send(stack, dimension, request):
    """Return the refusal's text, or None if the request was answered."""
    if dimension.port == "http":
        response = httpx.post(
            f"{stack.url}/v1/chat/completions",
            content=request,
            headers={"content-type": "application/json"},
            timeout=300,
            verify=False,  # There is no TLS here, and loading certificates takes time.
        )
        assert response.status_code in (200, 400, 413), response.text
        return None if response.is_success else response.json()["error"]["message"]
    [service] = request.DESCRIPTOR.file.services_by_name.values()
    path = f"/{service.full_name}/{request.DESCRIPTOR.name.removesuffix('Request')}"
    options = [("grpc.max_receive_message_length", -1)]
    with grpc.insecure_channel(stack.address_of(dimension.port), options) as channel:
        try:
            list(channel.unary_stream(path)(request.SerializeToString(), timeout=300))
        except grpc.RpcError as error:
            assert error.code().name in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"), error
            return error.details()
    return None


def text(size):
    return ("All work and no play. " * (size // 22 + 1))[:size]


def nested(depth):
    return '{"type":"array","items":' * (depth - 1) + "{}" + "}" * (depth - 1)


def wide(characters):
    """A schema of exactly this length."""
    fields = {f"field_{n:06}": {"type": "string"} for n in range(min(characters // 40, 20_000))}
    schema = json.dumps({"type": "object", "properties": fields, "title": ""})
    return f'{schema[:-2]}{"x" * (characters - len(schema))}"}}'


def tools(count):
    schema = '{"type":"object","properties":{"a":{"type":"string"}}}'
    return [Tool(name=f"t{n}", parameters_json=schema) for n in range(count)]


def body(**fields):
    return json.dumps({"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1} | fields)


def with_schema(schema):
    answer = {"type": "json_schema", "json_schema": {"name": "a", "schema": "SCHEMA"}}
    return body(response_format=answer).replace('"SCHEMA"', schema)


def chat(messages=(USER,), tools=(), **options):
    return chat_pb2.ChatRequest(
        messages=messages, tools=tools, options={"max_tokens": 1, **options}
    )


def render(messages=(USER,), **fields):
    return tokenizer_pb2.RenderChatRequest(messages=messages, **fields)


def generate(prompt_ids=(1,), **fields):
    return inference_pb2.GenerateRequest(prompt_ids=prompt_ids, max_tokens=1, **fields)


def grammar(**answer):
    return parser_pb2.BuildGrammarRequest(answer=answer)


def parse(output="Hi", **context):
    return parser_pb2.ParseRequest(context=context, output={"text": output})


def stops(count):
    return [f"stop {n}" for n in range(count)]


def http_tools(count):
    return [{"type": "function", "function": {"name": f"t{n}"}} for n in range(count)]


_TABLE = {
    "http": [
        ("bytes", lambda n: body().ljust(n), 100_000, 20_000_000),
        (
            "prompt characters",
            lambda n: body(messages=[{"role": "user", "content": text(n)}]),
            None,
            15_000_000,
        ),
        ("messages", lambda n: body(messages=[{"role": "user", "content": ""}] * n), 20, 400_000),
        ("tools", lambda n: body(tools=http_tools(n)), 4, 200_000),
        ("nesting", lambda n: with_schema(nested(n)), 3, 500_000),
        ("schema characters", lambda n: with_schema(wide(n)), 2000, 10_000_000),
        ("stop strings", lambda n: body(stop=stops(n)), 4, 500_000),
        ("JSON values", lambda n: body(metadata=[[]] * n), 1000, 4_000_000),
        ("choices", lambda n: body(n=n), 4, 10**9),
    ],
    "gateway": [
        ("fields", lambda n: chat_pb2.ChatRequest.FromString(b"\x12\0" * n), None, 1_000_000),
        ("messages", lambda n: chat([USER] * n), 20, 50_000),
        ("tools", lambda n: chat(tools=tools(n)), 4, 50_000),
        ("nesting", lambda n: chat(constraint=Constraint(schema_json=nested(n))), 3, 500_000),
        ("stop strings", lambda n: chat(stop_strings=stops(n)), 4, 150_000),
        ("stop string characters", lambda n: chat(stop_strings=["x" * n]), 20, 15_000_000),
    ],
    "tokenizer": [
        ("characters", lambda n: tokenizer_pb2.EncodeRequest(texts=[text(n)]), 400_000, 15_000_000),
        ("texts", lambda n: tokenizer_pb2.EncodeRequest(texts=["a"] * n), 2000, 150_000),
        (
            "ids",
            lambda n: tokenizer_pb2.DecodeRequest(inputs=[{"ids": [97] * n}]),
            100_000,
            15_000_000,
        ),
        ("messages", lambda n: render([USER] * n), 500, 50_000),
        ("tools", lambda n: render(tools=tools(n)), 100, 50_000),
        (
            "nesting",
            lambda n: render(tools=[Tool(name="t", parameters_json=nested(n))]),
            10,
            500_000,
        ),
    ],
    "inference": [
        ("prompt tokens", lambda n: generate([97] * n), 100, 15_000_000),
        ("stop ids", lambda n: generate(stop_ids=[97] * n), 4, 15_000_000),
        (
            "logit biases",
            lambda n: generate(sampling={"logit_bias": dict.fromkeys(range(n), 1)}),
            20,
            50_000,
        ),
        ("logprobs", lambda n: generate(logprob_count=n), 2, 10**9),
        ("nesting", lambda n: generate(constraint={"schema_json": nested(n)}), 3, 500_000),
        (
            "schema characters",
            lambda n: generate(constraint={"schema_json": wide(n)}),
            4000,
            15_000_000,
        ),
        ("regex repeats", lambda n: generate(constraint={"regex": f"a{{{n}}}"}), 100, 10**9),
        ("regex characters", lambda n: generate(constraint={"regex": text(n)}), 200, 15_000_000),
    ],
    "parser": [
        ("bytes", lambda n: parse(text(n)), 400_000, 20_000_000),
        ("tools to parse", lambda n: parse(tools=tools(n)), 100, 50_000),
        (
            "tools in a grammar",
            lambda n: parser_pb2.BuildGrammarRequest(tools=tools(n)),
            100,
            200_000,
        ),
        ("nesting", lambda n: grammar(schema_json=nested(n)), 3, 500_000),
        ("schema characters", lambda n: grammar(schema_json=wide(n)), 4000, 15_000_000),
        ("GBNF characters", lambda n: grammar(gbnf=f'root ::= "{text(n - 11)}"'), 2000, 15_000_000),
    ],
}
DIMENSIONS = [Dimension(port, *row) for port, rows in _TABLE.items() for row in rows]
