"""Columns become an engine matrix, each read by the type that the schema stored."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Float32s, Int32s, Int64s
from engine.data.matrix import Matrix, SparseMatrix
from service.tables.cells import MISSING_WORDS, Cells
from service.tables.dates import to_instant
from service.tables.errors import CellError, ColumnError, LimitError, Place, cell_at, quote, rows_from
from service.tables.findings import Findings
from service.tables.numerals import WORD
from service.tables.options import ReadOptions
from service.tables.schema import Feature, FeatureSchema, index_in
from service.tables.source import in_order
from service.tables.spans import Spans
from service.tables.stored import FEATURES, FIELDS, TIMESTAMP, VALUES, is_sparse
from service.tables.typed import as_text, column_type, is_number, standardize

Result = TypeVar("Result")

Encoded = tuple[Matrix, list[str]]
"""A matrix, and warnings for the reply."""

_MAX_ABSENT_CELLS = 1 << 28  # so that a small request for absent features cannot ask for a huge matrix
_FLOATS = pa.FloatArray, pa.DoubleArray
_NO_OPTIONS = ReadOptions()


def encode_table(
    schema: FeatureSchema, table: pa.Table | pa.RecordBatch, absent_is_missing: bool = False, first_row: int = 0
) -> Encoded:
    """A stored table, or a part that has `first_row` rows before it. A dense result is in Fortran order."""
    encoder = Encoder(schema, absent_is_missing)
    return encoder.table(table, first_row), encoder.warnings()


def _limit_absent(n_cells: int) -> None:
    if n_cells > _MAX_ABSENT_CELLS:
        raise LimitError(f"More than {_MAX_ABSENT_CELLS:,} values are absent. Send fewer rows at a time.")


class Encoder:
    """Encodes the batches of one input, and gathers what there is to warn about."""

    def __init__(self, schema: FeatureSchema, absent_is_missing: bool, options: ReadOptions = _NO_OPTIONS) -> None:
        self.schema, self.absent_is_missing, self.options = schema, absent_is_missing, options
        self.delimiter: str | None = None
        self._missing = [*schema.missing, *options.missing]
        self.findings, self._sees_all = Findings(), True
        self._n_absent = 0  # in the last batch

    def in_parallel(self, tasks: Iterable[Callable[["Encoder"], Result]]) -> Iterator[Result]:
        """Each task gets a thread and an encoder of its own, and what those gather is added up here in order."""

        def run(task: Callable[[Encoder], Result]) -> tuple[Result, Encoder]:
            part = Encoder(self.schema, self.absent_is_missing, self.options)
            part.delimiter, part._sees_all = self.delimiter, False
            return task(part), part

        n_absent = 0
        for result, part in in_order(partial(run, task) for task in tasks):
            _limit_absent(n_absent := n_absent + part._n_absent)
            self.findings.add(part.findings)
            self._refuse_doubt()
            yield result

    def warnings(self) -> list[str]:
        return self.findings.warnings(self.schema.imported)

    def table(self, table: pa.Table | pa.RecordBatch, first_row: int = 0) -> Matrix:
        if is_sparse(table):
            return self._sparse_table(table)
        matched = self.schema.match(table.column_names, self.absent_is_missing)
        return self.typed(table.select(list(matched.values())), list(matched), rows_from(first_row))

    def typed(self, table: pa.Table | pa.RecordBatch, positions: list[int], place: Place) -> Matrix:
        """`positions` has the feature of each column. A batch of nothing but numbers is copied in one call."""
        is_whole = isinstance(table, pa.RecordBatch) and positions == list(range(self.schema.n_features))
        if is_whole and self.schema.is_numeric and not self._missing and all(map(is_number, table.schema.types)):
            with np.errstate(over="ignore"):
                matrix = np.array(table.to_tensor(null_to_nan=True, row_major=False), np.float32, order="F")
            if not np.isinf(matrix).any():
                return matrix
        return self.columns(dict(zip(positions, table.columns, strict=True)), table.num_rows, place)

    def columns(self, columns: Mapping[int, pa.Array | pa.ChunkedArray | Spans], n_rows: int, place: Place) -> Matrix:
        """`columns` is keyed by the feature's position. Any other feature is missing."""
        n_features = self.schema.n_features
        stays_sparse = self.schema.sparse and len(columns) < n_features
        if stays_sparse or len(columns) == n_features:
            matrix = np.empty((n_rows, len(columns)), np.float32, "F")
        else:
            self.check_absent(n_rows, len(columns))
            matrix = np.full((n_rows, n_features), np.nan, np.float32, "F")
        positions = sorted(columns)
        outs = dict(zip(positions, matrix.T, strict=True)) if stays_sparse else matrix.T
        for position in self._copy_floats(columns, outs, matrix):
            column, start = columns[position], 0
            feature, out = self.schema.feature(position), outs[position]
            if feature.categories is not None:
                out[:] = self._codes(feature, column, place)
                continue
            for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
                out[start : start + len(chunk)] = self._numbers(feature, chunk, _shifted(place, start))
                start += len(chunk)
        self._refuse_doubt()
        if not stays_sparse:
            return matrix
        rows, ranks = np.nonzero(~np.isnan(matrix))
        return self.entries(n_rows, rows, np.array(positions, np.int64)[ranks], matrix[rows, ranks])

    def _copy_floats(self, columns: Mapping[int, Any], outs: Any, matrix: Float32s) -> list[int]:
        """Floats for numeric features need only be finite, which is checked for all at once. Returns the others."""
        others = []
        with np.errstate(over="ignore"):
            for position, column in columns.items():
                if type(column) in _FLOATS and not self._missing and self.schema.feature(position).type == "numeric":
                    outs[position][:] = column.to_numpy(zero_copy_only=False)
                else:
                    others.append(position)
        if len(others) == len(columns):
            return sorted(others)
        for position in others:
            outs[position][:] = 0
        return sorted(columns if np.isinf(matrix).any() else others)

    def check_absent(self, n_rows: int, n_given: int) -> None:
        self._n_absent = n_rows * (self.schema.n_features - n_given)
        _limit_absent(self._n_absent)

    def entries(self, n_rows: int, rows: Int64s, positions: Int64s, values: Float32s) -> SparseMatrix:
        """Entries in any order. Those of one row and feature, as libffm allows, are summed."""
        n_features = self.schema.n_features
        keys = rows * n_features + positions
        if not (keys[1:] > keys[:-1]).all():
            keys, merged = np.unique(keys, return_inverse=True)
            largest = np.finfo(np.float32).max
            positions, values = (
                keys % n_features,
                np.bincount(merged, values).clip(-largest, largest).astype(np.float32),
            )
        row_starts = np.searchsorted(keys, np.arange(n_rows + 1) * n_features)
        return SparseMatrix(row_starts, positions.astype(np.int32), np.require(values, np.float32, "W"), n_features)

    def numbers(self, feature: Feature, column: pa.Array, place: Place) -> Any:
        values = self._numbers(feature, column, place)
        self._refuse_doubt()
        return values

    def _numbers(self, feature: Feature, column: pa.Array, place: Place) -> Any:
        """The engine's values for any feature without a dictionary."""
        given = "categorical"
        if not isinstance(column, Spans) and column.type != pa.string():
            column = standardize(feature.name, column, place, self._missing)
            if column.null_count == len(column):
                return np.nan
            given = column_type(column.type)
        if given == "boolean" and (feature.type == "boolean" or (self.schema.imported and feature.type != "datetime")):
            return _floats(column)
        if given == "datetime" == feature.type:
            return _seconds(feature, column)
        if given == "numeric" and feature.type in ("numeric", "categorical"):
            values = column.to_numpy(zero_copy_only=False)
            values = values.astype(np.float64) if values.dtype.kind == "i" else values  # rounds as text and JSON do
        else:
            cells = Cells(feature.name, column if given == "categorical" else as_text(column), place, self._missing)
            if feature.type == "datetime":
                return _seconds(feature, cells.datetimes(self.options.date_order or feature.date_order))
            if feature.type == "boolean":
                return _floats(cells.booleans())
            if self.schema.imported and cells.seen & WORD:  # XGBoost's files do not say which features were booleans
                cells = _with_truths_as_numbers(cells)
            is_familiar = feature.decimal is not None and self.delimiter == self.schema.delimiter
            self.findings.note_numerals(cells, feature.decimal or ".", is_familiar)
            values = cells.numbers(self.options.decimal or feature.decimal, feature.name in self.options.numeric)
        if feature.type == "categorical" and (wrong := (values < 0) | (values % 1 > 0) | (values >= 1 << 24)).any():
            row = int(wrong.argmax())
            raise CellError(f"{cell_at(feature.name, place(row), values[row])} is not a category code: 0, 1, 2, ...")
        return values

    def _refuse_doubt(self) -> None:
        if self._sees_all and not self.options.decimal:
            self.findings.refuse_doubt(self.delimiter)

    def _codes(self, feature: Feature, column: pa.Array | pa.ChunkedArray, place: Place) -> Float32s:
        """Each distinct value is looked up once."""
        values, indices = _distinct(feature.name, column, place)
        if values.type == pa.string() and not self._missing:
            with suppress(KeyError):
                exact = map(feature.dictionary.as_written.__getitem__, values.to_pylist())
                return np.fromiter(exact, np.float32, len(values)).take(indices)
        distinct = as_text(standardize(feature.name, values, place, self._missing)).to_pylist()
        codes = np.array([text and feature.dictionary.find(text) for text in distinct], np.float32)
        unknown = [entry for entry in np.flatnonzero(np.isnan(codes)) if distinct[entry] is not None]
        unseen = [entry for entry in unknown if distinct[entry].lower() not in MISSING_WORDS]
        if unseen:
            counts = np.bincount(indices)
            self.findings.note_unseen(feature.name, ((distinct[entry], int(counts[entry])) for entry in unseen))
            codes[unseen] = -1 if self.schema.imported else np.nan
        return codes.take(indices)

    def _sparse_table(self, table: pa.Table | pa.RecordBatch) -> Matrix:
        schema = self.schema
        tokens = pc.list_flatten(table[FEATURES])
        if schema.features or pa.types.is_string(tokens.type):
            distinct = pc.unique(tokens)
            names = [token if isinstance(token, str) else f"f{token}" for token in distinct.to_pylist()]
            known = np.array([-1 if (at := schema.position(name)) is None else at for name in names], np.int64)
            positions = known[np.asarray(pc.index_in(tokens, distinct))]
            self._refuse_other_features()
        else:
            positions = np.asarray(tokens).astype(np.int64) - schema.first_index
        rows = np.repeat(np.arange(table.num_rows), np.asarray(pc.list_value_length(table[VALUES])))
        values = np.asarray(pc.list_flatten(table[VALUES]))
        kept = (positions >= 0) & (positions < schema.n_features)
        if not kept.all():
            self.findings.unknown_entries += int(np.count_nonzero(~kept))
            rows, positions, values = rows[kept], positions[kept], values[kept]
        if not schema.keeps_fields or FIELDS not in table.column_names:
            return self.entries(table.num_rows, rows, positions, values)
        named = pa.types.is_string(tokens.type)
        fields = schema.token_fields[positions] if named else np.asarray(pc.list_flatten(table[FIELDS]))[kept]
        row_starts = rows.searchsorted(np.arange(table.num_rows + 1))
        return SparseMatrix(row_starts, positions.astype(np.int32), values, schema.n_features, fields)

    def _refuse_other_features(self) -> None:
        """A sparse file can hold only numbers, and only of features called fN or, in libffm, field:name."""
        for feature in self.schema.features:
            spelt = index_in(feature.name) is not None or ":" in feature.name
            if not spelt or (feature.type != "numeric" and (feature.type != "categorical" or feature.categories)):
                raise ColumnError(
                    f"A LIBSVM or libffm file cannot hold the {feature.type} feature {quote(feature.name)}: index N is "
                    "the numeric feature fN. Send a table with named columns."
                )


