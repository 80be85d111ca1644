"""The manifests render, fit Kubernetes' schemas and name settings that exist."""

import subprocess

import pytest
import yaml

from tercet.rpc.settings import ServerSettings
from tests.deploy.variables import variables_of
from tests.processes import SERVICES, program


def render(overlay):
    command = [program("kustomize"), "build", f"deploy/kubernetes/{overlay}"]
    return subprocess.check_output(command, text=True)


def pods_of(manifests):
    return {
        m["metadata"]["name"]: m["spec"]["template"]["spec"]
        for m in manifests
        if "template" in m.get("spec", {})
    }


@pytest.mark.parametrize("overlay", ["base", "gpu"])
def test_the_manifests_are_valid_and_complete(overlay, tmp_path):
    text = render(overlay)
    (tmp_path / "all.yaml").write_text(text)
    subprocess.run([program("kubernetes-validate"), "--strict", tmp_path / "all.yaml"], check=True)

    manifests = list(yaml.safe_load_all(text))
    settings = {m["metadata"]["name"]: m["data"] for m in manifests if m["kind"] == "ConfigMap"}
    pods = pods_of(manifests)
    assert pods.keys() == {*SERVICES, "proxy"}
    for name in SERVICES:
        pod, [container] = pods[name], pods[name]["containers"]
        assert container["args"] == [name]
        assert {"startupProbe", "readinessProbe", "livenessProbe", "resources"} <= container.keys()
        assert pod["terminationGracePeriodSeconds"] > ServerSettings().drain_seconds
        assert pod["securityContext"]["runAsNonRoot"]
        shared = settings[container["envFrom"][0]["configMapRef"]["name"]]
        assert int(shared["TERCET_METRICS_PORT"]) == container["readinessProbe"]["httpGet"]["port"]
        assert {each["name"] for each in container.get("env", [])} <= variables_of(name)


def test_the_gpu_overlay_gives_inference_a_gpu_that_it_must_use():
    [container] = pods_of(yaml.safe_load_all(render("gpu")))["inference"]["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert {"name": "TERCET_DEVICE", "value": "cuda"} in container["env"]
    assert container["image"].startswith("tercet-cuda:")
