"""Dense and sparse matrices, seen alike as one run of values for each feature."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s, UInt32s, read_only
from engine.data.matrix import Matrix, SparseMatrix
from engine.jit import index, kernel

_THIN_SHARE = 0.125  # up to here, entries also take less memory than bins for every value
_FEWEST_THINNED_COLUMNS, _SAMPLED_VALUES = 16, 4096


class Columns(NamedTuple):
    """Feature f holds `values[starts[f] + i * step]` for i below `lengths[f]`."""

    values: Float32s
    starts: Int64s  # (n_features,)
    lengths: Int64s  # (n_features,)
    step: int
    rows: UInt32s  # the row of each value, rising within a feature; empty if dense
    n_rows: int
    is_sparse: bool

    def of(self, feature: int) -> Float32s:
        return self.values[self.starts[feature] :: self.step][: self.lengths[feature]]


def without_missing(columns: Columns) -> Columns:
    """Dense columns as sparse ones if few of their values are present. Else the same columns."""
    if columns.is_sparse or len(columns.starts) < _FEWEST_THINNED_COLUMNS:
        return columns
    sample = columns.values[:: max(1, len(columns.values) // _SAMPLED_VALUES) | 1]
    if np.isnan(sample).mean() < 1 - _THIN_SHARE:
        return columns
    lengths = np.array([np.count_nonzero(~np.isnan(columns.of(feature))) for feature in range(len(columns.starts))])
    if lengths.mean() > _THIN_SHARE * columns.n_rows:
        return columns
    starts, values, rows = (
        lengths.cumsum() - lengths,
        np.empty(lengths.sum(), np.float32),
        np.empty(lengths.sum(), np.uint32),
    )
    for feature, run in enumerate(map(slice, starts, starts + lengths)):
        rows[run] = present = np.flatnonzero(~np.isnan(own := columns.of(feature)))
        values[run] = own[present]
    return Columns(read_only(values), starts, lengths, 1, rows, columns.n_rows, True)


def by_column(matrix: Matrix) -> Columns:
    n_rows, n_features = matrix.shape
    if isinstance(matrix, SparseMatrix):
        lengths = np.bincount(matrix.features, minlength=n_features)
        starts = lengths.cumsum() - lengths
        values, rows = np.empty(len(matrix.values), np.float32), np.empty(len(matrix.values), np.uint32)
        row_starts, features = read_only(matrix.row_starts), read_only(matrix.features)
        _transpose(row_starts, features, read_only(matrix.values), starts.copy(), values, rows)
        return Columns(read_only(values), starts, lengths, 1, rows, n_rows, True)
    gap, step = (n_rows, 1) if matrix.flags.f_contiguous else (1, n_features)
    values = read_only(matrix.ravel("A"))
    starts, lengths = np.arange(n_features) * gap, np.full(n_features, n_rows)
    return Columns(values, starts, lengths, step, np.empty(0, np.uint32), n_rows, False)


@kernel
def _transpose(
    row_starts: Int64s, features: Int32s, values: Float32s, cursors: Int64s, out: Float32s, rows: UInt32s
) -> None:
    for row in range(len(row_starts) - 1):
        for entry in range(row_starts[row], row_starts[row + 1]):
            feature = index(features[index(entry)])
            place = index(cursors[feature])
            cursors[feature] += 1
            out[place] = values[index(entry)]
            rows[place] = row
