"""The HTTP application: its routes, and what surrounds every request."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cache, partial

import grpc
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from tercet.errors import TercetError
from tercet.gateway.core import Gateway
from tercet.gateway.http.body import Body, read_body
from tercet.gateway.http.chat import ChatBody, create_chat_completion
from tercet.gateway.http.completions import CompletionBody, create_completion
from tercet.gateway.http.openapi import Endpoint, describe_api
from tercet.gateway.http.origins import OriginPolicy
from tercet.gateway.http.respond import HttpError, json_response, report
from tercet.gateway.http.responses import ResponseBody, create_response
from tercet.gateway.http.status import Status
from tercet.gateway.http.tokens import DetokenizeBody, TokenizeBody, detokenize, tokenize
from tercet.gateway.playground import page_routes
from tercet.gateway.playground.traced_chat import TracedChatBody, traced_chat
from tercet.rpc.calls import REQUEST_ID_HEADER, request_id_from
from tercet.rpc.server import Server
from tercet.rpc.settings import MAX_MESSAGE_BYTES

_REQUEST_ID = web.RequestKey("request_id", str)
_OR_EVENTS = "or with `stream` its events."


def build_app(
    gateway: Gateway,
    server: Server,
    origins: OriginPolicy,
    channels: Mapping[str, grpc.aio.Channel],
) -> web.Application:
    status = Status(gateway, server, channels)
    endpoints = [
        Endpoint(
            "/v1/chat/completions",
            create_chat_completion,
            f"OpenAI's chat completion, {_OR_EVENTS}",
            ChatBody,
        ),
        Endpoint(
            "/v1/completions",
            create_completion,
            f"OpenAI's completion, {_OR_EVENTS}",
            CompletionBody,
        ),
        Endpoint(
            "/v1/responses", create_response, f"OpenAI's response, {_OR_EVENTS}", ResponseBody
        ),
        Endpoint("/tokenize", tokenize, "`tokens`, `count` and `max_model_len`.", TokenizeBody),
        Endpoint("/detokenize", detokenize, "The text, as `prompt` and `content`.", DetokenizeBody),
        Endpoint("/v1/models", status.list_models, "OpenAI's list of models."),
        Endpoint("/v1/models/{model:.+}", status.get_model, "OpenAI's model."),
        Endpoint("/health", status.get_health, "Every service is ready.", public=True),
        Endpoint("/metrics", status.get_metrics, "Prometheus text."),
    ]
    document = cache(lambda: describe_api(endpoints))

    async def get_openapi(request: web.Request) -> web.Response:
        return json_response(document())

    @web.middleware
    async def surround(request: web.Request, handler: Handler) -> web.StreamResponse:
        """Guard the server, admit the request as a call if it is one, and explain any failure."""
        request[_REQUEST_ID] = request_id = request_id_from(request.headers)
        try:
            origins.check(request)
            if request.method == hdrs.METH_OPTIONS:
                return web.Response(status=204)
            if unrouted := request.match_info.http_exception:
                raise HttpError(
                    unrouted.status, f"There is no {request.method} {request.raw_path[:200]}."
                )
            resource = request.match_info.route.resource
            route = resource.canonical if resource else ""
            if request.method != hdrs.METH_POST and not route.startswith("/v1/"):
                return await handler(request)
            with server.calls.admit(route, request.headers, request_id=request_id):
                return await handler(request)
        except TercetError as error:
            return await report(request, error)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers[REQUEST_ID_HEADER] = request.get(_REQUEST_ID, "")
        response.headers[hdrs.SERVER] = "tercet"
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers.update(origins.cors_headers(request))

    app = web.Application(middlewares=[surround], client_max_size=MAX_MESSAGE_BYTES)
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/openapi.json", get_openapi)
    app.router.add_routes(page_routes())
    app.router.add_post("/playground/chat", partial(_post, gateway, traced_chat, TracedChatBody))
    for endpoint in endpoints:
        if endpoint.body:
            app.router.add_post(
                endpoint.path, partial(_post, gateway, endpoint.handler, endpoint.body)
            )
        else:
            app.router.add_get(endpoint.path, endpoint.handler)
    return app


async def _post(
    gateway: Gateway,
    handler: Callable[..., Awaitable[web.StreamResponse]],
    body: type[Body],
    request: web.Request,
) -> web.StreamResponse:
    return await handler(request, gateway, await read_body(request, body))
