"""Growing trees on a sample of paged rows, held in memory."""

import numpy as np

from engine.arrays import Float32s
from engine.data.pages import Page
from engine.sampling.compact import SamplePage
from engine.threads import Team
from engine.tree.grow_paged import PagedGrower
from engine.tree.grow_resident import ResidentGrower
from engine.tree.grower import GROWN, NO_MARGINS, Plot


class SampledGrower(PagedGrower):
    """Reads the pages twice a tree, not twice a level. The tree is the same either way."""

    def __init__(self, plot: Plot, pages: list[Page], team: Team, members: int, capacity: int) -> None:
        super().__init__(plot, pages, team, members)
        self._sample = SamplePage(plot.layout, capacity)
        self._resident = ResidentGrower(plot, self._sample.matrix, team, members)

    def try_growing(self, gradients: Float32s, key: np.uint64, rate: float, margins: Float32s) -> int:
        if not self._sample.fill(self._pages, gradients, self._team, self._members):
            return super().try_growing(gradients, key, rate, margins)
        result = self._resident.try_growing(self._sample.gradients, key, rate, NO_MARGINS)
        if result == GROWN:
            self.follow(margins)
        return result
