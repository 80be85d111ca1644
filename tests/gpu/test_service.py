"""A GPU through Tercet's commands and ports."""

import json
import os

import grpc
import pytest

from tercet.client import Client
from tercet.errors import SetupError, TercetError
from tercet.inference.devices import choose_device
from tercet.inference.gpu.cuda import Cuda
from tercet.inference.gpu.nvidia import has_nvidia_gpu
from tercet.inference.sessions import ort
from tercet.model.locate import locate_model
from tercet.v1 import inference_pb2, inference_pb2_grpc
from tests.gpu.support import refusal
from tests.processes import DEFAULT_MODEL, start_service, start_stack

without_nvidia = pytest.mark.skipif(has_nvidia_gpu(), reason="this machine has an NVIDIA GPU")


@without_nvidia
def test_auto_is_the_cpu_without_an_nvidia_gpu():
    assert choose_device("auto") == "cpu"


@without_nvidia
def test_cuda_without_a_driver_is_refused(tiny):
    assert "Cannot run on cuda" in refusal(tiny("llama"), "--device", "cuda")


def test_the_cpu_wheel_over_the_gpu_wheel_is_refused(monkeypatch):
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(SetupError, match="pip uninstall onnxruntime onnxruntime-gpu"):
        Cuda(0)


def test_webgpu_without_that_adapter_is_refused(tiny):
    assert "Cannot run on webgpu" in refusal(tiny("llama"), "--device", "webgpu", "--device-id", 99)


def test_the_service_says_where_it_runs_and_reuses_a_prefix(device, tiny):
    provider, _ = device
    flags = ["--device", provider.name, "--kv-cache-mb", 8]
    with (
        start_service("inference", tiny("llama"), *flags) as service,
        grpc.insecure_channel(service.address) as channel,
    ):
        stub = inference_pb2_grpc.InferenceServiceStub(channel)
        model = stub.GetModel(inference_pb2.GetModelRequest())
        request = inference_pb2.GenerateRequest(prompt_ids=range(257), max_tokens=1)
        cached = [next(stub.Generate(request)).cached_token_count for _ in range(2)]
    assert (model.device, model.precision) == (provider.name, provider.half.name)
    assert model.attention_kernel.startswith("PagedAttention")
    assert cached == [0, 256]


def test_the_default_model_calls_a_tool(device):
    def get_weather(city: str) -> str:
        """Get the weather."""

    try:
        locate_model(DEFAULT_MODEL, weights=True)
    except TercetError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    with (
        start_stack(DEFAULT_MODEL, "--device", device[0].name, "--kv-cache-mb", 64) as stack,
        Client(stack.address) as client,
    ):
        reply = client.chat("What is the weather in Oslo?", tools=[get_weather], temperature=0)
    calls = [(call.name, json.loads(call.arguments_json)) for call in reply.tool_calls]
    assert calls == [("get_weather", {"city": "Oslo"})]
