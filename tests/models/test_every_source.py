"""The default model makes the same call, through the whole stack, wherever it came from."""

import json

import httpx
import pytest

from tercet.model.locate import locate_model
from tests.models.gguf_writer import write_gguf
from tests.models.ollama_store import add_to_store
from tests.processes import DEFAULT_MODEL, start_stack

WEATHER = {
    "name": "get_weather",
    "description": "The current weather in a city.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
    },
}


def ask(stack):
    """The call, and the length of the prompt that led to it."""
    body = {
        "model": httpx.get(f"{stack.url}/v1/models").json()["data"][0]["id"],
        "messages": [{"role": "user", "content": "What is the weather in Lisbon?"}],
        "tools": [{"type": "function", "function": WEATHER}],
        "temperature": 0,
    }
    reply = httpx.post(f"{stack.url}/v1/chat/completions", json=body, timeout=120).json()
    (call,) = (each["function"] for each in reply["choices"][0]["message"]["tool_calls"])
    return call["name"], json.loads(call["arguments"]), reply["usage"]["prompt_tokens"]


@pytest.fixture(scope="module")
def from_the_hub(stack):
    answer = ask(stack)
    assert answer[:2] == ("get_weather", {"city": "Lisbon"})
    return answer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("granite")
    for file in locate_model(DEFAULT_MODEL, weights=True).path.iterdir():
        (folder / file.name).symlink_to(file)
    return folder


def test_from_a_folder(from_the_hub, folder):
    with start_stack(folder) as served:
        assert ask(served) == from_the_hub


def test_from_a_q8_0_gguf_and_from_ollamas_store(from_the_hub, folder, tmp_path, cache):
    written = write_gguf(folder, tmp_path / "granite.gguf", "Q8_0")
    add_to_store(tmp_path, "registry.ollama.ai/library/granite4/350m", model=written.read_bytes())
    # One file under both names, so that it is converted once.
    written.unlink()
    written.symlink_to(*(tmp_path / "blobs").iterdir())
    for model in (written, "ollama:granite4:350m"):
        with start_stack(model, env={"OLLAMA_MODELS": str(tmp_path)}) as served:
            assert ask(served) == from_the_hub
