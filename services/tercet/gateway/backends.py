"""The gateway's calls to the other three services. Whatever fails is raised as a TercetError."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar, cast

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tercet.errors import SetupError, TercetError, UnavailableError
from tercet.gateway.served_model import ServedModel, agree_on_model
from tercet.rpc.channel import AFFINITY_HEADER
from tercet.rpc.status import from_rpc_error
from tercet.v1 import inference_pb2 as inference
from tercet.v1 import parser_pb2 as parser
from tercet.v1 import tokenizer_pb2 as tokenizer
from tercet.v1.inference_pb2_grpc import InferenceServiceStub
from tercet.v1.parser_pb2_grpc import ParserServiceStub
from tercet.v1.tokenizer_pb2_grpc import TokenizerServiceStub

Request = TypeVar("Request")
Response = TypeVar("Response")

_PROBE_SECONDS = 3


class Incoming(Generic[Response]):
    """The responses of a streaming call."""

    def __init__(
        self,
        service: str,
        call: "grpc.aio.UnaryStreamCall[Any, Response] | grpc.aio.StreamStreamCall[Any, Response]",
    ) -> None:
        self._service = service
        self._call = call

    async def receive(self) -> Response:
        """The next response, which must come."""
        try:
            response = await self._call.read()
        except grpc.aio.AioRpcError as error:
            raise _explain(error, self._service) from None
        if response is grpc.aio.EOF:
            raise UnavailableError(f"The {self._service} service ended a reply before its finish.")
        return cast(Response, response)

    async def finish(self) -> None:
        """End the call cleanly, so that the service does not count it as cancelled."""
        await self._call.code()

    def cancel(self) -> None:
        self._call.cancel()


class Exchange(Incoming[Response], Generic[Request, Response]):
    """A stream that answers each request with one response."""

    _call: "grpc.aio.StreamStreamCall[Request, Response]"

    async def ask(self, request: Request) -> Response:
        # A write can only tell that the call is over. The read that follows tells why.
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            await self._call.write(request)
        return await self.receive()

    async def finish(self) -> None:
        with suppress(grpc.aio.AioRpcError, grpc.aio.InternalError):
            await self._call.done_writing()
            while await self._call.read() is not grpc.aio.EOF:
                pass


class Backends:
    """The tokenizer, inference and parser services, by their channels."""

    def __init__(self, channels: Mapping[str, grpc.aio.Channel]) -> None:
        self._tokenizer = TokenizerServiceStub(channels["tokenizer"])
        self._inference = InferenceServiceStub(channels["inference"])
        self._parser = ParserServiceStub(channels["parser"])
        self._channels = channels
        self._health = {name: health_pb2_grpc.HealthStub(each) for name, each in channels.items()}

    def are_connected(self) -> bool:
        """Whether no connection is known to have broken. It costs no call."""
        ready = grpc.ChannelConnectivity.READY
        return all(channel.get_state() == ready for channel in self._channels.values())

    async def check_health(self) -> None:
        """Raise UnavailableError, naming each service that is not serving."""
        serving = await asyncio.gather(*map(self._is_serving, self._health))
        if down := [name for name, up in zip(self._health, serving, strict=True) if not up]:
            raise UnavailableError(f"Not every service is ready. Waiting for: {', '.join(down)}.")

    async def describe(self) -> ServedModel:
        """Ask each service about its model, and raise SetupError if they disagree."""
        engine = self._inference.GetModel(inference.GetModelRequest())
        listing = self._tokenizer.ListTokenizers(tokenizer.ListTokenizersRequest())
        detected = self._parser.DetectFormat(parser.DetectFormatRequest())
        return agree_on_model(
            await _result("inference", engine),
            (await _result("tokenizer", listing)).tokenizers,
            await _result("parser", detected),
        )

    async def render(self, request: tokenizer.RenderChatRequest) -> tokenizer.RenderChatResponse:
        return await _result("tokenizer", self._tokenizer.RenderChat(request))

    async def encode(self, request: tokenizer.EncodeRequest) -> Sequence[int]:
        return (await _result("tokenizer", self._tokenizer.Encode(request))).results[0].ids

    async def decode(self, request: tokenizer.DecodeRequest) -> tokenizer.DecodeResponse:
        return await _result("tokenizer", self._tokenizer.Decode(request))

    async def build_grammar(
        self, request: parser.BuildGrammarRequest
    ) -> parser.BuildGrammarResponse:
        return await _result("parser", self._parser.BuildGrammar(request))

    def generate(
        self, request: inference.GenerateRequest, affinity: str
    ) -> Incoming[inference.GenerateResponse]:
        call = self._inference.Generate(request, metadata=((AFFINITY_HEADER, affinity),))
        return Incoming("inference", call)

    def decode_stream(
        self,
    ) -> Exchange[tokenizer.DecodeStreamRequest, tokenizer.DecodeStreamResponse]:
        return Exchange("tokenizer", self._tokenizer.DecodeStream())

    def parse_stream(self) -> Exchange[parser.ParseStreamRequest, parser.ParseStreamResponse]:
        return Exchange("parser", self._parser.ParseStream())

    async def _is_serving(self, service: str) -> bool:
        request = health_pb2.HealthCheckRequest()
        try:
            response = await self._health[service].Check(request, timeout=_PROBE_SECONDS)
        except grpc.aio.AioRpcError:
            return False
        return bool(response.status == health_pb2.HealthCheckResponse.SERVING)


async def _result(service: str, call: Awaitable[Response]) -> Response:
    try:
        return await call
    except grpc.aio.AioRpcError as error:
        raise _explain(error, service) from None


def _explain(error: grpc.aio.AioRpcError, service: str) -> TercetError:
    if error.code() == grpc.StatusCode.UNAUTHENTICATED:  # The caller's own key is not at fault.
        return SetupError(f"The {service} service refused the gateway. Give both the same API key.")
    return from_rpc_error(error, f"The {service} service")
