"""Features as bin numbers, stored twice: by column for partitioning rows, and by row for building histograms."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Int64s, UInt8s, UInt16s, UInt32s, aligned_zeros
from engine.data.columns import Columns, by_column
from engine.data.cuts import BYTE_CODES, find_cuts
from engine.data.layout import NARROW, SPARSE, WIDE, Layout, plan_layout
from engine.data.matrix import Examples, Matrix
from engine.data.search import SearchTable, build_search_table, first_at_least, rank
from engine.jit import index, inline, kernel
from engine.threads import Team

_TILE_ROWS = 256
_CELLS_PER_THREAD = 2**17


class ColumnBins(NamedTuple):
    narrow: UInt8s  # (n_narrow_columns, n_rows)
    wide: UInt16s  # (n_wide_columns, n_rows)
    sparse_runs: Int64s  # (n_sparse_columns, 2) start and stop in the next two
    sparse_rows: UInt32s  # rising within a column
    sparse_bins: UInt16s


class RowBins(NamedTuple):
    narrow: UInt8s  # the dense stripes one after another, each (n_rows, row_bytes)
    wide: UInt16s  # the same memory
    sparse_starts: Int64s  # (n_sparse_stripes * n_rows + 1,) into the next
    sparse_cells: UInt32s  # counted from the stripe's first cell
    n_rows: int


class BinnedMatrix(NamedTuple):
    layout: Layout
    by_column: ColumnBins
    by_row: RowBins


def bin_matrix(columns: Columns, examples: Examples, max_bin: int, seed: int, team: Team) -> BinnedMatrix:
    cuts = find_cuts(lambda: [columns], columns.lengths, examples, max_bin, seed, team)
    shares = np.where(cuts.categorical, 1, columns.lengths / columns.n_rows)
    return bin_columns(columns, plan_layout(cuts, shares), team)


def bin_columns(columns: Columns, layout: Layout, team: Team) -> BinnedMatrix:
    bins = _bin_by_column(columns, layout, team)
    rows = _allocate_rows(layout, columns.n_rows, columns.lengths[layout.stored(SPARSE)["feature"]].sum())
    team.map_rows(lambda start, stop: interleave(layout, bins, start, stop, rows), rows.n_rows, _rows_per_thread(bins))
    if len(rows.sparse_cells):
        per_thread = rows.n_rows * max(_CELLS_PER_THREAD, 16 * len(layout.columns)) // len(rows.sparse_cells)
        # A counting sort by stripe and row. Counts are kept one place on, so that filling leaves the starts behind.
        ends = rows.sparse_starts[1:]
        team.map_rows(lambda start, stop: _list_cells(layout, bins, start, stop, False, rows), rows.n_rows, per_thread)
        ends[:] = ends.cumsum() - ends
        team.map_rows(lambda start, stop: _list_cells(layout, bins, start, stop, True, rows), rows.n_rows, per_thread)
    return BinnedMatrix(layout, bins, rows)


def bin_followers(features: Matrix, layout: Layout, team: Team) -> BinnedMatrix:
    """Rows that the cuts were not made from, by column alone. Any of their values may be missing."""
    columns, own = by_column(features, team), layout.columns.copy()
    dense = np.where(own["n_bins"] < BYTE_CODES, NARROW, WIDE)
    own["storage"] = np.where((own["storage"] == SPARSE) & columns.is_sparse, SPARSE, dense)
    for storage in WIDE, NARROW, SPARSE:
        own["place"][own["storage"] == storage] = np.arange(np.count_nonzero(own["storage"] == storage))
    layout = layout._replace(columns=own)
    return BinnedMatrix(layout, _bin_by_column(columns, layout, team), _allocate_rows(layout, 0, 0))


def _rows_per_thread(bins: ColumnBins) -> int:
    return _CELLS_PER_THREAD // max(1, len(bins.narrow) + len(bins.wide))


def _bin_by_column(columns: Columns, layout: Layout, team: Team) -> ColumnBins:
    n_rows = columns.n_rows
    sparse_features = layout.stored(SPARSE)["feature"]
    sparse_starts = columns.starts[sparse_features]
    bins = ColumnBins(
        narrow=np.empty((len(layout.stored(NARROW)), n_rows), np.uint8),
        wide=np.empty((len(layout.stored(WIDE)), n_rows), np.uint16),
        sparse_runs=np.column_stack([sparse_starts, sparse_starts + columns.lengths[sparse_features]]),
        sparse_rows=columns.rows,
        sparse_bins=np.empty(len(columns.rows), np.uint16),
    )
    if columns.is_sparse:
        members = max(1, min(team.size, len(columns.rows) // _CELLS_PER_THREAD))
        team.run(lambda rank: _bin_entries(columns, layout, rank, members, bins), members)
    else:
        dense = zip(layout.columns["first_edge"].tolist(), layout.columns["n_bins"].tolist(), strict=True)
        table = build_search_table([layout.edges[first + 1 : first + n_bins] for first, n_bins in dense])
        team.map_rows(
            lambda start, stop: _bin_rows(columns, layout, table, start, stop, bins), n_rows, _rows_per_thread(bins)
        )
    return bins


def _allocate_rows(layout: Layout, n_rows: int, n_entries: int) -> RowBins:
    stripes = aligned_zeros(n_rows * layout.stripes["row_bytes"].sum(), np.uint8)
    return RowBins(
        narrow=stripes,
        wide=stripes.view(np.uint16),
        sparse_starts=np.zeros(np.count_nonzero(layout.stripes["storage"] == SPARSE) * n_rows + 1, np.int64),
        sparse_cells=np.empty(n_entries, np.uint32),
        n_rows=n_rows,
    )


@kernel
def _bin_rows(columns: Columns, layout: Layout, table: SearchTable, start: int, stop: int, bins: ColumnBins) -> None:
    # Rows of a C-ordered matrix are visited in tiles that stay in the cache from one column to the next.
    tile = _TILE_ROWS if columns.step > 1 else max(1, stop - start)
    for first in range(start, stop, tile):
        last = min(stop, first + tile)
        for number, column in enumerate(layout.columns):
            values = columns.values[columns.starts[column.feature] + first * columns.step :]
            keys, depth = table.keys[table.starts[number] :], table.depths[number]
            if column.storage == NARROW:
                narrow = bins.narrow[column.place, first:last]
                _bin_run(values, columns.step, keys, depth, column.n_bins, column.categorical, narrow)
            else:
                wide = bins.wide[column.place, first:last]
                _bin_run(values, columns.step, keys, depth, column.n_bins, column.categorical, wide)


@inline
def _bin_run(
    values: Float32s, step: int, keys: Float32s, depth: int, n_bins: int, categorical: bool, out: UInt8s | UInt16s
) -> None:
    if categorical:
        for row in range(len(out)):
            value = values[index(row * step)]
            out[row] = np.int32(value if (value >= 0) & (value < n_bins) else np.float32(n_bins))
    else:
        for row in range(len(out)):
            value = values[index(row * step)]
            out[row] = rank(keys, 0, depth, value) + n_bins * (value != value)


@kernel
def _bin_entries(columns: Columns, layout: Layout, member: int, members: int, bins: ColumnBins) -> None:
    for number in range(member, len(layout.columns), members):
        column = layout.columns[number]
        edges = layout.edges[column.first_edge :]
        start = columns.starts[column.feature]
        stop = start + columns.lengths[column.feature]
        for entry in range(start, stop):
            low, span = 0, column.n_bins
            while span > 1:
                half = span >> 1
                low += half * (edges[index(low + half)] <= columns.values[index(entry)])
                span -= half
            bins.sparse_bins[index(entry)] = low
        if column.storage == NARROW:
            _spread(bins.sparse_rows[start:stop], bins.sparse_bins[start:], column.n_bins, bins.narrow[column.place])
        elif column.storage == WIDE:
            _spread(bins.sparse_rows[start:stop], bins.sparse_bins[start:], column.n_bins, bins.wide[column.place])


@inline
def _spread(rows: UInt32s, codes: UInt16s, missing_code: int, out: UInt8s | UInt16s) -> None:
    for row in range(len(out)):
        out[row] = missing_code
    for entry in range(len(rows)):
        out[rows[entry]] = codes[entry]


@kernel
def interleave(layout: Layout, bins: ColumnBins, start: int, stop: int, rows: RowBins) -> None:
    for stripe in layout.stripes:
        if stripe.storage == SPARSE:
            continue
        for first in range(start, stop, _TILE_ROWS):
            last = min(stop, first + _TILE_ROWS)
            corner = stripe.place * rows.n_rows + first * stripe.row_bytes
            for column in layout.columns[stripe.first_column : stripe.first_column + stripe.n_columns]:
                if stripe.storage == NARROW:
                    narrow_rows = rows.narrow[corner + column.element :]
                    _scatter(bins.narrow[column.place, first:last], column.shift, narrow_rows, stripe.row_bytes)
                else:
                    wide_rows = rows.wide[corner // 2 + column.element :]
                    _scatter(bins.wide[column.place, first:last], 0, wide_rows, stripe.row_bytes // 2)


@inline
def _scatter(codes: UInt8s | UInt16s, shift: int, out: UInt8s | UInt16s, step: int) -> None:
    for row in range(len(codes)):
        out[index(row * step)] = codes[row] << shift | out[index(row * step)] if shift else codes[row]


@kernel
def _list_cells(layout: Layout, bins: ColumnBins, start: int, stop: int, filling: bool, rows: RowBins) -> None:
    """Count the sparse entries of a run of rows, or with `filling`, put them in place."""
    for stripe in layout.stripes:
        if stripe.storage != SPARSE:
            continue
        cursors = rows.sparse_starts[stripe.place * rows.n_rows + 1 :]
        for column in layout.columns[stripe.first_column : stripe.first_column + stripe.n_columns]:
            first, own = bins.sparse_runs[column.place, 0], bins.sparse_rows[: bins.sparse_runs[column.place, 1]]
            for entry in range(first_at_least(own, first, start), first_at_least(own, first, stop)):
                row = own[index(entry)]
                if filling:
                    cell = column.first_cell - stripe.first_cell + bins.sparse_bins[index(entry)]
                    rows.sparse_cells[index(cursors[row])] = cell
                cursors[row] += 1
