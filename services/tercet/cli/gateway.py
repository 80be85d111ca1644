"""`tercet gateway`: the gateway alone, in front of services that run elsewhere."""

from typing import Annotated, Any

import typer

from tercet.cli import options
from tercet.rpc.settings import ServerSettings

Address = Annotated[str, typer.Option(help="Where that service is, as a gRPC target.")]


def _repeatable(text: str) -> Any:
    return typer.Option(help=f"{text} Repeat it for several.", show_default=False)


def command(
    settings: ServerSettings,
    port: options.Port = options.GATEWAY_PORT,
    http_port: Annotated[
        int, typer.Option(help="The HTTP port.", min=1, max=65535)
    ] = options.HTTP_PORT,
    tokenizer_address: Address = f"127.0.0.1:{options.TOKENIZER_PORT}",
    inference_address: Address = f"127.0.0.1:{options.INFERENCE_PORT}",
    parser_address: Address = f"127.0.0.1:{options.PARSER_PORT}",
    model_alias: Annotated[
        list[str] | None, _repeatable("Another name that requests may call the model by.")
    ] = None,
    cors_origin: Annotated[
        list[str] | None, _repeatable("A web origin whose pages may call the API, or * for any.")
    ] = None,
    allowed_host: Annotated[
        list[str] | None, _repeatable("A public DNS name of this server, or * for any.")
    ] = None,
) -> None:
    """Run the gateway: ChatService and the OpenAI-compatible HTTP API.

    Example: tercet gateway --inference-address gpu-box:50053
    """
    from tercet.gateway.server import GatewayLoader
    from tercet.gateway.service import DESCRIPTOR
    from tercet.rpc.server import serve

    load = GatewayLoader(
        {"tokenizer": tokenizer_address, "inference": inference_address, "parser": parser_address},
        http_port,
        model_aliases=model_alias or (),
        cors_origins=cors_origin or (),
        allowed_hosts=allowed_host or (),
    )
    serve("gateway", DESCRIPTOR, load, settings, port)
