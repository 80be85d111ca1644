"""One question, asked over HTTP, gRPC or the command line. All are greedy and streamed."""

import json
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from tercet.client import Client
from tests.processes import TERCET


@dataclass
class Question:
    """`exchange` is an earlier (tool name, arguments, result) that follows the user's text."""

    text: str
    max_tokens: int
    tools: list = field(default_factory=list)
    schema: dict | None = None
    exchange: tuple[str, dict, str] | None = None

    def messages(self, spell_call):
        messages = [{"role": "user", "content": self.text}]
        if self.exchange:
            name, arguments, result = self.exchange
            call = {"id": "call12345", **spell_call(name, json.dumps(arguments))}
            messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": "call12345", "content": result})
        return messages


@dataclass
class Answer:
    """Each call is (name, arguments). The command line does not report a token count."""

    content: str
    calls: list
    output_tokens: int | None = None


def loads_or_none(text):
    with suppress(ValueError):
        return json.loads(text)
    return None


class Http:
    def __init__(self, url):
        self._client = httpx.Client(base_url=url, timeout=900, trust_env=False)
        self._model = self._client.get("models").json()["data"][0]["id"]

    def ask(self, question):
        content, calls, usage = "", {}, {}
        with self._client.stream("POST", "chat/completions", json=self._body(question)) as response:
            response.raise_for_status()
            chunks = [json.loads(t[6:]) for t in response.iter_lines() if t.startswith("data: {")]
        for chunk in chunks:
            usage = chunk.get("usage") or usage
            for delta in (choice["delta"] for choice in chunk["choices"]):
                content += delta.get("content") or ""
                for piece in delta.get("tool_calls") or ():
                    calls.setdefault(piece["index"], []).append(piece["function"])
        joined = [
            ["".join(piece.get(key) or "" for piece in pieces) for key in ("name", "arguments")]
            for pieces in calls.values()
        ]
        parsed = [(name, loads_or_none(arguments)) for name, arguments in joined]
        return Answer(content, parsed, usage["completion_tokens"])

    def _body(self, question):
        def spell_call(name, arguments):
            return {"type": "function", "function": {"name": name, "arguments": arguments}}

        body = {
            "model": self._model,
            "messages": question.messages(spell_call),
            "max_tokens": question.max_tokens,
            "temperature": 0,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if question.tools:
            body["tools"] = question.tools
        if question.schema:
            described = {"name": "answer", "schema": question.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        return body


class Grpc:
    def __init__(self, address):
        self._client = Client(address)

    def ask(self, question):
        reply = self._client.stream(
            question.messages(lambda name, text: {"name": name, "arguments_json": text}),
            tools=question.tools,
            schema=question.schema,
            max_tokens=question.max_tokens,
            temperature=0,
        ).reply()
        calls = [(call.name, json.loads(call.arguments_json)) for call in reply.tool_calls]
        return Answer(reply.content, calls, reply.finish.usage.output_token_count)


class CommandLine:
    """One `tercet chat` process for each question, which cannot carry an earlier exchange."""

    def __init__(self, address):
        self._command = [*TERCET, "chat", "--gateway-address", address, "--temperature", "0"]

    def ask(self, question):
        command = [*self._command, "--max-tokens", str(question.max_tokens)]
        with tempfile.TemporaryDirectory() as folder:
            for name, value in (("tools", question.tools), ("schema", question.schema)):
                if value:
                    Path(folder, name).write_text(json.dumps(value))
                    command += [f"--{name}", Path(folder, name)]
            run = subprocess.run(
                command, input=question.text, capture_output=True, text=True, check=False
            )
        if run.returncode not in (0, 3):  # 3 is a reply that reached its limit.
            raise RuntimeError(run.stderr)
        lines = map(loads_or_none, run.stdout.splitlines() if question.tools else ())
        return Answer(run.stdout, [(call["name"], call["arguments"]) for call in lines if call])
