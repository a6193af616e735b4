"""Dense and sparse matrices in one form, so that each prediction kernel is compiled once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Float32s, Int32s, Int64s, read_only
from engine.data.matrix import Matrix, SparseMatrix
from engine.errors import EngineError
from engine.jit import index, inline
from engine.threads import Team

Rows = tuple[Float32s, int, int, Int64s, Int32s]
"""Values; a dense matrix's row and column strides; a sparse one's row starts and features. All are read-only."""

_CYCLES_WORTH_A_THREAD = 500_000


def _flat(array: NDArray[Any], dtype: type[np.generic]) -> NDArray[Any]:
    return read_only(array, dtype).ravel()


_NO_ROW_STARTS, _NO_FEATURES = _flat(np.empty(0), np.int64), _flat(np.empty(0), np.int32)


def as_rows(matrix: Matrix, n_features: int) -> Rows:
    n_rows, width = matrix.shape
    if width != n_features:
        raise EngineError(f"The model takes {n_features} features, but the rows have {width}.")
    if isinstance(matrix, SparseMatrix):
        row_starts, features = _flat(matrix.row_starts, np.int64), _flat(matrix.features, np.int32)
        return _flat(matrix.values, np.float32), 0, 0, row_starts, features
    if matrix.strides[0] < matrix.strides[1]:
        return _flat(matrix.T, np.float32), 1, n_rows, _NO_ROW_STARTS, _NO_FEATURES
    return _flat(matrix, np.float32), width, 1, _NO_ROW_STARTS, _NO_FEATURES


def share_rows(work: Callable[[int, int], None], n_rows: int, cycles: float, team: Team) -> None:
    """Call `work(start, stop)` on equal runs of rows, with as many threads as `cycles` of work in all can occupy."""
    members = max(1, min(team.size, n_rows, int(cycles / _CYCLES_WORTH_A_THREAD)))
    team.run(lambda rank: work(n_rows * rank // members, n_rows * (rank + 1) // members), members)


@inline
def is_sparse(rows: Rows) -> bool:
    return len(rows[3]) > 0


@inline
def value_at(rows: Rows, row: int, feature: int) -> Any:
    values, row_stride, column_stride, row_starts, features = rows
    if not is_sparse(rows):
        return values[index(row * row_stride + feature * column_stride)]
    entry = row_starts[index(row)]
    count = row_starts[index(row + 1)] - entry
    while count > 1:
        half = count >> 1
        entry += half * (features[index(entry + half)] <= feature)
        count -= half
    return values[index(entry)] if count and features[index(entry)] == feature else np.float32(np.nan)
