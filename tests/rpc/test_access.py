"""API keys, TLS and mutual TLS on a gRPC port."""

import asyncio

import grpc
import pytest

from tercet.errors import SetupError
from tercet.rpc.settings import ServerSettings
from tercet.v1 import metrics_pb2, metrics_pb2_grpc
from tercet.v1.tokenizer_pb2 import DecodeRequest
from tests.certificates import Authority
from tests.processes import is_serving
from tests.rpc.toy import Stub, Toy, order, toy_server

Code = grpc.StatusCode


def bearer(key):
    return [("authorization", f"Bearer {key}")]


async def test_only_a_whole_known_key_is_admitted_and_each_has_its_own_identity():
    async with (
        toy_server(api_key=["alpha", "beta"]) as (server, _),
        grpc.aio.insecure_channel(f"127.0.0.1:{server.port}") as channel,
    ):
        stub, metrics = Stub(channel), metrics_pb2_grpc.MetricsServiceStub(channel)
        wrong = [bearer(key) for key in ("", "alph", "alphas", "ALPHA", "alpha beta")]
        for metadata in [[], [("authorization", "alpha")], *wrong]:
            for call in (
                stub.Encode(order(""), metadata=metadata),
                stub.DecodeStream([], metadata=metadata),
                metrics.GetMetrics(metrics_pb2.GetMetricsRequest(), metadata=metadata),
            ):
                assert await call.code() == Code.UNAUTHENTICATED

        right = [bearer("alpha"), [("authorization", "bearer alpha")], bearer("beta")]
        first, again, second = [
            (await stub.Decode(DecodeRequest(), metadata=each)).texts[0] for each in right
        ]
    assert first == again != second
    assert "alpha" not in first


async def test_a_service_presents_its_own_key_to_the_next():
    async with (
        toy_server(api_key=["inner"]) as (_, inner),
        toy_server(Toy(inner), api_key=["outer"]) as (_, outer),
    ):
        assert await outer.Encode(order("")).code() == Code.OK


async def test_health_needs_no_key():
    async with toy_server(api_key=["alpha"]) as (server, _):
        assert await asyncio.to_thread(is_serving, f"127.0.0.1:{server.port}")


@pytest.mark.parametrize("mutual", [False, True])
async def test_tls_admits_only_the_callers_that_it_should(tmp_path, mutual):
    ours, theirs = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs")
    tls = {"tls_cert": ours.cert, "tls_key": ours.key, "tls_ca": ours.ca}

    async with toy_server(**tls, tls_client_ca=ours.ca if mutual else None) as (server, peer):

        async def admitted(credentials):
            return await asyncio.to_thread(is_serving, f"localhost:{server.port}", credentials)

        await peer.Encode(order(""))
        assert not await admitted(None)
        assert not await admitted(theirs.credentials())
        assert await admitted(ours.credentials(presenting=ours))
        assert await admitted(ours.credentials()) != mutual
        assert await admitted(ours.credentials(presenting=theirs)) != mutual


async def test_pem_files_saved_with_a_bom_and_crlf_work(tmp_path):
    ours = Authority(tmp_path / "ours")
    for path in (ours.ca, ours.cert, ours.key):
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    files = {
        "tls_cert": ours.cert,
        "tls_key": ours.key,
        "tls_ca": ours.ca,
        "tls_client_ca": ours.ca,
    }
    async with toy_server(**files) as (_, peer):
        assert await peer.Encode(order("")).code() == Code.OK


async def test_a_key_that_is_not_the_certificates_is_named_as_the_cause(tmp_path):
    ours, theirs = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs")
    with pytest.raises(SetupError, match="KEY_VALUES_MISMATCH"):
        async with toy_server(tls_cert=ours.cert, tls_key=theirs.key):
            pass


@pytest.mark.parametrize(
    "settings",
    [{"api_key": [""]}, {"api_key": ["a b"]}, {"tls_cert": "a.pem"}, {"tls_client_ca": "ca.pem"}],
)
def test_settings_that_would_leave_a_server_open_by_mistake_are_refused(settings):
    with pytest.raises(SetupError):
        ServerSettings(**settings)
