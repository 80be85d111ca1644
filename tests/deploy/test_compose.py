"""The Dockerfile and the compose files, as near to a real run as one gets with no engine."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from graphlib import TopologicalSorter

import pytest

from tercet.cli import options
from tercet.rpc.settings import ServerSettings
from tests.deploy import dockerfile
from tests.deploy.machines import own_address
from tests.deploy.variables import variables_of
from tests.probes import assert_calls_a_tool
from tests.processes import SERVICES, program, start_process, wait_until


def compose(*overrides):
    files = ["docker-compose.yml", *(f"docker-compose.{name}.yml" for name in overrides)]
    command = [program("docker-compose"), *(f"--file={file}" for file in files), "config"]
    return json.loads(subprocess.check_output([*command, "--format=json"]))["services"]


def test_the_dockerfile_passes_its_linter():
    subprocess.run([program("hadolint"), "Dockerfile"], check=True)


@pytest.mark.parametrize("overrides", [[], ["gpu"], ["replicas"], ["gpu", "replicas"]])
def test_compose_publishes_one_service_on_loopback_and_waits_for_the_drain(overrides):
    services = compose(*overrides)
    published = {(name, p["host_ip"]) for name, s in services.items() for p in s.get("ports", [])}
    assert published == {("proxy" if "replicas" in overrides else "gateway", "127.0.0.1")}
    for name in SERVICES:
        service = services[name]
        assert int(service["stop_grace_period"].removesuffix("s")) > ServerSettings().drain_seconds
        assert service["environment"].keys() - {"TERCET_MODEL", "HF_TOKEN"} <= variables_of(name)


def test_the_gpu_override_gives_inference_a_gpu_that_it_must_use():
    inference = compose("gpu")["inference"]
    assert inference["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"
    assert inference["environment"]["TERCET_DEVICE"] == "cuda"
    assert inference["build"]["args"] == {"FLAVOR": "cuda"}


def test_the_images_contents_serve_the_default_model_as_compose_runs_them(tmp_path):
    services = compose()
    flavors = {name: service["build"]["args"]["FLAVOR"] for name, service in services.items()}
    images = {f: dockerfile.build(tmp_path / f, {"FLAVOR": f}) for f in set(flavors.values())}
    installed = [path.name for path in tmp_path.glob("light/opt/tercet/lib/*/site-packages/*")]
    assert "tercet" in installed
    assert not [name for name in installed if re.match("onnx|nvidia|cuda", name)]
    volume = tmp_path / "volume"
    volume.mkdir()
    for flavor in images:
        (tmp_path / flavor / "models").symlink_to(volume)

    hosts = {name: own_address() for name in services}
    needs = {name: service.get("depends_on", {}) for name, service in services.items()}
    with ExitStack() as scope:
        for name in TopologicalSorter(needs).static_order():
            run_container(scope, tmp_path / name, services[name], images[flavors[name]], hosts)
        assert_calls_a_tool(f"http://{hosts['gateway']}:{options.HTTP_PORT}")
    assert len(list(volume.glob("huggingface/hub/*/snapshots/*/model.safetensors"))) == 1


def run_container(scope, root, service, image, hosts):
    """Start a service's command with its variables, and wait for its health check to pass."""

    def localize(text):
        host, colon, port = text.partition(":")
        return dockerfile.under(root, hosts.get(host, host) + colon + port)

    variables, entry_point = image
    env = variables | {name: localize(value) for name, value in service["environment"].items()}
    assert env["TERCET_HOST"] == "0.0.0.0"
    env["TERCET_HOST"] = hosts[root.name]
    (root / "tmp").mkdir(parents=True)
    command = [*entry_point, *service["command"]]
    running = scope.enter_context(start_process(command, None, env=env, cwd=root, wait=False))
    probe = [localize(word) for word in service["healthcheck"]["test"][1:]]

    def healthy():
        assert running.process.poll() is None, running.output()
        return (
            subprocess.run(probe, env=os.environ | env, capture_output=True, check=False).returncode
            == 0
        )

    wait_until(healthy, 900, pause=1)
