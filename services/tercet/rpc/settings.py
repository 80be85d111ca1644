"""The settings that every server has. Each field is also a flag and a TERCET_ variable."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from tercet.errors import SetupError

MAX_MESSAGE_BYTES = 16 * 2**20
STALLED_READER_SECONDS = 120


def _pem_file(text: str) -> Any:
    return Option(help=text, exists=True, dir_okay=False)


@dataclass(frozen=True)
class ServerSettings:
    """How a server listens, whom it admits and what it reports."""

    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1"
    unix_socket: Annotated[
        Path | None, Option(help="Also listen on this Unix socket, with no TLS.")
    ] = None
    max_streams: Annotated[int, Option(help="The most calls open at once.", min=1)] = 1024
    drain_seconds: Annotated[
        float, Option(help="How long open calls may go on after SIGTERM.", min=0)
    ] = 30
    reflection: Annotated[bool, Option(help="Let gRPC tools list the API.")] = True

    api_key: Annotated[
        list[str],
        Option(
            help="A key that callers must present. Repeat it for several.",
            default_factory=list,
            show_default=False,
        ),
    ] = field(default_factory=list, repr=False)
    tls_cert: Annotated[Path | None, _pem_file("Serve TLS with this certificate chain.")] = None
    tls_key: Annotated[Path | None, _pem_file("The certificate's private key.")] = None
    tls_client_ca: Annotated[
        Path | None, _pem_file("Admit only callers with a certificate from this authority.")
    ] = None
    tls_ca: Annotated[
        Path | None, _pem_file("Call the other services over TLS, trusting this authority.")
    ] = None

    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Option(help="The least to log.")
    ] = "info"
    log_format: Annotated[
        Literal["auto", "console", "json"],
        Option(help="With auto, a terminal gets console and anything else JSON."),
    ] = "auto"
    metrics_port: Annotated[
        int | None,
        Option(help="Serve /metrics and /health on this port, with no key.", min=1, max=65535),
    ] = None
    otlp_endpoint: Annotated[
        str | None,
        Option(help="Send traces to this OTLP/HTTP collector, as http://HOST:4318."),
    ] = None

    def __post_init__(self) -> None:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise SetupError("TLS needs both --tls-cert and --tls-key.")
        if self.tls_client_ca and not self.tls_cert:
            raise SetupError("--tls-client-ca needs --tls-cert and --tls-key.")
        for key in self.api_key:
            if not (key and key.isascii() and key.isprintable()) or " " in key:
                raise SetupError(
                    "An API key must be printable ASCII with no spaces, and not empty."
                )


def address(host: str, port: int) -> str:
    """Join a host and a port, with brackets around an IPv6 host."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
