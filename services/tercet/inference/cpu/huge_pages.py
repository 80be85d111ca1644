"""Asks Linux to keep the weights in huge pages.

A step reads every weight once, so with small pages it spends about a sixth of its time on address
translation. ONNX Runtime allocates the weights itself, so they are found afterwards.
"""

import ctypes
import sys
import threading

import psutil

_MADV_COLLAPSE = 25
_LEAST_BYTES = 4 * 2**20


def use_huge_pages() -> None:
    """Start moving this process's large allocations. An older kernel leaves them as they are."""
    if sys.platform == "linux":
        threading.Thread(target=_collapse_full_regions, daemon=True).start()


def _collapse_full_regions() -> None:
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    for region in psutil.Process().memory_maps(grouped=False):
        # Collapsing a sparse region, such as an empty KV pool, would fill it.
        if region.anonymous >= max(_LEAST_BYTES, region.size // 2):
            madvise(int(region.addr.partition("-")[0], 16), region.size, _MADV_COLLAPSE)
