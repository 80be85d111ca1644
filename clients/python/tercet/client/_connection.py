"""Where a client connects, and as whom."""

import os
import re

_THIS_MACHINE = re.compile(
    r"(dns:(///)?|ipv[46]:)?(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])(:\d+)?", re.IGNORECASE
)


def gateway_address(address: str | None) -> str:
    return address or os.environ.get("TERCET_GATEWAY_ADDRESS") or "localhost:50051"


def channel_options(address: str) -> list[tuple[str, int]]:
    return [
        ("grpc.max_receive_message_length", -1),  # logprobs can pass gRPC's 4 MB
        # gRPC would send even a call to this machine through the proxy that https_proxy names.
        ("grpc.enable_http_proxy", int(not _THIS_MACHINE.fullmatch(address))),
    ]


def key_metadata(api_key: str | None = None) -> tuple[tuple[str, str], ...]:
    """The `metadata=` that gives a stub's call this key, or else the one in TERCET_API_KEY."""
    keys = (api_key or os.environ.get("TERCET_API_KEY", "")).split()  # a server may list several
    if not all(key.isascii() and key.isprintable() for key in keys):
        raise ValueError("An API key must be printable ASCII.")
    return (("authorization", f"Bearer {keys[0]}"),) if keys else ()
