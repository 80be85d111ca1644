"""`tercet demo`: start the stack, show it at work, and stop it."""

import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import typer

from tercet.cli import health, options
from tercet.errors import SetupError, TercetError, UnavailableError
from tercet.rpc.ports import check_port

_HOST = "127.0.0.1"
_PORT_COUNT = 5  # four for gRPC, then one for HTTP
# Set for a real server, these would lock the demo's client out, or take that server's ports.
_IGNORED_VARIABLES = ("TERCET_TLS_", "TERCET_METRICS_PORT")


def command(model: options.Model = options.DEFAULT_MODEL) -> None:
    """Start the four services, stream a tool call and a schema-bound answer, and stop.

    Example: tercet demo
    """
    from tercet.cli.demo_scenes import play
    from tercet.client import Client, ServiceError

    typer.secho(f"Starting the tokenizer, inference, parser and gateway for {model}", dim=True)
    with _stack(model) as address, Client(address) as client:
        try:
            play(client)
        except ServiceError as error:
            raise TercetError(str(error)) from None
    typer.echo(
        "\nNext, run `tercet serve`. Then open the playground at "
        f"http://localhost:{options.HTTP_PORT}, or run `tercet chat`."
    )


@contextmanager
def _stack(model: str) -> Iterator[str]:
    """Run `tercet serve` on free ports, and yield its address once it is ready."""
    port = _free_ports()
    flags = ["--host", _HOST, "--grpc-port", str(port), "--http-port", str(port + _PORT_COUNT - 1)]
    serve = [sys.executable, "-P", "-m", "tercet.cli", "serve", "--log-level", "warning", *flags]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the stack is stopped too
    variables = {k: v for k, v in os.environ.items() if not k.startswith(_IGNORED_VARIABLES)}
    with subprocess.Popen([*serve, "--", model], env=variables) as process:
        try:
            address = f"{_HOST}:{port}"
            while not _is_serving(address):
                if process.poll() is not None:
                    raise typer.Exit(1)  # It has said why.
                time.sleep(0.1)
            yield address
        finally:
            process.terminate()
            process.wait()


def _free_ports() -> int:
    """The first of some free ports in a row, so that the demo can run beside a server."""
    for first in random.sample(range(20_000, 30_000), 50):
        with suppress(SetupError):
            for port in range(first, first + _PORT_COUNT):
                check_port(_HOST, port)
            return first
    raise SetupError(f"Found no free ports on {_HOST}.")


def _is_serving(address: str) -> bool:
    try:
        health.check(address)
    except UnavailableError:
        return False
    return True
