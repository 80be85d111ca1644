"""`tercet pull`."""

import typer

from tercet.cli import options
from tercet.cli.streams import printable
from tercet.inference.settings import RuntimeSettings


def command(
    runtime: RuntimeSettings,
    model: options.Model = options.DEFAULT_MODEL,
    revision: options.Revision = None,
) -> None:
    """Download and convert a model now, so that serving it starts at once and needs no network.

    Give the --device and --precision that you will serve it with.

    Example: tercet pull HuggingFaceTB/SmolLM2-1.7B-Instruct --precision int4
    """
    from tercet.inference.architectures.load import locate_weights
    from tercet.inference.devices import load_runtime
    from tercet.model.vocabulary import load_vocabulary

    source = locate_weights(model, revision)
    info = load_runtime(source, runtime, load_vocabulary(source).size).info
    for note in source.notes:
        typer.echo(printable(note), err=True)
    typer.echo(printable(f"{source.name} is ready to serve on {info.device} ({info.precision})."))
