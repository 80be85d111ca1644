"""Finds NVIDIA's driver and libraries, and says what to do about one that is missing."""

import ctypes
import io
import sys
from contextlib import redirect_stdout
from functools import partial

from tercet.inference.gpu.provider import unusable
from tercet.inference.sessions import ort

if sys.platform == "win32":
    _DRIVER = "nvcuda.dll"
    _LIBRARIES = ("cudart64_13.dll", "cublasLt64_13.dll", "cublas64_13.dll")
else:
    _DRIVER = "libcuda.so.1"
    _LIBRARIES = ("libcudart.so.13", "libcublasLt.so.13", "libcublas.so.13", "libcurand.so.10")

# What cuInit answers for the toolkit's stub of a driver, and for a driver that sees no GPU.
_NO_GPU = (34, 100)
_LEAST_CUDA_VERSION = 13000
_unusable = partial(unusable, "cuda")


def has_nvidia_gpu() -> bool:
    """A GPU with a broken driver counts, so that it is reported and not passed over."""
    try:
        return ctypes.CDLL(_DRIVER).cuInit(0) not in _NO_GPU
    except OSError:
        return False


class CudaLibrary:
    """CUDA's runtime library, for the few things that ONNX Runtime does not offer."""

    def __init__(self) -> None:
        if "CUDAExecutionProvider" not in ort.get_available_providers():
            raise _unusable(
                "this ONNX Runtime has no CUDA provider, as happens when the onnxruntime wheel is "
                "installed over onnxruntime-gpu. Run `pip uninstall onnxruntime onnxruntime-gpu`, "
                "then install Tercet again with its `cuda` extra."
            )
        if not has_nvidia_gpu():
            raise _unusable(
                "no NVIDIA driver with a GPU was found. Install the driver and check `nvidia-smi` "
                "and CUDA_VISIBLE_DEVICES; give a container `--gpus all`. Or use --device cpu."
            )
        # It prints what it misses, and that is reported below.
        with redirect_stdout(io.StringIO()):
            ort.preload_dlls(cudnn=False)
        try:
            self._library, *_ = map(ctypes.CDLL, _LIBRARIES)
        except OSError as error:
            raise _unusable(
                f"a CUDA 13 library is missing ({error}). Install Tercet with its `cuda` extra: "
                "`pip install '.[cuda]'`. Or use --device cpu."
            ) from error
        self._library.cudaGetErrorString.restype = ctypes.c_char_p
        if (version := self.ask("cudaDriverGetVersion")) < _LEAST_CUDA_VERSION:
            raise _unusable(
                f"the driver supports CUDA {version // 1000}.{version % 1000 // 10}, and 13.0 is "
                "needed. Install NVIDIA's driver 580 or later, or use --device webgpu or cpu."
            )

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            cause = self._library.cudaGetErrorString(status).decode()
            raise _unusable(f"{name} failed: {cause}. Check the GPU with `nvidia-smi`.")

    def ask(self, name: str, *arguments: int) -> int:
        """Call a function whose first parameter receives an int."""
        answer = ctypes.c_int()
        self.call(name, ctypes.byref(answer), *arguments)
        return answer.value