def _distinct(name: str, column: Any, place: Place) -> tuple[pa.Array, Int32s]:
    """A column's distinct values, null among them, and which of them each row has."""
    if isinstance(column, Spans):
        return column.distinct()[:2]
    if column.type == pa.string():
        return Spans.of(_whole(column)).distinct()[:2]
    if type(column) is pa.DictionaryArray and column.type.value_type == pa.string():  # as Parquet's text is read
        entries, indices = _distinct(name, column.indices, place)
        return column.dictionary.take(entries), indices
    if column.type not in (pa.int64(), pa.bool_(), TIMESTAMP):
        column = standardize(name, _whole(column), place)
    encoded = _whole(pc.dictionary_encode(column, null_encoding="encode"))
    return encoded.dictionary, encoded.indices.to_numpy()


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _floats(truths: pa.BooleanArray) -> Any:
    return truths.cast(pa.float32()).to_numpy(zero_copy_only=False)


def _seconds(feature: Feature, instants: pa.TimestampArray) -> Any:
    offsets = pc.subtract(instants.cast(pa.int64()), to_instant(feature.origin) if feature.origin else 0)
    return offsets.to_numpy(zero_copy_only=False) / 1e6


def _shifted(place: Place, start: int) -> Place:
    return lambda row: place(start + row)


def _with_truths_as_numbers(cells: Cells) -> Cells:
    text = pc.replace_substring_regex(cells.text.to_arrow(), r"(?i)^\s*true\s*$", "1")
    return Cells(cells.name, pc.replace_substring_regex(text, r"(?i)^\s*false\s*$", "0"), cells.place)


def stack(schema: FeatureSchema, parts: Sequence[Matrix]) -> Matrix:
    """The rows of batches from one input, together."""
    if len(parts) == 1:
        return parts[0]
    sparse = [part for part in parts if isinstance(part, SparseMatrix)]
    if not sparse:
        matrix = np.empty((sum(part.shape[0] for part in parts), schema.n_features), np.float32, "F")
        return np.concatenate([np.asarray(part) for part in parts], out=matrix) if parts else matrix
    lengths = np.concatenate([[0], *(np.diff(part.row_starts) for part in sparse)])
    features, values = np.concatenate([p.features for p in sparse]), np.concatenate([p.values for p in sparse])
    fields = [part.fields for part in sparse if part.fields is not None]
    return SparseMatrix(
        np.cumsum(lengths), features, values, schema.n_features, np.concatenate(fields) if fields else None
    )
