"""Chooses the runtime for a model and a device."""

from typing import Literal

from tercet.inference.cpu.runtime import load_cpu_runtime
from tercet.inference.engine.runtime import Runtime
from tercet.inference.gpu.nvidia import has_nvidia_gpu
from tercet.inference.gpu.provider import Provider
from tercet.inference.ready_made.runtime import ReadyMadeRuntime
from tercet.inference.settings import Device, RuntimeSettings
from tercet.model.source import ModelSource


def choose_device(asked: Device) -> Literal["cpu", "cuda", "webgpu"]:
    """An NVIDIA GPU is chosen even if it cannot be used, so that its fault is not hidden."""
    if asked != "auto":
        return asked
    return "cuda" if has_nvidia_gpu() else "cpu"


def load_runtime(source: ModelSource, settings: RuntimeSettings, vocabulary_size: int) -> Runtime:
    """A head is often padded past `vocabulary_size`; the runtime never picks from that part."""
    if source.kind == "onnx":
        return ReadyMadeRuntime(source, settings, vocabulary_size)
    device = choose_device(settings.device)
    if device == "cpu":
        return load_cpu_runtime(source, settings, vocabulary_size)
    # Imported here, as the providers are, so that a start on the CPU does not pay for it.
    from tercet.inference.gpu.load import load_gpu_runtime

    provider = open_provider(device, settings.device_id)
    return load_gpu_runtime(provider, source, settings, vocabulary_size)


def open_provider(device: Literal["cuda", "webgpu"], device_id: int) -> Provider:
    """Raises SetupError, with the cause and its remedy, if that GPU cannot be used."""
    from tercet.inference.gpu.cuda import Cuda
    from tercet.inference.gpu.webgpu import WebGpu

    return Cuda(device_id) if device == "cuda" else WebGpu(device_id)
