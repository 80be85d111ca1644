"""`tercet inference`."""

import asyncio
from typing import Annotated

import typer

from tercet.cli import options
from tercet.inference.settings import MAX_QUEUED_REQUESTS, RuntimeSettings
from tercet.rpc.settings import ServerSettings


def command(
    settings: ServerSettings,
    runtime: RuntimeSettings,
    model: options.Model = options.DEFAULT_MODEL,
    port: options.Port = options.INFERENCE_PORT,
    revision: options.Revision = None,
    chat_template: options.ChatTemplate = None,
    drafts: Annotated[
        bool, typer.Option(help="Guess tokens ahead and verify them, which changes no result.")
    ] = True,
    max_queued: Annotated[
        int, typer.Option(help="How many requests may wait for a place in the batch.", min=0)
    ] = MAX_QUEUED_REQUESTS,
) -> None:
    """Run the inference service, which continues token ids.

    Example: tercet inference HuggingFaceTB/SmolLM2-135M-Instruct --precision float32
    """
    from tercet.inference.architectures.load import locate_weights
    from tercet.inference.served import ServedModel
    from tercet.inference.service import InferenceService
    from tercet.rpc.server import Server, serve
    from tercet.v1 import inference_pb2

    async def load(server: Server) -> InferenceService:
        source = await asyncio.to_thread(locate_weights, model, revision)
        served = await ServedModel.load(
            source, runtime, chat_template=chat_template, drafts=drafts, max_queued=max_queued
        )
        server.resources.push_async_callback(served.engine.stop)

        async def problem() -> str | None:
            return served.engine.problem

        server.watch(problem)
        return InferenceService(served)

    service = inference_pb2.DESCRIPTOR.services_by_name["InferenceService"]
    serve("inference", service, load, settings, port, waits_for_turns=False)
