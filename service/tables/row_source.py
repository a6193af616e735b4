"""Rows of a stored table as features that are encoded only when the engine asks for them."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Int64s, UInt32s
from engine.data.matrix import Matrix, RowSource, SparseMatrix, take_rows
from engine.data.spill import SpillFile
from engine.threads import Team
from service.tables.encode import Encoder, stack
from service.tables.mapped import MappedTable
from service.tables.schema import FeatureSchema
from service.tables.stored import VALUES, is_sparse


def row_source(
    table: MappedTable, schema: FeatureSchema, rows: UInt32s | None, scratch: Path | None, team: Team
) -> RowSource:
    """These `rows` in this order, or else all. Cells must have been checked: an error here would misplace them."""
    if not is_sparse(table):
        names = table.column_names
        table = table.select([names[column] for column in schema.match(names, absent_is_missing=False).values()])
    shape = table.num_rows if rows is None else len(rows), schema.n_features
    in_order = rows is None or bool((rows[:-1] < rows[1:]).all())
    reader = _Reader(table, schema, rows, team)
    read = reader.read if in_order or rows is None else reader.rearranged(rows, SpillFile(scratch))
    return RowSource(shape, read, _count_entries(table, rows) if is_sparse(table) else None)


class _Reader:
    def __init__(self, table: MappedTable, schema: FeatureSchema, rows: UInt32s | None, team: Team) -> None:
        self._table, self._schema, self._team, self._rows = table, schema, team, rows
        self._is_sparse = is_sparse(table)

    def read(self, start: int, stop: int) -> Matrix:
        """For rows that keep the table's order."""
        table, rows, n_features = self._table, self._rows, self._schema.n_features
        # Where each row group begins among the rows that are wanted.
        if rows is None:
            bounds = table.starts.clip(start, stop)
        else:
            bounds = start + rows[start:stop].searchsorted(table.starts.astype(rows.dtype))
        groups = np.flatnonzero(np.diff(bounds)).tolist()

        def encode(group: int) -> Matrix:
            first, last, origin = int(bounds[group]), int(bounds[group + 1]), int(table.starts[group])
            with table.group(group) as batch:
                return self._encode(
                    batch[first - origin : last - origin] if rows is None else batch.take(rows[first:last] - origin)
                )

        if len(groups) == 1 or self._is_sparse:
            return stack(self._schema, [encode(group) for group in groups])
        matrix = np.empty((stop - start, n_features), np.float32, "F")

        def fill(group: int) -> None:
            matrix[bounds[group] - start : bounds[group + 1] - start] = encode(group)

        # The engine leaves room beside what it asks for, but knows nothing of threads here.
        self._team.map(fill, groups, min(self._team.size, 1 + matrix.nbytes // table.reading_bytes))
        return matrix

    def rearranged(self, rows: UInt32s, file: SpillFile) -> Callable[[int, int], Matrix]:
        """For rows in any order. Each row group is put on disk in that order, so a read takes one slice of each."""
        table, by_origin = self._table, rows.argsort()
        bounds = rows[by_origin].searchsorted(table.starts.astype(rows.dtype))
        runs = []
        for group in np.flatnonzero(np.diff(bounds)).tolist():
            places = np.sort(by_origin[bounds[group] : bounds[group + 1]])
            with table.group(group) as batch:
                part = self._encode(batch.take(rows[places] - table.starts[group]))
            by_row = part if isinstance(part, SparseMatrix) else np.ascontiguousarray(part)
            runs.append((file.put(places), file.put(by_row)))

        def slices(start: int, stop: int) -> Iterable[tuple[Int64s, Matrix]]:
            for places, part in runs:
                wanted = np.arange(*places().searchsorted([start, stop]))
                if len(wanted):
                    yield places()[wanted] - start, take_rows(part(), wanted)

        def read(start: int, stop: int) -> Matrix:
            if self._is_sparse:
                every_place, parts = zip(*slices(start, stop), strict=True)
                return take_rows(stack(self._schema, parts), np.concatenate(every_place).argsort())
            matrix = np.empty((stop - start, self._schema.n_features), np.float32, "F")
            for places, part in slices(start, stop):
                matrix[places] = part
            return matrix

        return read

    def _encode(self, batch: pa.RecordBatch) -> Matrix:
        return Encoder(self._schema, absent_is_missing=False).table(batch)


def _count_entries(table: MappedTable, rows: UInt32s | None) -> int:
    """Before any are dropped as unknown or summed as repeats."""
    lengths = np.concatenate([np.asarray(pc.list_value_length(chunk)) for chunk in table.chunks(VALUES)])
    return int((lengths if rows is None else lengths[rows]).sum())
