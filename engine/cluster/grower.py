"""Growing a tree among peers. Each sums its own rows, they add up their sums, and all then find the same splits."""

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s, Records
from engine.data.layout import Layout
from engine.data.pages import Page
from engine.jit import kernel
from engine.peers import Peers
from engine.threads import Team
from engine.tree.grow_paged import PagedGrower
from engine.tree.grower import Plot
from engine.tree.quantise import COARSE, TOTAL
from engine.tree.state import Histograms


class SharedGrower(PagedGrower):
    """Peers meet twice to round the gradients, or three times if they cannot be packed, and then once a batch."""

    def __init__(self, plot: Plot, pages: list[Page], team: Team, members: int, in_memory: bool, peers: Peers) -> None:
        super().__init__(plot, pages, team, members, in_memory)
        self._peers = peers

    def measure(self, gradients: Float32s) -> Int64s:
        own = super().measure(gradients)
        own[:, :COARSE] = self._peers.combine(own[:, :COARSE].max(axis=0), np.maximum)
        return own[:1].copy()  # stands for all peers' shards

    def count_coarse(self, tallies: Int64s) -> None:
        super().count_coarse(tallies)
        tallies[0, COARSE:] = self._peers.sum(self._tallies[:, COARSE:].sum(axis=0))

    def deal(self, tallies: Int64s) -> None:
        super().deal(tallies)
        if not self.plot.growth.status["packed"][0]:
            tallies[0, TOTAL:] = self._peers.sum(self._tallies[:, TOTAL:].sum(axis=0))

    def route(self, numbers: Int32s) -> None:
        """Hessians decide which child is built. Every peer knows them, whereas counting rows would take a meeting."""
        super().route(numbers)
        nodes = self.plot.growth.nodes
        children = (nodes["left"][numbers][:, None] + [0, 1]).ravel()
        nodes["n_rows"][children] = nodes["hessian"][children]

    def examine(self, jobs: Records) -> None:
        self._build(jobs)
        plot = self.plot
        built = plot.growth.nodes["slot"][jobs["built"]], jobs["live_slot"].copy(), plot.layout, plot.histograms
        own = np.empty(2 * len(jobs) * plot.layout.n_cells, np.int64)
        size = _copy_live_cells(*built, own, True)
        _copy_live_cells(*built, np.require(self._peers.sum(own[:size]), requirements=["W", "A"]), False)
        self._search(jobs)


@kernel
def _copy_live_cells(
    slots: Int32s, live_slots: Int32s, layout: Layout, histograms: Histograms, packed: Int64s, packs: bool
) -> int:
    """From the slots into `packed`, or back. Returns how much of it they fill."""
    size = 0
    for job in range(len(slots)):
        for position, stripe in enumerate(layout.stripes):
            live = histograms.live[live_slots[job], stripe.first_column :]
            for column in live[: histograms.live_counts[live_slots[job], position]]:
                cells, run = histograms.cells[slots[job], 2 * layout.columns[column].first_cell :], packed[size:]
                source, into = (cells, run) if packs else (run, cells)
                for word in range(2 * layout.columns[column].n_cells):
                    into[word] = source[word]
                size += 2 * layout.columns[column].n_cells
    return size
