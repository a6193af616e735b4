"""A stored table of any size, with one row group in memory at a time."""

import mmap
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from engine.arrays import Bools

_MAPPING_SLACK = 4 << 20  # the system may map a large page beyond each end of what is read


class MappedTable:
    """Mapped pages count as the process's memory once they are read, so they are let go after every row group.

    It stays readable if its file is deleted. What it has in common with `pa.Table` has the same names.
    """

    def __init__(self, path: Path, on_read: Callable[[], None] = lambda: None, groups: range | None = None) -> None:
        """`on_read` is called before each row group, on any thread, and may raise to abandon the work.

        With `groups`, the table is just those row groups of the file.
        """
        with path.open("rb") as file:
            self._memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._reader, self._turn = pa.ipc.open_file(pa.py_buffer(self._memory)), threading.Lock()
        self._on_read, self._columns = on_read, list[int]()
        self._hidden: Bools | None = None
        self.schema, self.nbytes = self._reader.schema, len(self._memory)
        sizes = []
        self._groups = groups or range(self._reader.num_record_batches)
        for number in range(len(self._groups)):
            with self.group(number) as batch:
                sizes.append((batch.num_rows, batch.get_total_buffer_size()))
        self.starts = np.cumsum([0, *(n_rows for n_rows, _ in sizes)])  # (n_groups + 1,) each group's first row
        self.num_rows = int(self.starts[-1])
        # What a reader holds: a group as it is mapped, and as much again for what is made of it.
        self.reading_bytes = min(self.nbytes, _MAPPING_SLACK) + 2 * max(size for _, size in sizes)

    @property
    def column_names(self) -> list[str]:
        return list(self.schema.names)

    def select(self, names: Sequence[str]) -> Self:
        view, positions = copy(self), [self.schema.get_field_index(name) for name in names]
        view.schema = pa.schema([self.schema.field(position) for position in positions])
        view._columns = [self._columns[position] for position in positions] if self._columns else positions
        return view

    def hiding(self, rows: Bools) -> Self:
        """A view whose `to_batches` leaves out these rows."""
        view = copy(self)
        view._hidden = rows
        return view

    @contextmanager
    def group(self, number: int) -> Iterator[pa.RecordBatch]:
        self._on_read()
        with self._turn:
            batch = self._reader.get_batch(self._groups[number])
        try:
            yield batch.select(self._columns) if self._columns else batch
        finally:
            self._memory.madvise(mmap.MADV_DONTNEED)

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        for number, start in enumerate(self.starts[:-1]):
            with self.group(number) as batch:
                yield batch if self._hidden is None else batch.filter(~self._hidden[start : start + len(batch)])

    def runs(self, most_rows: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Runs of rows in order, each with the number of rows before it."""
        for start, batch in zip(self.starts.tolist(), self.to_batches(), strict=False):
            for offset in range(0, len(batch), most_rows):
                yield start + offset, batch.slice(offset, most_rows)

    def chunks(self, name: str) -> Iterator[pa.ChunkedArray]:
        """One column, a row group at a time."""
        return (pa.chunked_array(batch.columns) for batch in self.select([name]).to_batches())

    def first_row(self) -> pa.RecordBatch:
        with self.group(0) as batch:
            return batch.slice(0, 1)


AnyTable = pa.Table | MappedTable
