"""Giving freed memory back. Left alone, the allocators keep up to 64 MB for each thread that has ever run."""

import ctypes
import platform

import pyarrow as pa

_M_ARENA_MAX = -8


def share_heaps() -> None:
    """Put Arrow and numpy on two heaps, whatever the thread. Call it before any thread starts."""
    pa.set_memory_pool(pa.system_memory_pool())
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)  # with one, threads queue for it


def release_unused() -> None:
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):  # the second is numpy's too
        pool.release_unused()
