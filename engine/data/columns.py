"""Dense and sparse matrices, seen alike as one run of values for each feature."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s, UInt32s, read_only
from engine.data.matrix import Matrix, SparseMatrix
from engine.jit import index, kernel
from engine.threads import SOLO, Team, split_rows

_ENTRIES_PER_THREAD = 100_000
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


def without_missing(columns: Columns, team: Team) -> Columns:
    """Dense columns as sparse ones if few of their values are present. Else the same columns."""
    features = range(len(columns.starts))
    if columns.is_sparse or len(features) < _FEWEST_THINNED_COLUMNS:
        return columns
    sample = columns.values[:: max(1, len(columns.values) // _SAMPLED_VALUES) | 1]
    if np.isnan(sample).mean() < 1 - _THIN_SHARE:
        return columns
    lengths = columns.n_rows - np.array(team.map(lambda each: np.count_nonzero(np.isnan(columns.of(each))), features))
    if lengths.mean() > _THIN_SHARE * columns.n_rows:
        return columns
    starts = lengths.cumsum() - lengths
    values, rows = np.empty(lengths.sum(), np.float32), np.empty(lengths.sum(), np.uint32)

    def gather(feature: int) -> None:
        own, run = columns.of(feature), slice(starts[feature], starts[feature] + lengths[feature])
        rows[run] = present = np.flatnonzero(own == own)
        values[run] = own[present]

    team.map(gather, features)
    return Columns(read_only(values), starts, lengths, 1, rows, columns.n_rows, True)


def by_column(matrix: Matrix, team: Team = SOLO) -> Columns:
    n_rows, n_features = matrix.shape
    if isinstance(matrix, SparseMatrix):
        return _transposed(matrix, team)
    gap, step = (n_rows, 1) if matrix.flags.f_contiguous else (1, n_features)
    values = read_only(matrix.ravel("A"))
    starts, lengths = np.arange(n_features) * gap, np.full(n_features, n_rows)
    return Columns(values, starts, lengths, step, np.empty(0, np.uint32), n_rows, False)


def _transposed(matrix: SparseMatrix, team: Team) -> Columns:
    """A counting sort. Each thread takes a run of rows, if its own counts would be few beside its entries."""
    (n_rows, n_features), n_entries = matrix.shape, len(matrix.values)
    members = max(1, min(team.size, n_entries // max(_ENTRIES_PER_THREAD, 8 * n_features)))
    bounds, counts = split_rows(n_rows, members), np.zeros((members, n_features), np.int64)
    row_starts, features, given = read_only(matrix.row_starts), read_only(matrix.features), read_only(matrix.values)
    runs = [slice(*ends) for ends in pairwise(row_starts[bounds])]
    team.run(lambda rank: _count(features[runs[rank]], counts[rank]), members)
    lengths = counts.sum(axis=0)
    starts = lengths.cumsum() - lengths
    cursors = starts + counts.cumsum(axis=0) - counts
    values, rows = np.empty(n_entries, np.float32), np.empty(n_entries, np.uint32)
    team.run(
        lambda rank: _deal(row_starts, features, given, bounds[rank], bounds[rank + 1], cursors[rank], values, rows),
        members,
    )
    return Columns(read_only(values), starts, lengths, 1, rows, n_rows, True)


@kernel
def _count(features: Int32s, counts: Int64s) -> None:
    for feature in features:
        counts[index(feature)] += 1


@kernel
def _deal(
    row_starts: Int64s,
    features: Int32s,
    values: Float32s,
    start: int,
    stop: int,
    cursors: Int64s,
    out: Float32s,
    rows: UInt32s,
) -> None:
    for row in range(start, stop):
        for entry in range(row_starts[row], row_starts[row + 1]):
            feature = index(features[index(entry)])
            place = index(cursors[feature])
            cursors[feature] += 1
            out[place] = values[index(entry)]
            rows[place] = row
