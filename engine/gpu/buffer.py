"""Arrays on the device. cupy owns and copies their bytes; kernels see them with a shape and a type."""

import math
from typing import Any, Self

import cupy
import numpy as np
from numba import cuda
from numpy.typing import DTypeLike, NDArray

from engine.errors import BudgetError
from engine.gpu.runtime import SIMULATED

_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation


class Buffer:
    """Starts as zeros. Every dimension is at least 1, since an empty array has no address to give a kernel."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, memory: Any = None) -> None:
        self.shape, self.dtype = tuple(max(1, int(length)) for length in shape), np.dtype(dtype)
        self._line_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._memory = _allocate(self.shape[0] * self._line_bytes) if memory is None else memory
        if SIMULATED:
            self.array = self._memory.view(self.dtype).reshape(self.shape)
        else:
            # Described once: numba would inspect a cupy array at every launch, and cupy has no records.
            interface = {"shape": self.shape, "typestr": self.dtype, "data": (self._memory.data.ptr, False)}
            self.array = cuda.from_cuda_array_interface(interface | {"version": 3}, owner=self._memory)

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self:
        buffer = cls(values.shape, values.dtype)
        buffer.write(values)
        return buffer

    def lines(self) -> list["Buffer"]:
        """A view for each index of the first dimension."""
        starts = range(0, self.shape[0] * self._line_bytes, self._line_bytes)
        return [Buffer(self.shape[1:], self.dtype, self._memory[start : start + self._line_bytes]) for start in starts]

    def clear(self) -> None:
        if SIMULATED:
            self._memory[:] = 0
        else:
            self._memory.data.memset_async(0, self._memory.nbytes)

    def write(self, values: NDArray[Any], first: int = 0) -> None:
        """Copy `values` in, from index `first` of the first dimension on."""
        own, host = self._pair(np.ascontiguousarray(values), first)
        if SIMULATED:
            own[:] = host
        elif host.size:
            own.set(host)

    def read_into(self, out: NDArray[Any], first: int = 0) -> None:
        """Fill a contiguous array, once all earlier launches have finished."""
        own, host = self._pair(out, first)
        if SIMULATED:
            host[:] = own
        elif host.size:
            own.get(out=host)

    def read(self) -> NDArray[Any]:
        values = np.empty(self.shape, self.dtype)
        self.read_into(values)
        return values

    def _pair(self, values: NDArray[Any], first: int) -> tuple[Any, NDArray[np.uint8]]:
        if values.dtype != self.dtype:
            raise TypeError(f"A buffer of {self.dtype} cannot exchange {values.dtype}.")
        start = first * self._line_bytes
        return self._memory[start : start + values.nbytes], values.reshape(-1, copy=False).view(np.uint8)


def _allocate(size: int) -> Any:
    try:
        return (np if SIMULATED else cupy).zeros(size, np.uint8)
    except cupy.cuda.runtime.CUDARuntimeError as failure:
        if failure.status != _OUT_OF_MEMORY:
            raise
        raise BudgetError(
            'The GPU ran out of memory. Run fewer jobs on it at once, or set `device` to "cpu".'
        ) from None
