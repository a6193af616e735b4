"""Writes row groups to the stored file, and takes each column's statistics on the way."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from engine.arrays import Int64s
from service.tables.summary import ColumnSummary, Statistics
from service.tables.typed import column_type, count_values

Counted = tuple[pa.StringArray, Int64s]
"""A column's values and how often each occurs, from a reader that knows them already."""

_MAX_COUNTED = 1000
_TOP = 5


class _Tally:
    def __init__(self, field: pa.Field) -> None:
        self.name, self.type = field.name, column_type(field.type)
        self.missing = 0
        self.low: Any = None
        self.high: Any = None
        self.total = 0.0
        self.counts: Counter[str] | None = Counter() if self.type == "categorical" else None

    def add(self, column: pa.Array, counted: Counted | None) -> None:
        self.missing += column.null_count
        if column.null_count == len(column):
            return
        if self.type == "boolean":
            self.total += column.true_count
        elif self.type != "categorical":
            values = (column.drop_null() if column.null_count else column).to_numpy()
            low, high = values.min().item(), values.max().item()
            self.low, self.high = (low, high) if self.low is None else (min(low, self.low), max(high, self.high))
            self.total += float(values.sum(dtype="float64")) if self.type == "numeric" else 0
        elif self.counts is not None:
            values, counts = counted or count_values(column)
            if len(values) <= _MAX_COUNTED + 1:
                for value, count in zip(values.to_pylist(), counts.tolist(), strict=True):
                    if value:
                        self.counts[value] += count
            if max(len(values) - 1, len(self.counts)) > _MAX_COUNTED:
                self.counts = None

    def summary(self, n_rows: int) -> ColumnSummary:
        statistics = Statistics()
        if self.counts is not None:
            top = {value[:100]: count for value, count in self.counts.most_common(_TOP)}
            statistics = Statistics(distinct=len(self.counts), top=top)
        elif self.type == "datetime" and self.low is not None:
            statistics = Statistics(min=f"{self.low.isoformat()}Z", max=f"{self.high.isoformat()}Z")
        elif self.type != "categorical" and n_rows > self.missing:
            statistics = Statistics(min=self.low, max=self.high, mean=self.total / (n_rows - self.missing))
        return ColumnSummary(name=self.name, type=self.type, missing=self.missing, statistics=statistics)


class TableWriter:
    """The first batch gives the file its schema."""

    def __init__(self, path: Path) -> None:
        self.n_rows = 0
        self._file = pa.OSFile(str(path), "wb")
        self._writer: Any = None
        self._tallies: dict[int, _Tally] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            if self._writer:
                self._writer.close()

    def write(
        self, names: Sequence[str], columns: Sequence[pa.Array], counted: Mapping[int, Counted] | None = None
    ) -> None:
        batch = pa.RecordBatch.from_arrays(columns, names)
        if not batch.num_rows:
            return
        if self._writer is None:
            self._writer = pa.ipc.new_file(self._file, batch.schema)
            self._tallies = {at: _Tally(field) for at, field in enumerate(batch.schema) if not field.type.num_fields}
        self._writer.write_batch(batch)
        self.n_rows += batch.num_rows
        for position, tally in self._tallies.items():
            tally.add(columns[position], counted.get(position) if counted else None)

    def columns(self) -> list[ColumnSummary]:
        return [tally.summary(self.n_rows) for tally in self._tallies.values()]
