"""Features on their way to the device, where every row has every feature."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from engine.data.matrix import DenseMatrix, Matrix, RowSource, SparseMatrix
from engine.errors import ParameterError
from engine.gpu.buffer import Buffer
from engine.tree.placement import Batches
from engine.tree.predict_rows import as_rows

_MOST_CELLS_PER_ENTRY = 100


class Chunk(NamedTuple):
    """Some adjacent rows on the device. Feature f of row r is `values[r * row_step + f * feature_step]`."""

    values: Buffer
    row_step: int
    feature_step: int
    n_rows: int
    first_row: int  # among all rows


def refuse_very_sparse(features: Matrix | RowSource) -> None:
    n_rows, n_features = features.shape
    n_entries = len(features.values) if isinstance(features, SparseMatrix) else getattr(features, "n_entries", None)
    if n_entries is not None and n_entries * _MOST_CELLS_PER_ENTRY < n_rows * n_features:
        raise ParameterError(
            f'`device` "cuda" stores all {n_features} features of every row, but a row here has '
            f'{n_entries / n_rows:.3g} on average, under 1 in {_MOST_CELLS_PER_ENTRY}. Set `device` to "cpu", '
            "which stores only those."
        )


def upload_chunks(batches: Batches, most_bytes: int) -> Iterator[Chunk]:
    first_row = 0
    for batch in batches():
        n_rows, n_features = batch.shape
        step = max(1, most_bytes // (4 * max(1, n_features)))
        for start in range(0, n_rows, step):
            stop = min(start + step, n_rows)
            values, row_step, feature_step, *_ = as_rows(_dense_rows(batch, start, stop), n_features)
            yield Chunk(Buffer.of(values), row_step, feature_step, stop - start, first_row + start)
        first_row += n_rows


def _dense_rows(matrix: Matrix, start: int, stop: int) -> DenseMatrix:
    if not isinstance(matrix, SparseMatrix):
        return matrix[start:stop]
    dense = np.full((stop - start, matrix.n_features), np.nan, np.float32)
    rows = np.repeat(np.arange(stop - start), np.diff(matrix.row_starts[start : stop + 1]))
    entries = slice(matrix.row_starts[start], matrix.row_starts[stop])
    dense[rows, matrix.features[entries]] = matrix.values[entries]
    return dense
