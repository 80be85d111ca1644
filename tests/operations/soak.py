"""A mixed load in which every request knows its own right answer."""

import asyncio
import json
import random
from collections import Counter
from dataclasses import dataclass

import aiohttp
import grpc

from tercet.testing import Script
from tercet.v1 import chat_pb2, chat_pb2_grpc
from tercet.wire import assemble

WORDS = ("apple", "river", "stone", "tiger", "cloud", "piano", "candle", "window")
MANNERS = {"plain": 10, "cancel": 2, "deadline": 2, "slow": 1, "bad": 2}
_HUNG_SECONDS = 300


@dataclass
class Case:
    """A prompt, what constrains its reply, and the one reply that is right."""

    prompt: str
    content: str = ""
    arguments: dict | None = None
    schema: dict | None = None


def scripted_case(number, rng):
    text = " ".join(f"{number}·{rng.choice(WORDS)}🦀" for _ in range(rng.randint(1, 4)))
    pace = rng.choice([None, None, 500])
    if rng.random() < 0.7:
        return Case(Script([text[:3], text[3:]], tokens_per_second=pace).as_prompt(), text)
    call = json.dumps({"name": "note", "arguments": {"text": text}})
    script = Script(["<tool_call>\n", call, "\n</tool_call>"], tokens_per_second=pace)
    return Case(script.as_prompt(), arguments={"text": text}, schema={"type": "object"})


def model_case(number, rng):
    """The grammar allows every word, so the right one can come only from this request's KV."""
    word = rng.choice(WORDS)
    prompt = f'Request {number}. Reply with exactly this JSON string: "{word}"'
    return Case(prompt, json.dumps(word), schema={"enum": WORDS})


class RefusedError(Exception):
    """An explicit error, by its gRPC name."""


class Soak:
    """Sends requests over gRPC and HTTP, streamed and not, and counts how each ended."""

    def __init__(self, url, make_case):
        self.outcomes = Counter()
        self._url, self._make_case = url, make_case
        self._sent = 0

    async def run(self, channel, session, count, clients, *, outage=False):
        self._stub, self._session = chat_pb2_grpc.ChatServiceStub(channel), session
        numbers = iter(range(self._sent, self._sent + count))
        self._sent += count

        async def client():
            for number in numbers:
                async with asyncio.timeout(_HUNG_SECONDS):
                    outcome = await self._attempt(number, outage)
                self.outcomes[outcome] += 1
                if outcome == "UNAVAILABLE":
                    await asyncio.sleep(1)

        await asyncio.gather(*(client() for _ in range(clients)))

    async def _attempt(self, number, outage):
        rng = random.Random(number)
        case = self._make_case(number, rng)
        [manner] = rng.choices(list(MANNERS), MANNERS.values())
        patience = 10 ** rng.uniform(-3, 0)
        send = self._over_grpc if manner == "deadline" or rng.random() < 0.5 else self._over_http
        try:
            async with asyncio.timeout(patience if manner == "cancel" else None):
                content, calls = await send(
                    case,
                    stream=manner == "slow" or rng.random() < 0.5,
                    pause=0.1 if manner == "slow" else 0,
                    spoil=rng.choice(["stop", "schema", "length"]) if manner == "bad" else None,
                    **({"deadline": patience} if manner == "deadline" else {}),
                )
        except TimeoutError:
            assert manner == "cancel"
            return "cancelled"
        except RefusedError as error:
            code = error.args[0]
            expected = {"bad": "INVALID_ARGUMENT", "deadline": "DEADLINE_EXCEEDED"}.get(manner)
            assert code == expected or (outage and code == "UNAVAILABLE"), (number, manner, error)
            return code
        assert manner != "bad", number
        assert content == case.content, (number, content)
        assert list(map(json.loads, calls)) == ([case.arguments] if case.arguments else []), number
        return "right"

    async def _over_grpc(self, case, *, stream, pause, spoil, deadline=None):
        request = chat_pb2.ChatRequest(messages=[{"role": "ROLE_USER", "content": case.prompt}])
        request.options.sampling.temperature = 0
        if case.arguments:
            request.tools.add(name="note", parameters_json=json.dumps(case.schema))
        elif case.schema:
            request.options.constraint.schema_json = json.dumps(case.schema)
        match spoil:
            case "stop":
                request.options.stop_strings.extend(["x"] * 1000)
            case "schema":
                request.tools.add(name="broken", parameters_json='{"type": ')
            case "length":
                request.messages[0].content += " 1" * 70_000
        try:
            if stream:
                events, wrapped = [], chat_pb2.StreamChatRequest(request=request)
                call = self._stub.StreamChat(wrapped, timeout=deadline)
                try:
                    async for response in call:
                        events += response.events
                        await asyncio.sleep(pause)
                finally:
                    call.cancel()
                message, _ = assemble(events)
            else:
                response = await self._stub.Chat(request, timeout=deadline)
                message = response.message
        except grpc.aio.AioRpcError as error:
            raise RefusedError(error.code().name, error.details()) from None
        assert response.HasField("finish")
        return message.content, [call.arguments_json for call in message.tool_calls]

    async def _over_http(self, case, *, stream, pause, spoil):
        body = {
            "messages": [{"role": "user", "content": case.prompt}],
            "temperature": 0,
            "stream": stream,
        }
        if case.arguments:
            function = {"name": "note", "parameters": case.schema}
            body["tools"] = [{"type": "function", "function": function}]
        elif case.schema:
            schema = {"name": "word", "schema": case.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        data = json.dumps(body)[: -1 if spoil else None]
        headers = {"content-type": "application/json"}
        parts = []
        try:
            url = f"{self._url}/v1/chat/completions"
            async with self._session.post(url, data=data, headers=headers) as response:
                if response.status != 200:
                    code = {400: "INVALID_ARGUMENT", 503: "UNAVAILABLE"}.get(response.status)
                    raise RefusedError(code, await response.text())
                async for line in response.content:
                    if (text := line.removeprefix(b"data: ")).startswith(b"{"):
                        parts.append(json.loads(text))
                        await asyncio.sleep(pause)
        except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError) as error:
            raise RefusedError("UNAVAILABLE", error) from None
        if error := parts[-1].get("error"):
            raise RefusedError(error["code"].upper(), error)
        choices = [choice for part in parts for choice in part["choices"]]
        assert choices[-1]["finish_reason"] in ("stop", "tool_calls")
        messages = [choice["delta" if stream else "message"] for choice in choices]
        calls = [call["function"] for each in messages for call in each.get("tool_calls") or []]
        arguments = "".join(call.get("arguments", "") for call in calls)
        return "".join(each.get("content") or "" for each in messages), [arguments] if calls else []
