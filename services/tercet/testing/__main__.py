"""`python -m tercet.testing`: the scripted engine as a process."""

import asyncio
import sys
from typing import Annotated

import typer

from tercet.cli import flags, options
from tercet.errors import TercetError
from tercet.model.locate import locate_model
from tercet.model.vocabulary import load_vocabulary
from tercet.rpc.server import Server, serve
from tercet.rpc.settings import ServerSettings
from tercet.testing.engine import CONTEXT_TOKENS, DESCRIPTOR, ScriptedEngine


def command(
    settings: ServerSettings,
    model: options.Model = options.DEFAULT_MODEL,
    port: options.Port = options.INFERENCE_PORT,
    context_tokens: Annotated[int, typer.Option(help="The window.", min=2)] = CONTEXT_TOKENS,
) -> None:
    """Run an inference service that writes the script in each prompt.

    Example: python -m tercet.testing openai-community/gpt2 --port 50053
    """

    def build() -> ScriptedEngine:
        source = locate_model(model, weights=False)
        return ScriptedEngine(source.name, load_vocabulary(source), context_tokens)

    async def load(server: Server) -> ScriptedEngine:
        return await asyncio.to_thread(build)

    serve("inference", DESCRIPTOR, load, settings, port, waits_for_turns=False)


if __name__ == "__main__":
    try:
        flags.build("scripted", command).main(prog_name="python -m tercet.testing")
    except TercetError as error:
        sys.exit(f"Error: {error}")
