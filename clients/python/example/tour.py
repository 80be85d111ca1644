"""A tour of Tercet from Python. Start `tercet serve`, then `python example/tour.py`."""

import os

import grpc
from pydantic import BaseModel

from tercet.client import Client, ServiceError, key_metadata
from tercet.v1.common_pb2 import ROLE_USER, Message, Tool
from tercet.v1.parser_pb2 import OutputText, ParseContext, ParseRequest
from tercet.v1.parser_pb2_grpc import ParserServiceStub
from tercet.v1.tokenizer_pb2 import DecodeRequest, EncodeRequest
from tercet.v1.tokenizer_pb2_grpc import TokenizerServiceStub


def get_weather(city: str) -> dict[str, object]:
    """Get the current weather in a city."""
    return {"celsius": 17, "city": city}


class Person(BaseModel):
    age: int
    name: str


def stream_a_chat(client: Client) -> None:
    print("stream: ", end="")
    for event in client.stream("What is the capital of France?", temperature=0):
        print(event.content, end="", flush=True)
    print()


def run_a_tool_loop(client: Client) -> None:
    messages = [Message(role=ROLE_USER, content="What is the weather in Oslo?")]
    while (reply := client.chat(messages, tools=[get_weather], temperature=0)).tool_calls:
        for call in reply.tool_calls:
            print("call:", call.name, call.arguments_json)
        messages += [reply.message, *reply.run_tools()]
    print("answer:", reply.content)


def ask_for_json(client: Client) -> None:
    person = client.chat("Ada is 36. Give her age and name.", schema=Person, temperature=0).parsed
    print("json:", person.model_dump_json())


def tokenize() -> None:
    with grpc.insecure_channel(os.getenv("TERCET_TOKENIZER_ADDRESS", "localhost:50052")) as channel:
        tokenizer = TokenizerServiceStub(channel)
        encoded = tokenizer.Encode(EncodeRequest(texts=["Hello, 世界!"]), metadata=key_metadata())
        print("ids:", encoded.results[0].ids)
        decoded = tokenizer.Decode(DecodeRequest(inputs=encoded.results), metadata=key_metadata())
        print("text:", decoded.texts[0])


def parse() -> None:
    text = '<tool_call>{"name": "get_weather", "arguments": {"city": "Lima"}}</tool_call>'
    tool = Tool(name="get_weather", parameters_json='{"type": "object"}')
    request = ParseRequest(context=ParseContext(tools=[tool]), output=OutputText(text=text))
    with grpc.insecure_channel(os.getenv("TERCET_PARSER_ADDRESS", "localhost:50054")) as channel:
        parsed = ParserServiceStub(channel).Parse(request, metadata=key_metadata())
    for call in parsed.message.tool_calls:
        print("parsed:", call.name, call.arguments_json)


def read_an_error(client: Client) -> None:
    try:
        client.chat("Hello", max_tokens=-1)
    except ServiceError as error:
        print("error:", error.code.name, error.reason, error.field)


def cancel(client: Client) -> None:
    with client.stream("Count upwards.", ignore_eos=True) as stream:
        next(iter(stream))
    try:
        stream.reply()
    except ServiceError as error:
        print("cancel:", error.code.name)


def miss_a_deadline(client: Client) -> None:
    try:
        client.chat("Count upwards.", ignore_eos=True, timeout=0.5)
    except ServiceError as error:
        print("deadline:", error.code.name)


if __name__ == "__main__":
    with Client() as client:
        stream_a_chat(client)
        run_a_tool_loop(client)
        ask_for_json(client)
        tokenize()
        parse()
        read_an_error(client)
        cancel(client)
        miss_a_deadline(client)
