"""How much memory this process may really use, and getting allocators to give back what it no longer does."""

import ctypes
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from engine.budget import MEGABYTE
from service.cgroups import CGROUP_ROOT, read_limits

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as glibc's malloc.h numbers them
_FRUGAL_BLOCK, _LAVISH_BLOCK = MEGABYTE // 4, 32 * MEGABYTE  # the second is what glibc grows to if left alone
_USUAL_GC_THRESHOLD = 700
_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")


def usable_memory(cgroup: Path = CGROUP_ROOT) -> int:
    """The smaller of the machine's memory and the cgroup's limit, in bytes."""
    limits = read_limits(cgroup, "", "memory.max") + read_limits(cgroup, "memory", "memory.limit_in_bytes")
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(size for (size,) in limits)])


@contextmanager
def frugal_allocators() -> Iterator[None]:
    """Freed blocks leave the process at once. Otherwise each thread keeps tens of megabytes, which is faster."""
    pool = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    _keep_blocks_up_to(_FRUGAL_BLOCK)
    try:
        yield
    finally:
        _keep_blocks_up_to(_LAVISH_BLOCK)
        pa.set_memory_pool(pool)


def finish_loading() -> None:
    """Collect garbage as often as usual again, but never among what is loaded: one such pass would stall requests."""
    gc.collect(0)
    gc.freeze()
    gc.set_threshold(_USUAL_GC_THRESHOLD)


def release_unused() -> None:
    pa.default_memory_pool().release_unused()
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)


def _keep_blocks_up_to(size: int) -> None:
    if _IS_GLIBC:
        _LIBC.mallopt(_MMAP_THRESHOLD, size)
        _LIBC.mallopt(_TRIM_THRESHOLD, 2 * size)
