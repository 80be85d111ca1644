"""`tercet health`: a probe for containers and scripts."""

from typing import Annotated

import typer

from tercet.cli import options
from tercet.errors import UnavailableError

_TIMEOUT_SECONDS = 5


def command(
    target: Annotated[
        str, typer.Argument(metavar="ADDRESS", help="HOST:PORT, or unix:PATH to get past TLS.")
    ] = f"127.0.0.1:{options.GATEWAY_PORT}",
) -> None:
    """Exit with status 0 if a service is ready, and 1 if it is not.

    Example: tercet health 127.0.0.1:50053
    """
    check(target)
    typer.echo("SERVING")


def check(target: str) -> None:
    """Raise UnavailableError unless the service at this address is ready."""
    import grpc
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    with grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            reply = health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest(), timeout=_TIMEOUT_SECONDS
            )
        except grpc.RpcError as error:
            raise UnavailableError(f"{target} did not answer: {error.details()}") from None
    if reply.status != health_pb2.HealthCheckResponse.SERVING:
        raise UnavailableError(f"{target} is loading, draining or unwell.")
