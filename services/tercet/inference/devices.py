"""Chooses the runtime for a model and a device."""

from tercet.errors import SetupError
from tercet.inference.cpu.runtime import load_cpu_runtime
from tercet.inference.engine.runtime import Runtime
from tercet.inference.ready_made.runtime import ReadyMadeRuntime
from tercet.inference.settings import RuntimeSettings
from tercet.model.source import ModelSource


def load_runtime(source: ModelSource, settings: RuntimeSettings, vocabulary_size: int) -> Runtime:
    """A head is often padded past `vocabulary_size`; the runtime never picks from that part."""
    if source.kind == "onnx":
        return ReadyMadeRuntime(source, settings, vocabulary_size)
    if settings.device not in ("auto", "cpu"):
        raise SetupError(f"--device {settings.device} is not supported.")
    return load_cpu_runtime(source, settings, vocabulary_size)
