"""Two inference replicas behind HAProxy, with the configuration that ships."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import grpc
import pytest

from tercet.cli import options
from tercet.v1 import chat_pb2, chat_pb2_grpc
from tercet.v1.common_pb2 import ROLE_ASSISTANT, ROLE_USER, Message
from tests.deploy.machines import name_server, own_address
from tests.probes import chat
from tests.processes import program, start_process, start_service, wait_until
from tests.tiny_models import write_model

PORTS = {
    "inference": options.INFERENCE_PORT,
    "tokenizer": options.TOKENIZER_PORT,
    "parser": options.PARSER_PORT,
}


@pytest.fixture
def cluster(tmp_path):
    haproxy, proxy = program("haproxy"), own_address()
    model = write_model(tmp_path, "llama", max_position_embeddings=32_768)
    hosts = {name: [own_address()] for name in (*PORTS, "gateway")}
    hosts["inference"].append(own_address())

    with ExitStack() as scope:

        def start(name, host, port, *arguments):
            flags = ["--host", host, "--metrics-port", 9090, "--drain-seconds", 60]
            service = start_service(name, *arguments, *flags, port=port, host=host, wait=False)
            return scope.enter_context(service)

        backends = [start(name, host, PORTS[name], model) for name in PORTS for host in hosts[name]]
        targets = [f"--{name}-address={proxy}:{port}" for name, port in PORTS.items()]
        start("gateway", hosts["gateway"][0], options.GATEWAY_PORT, *targets)
        for backend in backends:
            backend.wait_until_serving()
        env = {"BIND": proxy, "NAMESERVER": scope.enter_context(name_server(hosts))}
        command = [haproxy, "-f", "deploy/haproxy/haproxy.cfg"]
        front = scope.enter_context(
            start_process(command, options.GATEWAY_PORT, host=proxy, env=env)
        )
        yield SimpleNamespace(
            replicas=backends[:2],
            url=f"http://{proxy}:{options.HTTP_PORT}",
            stub=chat_pb2_grpc.ChatServiceStub(
                scope.enter_context(grpc.insecure_channel(front.address))
            ),
        )


def request_for(messages, max_tokens):
    return chat_pb2.ChatRequest(
        messages=messages, options={"max_tokens": max_tokens, "ignore_eos": True}
    )


def generations(replica, code="OK"):
    calls = [(line.get("method"), line.get("code")) for line in replica.logs()]
    return calls.count(("InferenceService/Generate", code))


def open_streams(cluster, count, max_tokens):
    requests = (
        request_for([Message(role=ROLE_USER, content=f"{n}")], max_tokens) for n in range(count)
    )
    streams = [cluster.stub.StreamChat(chat_pb2.StreamChatRequest(request=r)) for r in requests]
    for stream in streams:
        next(stream)
    return streams


@pytest.mark.parametrize("clients", [1, 8])
def test_follow_up_turns_find_their_prefix(cluster, clients):
    def converse(number):
        messages, hits, earlier_tokens = [], [], None
        for turn in range(6):
            messages.append(Message(role=ROLE_USER, content=f"{number} {turn} " * 20))
            usage = cluster.stub.Chat(request_for(messages, 8), timeout=60).finish.usage
            messages.append(Message(role=ROLE_ASSISTANT, content="Noted."))
            if earlier_tokens:
                hits.append(usage.cached_token_count >= 0.9 * earlier_tokens)
            earlier_tokens = usage.prompt_token_count
        return hits

    with ThreadPoolExecutor(clients) as pool:
        hits = [hit for each in pool.map(converse, range(32)) for hit in each]
    print(f"{sum(hits)} hits in {len(hits)} follow-up turns")
    assert sum(hits) >= 0.9 * len(hits)
    assert min(map(generations, cluster.replicas)) >= 24


def test_a_killed_replica_fails_its_own_streams_and_no_new_request(cluster):
    streams = open_streams(cluster, 8, 30_000)
    cluster.replicas[0].process.kill()
    cluster.replicas[0].process.wait()
    for number in range(20):
        assert chat(cluster.url, f"{number}", max_tokens=2).status_code == 200

    # Hashing put some streams on each replica. Those of the survivor are still running.
    def outcome(stream):
        try:
            for _ in zip(range(100), stream, strict=False):
                pass
        except grpc.RpcError as error:
            return error.code()
        return "running" if stream.cancel() else "finished"

    outcomes = [outcome(stream) for stream in streams]
    assert set(outcomes) == {grpc.StatusCode.UNAVAILABLE, "running"}
    survivor = cluster.replicas[1]
    wait_until(lambda: generations(survivor, "CANCELLED") == outcomes.count("running"))


def test_a_draining_replica_loses_no_request(cluster):
    streams = open_streams(cluster, 4, 1000)
    leaving = cluster.replicas[0]
    leaving.process.terminate()
    wait_until(lambda: any(line["event"] == "draining" for line in leaving.logs()))
    for number in range(20):
        assert chat(cluster.url, f"{number}", max_tokens=2).status_code == 200
    assert [list(stream)[-1].finish.usage.output_token_count for stream in streams] == [1000] * 4
    assert generations(leaving) > 0
