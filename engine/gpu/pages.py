"""Binned features at a fixed width: on the device for good, or on disk and copied over a page at a time."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from numba import cuda

from engine.arrays import Float32s, Int64s, Records, UInt8s, UInt16s
from engine.data.columns import by_column
from engine.data.cuts import find_cuts
from engine.data.layout import NARROW, WIDE, Layout, plan_layout
from engine.data.matrix import Examples
from engine.data.spill import SpillFile
from engine.gpu.buffer import Buffer
from engine.gpu.features import Chunk
from engine.gpu.runtime import Kernel
from engine.jit import as_int64
from engine.params import TreeParams
from engine.threads import Team
from engine.tree.placement import Batches

GROUP_COLUMNS = 16
"""Narrow columns whose histograms one block builds together. A row's codes for them are two words."""


class Bins:
    """Room for some rows' codes: by column for splitting rows, and the narrow ones again by row for histograms."""

    def __init__(self, layout: Layout, n_rows: int) -> None:
        self.narrow = Buffer((len(layout.stored(NARROW)), n_rows), np.uint8)
        n_wide = len(layout.stored(WIDE))
        self.wide = Buffer((n_wide, n_rows if n_wide else 0), np.uint16)
        self.words = Buffer((n_rows, 2 * count_groups(layout)), np.int64)

    def interleave(self, n_rows: int) -> None:
        """Fill `words` from `narrow`."""
        _interleave.over(n_rows, self.narrow, n_rows, self.words)


class Page(NamedTuple):
    first_row: int
    n_rows: int
    open: Callable[[], Bins]  # valid until another page is opened


def count_groups(layout: Layout) -> int:
    return -(-len(layout.stored(NARROW)) // GROUP_COLUMNS)


def row_bytes(layout: Layout) -> int:
    return max(1, len(layout.stored(NARROW))) + 2 * len(layout.stored(WIDE)) + max(8, 16 * count_groups(layout))


def find_layout(batches: Batches, examples: Examples, params: TreeParams, team: Team) -> Layout:
    """The cuts are the CPU's, but no column is stored sparsely."""
    n_rows, n_features = examples.features.shape
    lengths: Int64s = np.full(n_features, n_rows)
    if not isinstance(next(batches()), np.ndarray):
        lengths = sum((by_column(batch).lengths for batch in batches()), np.zeros(n_features, np.int64))
    sample_bytes = examples.budget.bytes / 8
    cuts = find_cuts(
        lambda: map(by_column, batches()), lengths, examples, params.max_bin, params.seed, team, sample_bytes
    )
    return plan_layout(cuts, np.ones(n_features))


def bin_resident(chunks: Iterable[Chunk], layout: Layout, n_rows: int) -> list[Page]:
    bins, columns, edges = Bins(layout, n_rows), Buffer.of(layout.columns), Buffer.of(layout.edges)
    for chunk in chunks:
        _bin_chunk.over(chunk.n_rows, *chunk, columns, len(layout.columns), edges, bins.narrow, bins.wide)
    bins.interleave(n_rows)
    return [Page(0, n_rows, lambda: bins)]


def bin_to_disk(chunks: Iterable[Chunk], layout: Layout, file: SpillFile) -> list[Page]:
    """A page for each chunk. Only the columns are stored, which halves what crosses the bus."""
    columns, edges, pages = Buffer.of(layout.columns), Buffer.of(layout.edges), list[Page]()
    for chunk in chunks:
        if not pages:
            stage = Bins(layout, chunk.n_rows)  # no chunk is longer than the first
        from_start = chunk._replace(first_row=0)
        _bin_chunk.over(chunk.n_rows, *from_start, columns, len(layout.columns), edges, stage.narrow, stage.wide)
        stored = file.put(stage.narrow.read()), file.put(stage.wide.read())
        pages.append(Page(chunk.first_row, chunk.n_rows, partial(_copy_over, *stored, chunk.n_rows, stage)))
    return pages


def _copy_over(narrow: Callable[[], UInt8s], wide: Callable[[], UInt16s], n_rows: int, stage: Bins) -> Bins:
    stage.narrow.write(narrow())
    stage.wide.write(wide())
    stage.interleave(n_rows)
    return stage


@Kernel
def _bin_chunk(
    values: Float32s,
    row_step: int,
    feature_step: int,
    n_rows: int,
    first_row: int,
    columns: Records,
    n_columns: int,
    edges: Float32s,
    narrow: UInt8s,
    wide: UInt16s,
) -> None:
    for number in range(n_columns):
        column = columns[number]
        n_bins, first_edge, offset = as_int64(column.n_bins), column.first_edge, as_int64(column.feature) * feature_step
        for row in range(cuda.grid(1), n_rows, cuda.gridsize(1)):
            value, code, span = values[row * row_step + offset], 0, n_bins
            while span > 1:
                half = span >> 1
                code += half if edges[first_edge + code + half] <= value else 0
                span -= half
            if value != value or (column.categorical and not 0 <= value < n_bins):
                code = n_bins
            if column.storage == NARROW:
                narrow[column.place, first_row + row] = code
            else:
                wide[column.place, first_row + row] = code


@Kernel
def _interleave(narrow: UInt8s, n_rows: int, words: Int64s) -> None:
    for row in range(cuda.grid(1), n_rows, cuda.gridsize(1)):
        for number in range(words.shape[1]):
            word = np.int64(0)
            for byte in range(min(8, len(narrow) - 8 * number)):
                word |= np.int64(narrow[8 * number + byte, row]) << 8 * byte
            words[row, number] = word
