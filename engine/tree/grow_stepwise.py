"""Growing a tree whose rows are out of a kernel's reach: on disk, or on a device.

The steps, and so the trees, are those of the resident grower. Only the loop around them is Python.
"""

from abc import abstractmethod

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s, Records
from engine.jit import kernel
from engine.tree.frontier import plan_batch, plant_root
from engine.tree.gain import Penalties
from engine.tree.grower import GROWN, NOT_FINITE, OUT_OF_NODES, Grower
from engine.tree.harvest import harvest
from engine.tree.quantise import all_finite, choose_units
from engine.tree.tasks import plan_jobs


class StepwiseGrower(Grower):
    """A subclass keeps the rows, in shards. The first three steps fill in the shards' tallies (see `quantise`)."""

    @abstractmethod
    def measure(self, gradients: Float32s) -> Int64s:
        """Start a tree. Returns the tallies, (n_shards, 8), with LARGEST filled in."""

    @abstractmethod
    def count_coarse(self, tallies: Int64s) -> None:
        """Fill in COARSE and USED, as packing would leave them."""

    @abstractmethod
    def deal(self, tallies: Int64s) -> None:
        """Round to the units in the plot's status, fill in TOTAL, and put all rows at the root."""

    @abstractmethod
    def examine(self, jobs: Records) -> None:
        """Build the jobs' histograms, and write each searchable node's best split into the plot."""

    @abstractmethod
    def route(self, numbers: Int32s) -> None:
        """Send these nodes' rows to their children, whose `n_rows` then decide which histogram is built."""

    @abstractmethod
    def settle(self, margins: Float32s) -> None:
        """Note each row's leaf in the crop, and add its value to `margins` unless they are empty."""

    def try_growing(self, gradients: Float32s, key: np.uint64, rate: float, margins: Float32s) -> int:
        plot = self.plot
        growth, status = plot.growth, plot.growth.status[0]
        tallies = self.measure(gradients)
        if not all_finite(tallies):
            return NOT_FINITE
        self.count_coarse(tallies)
        set_units(tallies, plot.penalties, growth.status)
        self.deal(tallies)
        _plant_root(tallies, key, growth, plot.histograms, plot.layout.stripes, plot.rules, plot.penalties)
        while True:
            _plan_jobs(growth, plot.histograms, plot.layout.stripes, plot.rules, plot.locks)
            self.examine(growth.jobs[: status["n_jobs"]])
            _plan_batch(growth, plot.histograms, plot.rules, plot.penalties)
            if not status["n_batch"]:
                break
            self.route(growth.batch[: status["n_batch"]])
        if status["out_of_nodes"]:
            return OUT_OF_NODES
        _harvest(growth, plot.layout, rate, np.empty((2, growth.categories.shape[1]), np.int64), plot.crop)
        self.settle(margins)
        return GROWN


@kernel
def set_units(tallies: Int64s, penalties: Penalties, status: Records) -> None:
    choose_units(tallies, penalties, status[0])


_plant_root, _plan_jobs = kernel(plant_root), kernel(plan_jobs)
_plan_batch, _harvest = kernel(plan_batch), kernel(harvest)
