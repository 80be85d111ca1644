"""`tercet parser`: the parser service in the foreground."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from tercet.cli import options
from tercet.rpc.settings import ServerSettings

ReasoningFormat = Annotated[
    str | None, typer.Option(metavar="NAME", help="The format of reasoning; detected if left out.")
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A Python file that registers formats. Repeat for several."),
]


def command(
    settings: ServerSettings,
    model: options.OptionalModel = None,
    port: options.Port = options.PARSER_PORT,
    revision: options.Revision = None,
    chat_template: options.ChatTemplate = None,
    tool_format: Annotated[
        str | None, typer.Option(metavar="NAME", help="The format of calls; detected if left out.")
    ] = None,
    reasoning_format: ReasoningFormat = None,
    parser_plugin: Plugins = None,
) -> None:
    """Run the parser service. It needs no weights, so it can stand in front of any engine.

    With no MODEL it serves the format that --chat-template or --tool-format gives, and with none
    of the three, the default model's.

    Example: tercet parser --tool-format hermes --reasoning-format qwen3
    """
    import structlog

    from tercet.parser.registry import registry
    from tercet.parser.resolve import load_model
    from tercet.parser.service import ParserService
    from tercet.rpc.server import Server, serve
    from tercet.v1 import parser_pb2

    if not (model or chat_template or tool_format or reasoning_format):
        model = options.DEFAULT_MODEL

    def load_all() -> ParserService:
        registry.load_plugins(parser_plugin or ())
        template, vocabulary = load_model(model, revision, chat_template)
        service = ParserService(template, vocabulary, tool_format, reasoning_format)
        found = service.detection
        structlog.get_logger().info(
            "format", calls=found.tool_format, reasoning=found.reasoning_format, by=found.step.value
        )
        return service

    async def load(server: Server) -> ParserService:
        return await asyncio.to_thread(load_all)

    serve("parser", parser_pb2.DESCRIPTOR.services_by_name["ParserService"], load, settings, port)
