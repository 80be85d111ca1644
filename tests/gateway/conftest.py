"""One stack around the scripted engine, for all of the gateway's tests."""

import grpc
import httpx
import openai
import pytest

from tercet.v1.chat_pb2_grpc import ChatServiceStub
from tests.gateway.support import ALIAS, SHARED_ORIGIN, write_thinking_model
from tests.scripted_stack import start_scripted_stack


@pytest.fixture(scope="session")
def thinking_model(tmp_path_factory):
    return write_thinking_model(tmp_path_factory.mktemp("thinker"))


@pytest.fixture(scope="session")
def scripted(thinking_model):
    flags = [
        "--model-alias",
        ALIAS,
        "--cors-origin",
        SHARED_ORIGIN,
        "--allowed-host",
        "llm.example",
    ]
    with start_scripted_stack(thinking_model, *flags) as stack:
        yield stack


@pytest.fixture(scope="session")
def http(scripted):
    with httpx.Client(base_url=scripted.url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="session")
def client(scripted):
    with openai.OpenAI(base_url=f"{scripted.url}/v1", api_key="unused", max_retries=0) as client:
        yield client


@pytest.fixture(scope="session")
def stub(scripted):
    with grpc.insecure_channel(scripted.address) as channel:
        yield ChatServiceStub(channel)
