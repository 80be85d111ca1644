"""The examples in docs/api.md, run against the real model."""

import json
import re
import shlex
from pathlib import Path

import httpx
import pytest

# The official client marks /v1/completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

PAGE = Path(__file__).parents[2] / "docs" / "api.md"


def examples(language, stack):
    page = PAGE.read_text().replace("http://127.0.0.1:8000", stack.url)
    page = page.replace("127.0.0.1:50051", stack.address)
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert blocks
    return blocks


def test_the_python_examples_run_in_order(stack):
    names = {"__name__": "example"}
    for block in examples("python", stack):
        exec(compile(block, PAGE.name, "exec"), names)


def test_the_curl_examples_are_answered(stack):
    """Sent as curl would send them, so that the test needs no curl."""
    form = {"content-type": "application/x-www-form-urlencoded"}
    replies = []
    for line in "".join(examples("sh", stack)).replace("\\\n", "").splitlines():
        _, _, url, _, body = shlex.split(line)
        replies.append(json.loads(httpx.post(url, content=body, headers=form, timeout=300).text))
    chat, tokenized, detokenized = replies
    assert chat["choices"][0]["message"]["content"]
    assert "".join(token["piece"] for token in tokenized["tokens"]) == detokenized["prompt"]
