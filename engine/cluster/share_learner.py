"""The learner that each worker runs on its share of the rows."""

from functools import partial

import numpy as np

from engine.cluster.grower import SharedGrower
from engine.data.matrix import Examples, RowSource
from engine.data.pages import write_pages
from engine.threads import SOLO, Team
from engine.tree.grower import HISTOGRAM_BYTES, Plot, slot_bytes
from engine.tree.learner import TreeLearner
from engine.tree.placement import Batches, Crew, Placement
from engine.tree.rounds import Round

_FEWEST_PAGE_ROWS, _MOST_PAGE_ROWS = 2**13, 2**18  # in memory
_PAGE_ROW_BYTES = 18  # a thread's buffers, for each row of the page that it has mapped
_LARGEST_BATCH = 256  # each batch is a meeting of all peers, so take whole levels
_SLOTS_PER_BATCHED_NODE = 3


class _SharePlacement(Placement):
    """Features are sources, and always become pages. Those stay in memory if they fit."""

    def batches(self, part: Examples, spill: bool) -> Batches:
        source = part.features
        assert isinstance(source, RowSource)
        if self.is_paged or (spill and source.shape[0]):
            return super().batches(part, spill)
        return partial(source.batches, _MOST_PAGE_ROWS)

    def crew(self, batches: Batches, team: Team) -> Crew:
        params, examples, n_rows = self._params, self._examples, self._n_rows
        source, budget, peers = examples.features, examples.budget, examples.targets.peers
        assert isinstance(source, RowSource)
        spare, members, in_memory = budget.bytes - self._used, team.size, not self.is_paged
        if in_memory:
            n_pages = members * -(-n_rows // (members * _MOST_PAGE_ROWS))
            page_rows, cut_bytes = max(_FEWEST_PAGE_ROWS, -(-n_rows // n_pages)), np.inf
        else:
            page_rows, cut_bytes = self._page_rows, self._page_rows * source.nbytes / n_rows
            page_bytes = page_rows * (self._bin_bytes / n_rows + _PAGE_ROW_BYTES)
            members = int(max(1, min(members, spare / 2 // page_bytes)))
            spare -= members * page_bytes
        pages = write_pages(source, examples, page_rows, params.max_bin, params.seed, cut_bytes, team, in_memory)
        layout, slot = pages[0].layout, slot_bytes(pages[0].layout)
        if spare < np.inf:
            budget.require(budget.bytes - spare + 2 * _SLOTS_PER_BATCHED_NODE * slot, "its rows and histograms")
        # Peers must plan alike. Half of what is spare is for the sums that are sent, received and added up.
        room = peers.combine(int(min(HISTOGRAM_BYTES, spare / 2)), min)
        batch_size = max(1, min(_LARGEST_BATCH, room // slot // _SLOTS_PER_BATCHED_NODE))
        plot = Plot(layout, params, (peers.sum(n_rows), source.shape[1]), batch_size, room)
        return Crew([SharedGrower(plot, pages, team, members, in_memory, peers)], SOLO, team)


class ShareLearner(TreeLearner):
    placement_type = _SharePlacement

    @property
    def last_round(self) -> Round:
        return self._rounds[-1]
