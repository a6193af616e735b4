"""Keeping arrays on disk and mapping them back, a page at a time."""

import mmap
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from engine.errors import SpillError

Arrays = TypeVar("Arrays")


class _Place(NamedTuple):
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran: bool


def hold(arrays: Arrays) -> Callable[[], Arrays]:
    """Like `SpillFile.put`, for what fits in memory."""
    return lambda: arrays


class SpillFile:
    """A file without a name, so that nothing is left of it however the process ends."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115 (closed with the last page)

    def __del__(self) -> None:
        self._file.close()

    def put(self, arrays: Arrays) -> Callable[[], Arrays]:
        """Store an array, or a named tuple that holds some. The result maps it back, for as long as that is in use."""
        if isinstance(arrays, tuple):
            kind: Any = type(arrays)
            fields = [self.put(field) for field in arrays]
            return lambda: kind(*(field() for field in fields))
        if not isinstance(arrays, np.ndarray) or not arrays.size:
            return lambda: arrays
        place = self._write(arrays)
        return lambda: self._map(place)

    def _write(self, array: np.ndarray) -> _Place:
        offset = self._file.seek(-(-self._file.tell() // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY)
        fortran = not array.flags.c_contiguous
        try:
            (array.T if fortran else array).tofile(self._file)
        except OSError as failure:
            raise SpillError(
                f"The data does not fit in memory, and the disk refused it after {offset >> 20} MB ({failure}). "
                "Free some disk space, or raise `memory_limit_mb`."
            ) from None
        return _Place(offset, array.dtype, array.shape, fortran)

    def _map(self, place: _Place) -> Any:
        size = place.dtype.itemsize * int(np.prod(place.shape))
        memory = mmap.mmap(self._file.fileno(), size, offset=place.offset)
        return np.ndarray(place.shape, place.dtype, memory, order="F" if place.fortran else "C")
