"""Who may use the HTTP API: keys, TLS, origins and host names."""

import ssl

import grpc
import httpx
import pytest

from tercet.v1.chat_pb2_grpc import ChatServiceStub
from tests.certificates import Authority
from tests.gateway.support import SHARED_ORIGIN, chat_request, engine_sees, post_chat, refusal, says
from tests.processes import is_serving, wait_until
from tests.scripted_stack import start_gateway


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def guarded(scripted, tmp_path_factory):
    """A second gateway on the same services, with two keys and TLS."""
    files = Authority(tmp_path_factory.mktemp("tls") / "authority")
    flags = ["--tls-cert", files.cert, "--tls-key", files.key]
    credentials = files.credentials()
    with start_gateway(
        scripted.addresses,
        *flags,
        env={"TERCET_API_KEY": "first-key second-key"},
        wait=False,
    ) as gateway:
        wait_until(lambda: is_serving(f"localhost:{gateway.port}", credentials))
        trust = ssl.create_default_context(cafile=files.ca)
        url = f"https://localhost:{gateway.http_port}"
        with httpx.Client(base_url=url, verify=trust, trust_env=False) as https:
            yield gateway, https, credentials


@pytest.mark.parametrize("headers", [{}, bearer("wrong"), {"authorization": "first-key"}])
def test_every_api_route_needs_the_key(guarded, headers):
    _, https, _ = guarded
    posts = ("/v1/chat/completions", "/v1/completions", "/v1/responses", "/tokenize", "/detokenize")
    responses = [
        https.post(path, json={}, headers=headers) for path in (*posts, "/playground/chat")
    ]
    responses += [
        https.get(path, headers=headers) for path in ("/v1/models", "/v1/models/x", "/metrics")
    ]
    for response in responses:
        assert refusal(response, 401)["type"] == "authentication_error"


def test_health_and_the_pages_need_no_key(guarded):
    _, https, _ = guarded
    assert [https.get(path).status_code for path in ("/health", "/", "/openapi.json")] == [200] * 3


def test_grpc_needs_the_key_too(guarded):
    gateway, _, credentials = guarded
    with grpc.secure_channel(f"localhost:{gateway.port}", credentials) as channel:
        chat = ChatServiceStub(channel).Chat
        assert (
            chat(chat_request("ok"), metadata=[*bearer("second-key").items()]).message.content
            == "ok"
        )
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            chat(chat_request("ok"))


def test_different_keys_never_share_a_cache_salt(guarded):
    gateway, https, _ = guarded

    def salt(key, **fields):
        return engine_sees(https, headers=bearer(key), **fields)["request"]["cache_salt"]

    first = salt("first-key")
    assert first == salt("first-key") and "first-key" not in first + gateway.output()
    others = {
        salt("second-key"),
        salt("second-key", cache_salt=first),
        salt("first-key", cache_salt="x"),
    }
    assert len(others | {first}) == 4


def test_a_tls_port_does_not_speak_plain_http(guarded):
    gateway, _, _ = guarded
    with pytest.raises(httpx.TransportError):
        httpx.get(f"{gateway.url}/health", trust_env=False)


@pytest.mark.parametrize(
    "origin", ["https://other.example", "null", "http://127.0.0.1:1", f"{SHARED_ORIGIN}.net"]
)
def test_a_page_on_another_origin_is_refused(http, origin):
    headers = {"origin": origin, "content-type": "text/plain"}
    for response in (post_chat(http, says(), headers), http.options("/v1/models", headers=headers)):
        assert refusal(response, 403)["code"] == "origin_not_allowed"
        assert "access-control-allow-origin" not in response.headers


def test_the_servers_own_pages_and_a_named_origin_are_let_in(http, scripted):
    assert post_chat(http, says(), {"origin": scripted.url}).status_code == 200
    headers = {"origin": SHARED_ORIGIN, "access-control-request-headers": "authorization"}
    preflight = http.options("/v1/chat/completions", headers=headers)
    assert preflight.headers["access-control-allow-headers"] == "authorization"
    for response in (preflight, post_chat(http, says(), headers, stream=True)):
        assert (
            response.is_success and response.headers["access-control-allow-origin"] == SHARED_ORIGIN
        )


@pytest.mark.parametrize(
    "host",
    ["other.example", "other.example.:80", "localhost.other.example", "127.0.0.1.other.example"],
)
def test_a_public_name_that_points_here_is_refused(http, host):
    for path in ("/v1/models", "/health", "/"):
        response = http.get(path, headers={"host": host, "origin": f"http://{host}"})
        assert refusal(response, 403)["code"] == "host_not_allowed"


@pytest.mark.parametrize(
    "host",
    [
        "LocalHost:8000",
        "[::1]:8000",
        "192.168.1.5",
        "gateway:8000",
        "tercet.default.svc",
        "LLM.example",
    ],
)
def test_addresses_private_names_and_allowed_names_are_answered(http, host):
    assert http.get("/v1/models", headers={"host": host}).status_code == 200
