"""A small service that does on request whatever a test of the shared server needs.

It borrows the tokenizer's contract, and runs in a test's own loop or as `python -m tests.rpc.toy`.
"""

import asyncio
import threading
import time
from contextlib import asynccontextmanager

from tercet import errors
from tercet.cli import flags, options
from tercet.rpc import lifeline
from tercet.rpc.calls import caller_identity
from tercet.rpc.channel import open_channel
from tercet.rpc.server import running, serve
from tercet.rpc.settings import ServerSettings
from tercet.v1 import tokenizer_pb2, tokenizer_pb2_grpc

SERVICE = tokenizer_pb2.DESCRIPTOR.services_by_name["TokenizerService"]
Stub = tokenizer_pb2_grpc.TokenizerServiceStub


class Toy:
    def __init__(self, onward=None):
        self.onward = onward
        self.problem = None
        self.open_streams = 0

    async def load(self, server):
        server.watch(self.check)
        return self

    async def check(self):
        return self.problem

    async def Encode(self, request, context):
        """Do what the request's `tokenizer` field names."""
        if self.onward:
            return await self.onward.Encode(request)
        text = "".join(request.texts)
        match request.tokenizer:
            case "sleep":
                await asyncio.sleep(float(text))
            case "bug":
                raise KeyError(text)
            case "hang a thread":
                threading.Thread(target=time.sleep, args=[600]).start()
                self.problem = "The worker hangs."
            case name if name.endswith("Error"):
                raise getattr(errors, name)(text, reason="ASKED", field="texts[0]", size=len(text))
        return tokenizer_pb2.EncodeResponse()

    async def Decode(self, request, context):
        """Tell the caller what the call looks like from here."""
        if self.onward:
            return await self.onward.Decode(request)
        return tokenizer_pb2.DecodeResponse(
            texts=[caller_identity(), str(context.time_remaining())]
        )

    async def DecodeStream(self, requests, context):
        self.open_streams += 1
        try:
            async for request in requests:
                yield tokenizer_pb2.DecodeStreamResponse(token_ends=request.ids)
        finally:
            self.open_streams -= 1


def order(action, text=""):
    return tokenizer_pb2.EncodeRequest(tokenizer=action, texts=[text])


@asynccontextmanager
async def toy_server(toy=None, **settings):
    """Yield the toy's server, and a stub that calls it as another service would."""
    settings = ServerSettings(**{"drain_seconds": 0, **settings})
    async with (
        running("toy", SERVICE, (toy or Toy()).load, settings) as server,
        open_channel(f"localhost:{server.port}", settings) as channel,
    ):
        yield server, Stub(channel)


def command(settings: ServerSettings, port: options.Port, onward: str = ""):
    async def load(server):
        return await Toy(Stub(open_channel(onward, settings)) if onward else None).load(server)

    serve("toy", SERVICE, load, settings, port)


if __name__ == "__main__":
    lifeline.end_with_supervisor()
    flags.build("toy", command)()
