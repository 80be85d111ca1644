"""What reaches the prompt does not depend on the process, or on how emptiness is spelled."""

import grpc
import httpx
import pytest

from tercet.v1 import tokenizer_pb2, tokenizer_pb2_grpc
from tests.processes import start_service


def test_every_process_renders_a_schemas_keys_in_the_order_given(tiny_model):
    tool = {"name": "f", "parameters_json": '{"properties": {"z": {}, "a": {}, "m": {}}}'}
    request = tokenizer_pb2.RenderChatRequest(
        messages=[{"role": "ROLE_USER", "content": "Hi"}], tools=[tool], include_text=True
    )
    prompts = set()
    for seed in "12":
        with (
            start_service("tokenizer", tiny_model, env={"PYTHONHASHSEED": seed}) as service,
            grpc.insecure_channel(service.address) as channel,
        ):
            prompts.add(tokenizer_pb2_grpc.TokenizerServiceStub(channel).RenderChat(request).text)
    [prompt] = prompts
    assert tool["parameters_json"] in prompt


@pytest.mark.parametrize("empty", [None, [], [{"type": "text", "text": ""}]])
def test_empty_content_is_rendered_as_no_text(stack, empty):
    def tokens(content):
        turns = [("user", "Hi"), ("assistant", content), ("user", "Go on")]
        messages = [{"role": role, "content": text} for role, text in turns]
        return httpx.post(f"{stack.url}/tokenize", json={"messages": messages}).json()["tokens"]

    assert tokens(empty) == tokens("")
