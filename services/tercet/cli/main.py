"""The entry point. Each command is a module here with a function `command`, imported on use."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from tercet.cli import flags, streams
from tercet.errors import TercetError
from tercet.rpc import lifeline

COMMANDS = (
    *("serve", "chat", "demo", "pull", "inspect", "cache", "tokenize", "parse"),
    *("tokenizer", "inference", "parser", "gateway", "health"),
)

# Libraries read these as they are imported, so they are set before any command's module is.
_ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # numpy's BLAS would keep a thread spinning on each core that the model needs.
    "OPENBLAS_NUM_THREADS": "1",
    "GRPC_VERBOSITY": "ERROR",
    "GRPC_ENABLE_FORK_SUPPORT": "0",
}


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> TyperCommand | None:
        if cmd_name not in COMMANDS:
            return None
        return flags.build(cmd_name, import_module(f"tercet.cli.{cmd_name}").command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"tercet {version('tercet')}")
        raise typer.Exit


app = typer.Typer(
    cls=_LazyGroup,
    add_completion=False,
    rich_markup_mode=None,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "token_normalize_func": str.lower,  # so that TERCET_LOG_LEVEL=DEBUG is understood
    },
)


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Serve language models to programs, with tool calls and JSON that are always valid.

    Example: tercet serve ibm-granite/granite-4.0-350m
    """


def main() -> None:
    """Run the command that the arguments name."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # Python's last collection would take a fifth of a short command's time, to free what the
    # system is about to.
    atexit.register(gc.freeze)
    streams.prepare()
    lifeline.end_with_supervisor()
    try:
        app(prog_name="tercet")
    except (TercetError, OSError) as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        _fail(f"This command needs {error.name}, which is not installed.")
    except UnicodeEncodeError as error:
        _fail(f"{error.object!a:.80} is not UTF-8.")


def _fail(message: str) -> NoReturn:
    if lifeline.is_supervised():
        lifeline.report_failure(message)
    else:
        label = typer.style("Error:", fg="red", bold=True)
        typer.echo(f"{label} {streams.printable(message)}", err=True)
    sys.exit(1)
