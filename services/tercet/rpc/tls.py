"""TLS and mutual TLS from a server's settings."""

import ssl
from codecs import BOM_UTF8
from pathlib import Path

import grpc

from tercet.errors import SetupError
from tercet.rpc.settings import ServerSettings


def ssl_context(settings: ServerSettings) -> ssl.SSLContext | None:
    """The context for serving HTTPS, or None when TLS is off.

    Raises:
        SetupError: The files do not hold a certificate and its key.
    """
    if settings.tls_cert is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        if settings.tls_client_ca:
            context.load_verify_locations(settings.tls_client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except ssl.SSLError as error:
        raise SetupError(
            f"Cannot use the TLS files ({error.reason or 'not PEM'}). --tls-cert and --tls-key "
            "must be a PEM certificate and its unencrypted key, and an authority must be PEM."
        ) from None
    return context


def server_credentials(settings: ServerSettings) -> grpc.ServerCredentials | None:
    """The credentials for serving gRPC, or None when TLS is off."""
    if not (settings.tls_cert and settings.tls_key):
        return None
    ssl_context(settings)  # gRPC would report bad files as a failure to bind.
    return grpc.ssl_server_credentials(
        [(_read(settings.tls_key), _read(settings.tls_cert))],
        root_certificates=_read(settings.tls_client_ca) if settings.tls_client_ca else None,
        require_client_auth=settings.tls_client_ca is not None,
    )


def channel_credentials(settings: ServerSettings) -> grpc.ChannelCredentials | None:
    """The credentials for calling another service, or None when it is called in the clear."""
    if settings.tls_ca is None:
        return None
    files = filter(None, (settings.tls_ca, settings.tls_key, settings.tls_cert))
    return grpc.ssl_channel_credentials(*map(_read, files))


def _read(path: Path) -> bytes:
    return path.read_bytes().removeprefix(BOM_UTF8)
