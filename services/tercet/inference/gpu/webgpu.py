"""AMD's, Intel's and Apple's GPUs, through Vulkan, Direct3D or Metal."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import structlog
from numpy.typing import NDArray

from tercet.inference.architectures.description import Architecture
from tercet.inference.gpu.provider import Feeds, Paging, Provider, Upload, unusable
from tercet.inference.graph.writer import GraphWriter, temporary_graph
from tercet.inference.sessions import ort

_BLOCK_TOKENS = 16
_SHORT_KERNEL_TOKENS = 31

log = structlog.get_logger()


class WebGpu(Provider):
    """See `Provider`. A process can use one adapter."""

    name = "webgpu"
    half = np.dtype(np.float16)
    largest_buffer_bytes = 2**27  # What every adapter must allow.
    prefill_tokens = 512
    tokens_per_weight_read = 8

    def __init__(self, device_id: int) -> None:
        self._device = _find_device()
        self._adapter = device_id
        self.device_id = 0
        if self._device.device.type == ort.OrtHardwareDeviceType.CPU:
            log.warning("WebGPU found no GPU, and runs in software, far slower than --device cpu")

    def _open(
        self, graph: Path, options: ort.SessionOptions, capture: bool
    ) -> ort.InferenceSession:
        settings = {
            "adapterIndex": str(self._adapter),
            "enableGraphCapture": str(int(capture)),
            "enableInt64": "1",
            "enableMatmulFp32Accumulation": "1",
        }
        options.add_provider_for_devices([self._device], settings)
        return ort.InferenceSession(graph, options, enable_fallback=0)

    def paging(self, model: Architecture) -> Paging | None:
        if model.attention_softcap:
            return None
        padded_tokens = self.largest_buffer_bytes // (2 * model.kv_heads * model.head_size)
        chunk_tokens = None if self._long_kernel_is_right() else _SHORT_KERNEL_TOKENS
        return Paging("PagedAttention", _BLOCK_TOKENS, padded_tokens, chunk_tokens=chunk_tokens)

    def _long_kernel_is_right(self) -> bool:
        """With some drivers, the kernel for long chunks carries scores over between tiles of keys.

        That is off by a few percent, which no answer would show. The kernel for short ones is not.
        """
        tokens, size = 128, 64
        qkv = np.random.default_rng(0).standard_normal((3, tokens, size)).astype(self.half)
        pool = np.zeros((tokens // _BLOCK_TOKENS, _BLOCK_TOKENS, 1, size), self.half)
        layout = (np.array(each, np.int32) for each in ([0, tokens], [0], [range(len(pool))]))
        feeds = {f"input_{at}": each for at, each in enumerate((*qkv, pool, pool.copy(), *layout))}

        def write(graph: GraphWriter) -> None:
            inputs = (graph.input(name, each.dtype, each.shape) for name, each in feeds.items())
            result = graph.op("com.microsoft.PagedAttention", *inputs, num_heads=1, kv_num_heads=1)
            graph.output("result", self.half, result)

        with temporary_graph(write) as graph:
            (result,) = self.session(graph).run(None, feeds)
        queries, keys, values = qkv.astype(np.float32)
        weights = np.tril(np.exp(queries @ keys.T / np.sqrt(size)))
        wanted = weights @ values / weights.sum(axis=1, keepdims=True)
        return bool((result - wanted).std() < 0.005 * wanted.std())

    def free_bytes(self) -> None:
        return None

    def zeros(self, shape: Sequence[int], dtype: np.dtype[Any]) -> ort.OrtValue:
        # WebGPU clears every new buffer.
        return ort.OrtValue.ortvalue_from_shape_and_type(shape, dtype, "webgpu", 0)

    def stage(self, binding: ort.IOBinding, feeds: Feeds) -> Upload:
        buffers = {name: self.zeros(array.shape, array.dtype) for name, array in feeds.items()}
        for name, buffer in buffers.items():
            binding.bind_ortvalue_input(name, buffer)

        def upload(step: Feeds) -> None:
            sources = [ort.OrtValue.ortvalue_from_numpy(step[name]) for name in buffers]
            ort.copy_tensors(sources, list(buffers.values()))

        return upload

    def read(self, value: ort.OrtValue) -> NDArray[np.float32]:
        result = np.empty(value.shape(), np.float32)
        ort.copy_tensors([value], [ort.OrtValue.ortvalue_from_numpy(result)])
        return result


@cache
def _find_device() -> ort.OrtEpDevice:
    try:
        import onnxruntime_ep_webgpu as plugin
    except ImportError as error:
        raise unusable(
            "webgpu", "its plugin is missing. Run `pip install onnxruntime-ep-webgpu`."
        ) from error
    _register(plugin.get_library_path())
    for device in ort.get_ep_devices():
        if device.ep_name == plugin.get_ep_name():
            return device
    raise unusable(
        "webgpu",
        "no adapter was found. Install the GPU's driver, and on Linux the Vulkan loader "
        "(libvulkan1); give a container `--device /dev/dri`. Or use --device cpu.",
    )


@cache
def _register(library: str) -> None:
    """ONNX Runtime refuses to do it twice."""
    ort.register_execution_provider_library("webgpu", library)
