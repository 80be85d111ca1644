"""The little that differs between one kind of GPU and another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tercet.errors import SetupError
from tercet.inference.architectures.description import Architecture
from tercet.inference.sessions import ort

Feeds = dict[str, NDArray[Any]]
Upload = Callable[[Feeds], None]

_LOG_ERRORS, _LOG_FATAL = 3, 4
_SIGNS_OF_A_CPU_NODE = ("fallback to CPU EP", "have not been partitioned", "Provider type for")


@dataclass(frozen=True)
class Paging:
    """How a device's PagedAttention wants a model's steps.

    Attributes:
        padded_tokens: If the kernel pads a run's sequences to one shape, the most keys that fit.
        captured_tokens: Up to this many tokens, steps with drafts are captured as decoding is.
        chunk_tokens: The most new tokens that one sequence may have in a run.
    """

    kernel: str
    block_tokens: int
    padded_tokens: int | None = None
    captured_tokens: int = 0
    chunk_tokens: int | None = None


class Provider(ABC):
    """One GPU. The thread that makes it is the only one to use it. Runs queue, and `read` waits.

    Attributes:
        half: The 16-bit type that suits it best.
        largest_buffer_bytes: The most that one layer's keys, or its values, may take.
        tokens_per_weight_read: How many tokens it computes in the time it reads the weights.
    """

    name: str
    device_id: int
    half: np.dtype[Any]
    largest_buffer_bytes: int
    prefill_tokens: int
    tokens_per_weight_read: int

    def session(self, graph: Path, *, capture: bool = False) -> ort.InferenceSession:
        """Load a graph with every node on this device.

        Raises:
            SetupError: It cannot be done. Nothing ever falls back to the CPU.
        """
        try:
            return self._open(graph, _options("session.disable_cpu_ep_fallback"), capture)
        except Exception as error:  # ONNX Runtime's errors have no common class.
            cause = f"{error!s:.500}"
            if any(sign in str(error) for sign in _SIGNS_OF_A_CPU_NODE):
                with suppress(Exception):  # If the CPU has no kernel either, the cause stands.
                    cause = f"it has no kernel for {self._cpu_operators(graph)}."
            remedy = "Try another --precision or --device-id, a newer driver, or --device cpu."
            raise unusable(self.name, f"{cause} {remedy}") from error

    def _cpu_operators(self, graph: Path) -> str:
        """ONNX Runtime names them only in a session that allows them."""
        session = self._open(graph, _options("session.record_ep_graph_assignment_info"), False)
        parts = session.get_provider_graph_assignment_info()
        on_cpu = (part.get_nodes() for part in parts if part.ep_name == "CPUExecutionProvider")
        return ", ".join(sorted({node.op_type for nodes in on_cpu for node in nodes}))

    def upload(self, array: NDArray[np.float32]) -> ort.OrtValue:
        value = self.zeros(array.shape, array.dtype)
        value.update_inplace(array)
        return value

    @abstractmethod
    def _open(
        self, graph: Path, options: ort.SessionOptions, capture: bool
    ) -> ort.InferenceSession:
        """Add this provider, and no other, and make the session."""

    @abstractmethod
    def paging(self, model: Architecture) -> Paging | None:
        """None if the device's paged kernel lacks something that the model needs."""

    @abstractmethod
    def free_bytes(self) -> int | None:
        """None if the device does not tell."""

    @abstractmethod
    def zeros(self, shape: Sequence[int], dtype: np.dtype[Any]) -> ort.OrtValue:
        """A buffer on the device."""

    @abstractmethod
    def stage(self, binding: ort.IOBinding, feeds: Feeds) -> Upload:
        """Bind lasting buffers in the shapes of `feeds`, and return what fills them."""

    @abstractmethod
    def read(self, value: ort.OrtValue) -> NDArray[np.float32]:
        """Wait for the queued runs, and copy a result to the host."""


def unusable(device: str, cause_and_remedy: str) -> SetupError:
    return SetupError(f"Cannot run on {device}: {cause_and_remedy}", reason="DEVICE_UNUSABLE")


def run_options(graph_id: int = -1) -> ort.RunOptions:
    """Queue a run without waiting for it. The first run with an id from 0 is captured."""
    options = ort.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    return options


def _options(switch: str) -> ort.SessionOptions:
    # Its warnings are about what Tercet does on purpose, and its errors are raised as well.
    ort.set_default_logger_severity(_LOG_ERRORS)
    options = ort.SessionOptions()
    options.log_severity_level = _LOG_FATAL
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False
    options.add_session_config_entry(switch, "1")
    return options
