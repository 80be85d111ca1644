"""The playground: a static page, and the traced chat that feeds it."""

from functools import partial
from pathlib import Path

from aiohttp import web

_STATIC = Path(__file__).with_name("static")
# The system's table of types is not to be trusted, and a browser refuses a mistyped module.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def page_routes() -> list[web.RouteDef]:
    """The page and its files. They need no API key, since the page is what asks for one."""
    return [
        web.get("/" if file.suffix == ".html" else f"/playground/{file.name}", partial(_send, file))
        for file in _STATIC.iterdir()
        if file.suffix in _TYPES
    ]


async def _send(file: Path, request: web.Request) -> web.StreamResponse:
    content_type = f"{_TYPES[file.suffix]}; charset=utf-8"
    return web.FileResponse(file, headers={**_HEADERS, "Content-Type": content_type})
