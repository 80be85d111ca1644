"""Tells Linux how the weights and the KV store will be used. An older kernel ignores it."""

import ctypes
import math
import mmap
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psutil
from numpy.typing import NDArray

_MADV_POPULATE_WRITE = 23
_MADV_COLLAPSE = 25
_HUGE_PAGE_BYTES = 2 * 2**20
_RESERVE_BYTES = 192 * 2**20
# Longer than the gap between the requests of a client that never pauses.
_IDLE_SECONDS = 0.1


def use_huge_pages() -> None:
    """Start moving this process's large allocations into huge pages.

    A step reads every weight once, so with small pages it spends about a sixth of its time on
    address translation. ONNX Runtime allocates the weights itself, so they are found afterwards.
    """
    if sys.platform == "linux":
        threading.Thread(target=_collapse_full_regions, daemon=True).start()


class PageReserve:
    """Faults in the next part of the pools while no step runs.

    In a virtual machine, first touching a token's memory can add a tenth to computing the token.
    """

    def __init__(self, pools: Sequence[NDArray[Any]]) -> None:
        self._pools = pools
        self._used_bytes = self._ready_bytes = 0
        self._idle_from = 0.0
        self._filling = threading.Lock()

    @contextmanager
    def step(self, used_rows: int) -> Iterator[None]:
        """Surrounds a step that reaches this far into each pool."""
        self._used_bytes = max(self._used_bytes, used_rows * self._pools[0].strides[0])
        self._idle_from = math.inf
        try:
            yield
        finally:
            self._idle_from = time.monotonic() + _IDLE_SECONDS
        if sys.platform == "linux" and self._short() and self._filling.acquire(blocking=False):
            threading.Thread(target=self._fill, daemon=True).start()

    def _short(self) -> bool:
        wanted = self._used_bytes + _RESERVE_BYTES // len(self._pools)
        return self._ready_bytes + _HUGE_PAGE_BYTES <= min(wanted, self._pools[0].nbytes)

    def _fill(self) -> None:
        while self._short():
            for pool in self._pools:
                while time.monotonic() < self._idle_from:
                    time.sleep(_IDLE_SECONDS)
                start = (pool.ctypes.data + self._ready_bytes) & -mmap.PAGESIZE
                _advise(start, _HUGE_PAGE_BYTES, _MADV_POPULATE_WRITE)
            self._ready_bytes += _HUGE_PAGE_BYTES
        self._filling.release()


def _collapse_full_regions() -> None:
    for region in psutil.Process().memory_maps(grouped=False):
        # Collapsing a sparse region, such as an empty KV pool, would fill it.
        if region.anonymous >= max(2 * _HUGE_PAGE_BYTES, region.size // 2):
            _advise(int(region.addr.partition("-")[0], 16), region.size, _MADV_COLLAPSE)


def _advise(address: int, size: int, advice: int) -> None:
    ctypes.CDLL(None).madvise(ctypes.c_void_p(address), ctypes.c_size_t(size), advice)
