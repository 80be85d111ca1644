"""The one import of ONNX Runtime, and the sessions that run on the processor."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

# It reports to Microsoft unless this is set before its import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as ort

__all__ = ["cpu_session", "ort"]

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def cpu_session(graph: Path | bytes, threads: int | None = None) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads or usable_cores()
    # Every step has new shapes, so a plan of its memory would never be used twice.
    options.enable_mem_pattern = False
    # Masked keys get weights so small that they would take the processor's slow path.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    # Threads spin between the kernels of a step, and then leave the cores to the other services.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def usable_cores() -> int:
    """Physical cores, or fewer where affinity or a container's quota would throttle them."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):
        quota, period = _CPU_QUOTA.read_text().split()
        limits.append(math.floor(int(quota) / int(period)))
    return max(1, min(limits))
