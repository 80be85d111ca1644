"""NVIDIA's GPUs."""

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from tercet.inference.architectures.description import Architecture
from tercet.inference.gpu.nvidia import CudaLibrary
from tercet.inference.gpu.provider import Feeds, Paging, Provider, Upload, unusable
from tercet.inference.sessions import ort

_PROVIDER = "CUDAExecutionProvider"
_COMPUTE_CAPABILITY_MAJOR = 75
_NON_BLOCKING = 1
_ALIGNMENT_BYTES = 256
# Without FlashAttention a run copies out its keys, and its values, for every query head.
_GATHERED_BYTES = 2**28


class Cuda(Provider):
    """See `Provider`. All sessions queue on one stream, and uploads pass it by."""

    name = "cuda"
    largest_buffer_bytes = 2**32 - 1  # Kernels count its elements in 31 bits.
    prefill_tokens = 2048
    tokens_per_weight_read = 100

    def __init__(self, device_id: int) -> None:
        # Otherwise recent GPUs leave FlashAttention for cuDNN, if that happens to be installed.
        os.environ["ORT_ENABLE_CUDNN_FLASH_ATTENTION"] = "0"
        self._cuda = cuda = CudaLibrary()
        if device_id >= (count := cuda.ask("cudaGetDeviceCount")):
            raise unusable(
                self.name, f"--device-id is {device_id}, and the GPUs are 0 to {count - 1}."
            )
        self.device_id = device_id
        cuda.call("cudaSetDevice", device_id)
        generation = cuda.ask("cudaDeviceGetAttribute", _COMPUTE_CAPABILITY_MAJOR, device_id)
        self._from_ampere = generation >= 8
        self.half = np.dtype(ml_dtypes.bfloat16 if self._from_ampere else np.float16)
        self._stream = ctypes.c_void_p()
        cuda.call("cudaStreamCreateWithFlags", ctypes.byref(self._stream), _NON_BLOCKING)

    def _open(
        self, graph: Path, options: ort.SessionOptions, capture: bool
    ) -> ort.InferenceSession:
        # Otherwise a batch of over 16 rows first expands each quantised matrix.
        options.add_session_config_entry("ep.cuda.fpa_intb_gemm", "1")
        # Memory that the arena rounded up would be lost to the KV store.
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        settings = {
            "device_id": self.device_id,
            "user_compute_stream": str(self._stream.value),
            "enable_cuda_graph": int(capture),
            "arena_extend_strategy": "kSameAsRequested",
            "use_tf32": 0,
        }
        session = ort.InferenceSession(graph, options, [(_PROVIDER, settings)], enable_fallback=0)
        if session.get_providers()[0] != _PROVIDER:
            raise RuntimeError("ONNX Runtime could not load its CUDA provider.")
        return session

    def paging(self, model: Architecture) -> Paging:
        if self._from_ampere and model.head_size <= 256:
            # FlashAttention needs a block to hold a whole tile of keys.
            block_tokens = 256 if model.head_size <= 64 else 128 if model.head_size <= 128 else 64
            return Paging("PagedAttention (FlashAttention)", block_tokens, captured_tokens=128)
        padded_tokens = _GATHERED_BYTES // (2 * model.query_heads * model.head_size)
        return Paging("PagedAttention (memory-efficient)", 16, padded_tokens)

    def free_bytes(self) -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self._cuda.call("cudaMemGetInfo", ctypes.byref(free), ctypes.byref(total))
        return free.value

    def zeros(self, shape: Sequence[int], dtype: np.dtype[Any]) -> ort.OrtValue:
        element = ir.DataType.from_numpy(dtype).value
        value = ort.OrtValue.ortvalue_from_shape_and_type(shape, element, "cuda", self.device_id)
        start, size = ctypes.c_void_p(value.data_ptr()), value.tensor_size_in_bytes()
        self._cuda.call("cudaMemsetAsync", start, 0, ctypes.c_size_t(size), self._stream)
        self._cuda.call("cudaStreamSynchronize", self._stream)
        return value

    def stage(self, binding: ort.IOBinding, feeds: Feeds) -> Upload:
        """The inputs are views of one buffer, so that a step needs one copy."""
        feeds = dict(feeds)
        # The kernel reads these bounds on the host, and only while it is captured.
        binding.bind_cpu_input("attention_metadata", feeds.pop("attention_metadata"))
        sizes = (each.nbytes + -each.nbytes % _ALIGNMENT_BYTES for each in feeds.values())
        *offsets, total = np.cumsum([0, *sizes]).tolist()
        host = np.zeros(total, np.uint8)
        device, views = self.zeros(host.shape, host.dtype), {}
        for (name, array), offset in zip(feeds.items(), offsets, strict=True):
            views[name] = np.ndarray(array.shape, array.dtype, host, offset)
            address = device.data_ptr() + offset
            binding.bind_input(name, "cuda", self.device_id, array.dtype, array.shape, address)

        def upload(step: Feeds) -> None:
            for name, view in views.items():
                view[...] = step[name]
            device.update_inplace(host)

        return upload

    def read(self, value: ort.OrtValue) -> NDArray[np.float32]:
        self._cuda.call("cudaStreamSynchronize", self._stream)
        result: NDArray[np.float32] = value.numpy()
        return result
