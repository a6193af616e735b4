"""Growing trees on the device. The host keeps the frontier, and waits for the device once a level.

The nodes of a batch are the newest, so the two sides only ever exchange the end of the array of nodes.
"""

from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Bools, Float32s, Int32s, Int64s, Records
from engine.data.layout import WIDE
from engine.gpu.buffer import Buffer
from engine.gpu.histogram import LIMB_BITS, sum_narrow, sum_wide
from engine.gpu.pages import Bins, Page, count_groups
from engine.gpu.partition import (
    ROWS_PER_THREAD,
    SIZE,
    SPLIT_FIELDS,
    copy_drawn_rows,
    deal_rows,
    route_rows,
    settle_rows,
)
from engine.gpu.quantise import Scales, scales_of, tally_largest, tally_rounded
from engine.gpu.runtime import device
from engine.gpu.split import FOUND, SEARCH_THREADS, Terms, choose_splits, search_columns
from engine.tree.grow_stepwise import StepwiseGrower, set_units
from engine.tree.grower import Plot
from engine.tree.quantise import COARSE, unit_bits
from engine.tree.state import JOB, NODE


class _Shard(NamedTuple):
    page: Page
    runs: Buffer


class DeviceGrower(StepwiseGrower):
    """Its gradients and margins are buffers. Drawn rows are copied into one page if `sample_rows` holds them."""

    def __init__(self, plot: Plot, pages: list[Page], sample_rows: int = 0) -> None:
        self.plot, self._pages, self._sample_rows = plot, pages, sample_rows
        layout, n_jobs = plot.layout, len(plot.growth.jobs)
        n_rows, n_columns = pages[-1].first_row + pages[-1].n_rows, len(layout.columns)
        self.leaves = np.zeros(n_rows, np.uint32)  # never written here, so it takes no memory
        self._n_wide, self._n_groups = len(layout.stored(WIDE)), count_groups(layout)
        self._columns, self._directions = Buffer.of(layout.columns), Buffer.of(plot.rules.directions)
        self._order, self._tally = Buffer((2, n_rows), np.uint32), Buffer((8,), np.int64)
        self._jobs, self._found = Buffer((n_jobs,), JOB), Buffer((2 * n_jobs, n_columns), FOUND)
        self._allowed = Buffer.of(np.ones((2 * n_jobs, n_columns), bool))
        self._sums = Buffer((n_jobs, 2 * layout.n_cells), np.int64)
        self._slots = Buffer((len(plot.histograms.owners), 2 * layout.n_cells), np.int64)
        self._sample_bins, self._sample_gradients = Bins(layout, sample_rows), Buffer((sample_rows, 2), np.float32)
        self._no_margins, self._no_leaves = Buffer((0,), np.float32), Buffer((0,), np.uint32)
        self._make_room()

    def _make_room(self) -> None:
        capacity = self.plot.capacity
        self._nodes, self._splits = Buffer((capacity,), NODE), Buffer((len(SPLIT_FIELDS), capacity), np.int32)
        self._categories = Buffer(self.plot.growth.categories.shape, np.uint16)
        self._tree = Buffer((3, capacity), np.int32)
        self._runs = [Buffer((capacity, 2), np.int32) for _ in self._pages]

    def measure(self, gradients: Any) -> Int64s:
        if self._nodes.shape[0] != self.plot.capacity:
            self._make_room()
        self._gradients, self._first_node = gradients, 0
        self._tally.clear()
        tally_largest.over(len(self.leaves), gradients, self._tally)
        return self._tally.read()[None]

    def count_coarse(self, tallies: Int64s) -> None:
        """With nothing coarse counted yet, the units are the packed ones, unless there are too few rows to pack."""
        set_units(tallies, self.plot.penalties, self.plot.growth.status)
        self._tally_rounded(tallies)

    def deal(self, tallies: Int64s) -> None:
        status, rules = self.plot.growth.status[0], self.plot.rules
        if scales_of(status) != self._scales:
            self._tally_rounded(tallies)
        self._shards = [self._deal(page, runs) for page, runs in zip(self._pages, self._runs, strict=True)]
        if self._sample_rows:
            self._compact()
        self._n_limbs = -(-unit_bits(bool(status["packed"]), int(status["n_rows"])) // LIMB_BITS)
        units = status[["gradient_unit", "hessian_unit", "least_hessian"]].item()
        self._terms = Terms._make((*units, rules.max_cat_to_onehot, rules.max_cat_threshold, self.plot.penalties))

    def _tally_rounded(self, tallies: Int64s) -> None:
        self._scales: Scales = scales_of(self.plot.growth.status[0])
        self._tally.clear()
        tally_rounded.over(len(self.leaves), self._gradients, self._scales, self._tally)
        tallies[0, COARSE:] = self._tally.read()[COARSE:]

    def _deal(self, page: Page, runs: Buffer) -> _Shard:
        runs.clear()
        deal_rows.over(page.n_rows // ROWS_PER_THREAD, self._gradients, page.first_row, page.n_rows, runs, self._order)
        return _Shard(page, runs)

    def _compact(self) -> None:
        """Swap the pages for one that holds their drawn rows, unless the draw came out too large."""
        counts = [int(runs.read()[0, SIZE]) for runs in self._runs]
        if sum(counts) > self._sample_rows:
            return
        sample, n_rows = self._sample_bins, 0
        for page, count in zip(self._pages, counts, strict=True):
            bins = page.open()
            drawn = bins.narrow, bins.wide, self._n_wide, self._gradients, page.first_row, self._order, count
            copy_drawn_rows.over(count, *drawn, n_rows, sample.narrow, sample.wide, self._sample_gradients)
            n_rows += count
        sample.interleave(n_rows)
        self._gradients = self._sample_gradients
        self._shards = [self._deal(Page(0, n_rows, lambda: sample), self._runs[0])]

    def route(self, numbers: Int32s) -> None:
        """Put off until each page is opened for `examine`. The host needs no sizes: the device picks what to sum."""
        self._first_node = int(self.plot.growth.nodes["left"][numbers].min())

    def examine(self, jobs: Records) -> None:
        growth, n_columns, first = self.plot.growth, len(self.plot.layout.columns), self._first_node
        if not n_columns:
            return
        newest = slice(first, int(growth.status["n_nodes"][0]))
        self._nodes.write(growth.nodes[newest], first)
        self._jobs.write(jobs)
        if self.plot.histograms.allowed.size or self.plot.rules.colsample_bytree < 1:
            self._allowed.write(self._allowed_columns(jobs))
        for shard in self._shards:
            self._add_shard(shard, newest, len(jobs))

        threads, nodes, terms = min(SEARCH_THREADS, device().threads), self._nodes, self._terms
        inputs = self._sums, self._runs[0], nodes, self._jobs, self._columns, self._directions, self._allowed
        search_columns.launch((n_columns, len(jobs)), threads, *inputs, terms, self._slots, self._found)
        searched = self._found, self._slots, self._jobs, self._columns, terms
        choose_splits.launch(2 * len(jobs), threads, *searched, nodes, self._splits, self._categories)
        nodes.read_into(growth.nodes[newest], first)
        self._categories.read_into(growth.categories[newest], first)

    def _add_shard(self, shard: _Shard, newest: slice, n_jobs: int) -> None:
        (first_row, n_rows, open_page), runs, order = shard.page, shard.runs, self._order
        bins = open_page()
        if newest.start:
            tree = self._nodes, newest.start, newest.stop, self._splits, self._categories
            route_rows.over(n_rows // ROWS_PER_THREAD, bins.narrow, bins.wide, first_row, *tree, runs, order)
        rows = self._gradients, self._scales, first_row, order, runs, self._runs[0]
        work = *rows, self._nodes, self._jobs, n_jobs, self._columns
        if passes := self._n_groups * self._n_limbs:
            grid = passes, max(1, device().blocks // passes)
            sum_narrow.launch(grid, device().threads, bins.words, *work, self._n_wide, self._n_limbs, self._sums)
        if self._n_wide:
            sum_wide.over(n_rows, bins.wide, *work, self._sums)

    def _allowed_columns(self, jobs: Records) -> Bools:
        """(n_seats, n_columns)"""
        histograms, stripes = self.plot.histograms, self.plot.layout.stripes
        ends = np.repeat(stripes["first_column"] + histograms.live_counts[-1], stripes["n_columns"])
        allowed = np.zeros((2 * len(jobs), len(ends)), bool)
        allowed[:, histograms.live[-1][np.arange(len(ends)) < ends]] = True
        if histograms.allowed.size:
            seated = np.column_stack([jobs["built"], jobs["derived"]]).ravel()
            allowed &= histograms.allowed[self.plot.growth.nodes["slot"][seated]]
        return allowed

    def settle(self, margins: Any) -> None:
        self._walk(margins, self._no_leaves)

    def _walk(self, margins: Buffer, leaves: Buffer) -> None:
        nodes = self.plot.crop.nodes
        self._tree.write(np.stack([nodes["left"], nodes["source"], nodes["value"].view(np.int32)]))
        tree, adds = (self._splits, self._categories, self._tree), leaves is self._no_leaves
        for page in self._pages:
            bins = page.open()
            rows = bins.narrow, bins.wide, page.first_row, page.n_rows
            settle_rows.over(page.n_rows, *rows, *tree, adds, margins, leaves)


class HostFedGrower(DeviceGrower):
    """For a round with steps on the host: gradients are copied in for each tree, and its rows' leaves copied out."""

    def __init__(self, plot: Plot, pages: list[Page], sample_rows: int = 0) -> None:
        super().__init__(plot, pages, sample_rows)
        self._fed, self._leaves = Buffer((len(self.leaves), 2), np.float32), Buffer(self.leaves.shape, np.uint32)

    def measure(self, gradients: Float32s) -> Int64s:
        self._fed.write(gradients)
        return super().measure(self._fed)

    def settle(self, margins: Float32s) -> None:
        self._walk(self._no_margins, self._leaves)
        self._leaves.read_into(self.leaves)
        if len(margins):
            margins += self.plot.crop.nodes["value"][self.leaves]
