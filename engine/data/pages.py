"""Features beyond memory: binned once, kept on disk, and mapped a page at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from engine.arrays import Int64s
from engine.data.binning import BinnedMatrix, ColumnBins, RowBins, bin_columns
from engine.data.columns import Columns, by_column
from engine.data.cuts import find_cuts
from engine.data.layout import Layout, plan_layout
from engine.data.matrix import Examples, RowSource
from engine.data.spill import SpillFile, hold
from engine.threads import Team


@dataclass(frozen=True)
class Page:
    rows: slice
    layout: Layout
    by_column: Callable[[], ColumnBins]
    by_row: Callable[[], RowBins]

    def open(self) -> BinnedMatrix:
        """Only the parts that are then read take memory, and only until the result is dropped."""
        rows = self.by_row()
        return BinnedMatrix(self.layout, self.by_column(), rows._replace(wide=rows.narrow.view(np.uint16)))


def write_pages(
    source: RowSource,
    examples: Examples,
    page_rows: int,
    max_bin: int,
    seed: int,
    sample_bytes: float,
    team: Team,
    in_memory: bool = False,
) -> list[Page]:
    def batches() -> Iterator[Columns]:
        return map(by_column, source.batches(page_rows))

    n_rows, n_features = source.shape
    lengths: Int64s = np.full(n_features, n_rows)
    if source.n_entries is not None:
        lengths = sum((columns.lengths for columns in batches()), np.zeros(n_features, np.int64))
    lengths, n_in_all = examples.targets.peers.sum(lengths), examples.targets.peers.sum(n_rows)
    layout = plan_layout(find_cuts(batches, lengths, examples, max_bin, seed, team, sample_bytes), lengths / n_in_all)
    put = hold if in_memory else SpillFile(examples.budget.spill_folder).put

    def write_page(start: int) -> Page:
        stop = min(start + page_rows, n_rows)
        _, columns, rows = bin_columns(by_column(source.read(start, stop), team), layout, team)
        return Page(slice(start, stop), layout, put(columns), put(rows._replace(wide=np.empty(0, np.uint16))))

    return [write_page(start) for start in range(0, n_rows, page_rows)]
