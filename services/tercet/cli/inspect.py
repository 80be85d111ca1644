"""`tercet inspect`."""

import json
from typing import Annotated

import typer

from tercet.cli import options


def command(
    model: options.Model = options.DEFAULT_MODEL,
    revision: options.Revision = None,
    chat_template: options.ChatTemplate = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show what Tercet detects in a model, and why. A checkpoint's weights are not downloaded.

    Example: tercet inspect HuggingFaceTB/SmolLM2-135M-Instruct
    """
    from tercet.cli.inspect_report import describe_model

    facts = describe_model(model, revision, chat_template)
    if as_json:
        values = {fact.name.lower().replace(" ", "_"): fact.value for fact in facts}
        typer.echo(json.dumps(values, indent=2, ensure_ascii=False))
        return
    width = max(len(fact.name) for fact in facts) + 2
    for fact in facts:
        # A model's files can hold any text, and none of it should drive the terminal.
        text = "".join(each if each.isprintable() else repr(each)[1:-1] for each in fact.text)
        if text:
            typer.echo(f"{typer.style(fact.name.ljust(width), bold=True)}{text}")
