"""`tercet cache`."""

from typing import Annotated, Literal

import typer
from rich.filesize import decimal

from tercet.cli.streams import one_line
from tercet.errors import NotFoundError
from tercet.model.cache import CacheEntry, cache_folder, list_entries, remove_entry


def command(
    action: Annotated[Literal["list", "clear"], typer.Argument(metavar="list|clear")] = "list",
    text: Annotated[
        str,
        typer.Argument(
            metavar="TEXT", help="Only the entries whose names hold this.", show_default=False
        ),
    ] = "",
) -> None:
    """List or clear the converted models and tokenizers, which are rebuilt when needed.

    Downloads are not here: they are in the hub's cache, which `hf cache` manages.

    Example: tercet cache clear smollm2
    """
    entries = [entry for entry in list_entries() if text.lower() in _name(entry).lower()]
    if text and not entries:
        raise NotFoundError(f"No entry in {cache_folder()} has {text!r} in its name.")
    total_bytes = 0
    for entry in sorted(entries, key=lambda entry: (entry.kind, _name(entry))):
        if action == "clear" and not remove_entry(entry):
            typer.echo(f"Kept {entry.path}, which another process is building.", err=True)
            continue
        total_bytes += entry.size_bytes
        typer.echo(f"{decimal(entry.size_bytes):>9}  {entry.kind:<9}  {one_line(_name(entry))}")
    where = "freed in" if action == "clear" else "in"
    typer.echo(f"{decimal(total_bytes):>9}  {where} {cache_folder()}")


def _name(entry: CacheEntry) -> str:
    return entry.label or "(unfinished)"
