"""Deciding where a job's rows are kept, in memory or on disk, and which growers work on them."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from engine.arrays import Float32s
from engine.budget import MEGABYTE
from engine.data.binning import BinnedMatrix, bin_followers, bin_matrix
from engine.data.columns import by_column, without_missing
from engine.data.layout import SPARSE, Layout
from engine.data.matrix import Examples, Matrix, RowSource, load
from engine.data.pages import write_pages
from engine.data.spill import SpillFile
from engine.objectives.base import Objective
from engine.params import TreeParams
from engine.threads import SOLO, Team
from engine.tree.follow import Followers
from engine.tree.grow_paged import PagedGrower
from engine.tree.grow_resident import ResidentGrower, batch_size_for
from engine.tree.grow_sampled import SampledGrower
from engine.tree.grower import HISTOGRAM_BYTES, Grower, Plot, slot_bytes

Batches = Callable[[], Iterator[Matrix]]
"""Goes through some rows once more, in order."""

_STEPS_PER_THREAD = 150_000  # about 150 microseconds of a tree, which repays waking a thread
_MOST_ROWS_SIDE_BY_SIDE = 400_000  # beyond this, each thread's own row buffers cost too much memory
_RESIDENT_GROWER_ROW_BYTES, _PAGED_GROWER_ROW_BYTES = 26, 8
_PAGED_BATCH = 32  # a batch costs a pass over the pages, so take whole levels
_FEWEST_PAGE_ROWS, _MOST_PAGE_ROWS = 1024, 2**17
_FAST_PAGE_ROWS = 2**15  # below this, merging each page's histograms costs more than another thread gains
_PAGE_COPIES = 4  # while pages are written: the page as read, the one before, the reader's own, and the cuts' sample
_PAGE_NODE_BYTES = 40  # each page knows where each node's rows are
_RESERVE = 4 * MEGABYTE


class Estimate(NamedTuple):
    """In bytes."""

    kept: int  # for the rows, wherever their features are
    resident: float  # all that training in memory takes, at its peak
    paged: float  # the least that training from pages takes
    bins: float
    page_row: int  # for each row of a page, while pages are written

    @property
    def least(self) -> float:
        return min(self.resident, self.paged)


def estimate(
    params: TreeParams,
    objective: Objective,
    features: Matrix | RowSource,
    validation: Matrix | RowSource | None,
    n_given: int,
) -> Estimate:
    """`n_given` counts labels, weights and base margins. A matrix that the caller holds already costs nothing."""
    n_rows = features.shape[0]
    kept = _RESERVE + n_rows * (4 * n_given + _row_bytes(params, objective, trains=True))
    if validation is not None:
        kept += validation.shape[0] * (4 * n_given + _row_bytes(params, objective, trains=False))
    loaded = sum(part.nbytes for part in (features, validation) if isinstance(part, RowSource))
    loaded += n_rows * _RESIDENT_GROWER_ROW_BYTES
    if not isinstance(features, RowSource):
        return Estimate(kept, kept + loaded, math.inf, 0, 0)
    is_sparse = features.n_entries is not None
    bins = features.nbytes * (2 if is_sparse else 1 if params.max_bin > 256 else 0.55)
    page_row = _PAGE_COPIES * (1 + (3 if is_sparse else 1) * features.nbytes // n_rows)
    # Small pages are many, and each has its own upkeep. Both costs are least where they are equal.
    page_rows = max(_FEWEST_PAGE_ROWS, math.sqrt(n_rows * _page_upkeep(params) / page_row))
    paged = kept + n_rows * _PAGED_GROWER_ROW_BYTES + 2 * page_rows * page_row
    return Estimate(kept, kept + 1.25 * (loaded + bins), paged, bins, page_row)  # a fifth is for histograms


class Crew(NamedTuple):
    """Growers that can work at the same time, the team that runs them, and the team that each may use."""

    growers: list[Grower]
    across: Team
    within: Team


class Placement:
    def __init__(
        self, params: TreeParams, objective: Objective, examples: Examples, validation: Examples | None
    ) -> None:
        self._params, self._n_outputs, self._examples = params, objective.n_outputs, examples
        self._validation = validation
        features, budget = examples.features, examples.budget
        self._n_rows = features.shape[0]
        given = examples.targets.labels, examples.targets.weights, examples.base_margins
        n_given = sum(array is not None for array in given)
        sizes = estimate(params, objective, features, validation.features if validation else None, n_given)
        self._bin_bytes, self._page_rows = sizes.bins, 0
        self.is_paged = isinstance(features, RowSource) and sizes.resident > budget.bytes
        if self.is_paged:
            budget.require(sizes.least, "what it keeps of each row")
            # Gradients and the growers' buffers are not yet in use while pages are written.
            free = budget.bytes - sizes.kept + self._n_rows * 8 * self._n_outputs
            self._page_rows = int(min(free // sizes.page_row, _MOST_PAGE_ROWS))
            self._used = sizes.kept + self._n_rows * _PAGED_GROWER_ROW_BYTES
        else:
            # By the time that histograms are needed, features read from a source have made way for their bins.
            self._used = sizes.kept + 0.8 * (sizes.resident - sizes.kept)
            self._used -= features.nbytes if isinstance(features, RowSource) else 0

    def batches(self, part: Examples, spill: bool) -> Batches:
        """With `spill`, rows that stay out of memory are still read from their source only once."""
        source, page_rows = part.features, max(_FEWEST_PAGE_ROWS, self._page_rows // 4)
        if not (self._page_rows and isinstance(source, RowSource)):
            matrix = cache(partial(load, source))
            return lambda: iter([matrix()])
        if not spill:
            return lambda: source.batches(page_rows)
        pages = list(map(SpillFile(self._examples.budget.spill_folder).put, source.batches(page_rows)))
        return lambda: (page() for page in pages)

    def crew(self, batches: Batches, team: Team) -> Crew:
        features, params = self._examples.features, self._params
        if self._page_rows and isinstance(features, RowSource):
            return Crew([self._paged_grower(features, team)], SOLO, team)
        matrix = self._examples.derived(
            (params.max_bin, params.seed),
            lambda: bin_matrix(
                without_missing(by_column(next(batches()), team), team),
                self._examples,
                params.max_bin,
                params.seed,
                team,
            ),
        )
        spare = self._examples.budget.bytes - self._used
        # With many outputs, threads grow whole trees side by side and never wait for one another.
        own_bytes = 2 * self._n_rows * _RESIDENT_GROWER_ROW_BYTES + 8 * slot_bytes(matrix.layout)
        evenly = self._n_outputs % team.size == 0 or self._n_outputs >= 2 * team.size
        side_by_side = evenly and self._n_rows <= _MOST_ROWS_SIDE_BY_SIDE and team.size * own_bytes <= spare
        across, within = (team, SOLO) if side_by_side else (SOLO, team)
        members = min(within.size, max(1, _steps_per_tree(matrix, params) // _STEPS_PER_THREAD))
        batch_size = batch_size_for(matrix.layout, members)
        plots = [self._plot(matrix.layout, batch_size, spare, across.size) for _ in range(across.size)]
        return Crew([ResidentGrower(plot, matrix, within, members) for plot in plots], across, within)

    def followers(self, crew: Crew, batches: Batches, margins: Float32s, team: Team) -> Followers:
        assert self._validation
        layout = crew.growers[0].plot.layout
        key = [part.tobytes() for part in layout]
        matrix = self._validation.derived(key, lambda: bin_followers(next(batches()), layout, team))
        return Followers(matrix, margins, len(crew.growers), crew.within)

    def _paged_grower(self, source: RowSource, team: Team) -> Grower:
        params, examples = self._params, self._examples
        spare, row_bytes = (
            examples.budget.bytes - self._used,
            self._bin_bytes / self._n_rows + _RESIDENT_GROWER_ROW_BYTES,
        )
        # Each thread maps one page. They take half of what is spare, and histograms or a sample the rest.
        page_rows = int(min(self._page_rows, max(_FAST_PAGE_ROWS, spare / 2 // (team.size * row_bytes))))
        members = int(max(1, min(team.size, (spare / 2 + 1) // (page_rows * row_bytes))))
        cut_bytes = self._page_rows * source.nbytes / self._n_rows
        pages = write_pages(source, examples, page_rows, params.max_bin, params.seed, cut_bytes, team)
        layout = pages[0].layout
        spare -= members * page_rows * row_bytes + len(pages) * _page_upkeep(params)
        expected = params.subsample * self._n_rows
        capacity = int(1.01 * expected + 6 * expected**0.5)
        sample_bytes = capacity * (row_bytes + 8)
        if params.subsample < 1 and not len(layout.stored(SPARSE)) and sample_bytes <= spare - 16 * slot_bytes(layout):
            return SampledGrower(self._plot(layout, _PAGED_BATCH, spare - sample_bytes), pages, team, members, capacity)
        return PagedGrower(self._plot(layout, _PAGED_BATCH, spare), pages, team, members)

    def _plot(self, layout: Layout, batch_size: int, spare: float, sharers: int = 1) -> Plot:
        budget, slot = self._examples.budget, slot_bytes(layout)
        budget.require(budget.bytes - spare + 3 * slot if spare < math.inf else 0, "its rows and histograms")
        room = int(min(HISTOGRAM_BYTES, spare) // sharers)
        return Plot(
            layout, self._params, self._examples.features.shape, max(1, min(batch_size, room // slot // 3)), room
        )


def _page_upkeep(params: TreeParams) -> int:
    n_leaves = min(params.max_leaves or 2**12, 2 ** min(params.max_depth or 12, 12))
    return _PAGE_NODE_BYTES * max(1024, 4 * n_leaves)


def _row_bytes(params: TreeParams, objective: Objective, trains: bool) -> int:
    """What is held for each row wherever its features are, counting the temporary arrays of the larger steps."""
    sorts = (
        objective.task == "ranking" or "cox" in params.objective or any("auc" in name for name in params.eval_metric)
    )
    size = 4 * objective.n_outputs + (40 if sorts else 4)
    if trains:
        size += 8 * objective.n_outputs + 12 * (params.subsample < 1) + 8 * bool(params.gradient_bits)
        size += (28 + 4 * objective.n_outputs) * bool(objective.leaf_quantiles or params.edits_trees)
    return size


def _steps_per_tree(matrix: BinnedMatrix, params: TreeParams) -> int:
    """A rough cost, in nanoseconds: passes over the rows' entries, and a search of the cells at each node."""
    entries = matrix.by_column.narrow.size + matrix.by_column.wide.size + len(matrix.by_row.sparse_cells)
    n_nodes = min(params.max_leaves or 256, 2 ** min(params.max_depth or 8, 8), matrix.by_row.n_rows // 16 + 1)
    return int(entries + 8 * matrix.by_row.n_rows + n_nodes * matrix.layout.n_cells // 2)
