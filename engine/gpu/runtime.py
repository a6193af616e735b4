"""The device: whether it can be used, and how kernels are launched on it.

Under NUMBA_ENABLE_CUDASIM=1 the same kernels run as Python threads, which is how they are tested without a GPU.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import cupy
import numpy as np
from numba import cuda

from engine.errors import ParameterError
from engine.jit import Function

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
MOST_THREADS = 256
_BLOCKS_PER_PROCESSOR = 4
MOST_REGISTERS = 2**16 // (_BLOCKS_PER_PROCESSOR * MOST_THREADS)
"""For a thread, if that many blocks are to fit a multiprocessor."""


def _teach_compiler() -> None:
    """Give numba-cuda the two ufuncs that the shared formulas use and it lacks, and a name that numpy 2.5 dropped."""
    vars(np).setdefault("row_stack", np.vstack)
    from numba.cuda.ufuncs import ufunc_db

    def lower_as(function: Callable[[float], float]) -> Callable[..., Any]:
        return lambda context, builder, signature, values: context.get_function(function, signature)(builder, values)

    for ufunc, function in ((np.sqrt, math.sqrt), (np.ceil, math.ceil)):
        ufunc_db().setdefault(ufunc, dict.fromkeys(("f->f", "d->d"), lower_as(function)))


if not SIMULATED:
    _teach_compiler()
    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False  # a small node rightly gets a small grid
    cupy.cuda.set_allocator(None)  # a pool would keep a finished job's memory from other workers


def require_gpu() -> None:
    """Asks only the driver, so that a process which merely checks takes none of the device's memory."""
    if SIMULATED:
        return
    try:
        cupy.cuda.runtime.getDeviceCount()  # raises if there is none
    except cupy.cuda.runtime.CUDARuntimeError as failure:
        raise ParameterError(
            f'`device` is "cuda", but no GPU can be used ({failure}). It takes an NVIDIA GPU with a driver for '
            'CUDA 13. Train on a machine that has one, or set `device` to "cpu".'
        ) from None
    if not cuda.is_available():
        raise ParameterError(
            '`device` is "cuda", but the CUDA compiler cannot be loaded. Install boostyard[gpu] again, or set '
            '`device` to "cpu".'
        )


@dataclass
class Device:
    threads: int  # in a block
    blocks: int  # that run at once


@cache
def device() -> Device:
    if SIMULATED:
        return Device(threads=4, blocks=2)
    return Device(MOST_THREADS, _BLOCKS_PER_PROCESSOR * cupy.cuda.Device().attributes["MultiProcessorCount"])


def free_bytes() -> int:
    return 2**30 if SIMULATED else int(cupy.cuda.runtime.memGetInfo()[0])


def device_function(function: Function) -> Function:
    return cast(Function, cuda.jit(device=True)(function))


class Kernel:
    """A function that Python launches. Launches return at once and run in order, as do copies."""

    def __init__(self, function: Callable[..., None], **tuning: int) -> None:
        self.compiled = cuda.jit(function) if SIMULATED else cuda.jit(function, **tuning)

    def launch(self, grid: int | tuple[int, int], threads: int, *arguments: Any) -> None:
        """A buffer stands for its array."""
        self.compiled[grid, threads](*(getattr(argument, "array", argument) for argument in arguments))

    def over(self, count: int, *arguments: Any) -> None:
        """Launch a kernel that strides over `count` items, with no more blocks than that keeps busy."""
        threads = device().threads
        self.launch(max(1, min(-(-count // threads), 2 * device().blocks)), threads, *arguments)
