"""Rows of a stored table as features that are encoded only when the engine asks for them."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Float32s, Int64s, UInt32s
from engine.data.matrix import Matrix, RowSource, take_rows
from engine.data.spill import SpillFile
from engine.threads import Team
from service.tables.encode import Encoder, stack
from service.tables.mapped import MappedTable
from service.tables.schema import FeatureSchema
from service.tables.stored import VALUES, is_sparse

_NUMBER_TYPES = pa.float32(), pa.float64(), pa.int64()

_Rows = slice | Int64s
"""Within a row group."""


def row_source(
    table: MappedTable, schema: FeatureSchema, rows: UInt32s | None, scratch: Path | None, team: Team
) -> RowSource:
    """These `rows` in this order, or else all. Cells must have been checked: an error here would misplace them."""
    shape = table.num_rows if rows is None else len(rows), schema.n_features
    in_order = rows is None or bool((rows[:-1] < rows[1:]).all())
    reader = _Reader(table, schema, rows, team)
    read = reader.read if in_order or rows is None else reader.rearranged(rows, SpillFile(scratch))
    return RowSource(shape, read, _count_entries(table, rows) if is_sparse(table) else None)


class _Reader:
    def __init__(self, table: MappedTable, schema: FeatureSchema, rows: UInt32s | None, team: Team) -> None:
        self._schema, self._team, self._rows = schema, team, rows
        self._dense = None if is_sparse(table) else _DenseEncoder(schema, table.schema)
        self._table = table.select(self._dense.columns) if self._dense else table

    def read(self, start: int, stop: int) -> Matrix:
        """For rows that keep the table's order."""
        table, rows, n_features = self._table, self._rows, self._schema.n_features
        # Where each row group begins among the rows that are wanted.
        if rows is None:
            bounds = table.starts.clip(start, stop)
        else:
            bounds = start + rows[start:stop].searchsorted(table.starts.astype(rows.dtype))
        groups = np.flatnonzero(np.diff(bounds)).tolist()

        def wanted(group: int) -> _Rows:
            first, last, origin = int(bounds[group]), int(bounds[group + 1]), int(table.starts[group])
            return slice(first - origin, last - origin) if rows is None else rows[first:last].astype(np.int64) - origin

        def encode(group: int) -> Matrix:
            with table.group(group) as batch:
                return _encode_rows(self._schema, batch, wanted(group))

        if not (dense := self._dense):
            return stack(self._schema, [encode(group) for group in groups])
        matrix = np.empty((stop - start, n_features), np.float32, "F")

        def fill(group: int) -> None:
            with table.group(group) as batch:
                dense.fill(batch, wanted(group), matrix[bounds[group] - start : bounds[group + 1] - start])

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
                part = _encode_rows(self._schema, batch, rows[places] - table.starts[group])
            runs.append((file.put(places), file.put(np.ascontiguousarray(part) if self._dense else part)))

        def slices(start: int, stop: int) -> Iterable[tuple[Int64s, Matrix]]:
            for places, part in runs:
                wanted = np.arange(*places().searchsorted([start, stop]))
                if len(wanted):
                    yield places()[wanted] - start, take_rows(part(), wanted)

        def read(start: int, stop: int) -> Matrix:
            if not self._dense:
                every_place, parts = zip(*slices(start, stop), strict=True)
                return take_rows(stack(self._schema, parts), np.concatenate(every_place).argsort())
            matrix = np.empty((stop - start, self._schema.n_features), np.float32, "F")
            for places, part in slices(start, stop):
                matrix[places] = part
            return matrix

        return read


class _DenseEncoder:
    """Stored numbers need no more checks, so they go straight to their place. That is most of a large job's reading."""

    def __init__(self, schema: FeatureSchema, stored: pa.Schema) -> None:
        names, matched = stored.names, schema.match(stored.names, absent_is_missing=False)
        self.columns = [names[matched[position]] for position in range(schema.n_features)]
        self._numbers: list[int] = []
        self._others: list[int] = []
        for position, (kind, given) in enumerate(zip(schema.types, map(stored.field, self.columns), strict=True)):
            is_ready = kind == "numeric" and given.type in _NUMBER_TYPES and not schema.missing
            (self._numbers if is_ready else self._others).append(position)
        fields = {field: getattr(schema, field) for field in FeatureSchema.model_fields}
        self._rest = FeatureSchema(**fields | {"n_indexed": 0, "features": list(map(schema.feature, self._others))})

    def fill(self, batch: pa.RecordBatch, rows: _Rows, out: Float32s) -> None:
        """`batch` has `columns`, in that order."""
        for position in self._numbers:
            values = batch.column(position).to_numpy(zero_copy_only=False)[rows]
            out[:, position] = values.astype(np.float64) if values.dtype.kind == "i" else values  # rounds as text does
        if self._others:
            out[:, self._others] = _encode_rows(self._rest, batch.select(self._others), rows)


def _encode_rows(schema: FeatureSchema, batch: pa.RecordBatch, rows: _Rows) -> Matrix:
    return Encoder(schema, absent_is_missing=False).table(batch[rows] if isinstance(rows, slice) else batch.take(rows))


def _count_entries(table: MappedTable, rows: UInt32s | None) -> int:
    """Before any are dropped as unknown or summed as repeats."""
    lengths = np.concatenate([np.asarray(pc.list_value_length(chunk)) for chunk in table.chunks(VALUES)])
    return int((lengths if rows is None else lengths[rows]).sum())
