"""`tercet serve`: the four services under a supervisor."""

import asyncio
import sys
import tempfile
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import structlog
import typer

from tercet.cli import flags, options
from tercet.errors import SetupError
from tercet.rpc.logs import configure_logs
from tercet.rpc.ports import check_port
from tercet.rpc.settings import ServerSettings, address
from tercet.supervisor.child import Child
from tercet.supervisor.stack import supervise

_BACKENDS = ("tokenizer", "inference", "parser")
_SERVICES = ("gateway", *_BACKENDS)  # in the order of their ports
_SET_BY_SUPERVISOR = {"port", "unix_socket", *(f"{name}_address" for name in _BACKENDS)}
_LAST_PORT = 65535
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}

_COMMANDS = {name: import_module(f"tercet.cli.{name}").command for name in _SERVICES}


def _service_flags() -> dict[str, Any]:
    """Every service's flags, but for those that say where the services are."""
    return {
        name: parameter
        for service in (*_BACKENDS, "gateway")
        for name, parameter in flags.parameters_of(_COMMANDS[service]).items()
        if name not in _SET_BY_SUPERVISOR and flags.is_option(parameter)
    }


@flags.also_takes(_service_flags())
def command(
    context: typer.Context,
    model: options.Model = options.DEFAULT_MODEL,
    grpc_port: Annotated[
        int,
        typer.Option(
            help="The gateway's gRPC port. Tokenizer, inference and parser take the next three.",
            min=1,
            max=_LAST_PORT - len(_BACKENDS),
        ),
    ] = options.GATEWAY_PORT,
    **values: Any,
) -> None:
    """Serve a model: run the tokenizer, inference, parser and gateway, and keep them running.

    Example: tercet serve HuggingFaceTB/SmolLM2-1.7B-Instruct --http-port 8080
    """
    settings, http_port = flags.make_group(ServerSettings, values), values["http_port"]
    ports = _assign_ports(grpc_port, settings.metrics_port)
    _check_ports(settings.host, [http_port, *(p for own in ports.values() for p in own.values())])
    configure_logs("serve", settings)
    host = _LOOPBACK_OF.get(settings.host, settings.host)

    def announce() -> None:
        url = f"{'https' if settings.tls_cert else 'http'}://{address(host, http_port)}"
        structlog.get_logger().info("ready", model=model, url=url, grpc=address(host, grpc_port))

    # A flag that came from a variable reaches the services in their environment.
    typed = {name: value for name, value in values.items() if flags.was_typed(context, name)}
    service_flags = {name: typed | ports[name] for name in _SERVICES}
    with ExitStack() as scope:
        for name in _BACKENDS:
            target = address(host, ports[name]["port"])
            if settings.tls_cert:
                # A certificate seldom names loopback, so the gateway comes by a private socket.
                folder = scope.enter_context(tempfile.TemporaryDirectory(prefix="tercet-"))
                service_flags[name]["unix_socket"] = path = Path(folder, name)
                target = f"unix:{path}"
            service_flags["gateway"][f"{name}_address"] = target
        gateway, *backends = (_child(n, model, service_flags[n], settings) for n in _SERVICES)
        asyncio.run(supervise(gateway, backends, settings.drain_seconds, announce))


def _assign_ports(grpc_port: int, metrics_port: int | None) -> dict[str, dict[str, int]]:
    """Each service's port flags, counting up from the gateway's."""
    firsts = {"port": grpc_port} | ({"metrics_port": metrics_port} if metrics_port else {})
    return {
        service: {flag: first + place for flag, first in firsts.items()}
        for place, service in enumerate(_SERVICES)
    }


def _check_ports(host: str, ports: list[int]) -> None:
    reason = f"--grpc-port and --metrics-port each take {len(_SERVICES)} ports in a row."
    if max(ports) > _LAST_PORT:
        raise SetupError(f"There is no port {max(ports)}. {reason}")
    for port in ports:
        if ports.count(port) > 1:
            raise SetupError(f"Port {port} is asked for twice. {reason}")
        check_port(host, port)


def _child(name: str, model: str, values: dict[str, Any], settings: ServerSettings) -> Child:
    values = {key: value for key, value in values.items() if key != "api_key"}
    arguments = flags.to_arguments(_COMMANDS[name], values)
    if name in _BACKENDS:
        arguments += ["--", model]
    environment = {
        "TERCET_API_KEY": " ".join(settings.api_key),  # Any user can read a command line.
        "TERCET_UNIX_SOCKET": "",
        "PYTHONSAFEPATH": "1",  # Nothing is imported from the current folder.
    }
    return Child(name, [sys.executable, "-m", "tercet.cli", name, *arguments], environment)
