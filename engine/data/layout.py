"""How binned features are stored, and where each one's cells lie in a histogram.

A *column* is a feature that could be split on. Columns are ordered by storage: two bytes a row, one byte a row,
then sparse. Neighbours form a *stripe*, whose histogram is built in one pass over the rows. Within a stripe's rows,
columns with few codes share a byte, so that one add serves them all.
"""

from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Int64s, Records, record_type
from engine.data.cuts import BYTE_CODES, Cuts

WIDE, NARROW, SPARSE = 0, 1, 2
STRIPE_BYTES = 32
_LEAST_DENSE_SHARE = 0.2
_SPARSE_STRIPE_ENTRIES, _SPARSE_STRIPE_CELLS = 24, 8192  # enough per row and per node to repay a pass of its own

COLUMN = record_type(
    feature="i4",
    storage="i1",
    categorical="?",
    n_bins="i4",  # also the code for missing
    n_cells="i4",  # the bins, and a cell for missing if that code is ever stored
    first_cell="i8",
    first_edge="i8",
    place="i8",  # among the columns of its storage
    element="i2",  # of a dense stripe's row: the byte, or the pair of bytes, that holds it
    shift="i2",  # and its bits there
    bits="i2",
)
STRIPE = record_type(
    storage="i1",
    first_column="i8",
    n_columns="i8",
    first_cell="i8",
    n_cells="i8",
    has_categories="?",
    packed_cells="i8",  # how many must be read to unpack a packed histogram
    row_bytes="i8",  # 0 if sparse
    place="i8",  # the row bytes of earlier stripes; if sparse, its number among the sparse stripes
)


class Layout(NamedTuple):
    columns: Records  # COLUMN
    stripes: Records  # STRIPE
    edges: Float32s  # as in Cuts

    @property
    def n_cells(self) -> int:
        return int(self.stripes["n_cells"].sum())

    def stored(self, storage: int) -> Records:
        return self.columns.compress(self.columns["storage"] == storage)


def plan_layout(cuts: Cuts, shares_stored: np.ndarray) -> Layout:
    """`shares_stored` is, for each feature, the share of rows that the input holds an entry for."""
    n_bins = np.diff(cuts.starts)
    n_codes = n_bins + cuts.may_be_missing
    storage = np.where(shares_stored < _LEAST_DENSE_SHARE, SPARSE, np.where(n_codes > BYTE_CODES, WIDE, NARROW))
    bits = np.where(storage == SPARSE, 0, 2 ** np.searchsorted([2, 4, 16, BYTE_CODES], n_codes))
    by_storage = [np.flatnonzero((n_codes > 1) & (storage == kind)) for kind in (WIDE, NARROW, SPARSE)]
    by_storage[NARROW] = by_storage[NARROW][np.argsort(-bits[by_storage[NARROW]], kind="stable")]  # none straddles
    features = np.concatenate(by_storage)

    columns = np.zeros(len(features), COLUMN)
    columns["feature"] = features
    columns["storage"] = storage[features]
    columns["categorical"] = cuts.categorical[features]
    columns["n_bins"] = n_bins[features]
    columns["n_cells"] = np.where(storage == SPARSE, n_bins, n_codes)[features]
    cell_starts = np.concatenate([[0], columns["n_cells"].cumsum()])
    columns["first_cell"] = cell_starts[:-1]
    columns["first_edge"] = cuts.starts[features]
    columns["place"] = np.concatenate([np.arange(len(group)) for group in by_storage])
    columns["bits"] = bits[features]

    n_dense = len(features) - len(by_storage[SPARSE])
    first_bits = np.concatenate([bits[group].cumsum() - bits[group] for group in by_storage]) % (8 * STRIPE_BYTES)
    columns["element"], columns["shift"] = np.divmod(first_bits, np.where(columns["storage"] == WIDE, 16, 8))
    sparse_firsts = _divide_sparse(cell_starts[n_dense:], shares_stored[by_storage[SPARSE]].sum())
    firsts = np.concatenate([np.flatnonzero(first_bits[:n_dense] == 0), n_dense + sparse_firsts])
    bounds = np.append(firsts, len(features))
    stripes = np.zeros(len(firsts), STRIPE)
    stripes["storage"] = columns["storage"][firsts]
    stripes["first_column"], stripes["n_columns"] = firsts, np.diff(bounds)
    stripes["first_cell"], stripes["n_cells"] = cell_starts[firsts], np.diff(cell_starts[bounds])
    stripes["has_categories"] = np.logical_or.reduceat(columns["categorical"], firsts)
    stripes["packed_cells"] = np.add.reduceat(columns["n_cells"] << columns["shift"], firsts)
    stripes["row_bytes"] = _pad(-(-np.add.reduceat(bits[features], firsts) // 8))
    stripes["place"] = stripes["row_bytes"].cumsum() - stripes["row_bytes"]
    stripes["place"][stripes["storage"] == SPARSE] = np.arange(len(sparse_firsts))
    return Layout(columns, stripes, cuts.edges)


def _divide_sparse(cell_starts: Int64s, entries_per_row: float) -> Int64s:
    """The first column of each sparse stripe, so that stripes have about equally many cells."""
    n_cells = cell_starts[-1] - cell_starts[0]
    parts = max(1, min(int(entries_per_row) // _SPARSE_STRIPE_ENTRIES, n_cells // _SPARSE_STRIPE_CELLS))
    firsts = np.unique(np.searchsorted(cell_starts, cell_starts[0] + np.arange(parts) * n_cells // parts))
    return firsts[firsts < len(cell_starts) - 1]


def _pad(row_bytes: Int64s) -> Int64s:
    """Whole words of four bytes, and one more where that keeps rows from straddling cache lines."""
    padded = -(-row_bytes // 4) * 4
    return padded + 4 * np.isin(padded, [12, 28])
