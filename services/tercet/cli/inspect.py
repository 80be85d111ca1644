"""`tercet inspect`."""

import json
from typing import Annotated

import typer

from tercet.cli import options
from tercet.cli.streams import one_line


def command(
    model: options.Model = options.DEFAULT_MODEL,
    revision: options.Revision = None,
    chat_template: options.ChatTemplate = None,
    device_id: Annotated[int, typer.Option(help="Which NVIDIA GPU to size it for.", min=0)] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show what Tercet detects in a model, and why. A checkpoint's weights are not downloaded.

    Example: tercet inspect HuggingFaceTB/SmolLM2-135M-Instruct
    """
    from tercet.cli.inspect_report import describe_model

    facts = describe_model(model, revision, chat_template, device_id)
    if as_json:
        values = {fact.name.lower().replace(" ", "_"): fact.value for fact in facts}
        typer.echo(json.dumps(values, indent=2, ensure_ascii=False))
        return
    width = max(len(fact.name) for fact in facts) + 2
    for fact in facts:
        if fact.text:
            typer.echo(typer.style(fact.name.ljust(width), bold=True) + one_line(fact.text))
