"""`tercet tokenizer`: the tokenizer service in the foreground."""

import asyncio
from typing import Annotated

import typer

from tercet.cli import options
from tercet.rpc.settings import ServerSettings


def command(
    settings: ServerSettings,
    model: options.Model = options.DEFAULT_MODEL,
    port: options.Port = options.TOKENIZER_PORT,
    revision: options.Revision = None,
    chat_template: options.ChatTemplate = None,
    extra_tokenizer: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", help="Serve this tokenizer too. Repeat it for several."),
    ] = None,
) -> None:
    """Run the tokenizer service. It needs no weights.

    MODEL may also be cl100k_base, o200k_base, p50k_base, r50k_base, the name of an OpenAI model,
    or a .tiktoken file.

    Example: tercet tokenizer cl100k_base --extra-tokenizer o200k_base
    """
    from tercet.rpc.server import Server, serve
    from tercet.tokenizer.core import Tokenizer
    from tercet.tokenizer.service import TokenizerService
    from tercet.v1 import tokenizer_pb2

    def load_all() -> TokenizerService:
        first = Tokenizer(model, revision, chat_template)
        return TokenizerService([first, *map(Tokenizer, extra_tokenizer or ())])

    async def load(server: Server) -> TokenizerService:
        return await asyncio.to_thread(load_all)

    service = tokenizer_pb2.DESCRIPTOR.services_by_name["TokenizerService"]
    serve("tokenizer", service, load, settings, port)
