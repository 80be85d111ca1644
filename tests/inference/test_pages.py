"""The reserve of pages stays ahead of the pools' use, inside them, and out of a step's way."""

import mmap
import sys
import threading
import time

import numpy as np
import pytest

from tercet.inference.cpu import pages

MIB = 2**20

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="madvise is Linux's")


def test_pages_are_faulted_in_ahead_of_use_and_only_between_steps(monkeypatch):
    monkeypatch.setattr(pages, "_RESERVE_BYTES", 4 * MIB)
    pool, advise, reached = np.zeros((15, MIB), np.uint8), pages._advise, []
    pool[0], earlier_threads = 7, threading.enumerate()

    def record(address, size, advice):
        advise(address, size, advice)
        end = address + size - (pool.ctypes.data & -mmap.PAGESIZE)
        # The runtimes of earlier tests may still be filling their own reserves.
        if threading.current_thread() not in earlier_threads:
            reached.append(end)

    monkeypatch.setattr(pages, "_advise", record)
    reserve = pages.PageReserve([pool])
    with reserve.step(used_rows=0):
        pass
    with reserve.step(used_rows=2):
        before = len(reached)
        time.sleep(3 * pages._IDLE_SECONDS)
        assert len(reached) == before
    with reserve._filling:
        assert reached == [2 * MIB, 4 * MIB, 6 * MIB]
    with reserve.step(used_rows=15):
        pass
    with reserve._filling:
        assert reached[-1] == 14 * MIB
    assert (pool[0] == 7).all()
