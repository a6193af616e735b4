"""Growing trees on pages. Each page is a shard, and threads take one page after another."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s, Records, UInt16s, aligned_zeros
from engine.data.binning import BinnedMatrix
from engine.data.layout import Layout
from engine.data.pages import Page
from engine.jit import kernel
from engine.threads import Team
from engine.tree.gain import Penalties
from engine.tree.grow_stepwise import StepwiseGrower
from engine.tree.grower import Plot, allocate_scratch
from engine.tree.histogram import LOOK_AHEAD
from engine.tree.partition import deal_rows, follow_tree, route_batch, settle_rows
from engine.tree.quantise import quantise_wide, tally_largest_kernel, try_packing
from engine.tree.state import Growth, Histograms, Rules, Scratch, Shards
from engine.tree.tasks import build_piece, search_stripe

_deal_rows, _route_batch, _settle_rows = kernel(deal_rows), kernel(route_batch), kernel(settle_rows)


class PagedGrower(StepwiseGrower):
    """Keeps eight bytes a row. Unless `in_memory`, gradients are rounded again on each visit to a page."""

    def __init__(self, plot: Plot, pages: list[Page], team: Team, members: int, in_memory: bool = False) -> None:
        self.plot, self._pages, self._team, self._members = plot, pages, team, members
        n_rows, page_rows = pages[-1].rows.stop, pages[0].rows.stop
        self.leaves = np.zeros(n_rows, np.uint32)
        self._order = np.zeros(n_rows + LOOK_AHEAD, np.uint32)
        self._tallies = np.zeros((len(pages), 8), np.int64)
        self._runs = np.zeros((len(pages), 2, 0, 2), np.int64)
        self._gradients = np.empty((0, 2), np.float32)
        self._rounded = [aligned_zeros(2 * page_rows, np.int64) for _ in pages if in_memory]
        self._idle: SimpleQueue[tuple[Int64s, UInt16s, Scratch]] = SimpleQueue()
        for _ in range(members):
            buffers = aligned_zeros(2 * page_rows, np.int64), np.zeros(page_rows, np.uint16)
            self._idle.put((*buffers, allocate_scratch(plot.layout)))

    def measure(self, gradients: Float32s) -> Int64s:
        self._gradients = gradients
        self._visit(lambda page, shards, _: tally_largest_kernel(gradients[page.rows].ravel(), shards.tallies[0]))
        return self._tallies

    def count_coarse(self, tallies: Int64s) -> None:
        self._visit(lambda page, shards, _: self._round(page, shards, True))

    def deal(self, tallies: Int64s) -> None:
        packed = bool(self.plot.growth.status["packed"][0])

        def deal_page(page: Page, shards: Shards, _: Scratch) -> None:
            if not (packed and self._rounded):
                self._round(page, shards, packed)
            _deal_rows(shards, 0, packed)

        self._visit(deal_page)

    def examine(self, jobs: Records) -> None:
        self._build(jobs)
        self._search(jobs)

    def _build(self, jobs: Records) -> None:
        plot, packed = self.plot, bool(self.plot.growth.status["packed"][0])
        jobs["n_pieces"] = len(self._pages)

        def add(page: Page, shards: Shards, scratch: Scratch) -> None:
            if not self._rounded:
                self._round(page, shards, packed)
            _add_page(page.open(), shards, plot.growth, plot.histograms, plot.locks, scratch)

        self._visit(add)

    def _search(self, jobs: Records) -> None:
        plot, members = self.plot, min(self._members, len(jobs))
        tree = plot.layout, plot.growth, plot.histograms, plot.rules, plot.penalties, plot.locks

        def search(rank: int) -> None:
            with self._buffers() as (_, _, scratch):
                _search_jobs(jobs[len(jobs) * rank // members : len(jobs) * (rank + 1) // members], *tree, scratch)

        self._team.run(search, members)

    def route(self, numbers: Int32s) -> None:
        growth = self.plot.growth
        self._visit(lambda page, shards, scratch: _route_batch(numbers, growth, page.open(), shards, 0, scratch.sides))
        children = (growth.nodes["left"][numbers][:, None] + [0, 1]).ravel()
        growth.nodes["n_rows"][children] = np.diff(self._runs[:, 0, children]).sum(axis=(0, 2))

    def settle(self, margins: Float32s) -> None:
        growth, crop = self.plot.growth, self.plot.crop
        self._visit(
            lambda page, shards, scratch: _settle_rows(
                growth, crop, page.open(), shards, 0, scratch.sides, margins[page.rows]
            )
        )

    def follow(self, margins: Float32s) -> None:
        """Send all rows through a tree that another grower has just grown in the same plot."""
        growth, crop = self.plot.growth, self.plot.crop
        self._visit(
            lambda page, shards, scratch: follow_tree(
                growth, crop, page.open(), shards, 0, scratch.sides, margins[page.rows]
            )
        )

    def _round(self, page: Page, shards: Shards, packed: bool) -> None:
        _round_page(self._gradients[page.rows].ravel(), self._tallies, self.plot.growth.status, packed, shards)

    @contextmanager
    def _buffers(self) -> Iterator[tuple[Int64s, UInt16s, Scratch]]:
        buffers = self._idle.get()
        try:
            yield buffers
        finally:
            self._idle.put(buffers)

    def _visit(self, work: Callable[[Page, Shards, Scratch], None]) -> None:
        if self._runs.shape[2] != self.plot.capacity:
            self._runs = np.zeros((len(self._pages), 2, self.plot.capacity, 2), np.int64)

        def visit(number: int) -> None:
            page = self._pages[number]
            leaves, order = self.leaves[page.rows], self._order[page.rows.start :]
            runs, tallies = self._runs[number], self._tallies[number : number + 1]
            with self._buffers() as (quantised, sparse_codes, scratch):
                quantised, bounds = self._rounded[number] if self._rounded else quantised, np.array([0, len(leaves)])
                work(page, Shards(bounds, quantised, order, leaves, sparse_codes, runs, tallies), scratch)

        self._team.map(visit, range(len(self._pages)), self._members)


@kernel
def _round_page(gradients: Float32s, tallies: Int64s, status: Records, packed: bool, shards: Shards) -> None:
    if packed:
        try_packing(gradients, tallies, shards.tallies[0], shards.quantised[: len(gradients) // 2])
    else:
        quantise_wide(gradients, status[0], shards.tallies[0], shards.quantised[: len(gradients)])


@kernel
def _add_page(
    matrix: BinnedMatrix, shards: Shards, growth: Growth, histograms: Histograms, locks: Int64s, scratch: Scratch
) -> None:
    """A page is one piece of every job."""
    layout, bins = matrix.layout, matrix.by_row
    for stripe in range(len(layout.stripes)):
        for number in range(growth.status[0].n_jobs):
            build_piece(number, stripe, 0, bins.n_rows, layout, bins, shards, growth, histograms, locks, scratch)


@kernel
def _search_jobs(
    jobs: Records,
    layout: Layout,
    growth: Growth,
    histograms: Histograms,
    rules: Rules,
    penalties: Penalties,
    locks: Int64s,
    scratch: Scratch,
) -> None:
    for job in jobs:
        for stripe in range(len(layout.stripes)):
            search_stripe(job, stripe, layout, growth, histograms, rules, penalties, locks, scratch)
