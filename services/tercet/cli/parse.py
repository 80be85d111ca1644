"""`tercet parse`: turn a model's output into a message, with no server."""

import sys
from typing import Annotated

import typer

from tercet.cli import options, streams
from tercet.cli.parser import Plugins, ReasoningFormat
from tercet.errors import InvalidInputError, TercetError
from tercet.json_text import load_json


def command(
    file: streams.InputFile = None,
    jsonl: Annotated[
        bool, typer.Option("--jsonl", help="Read one JSON object a line, and answer each with one.")
    ] = False,
    chunk_size: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Feed N characters at a time.")
    ] = None,
    tools: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(metavar="FILE", help="The offered tools, as a JSON array in OpenAI's shape."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", metavar="MODEL", help="Detect the format of this model."),
    ] = None,
    revision: options.Revision = None,
    chat_template: options.ChatTemplate = None,
    tool_format: Annotated[
        str | None,
        typer.Option(
            "--tool-format", "--format", metavar="NAME", help="The format; detected if left out."
        ),
    ] = None,
    reasoning_format: ReasoningFormat = None,
    parser_plugin: Plugins = None,
    prompt: Annotated[str, typer.Option(help="The end of the prompt.")] = "",
    cut_off: Annotated[
        bool, typer.Option("--cut-off", help="A token limit ended the output.")
    ] = False,
) -> None:
    """Turn a model's output into reasoning, content and tool calls, as JSON.

    Only a call to an offered tool is a call. With --jsonl each line is an object with "output" and,
    in place of the flags, any of "tools", "prompt", "template" (a path), "format" and "finish".

    Example: tercet parse --tools tools.json --format hermes reply.txt
    """
    from tercet.parser.records import Record, RecordParser
    from tercet.parser.registry import registry
    from tercet.parser.resolve import load_model

    registry.load_plugins(parser_plugin or ())
    template, vocabulary = load_model(model, revision, chat_template)
    parser = RecordParser(
        template, sorted(vocabulary.markers) if vocabulary else (), reasoning_format, chunk_size
    )
    defaults = {
        "tools": load_json(tools.read(), field="--tools") if tools else None,
        "prompt": prompt,
        "format": tool_format,
        "finish": "length" if cut_off else "stop",
    }
    source = file or sys.stdin.buffer

    def answer(fields: object, place: str) -> None:
        try:
            reply = parser.parse(Record.of(fields, defaults))
        except TercetError as error:
            raise InvalidInputError(f"{place}{error}") from error
        streams.write(f"{reply}\n")

    if jsonl:
        for line, fields in streams.read_json_lines(source):
            answer(fields, f"{line}: ")
    else:
        answer({"output": streams.read_text(source)}, "")
