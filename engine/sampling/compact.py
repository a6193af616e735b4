"""Sampling in external memory: the drawn rows are copied from the pages into one that stays in memory."""

import numpy as np

from engine.arrays import Float32s, Int64s, aligned_zeros
from engine.data.binning import BinnedMatrix, ColumnBins, RowBins, interleave
from engine.data.layout import NARROW, WIDE, Layout
from engine.data.pages import Page
from engine.jit import index, inline, kernel
from engine.threads import Team

_MAGNITUDES = 0x7FFFFFFF_7FFFFFFF  # a dropped row may hold -0


class SamplePage:
    """Room for `capacity` rows of a layout with no sparse columns. Rows that are not filled have no gradient."""

    def __init__(self, layout: Layout, capacity: int) -> None:
        stripes = aligned_zeros(capacity * layout.stripes["row_bytes"].sum(), np.uint8)
        self.gradients = np.zeros((capacity, 2), np.float32)
        self.matrix = BinnedMatrix(
            layout,
            ColumnBins(
                narrow=np.zeros((len(layout.stored(NARROW)), capacity), np.uint8),
                wide=np.zeros((len(layout.stored(WIDE)), capacity), np.uint16),
                sparse_runs=np.empty((0, 2), np.int64),
                sparse_rows=np.empty(0, np.uint32),
                sparse_bins=np.empty(0, np.uint16),
            ),
            RowBins(stripes, stripes.view(np.uint16), np.empty(0, np.int64), np.empty(0, np.uint32), capacity),
        )

    def fill(self, pages: list[Page], drawn: Float32s, team: Team, members: int) -> bool:
        """Copy in the rows that have a gradient in `drawn`, in order. Returns False if they do not fit."""
        pairs = drawn.view(np.int64)[:, 0]  # a row's two floats as one word
        starts = np.cumsum([0, *(np.count_nonzero(pairs[page.rows] & _MAGNITUDES) for page in pages)])
        if starts[-1] > len(self.gradients):
            return False
        layout, by_column, by_row = self.matrix

        def copy(number: int) -> None:
            page, start, stop = pages[number], int(starts[number]), int(starts[number + 1])
            rows = np.flatnonzero(pairs[page.rows] & _MAGNITUDES != 0)
            self.gradients.view(np.int64)[start:stop, 0] = pairs[page.rows][rows]
            _copy_rows(page.by_column(), rows, start, by_column)
            interleave(layout, by_column, start, stop, by_row)

        team.map(copy, range(len(pages)), members)
        self.gradients[starts[-1] :] = 0
        return True


@kernel
def _copy_rows(source: ColumnBins, rows: Int64s, start: int, out: ColumnBins) -> None:
    _gather(source.narrow, rows, start, out.narrow)
    _gather(source.wide, rows, start, out.wide)


@inline
def _gather(source: np.ndarray, rows: Int64s, start: int, out: np.ndarray) -> None:
    for column in range(len(source)):
        codes, into = source[column], out[column, start:]
        for position in range(len(rows)):
            into[position] = codes[index(rows[position])]
