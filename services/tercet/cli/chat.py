"""`tercet chat`: talk to a running stack."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tercet.cli import options, streams
from tercet.errors import InvalidInputError, TercetError
from tercet.json_text import load_json

if TYPE_CHECKING:
    from tercet.v1.common_pb2 import Tool

EXIT_INCOMPLETE = 3
_LEADING_BLANK_LINES = re.compile(r"\A\s*\n")


def _file(text: str) -> Any:
    return typer.Option(help=text, exists=True, dir_okay=False)


def _text(argument: str | None) -> str | None:
    """Arguments are UTF-8 like everything else, whatever the locale says."""
    try:
        return argument and os.fsencode(argument).decode()
    except UnicodeDecodeError as error:
        raise typer.BadParameter(f"it is not UTF-8: {error}.") from None


def command(
    prompt: Annotated[
        str | None,
        typer.Argument(
            metavar="PROMPT", help="Answer this and exit. Piped input follows it.", callback=_text
        ),
    ] = None,
    system: Annotated[
        str | None, typer.Option(help="Instructions for the model.", callback=_text)
    ] = None,
    tools: Annotated[Path | None, _file("A JSON array of tools, in OpenAI's form.")] = None,
    schema: Annotated[Path | None, _file("A JSON Schema that binds each answer.")] = None,
    temperature: Annotated[
        float | None, typer.Option(help="0 always takes the likeliest token.", min=0)
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Makes replies repeatable.", min=0, max=2**63 - 1)
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(help="The most tokens in a reply.", min=1, max=2**31 - 1)
    ] = None,
    gateway_address: Annotated[
        str, typer.Option(help="The gateway's gRPC address.")
    ] = f"localhost:{options.GATEWAY_PORT}",
    api_key: Annotated[str | None, typer.Option(help="The key, if the server wants one.")] = None,
    tls_ca: Annotated[Path | None, _file("Use TLS, and trust this authority.")] = None,
) -> None:
    """Talk to a running stack.

    In a pipe it prints the answer, and each tool call as a line of JSON. It exits with 3 when
    the reply was cut off or held a broken call.

    Example: tercet chat --tools tools.json "What is the weather in Oslo?"
    """
    import grpc

    from tercet.cli.chat_display import is_complete
    from tercet.cli.chat_session import Session
    from tercet.client import Client, ServiceError

    credentials = grpc.ssl_channel_credentials(tls_ca.read_bytes()) if tls_ca else None
    try:
        client = Client(gateway_address, api_key=api_key, credentials=credentials)
    except ValueError as error:
        raise InvalidInputError(str(error)) from None
    session = Session(
        client,
        system=system,
        tools=_read_tools(tools) if tools else [],
        schema=_read_schema(schema) if schema else None,
        options={"temperature": temperature, "seed": seed, "max_tokens": max_tokens},
    )
    with client:
        if prompt is None and sys.stdin.isatty():
            session.converse()
            return
        try:
            reply = session.ask(_read_message(prompt))
        except ServiceError as error:
            raise TercetError(session.explain(error)) from None
    if not is_complete(reply):
        raise typer.Exit(EXIT_INCOMPLETE)


def _read_message(prompt: str | None) -> str:
    parts = [prompt or ""]
    if not sys.stdin.isatty():
        parts.append(streams.read_text(sys.stdin.buffer))
    trimmed = (_LEADING_BLANK_LINES.sub("", part).rstrip() for part in parts)
    if message := "\n\n".join(filter(None, trimmed)):
        return message
    raise InvalidInputError("There is nothing to answer. Give a PROMPT, or pipe text in.")


def _read_schema(path: Path) -> dict[str, Any]:
    schema = load_json(path.read_bytes(), field=str(path))
    if not isinstance(schema, dict):
        raise InvalidInputError(f"{path} must hold a JSON Schema, which is an object.")
    return schema


def _read_tools(path: Path) -> "list[Tool]":
    from tercet.client import to_tool

    entries = load_json(path.read_bytes(), field=str(path))
    if isinstance(entries, dict):
        entries = entries.get("tools", entries)
    tools = []
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        try:
            tools.append(to_tool(entry))
        except TypeError as error:
            raise InvalidInputError(f"{path}, tool {number}: {error}") from None
    return tools
