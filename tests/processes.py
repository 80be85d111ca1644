"""Tercet's real processes, started on free ports."""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SERVICES = ("gateway", "tokenizer", "inference", "parser")  # in the order of their ports
TERCET = (sys.executable, "-m", "tercet.cli")

_START_SECONDS = 600  # A first start downloads and converts the model.
_taken_ports = set()


def free_port(count=1):
    """The first of `count` free ports in a row, below those that outgoing connections take."""
    while True:
        first = random.SystemRandom().randrange(10_000, 32_000)
        ports = range(first, first + count)
        if _taken_ports.isdisjoint(ports):
            with suppress(OSError):
                for port in ports:
                    socket.create_server(("127.0.0.1", port)).close()
                _taken_ports.update(ports)
                return first


def _environment(changes):
    """This process's variables with `changes`, in which None removes one."""
    merged = {**os.environ, "TERCET_DRAIN_SECONDS": "1", **(changes or {})}
    return {name: value for name, value in merged.items() if value is not None}


def program(name):
    """The path of a program. Without it the calling test is skipped, or in CI fails."""
    path = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def run_tercet(*arguments, stdin=b"", env=None):
    """Run a command to its end. The result's `stdout` and `stderr` are text."""
    result = subprocess.run(
        [*TERCET, *map(str, arguments)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        env=_environment(env),
        timeout=_START_SECONDS,
        check=False,
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    return result


def wait_until(condition, seconds=60, pause=0.05):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(pause)
    return value


def is_serving(address, credentials=None):
    """Whether the server at this address says that it is healthy."""
    options = [("grpc.use_local_subchannel_pool", 1)]
    with (
        grpc.secure_channel(address, credentials, options)
        if credentials
        else grpc.insecure_channel(address, options)
    ) as channel:
        try:
            reply = health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest(), timeout=5
            )
        except grpc.RpcError:
            return False
    return reply.status == health_pb2.HealthCheckResponse.SERVING


@dataclass
class Running:
    """A process that serves gRPC on `port`."""

    process: subprocess.Popen
    port: int
    log_path: Path
    host: str = field(default="127.0.0.1", kw_only=True)

    @property
    def address(self):
        return f"{self.host}:{self.port}"

    def output(self):
        """All that it has printed."""
        return self.log_path.read_text()

    def logs(self):
        """Its structured log lines."""
        return [json.loads(line) for line in self.output().splitlines() if line.startswith("{")]

    def wait_until_serving(self, credentials=None):
        def ready():
            assert self.process.poll() is None, f"it exited:\n{self.output()}"
            return is_serving(self.address, credentials)

        wait_until(ready, _START_SECONDS)


@dataclass
class Stack(Running):
    """`tercet serve`. Its `address` is the gateway's."""

    http_port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.http_port}"

    def address_of(self, service):
        return f"{self.host}:{self.port + SERVICES.index(service)}"

    def process_of(self, service):
        """The service's current process, or None while it has none."""
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if child.cmdline()[3:4] == [service]:
                    return child
        return None


@contextmanager
def start_process(
    command, port, *, host="127.0.0.1", env=None, cwd=None, wait=True, credentials=None
):
    """Run any command that serves gRPC on `port`, and stop it afterwards."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        process = subprocess.Popen(
            [*map(str, command)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=cwd,
            env=_environment(env),
        )
        try:
            running = Running(process, port, Path(log.name), host=host)
            if wait:
                running.wait_until_serving(credentials)
            yield running
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()
            process.wait()


def start_service(service, *arguments, port=None, **options):
    """Run `tercet SERVICE ARGUMENTS...` on a free port."""
    port = port or free_port()
    return start_process([*TERCET, service, *arguments, "--port", port], port, **options)


@contextmanager
def start_stack(*arguments, tercet=TERCET, **options):
    """Run `tercet serve ARGUMENTS...` on free ports."""
    port, http_port = free_port(len(SERVICES)), free_port()
    command = [*tercet, "serve", *arguments, "--grpc-port", port, "--http-port", http_port]
    with start_process(command, port, **options) as running:
        yield Stack(running.process, port, running.log_path, http_port, host=running.host)
