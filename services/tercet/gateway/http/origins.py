"""Keeps web pages of other sites away from the server, whether by CORS or by DNS rebinding."""

import ipaddress
import socket
from collections.abc import Iterable

from aiohttp import hdrs, web
from yarl import URL

from tercet.gateway.http.respond import HttpError
from tercet.rpc.settings import ServerSettings

# Nobody can register a name under these, so no site can point one at this server.
_PRIVATE_SUFFIXES = (".localhost", ".internal", ".local", ".svc", ".home.arpa")
_PREFLIGHT_SECONDS = 600


class OriginPolicy:
    """Which names the server answers to, and which other sites' pages may call it."""

    def __init__(
        self, settings: ServerSettings, origins: Iterable[str], hosts: Iterable[str]
    ) -> None:
        self._origins = {origin.lower().rstrip("/") for origin in origins}
        self._hosts = {_name_in(host) for host in (*hosts, settings.host, socket.gethostname())}
        # A page cannot know the key, and a server that is meant for a network has any name.
        if settings.api_key and not _is_loopback(settings.host):
            self._hosts.add("*")

    def check(self, request: web.Request) -> None:
        host = request.headers.get(hdrs.HOST, "").lower()
        if not self._answers_to(name := _name_in(host)):
            raise HttpError(
                403,
                f"This server does not answer to the name {name[:255]!r}, which guards it against "
                "DNS rebinding. If the name is yours, start the server with --allowed-host.",
                reason="HOST_NOT_ALLOWED",
            )
        origin = request.headers.get(hdrs.ORIGIN, "").lower()
        if origin and origin.partition("://")[2] != host and not self._shares_with(origin):
            raise HttpError(
                403,
                f"Pages from {origin[:255]!r} may not use this server. "
                "To allow them, start it with --cors-origin.",
                reason="ORIGIN_NOT_ALLOWED",
            )

    def cors_headers(self, request: web.Request) -> dict[str, str]:
        origin = request.headers.get(hdrs.ORIGIN, "")
        if not (origin and self._shares_with(origin.lower())):
            return {}
        headers = {
            "Access-Control-Allow-Origin": origin,
            "Access-Control-Expose-Headers": "Retry-After, X-Request-Id",
            "Vary": "Origin",
        }
        if request.method == hdrs.METH_OPTIONS:
            headers |= {
                "Access-Control-Allow-Methods": "GET, POST",
                "Access-Control-Allow-Headers": request.headers.get(
                    hdrs.ACCESS_CONTROL_REQUEST_HEADERS, ""
                ),
                "Access-Control-Max-Age": str(_PREFLIGHT_SECONDS),
            }
        return headers

    def _shares_with(self, origin: str) -> bool:
        return origin in self._origins or "*" in self._origins

    def _answers_to(self, name: str) -> bool:
        return (
            name in self._hosts
            or "*" in self._hosts
            or "." not in name
            or name.endswith(_PRIVATE_SUFFIXES)
            or _address(name) is not None
        )


def _name_in(authority: str) -> str:
    """The host of `host:port`, or all of it when it is not that."""
    try:
        return (URL.build(authority=authority).host or "").lower().removesuffix(".")
    except ValueError:
        return authority


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"
