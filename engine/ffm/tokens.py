"""A matrix as tokens: for each row, the keys of its features and their values.

A key is `column << 32 | detail`. In sparse rows the detail is the field. In a table the column is the field, and
the detail says which category, knot or whole number the cell holds.
"""

from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s, UInt8s
from engine.data.matrix import DenseMatrix, Matrix, SparseMatrix
from engine.jit import index, inline, kernel

NO_FIELD = 2**32 - 1
"""The one field of sparse rows that name none. Also the mask of a key's detail."""

CATEGORY, NUMBER, WHOLE_NUMBER = 1, 2, 3
"""Kinds of column. Each is also the most tokens that a cell becomes."""

_MISSING, _ZERO = 2**31, 2**30  # details; a whole number counts from _ZERO
_LARGEST_WHOLE = 2**24
_LEAST_REPEATS = 5


class Tokens(NamedTuple):
    row_starts: Int64s  # (n_rows + 1,)
    keys: Int64s  # (n_tokens,)
    values: Float32s  # (n_tokens,)


class Columns(NamedTuple):
    """How a table's cells become tokens.

    A number is shared between the knots on either side of it, so a column's effect is a broken line of any shape,
    whatever its units. Whole numbers that repeat may be ids, so each is a feature of its own as well.
    """

    kinds: UInt8s  # (n_columns,)
    knot_starts: Int64s  # (n_columns + 1,)
    knots: Float32s  # rising within each column


def fit_columns(sample: DenseMatrix, category_counts: Int32s | None, max_knots: int) -> Columns:
    kinds, knots = np.full(sample.shape[1], CATEGORY, np.uint8), []
    for column, cells in enumerate(sample.T):
        if category_counts is not None and category_counts[column]:
            knots.append(cells[:0])
            continue
        cells = np.sort(cells[~np.isnan(cells)])
        distinct = np.unique(cells)
        kinds[column] = NUMBER
        if len(distinct) > max_knots:
            if len(cells) >= _LEAST_REPEATS * len(distinct) and not (distinct % 1).any():
                kinds[column] = WHOLE_NUMBER
            distinct = _quantiles(cells, max_knots)
            if len(distinct) < max_knots // 2:  # one value fills most rows, and would leave the others no knots
                distinct = np.union1d(distinct, _quantiles(np.unique(cells), max_knots - len(distinct)))
        knots.append(distinct)
    return Columns(kinds, np.cumsum([0, *map(len, knots)]), np.concatenate(knots))


def _quantiles(rising: Float32s, count: int) -> Float32s:
    return np.unique(rising[np.linspace(0, len(rising) - 1, count).round().astype(np.int64)])


def token_bounds(columns: Columns | None, matrix: Matrix) -> Int64s:
    """(n_rows + 1,): the most tokens that the rows before each can have."""
    if columns is None and isinstance(matrix, SparseMatrix):
        return matrix.row_starts - matrix.row_starts[:1]
    n_rows, n_columns = matrix.shape
    return np.arange(n_rows + 1) * (n_columns if columns is None else int(columns.kinds.sum()))


def tokenise(columns: Columns | None, matrix: Matrix, start: int, stop: int) -> Tokens:
    """The rows from `start` to `stop`. A model of sparse rows has no `columns`; either takes either matrix."""
    if not isinstance(matrix, SparseMatrix):
        cells = np.array(matrix[start:stop], np.float32, order="C")
        if columns is not None:
            return _table_tokens(columns, cells)
        rows, features = np.nonzero(~np.isnan(cells))
        return Tokens(rows.searchsorted(np.arange(len(cells) + 1)), features << 32 | NO_FIELD, cells[rows, features])
    run = slice(matrix.row_starts[start], matrix.row_starts[stop])
    row_starts = matrix.row_starts[start : stop + 1] - run.start
    if columns is not None:
        cells = np.zeros((stop - start, matrix.n_features), np.float32)
        cells[np.repeat(np.arange(len(cells)), np.diff(row_starts)), matrix.features[run]] = matrix.values[run]
        return _table_tokens(columns, cells)
    keys = np.left_shift(matrix.features[run], 32, dtype=np.int64)
    keys |= NO_FIELD if matrix.fields is None else matrix.fields[run]
    return Tokens(row_starts, keys, matrix.values[run].copy())


def _table_tokens(columns: Columns, cells: Float32s) -> Tokens:
    room = len(cells) * int(columns.kinds.sum())
    out = Tokens(np.zeros(len(cells) + 1, np.int64), np.empty(room, np.int64), np.empty(room, np.float32))
    _fill_tokens(columns, cells, out)
    return Tokens(out.row_starts, out.keys[: out.row_starts[-1]], out.values[: out.row_starts[-1]])


@kernel
def _fill_tokens(columns: Columns, cells: Float32s, out: Tokens) -> None:
    count = 0
    for row in range(len(cells)):
        for column in range(cells.shape[1]):
            cell, kind, key = cells[row, column], columns.kinds[column], column << 32
            first, end = columns.knot_starts[column], columns.knot_starts[column + 1]
            if cell != cell:
                count = _put(out, count, key + _MISSING, 1.0)
            elif kind == CATEGORY:
                count = _put(out, count, key + int(cell), 1.0)
            elif end > first:
                below, span = first, end - first
                while span > 1:
                    half = span >> 1
                    below += half if columns.knots[index(below + half)] <= cell else 0
                    span -= half
                knot, way = np.float64(columns.knots[index(below)]), 0.0
                if cell > knot and below + 1 < end:
                    way = (cell - knot) / (columns.knots[index(below + 1)] - knot)
                    count = _put(out, count, key + below - first + 1, way)
                count = _put(out, count, key + below - first, 1 - way)
                if kind == WHOLE_NUMBER and abs(cell) <= _LARGEST_WHOLE and cell == int(cell):
                    count = _put(out, count, key + _ZERO + int(cell), 1.0)
        out.row_starts[row + 1] = count


@inline
def _put(out: Tokens, count: int, key: int, value: float) -> int:
    out.keys[index(count)], out.values[index(count)] = key, value
    return count + 1
