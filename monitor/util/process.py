"""Tuning that affects the whole process: threads, imports, garbage collection and memory allocators.

Importing this loads neither numpy nor pyarrow, since some of it must be set before they load.
"""

import ctypes
import gc
import os
import platform
import sys

_M_ARENA_MAX = -8  # glibc's number for the limit on heaps, in `mallopt`


def tune_for_command(*, needs_pandas: bool) -> None:
    """Set up a process that runs one of our commands. Call it before numpy is imported."""
    # The matrices are small, and a pool of spinning BLAS threads would take cores from ingest.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # imports and records make many objects, and hardly any cycles
    if not needs_pandas:
        sys.meta_path.insert(0, _WithoutPandas())


class _WithoutPandas:
    """An import hook that hides pandas, which pyarrow would otherwise load at a cost of 50 MB and 0.3 s."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def share_heaps() -> None:
    """Make all threads allocate from two heaps, for Arrow and numpy alike. Call it before any thread starts.

    Left alone, the allocators keep up to 64 MB for each thread that has ever run.
    """
    import pyarrow as pa

    pa.set_memory_pool(pa.system_memory_pool())
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)  # with one, threads queue for it


def release_unused() -> None:
    """Give the memory that Arrow and numpy have freed back to the operating system."""
    import pyarrow as pa

    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):  # the second is numpy's too
        pool.release_unused()
