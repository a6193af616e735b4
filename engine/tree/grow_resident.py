"""Growing trees on rows in memory. Every thread runs one kernel on its own shard, and they meet at barriers."""

import numpy as np

from engine.arrays import Float32s, Int64s, aligned_zeros
from engine.data.binning import BinnedMatrix
from engine.data.layout import Layout
from engine.jit import inline, kernel
from engine.sync import barrier, fetch_add
from engine.threads import Team, split_rows
from engine.tree.frontier import plan_batch, plant_root
from engine.tree.gain import Penalties
from engine.tree.grower import GROWN, NOT_FINITE, OUT_OF_NODES, Grower, Plot, allocate_scratch
from engine.tree.harvest import harvest
from engine.tree.partition import count_rows, deal_rows, route_batch, settle_rows
from engine.tree.quantise import all_finite, choose_units, quantise_wide, tally_largest, try_packing
from engine.tree.state import Crop, Growth, Histograms, Rules, Scratch, Shards
from engine.tree.tasks import build_piece, divide_jobs, plan_jobs, search_stripe

_TASKS_PER_THREAD = 8
_ARRIVALS, _NEXT_TASK = 0, 8  # a cache line apart


def batch_size_for(layout: Layout, members: int) -> int:
    """Enough nodes at a time to keep the threads busy, and no more: the fewer, the more stays in the cache."""
    return 1 if members == 1 else -(-_TASKS_PER_THREAD * members // max(1, len(layout.stripes)))


class ResidentGrower(Grower):
    def __init__(self, plot: Plot, matrix: BinnedMatrix, team: Team, members: int) -> None:
        self.plot, self._matrix, self._team = plot, matrix, team
        n_rows = matrix.by_row.n_rows
        self._counters = aligned_zeros(2 * _NEXT_TASK, np.int64)
        self._scratches = [allocate_scratch(matrix.layout) for _ in range(members)]
        self._shards = Shards.allocate(split_rows(n_rows, members), n_words=2 * n_rows)
        self.leaves = self._shards.spare

    def try_growing(self, gradients: Float32s, key: np.uint64, rate: float, margins: Float32s) -> int:
        plot, members = self.plot, len(self._scratches)
        self._shards = self._shards.with_room(plot.capacity)

        def grow_on(shard: int) -> int:
            return _grow_tree(
                shard,
                key,
                rate,
                gradients.ravel(),
                margins,
                self._matrix,
                self._shards,
                plot.rules,
                plot.penalties,
                plot.growth,
                plot.histograms,
                plot.locks,
                plot.crop,
                self._counters,
                self._scratches[shard],
            )

        return self._team.run(grow_on, members)[0]


@kernel
def _grow_tree(
    shard: int,
    key: np.uint64,
    rate: float,
    gradients: Float32s,
    margins: Float32s,
    matrix: BinnedMatrix,
    shards: Shards,
    rules: Rules,
    penalties: Penalties,
    growth: Growth,
    histograms: Histograms,
    locks: Int64s,
    crop: Crop,
    counters: Int64s,
    scratch: Scratch,
) -> int:
    members, leads = len(shards.tallies), shard == 0
    status, layout = growth.status[0], matrix.layout
    if not _quantise(shard, gradients, shards, penalties, growth, counters):
        return NOT_FINITE
    deal_rows(shards, shard, status.packed)
    barrier(counters, _ARRIVALS, members)
    if leads:
        plant_root(shards.tallies, key, growth, histograms, layout.stripes, rules, penalties)

    n_counted = 0
    while True:
        if leads:
            count_rows(growth, n_counted, shards.runs[:members])
            plan_jobs(growth, histograms, layout.stripes, rules, locks)
            divide_jobs(growth, len(layout.stripes), members)
            n_counted, counters[_NEXT_TASK] = status.n_nodes, 0
        barrier(counters, _ARRIVALS, members)
        number, task = 0, fetch_add(counters, _NEXT_TASK, 1)
        while task < status.n_tasks:
            while number + 1 < status.n_jobs and task >= growth.jobs[number + 1].first_task:
                number += 1
            job = growth.jobs[number]
            stripe, piece = divmod(task - job.first_task, job.n_pieces)
            n_rows = growth.nodes[job.built].n_rows
            first, last = n_rows * piece // job.n_pieces, n_rows * (piece + 1) // job.n_pieces
            if build_piece(
                number, stripe, first, last, layout, matrix.by_row, shards, growth, histograms, locks, scratch
            ):
                search_stripe(job, stripe, layout, growth, histograms, rules, penalties, locks, scratch)
            task = fetch_add(counters, _NEXT_TASK, 1)
        barrier(counters, _ARRIVALS, members)
        if leads:
            plan_batch(growth, histograms, rules, penalties)
            if not status.n_batch:
                harvest(growth, layout, rate, scratch.keys, crop)
        barrier(counters, _ARRIVALS, members)
        if not status.n_batch:
            break
        route_batch(growth.batch[: status.n_batch], growth, matrix, shards, shard, scratch.sides)
        barrier(counters, _ARRIVALS, members)
    if status.out_of_nodes:
        return OUT_OF_NODES
    settle_rows(growth, crop, matrix, shards, shard, scratch.sides, margins)
    return GROWN


@inline
def _quantise(
    shard: int, gradients: Float32s, shards: Shards, penalties: Penalties, growth: Growth, counters: Int64s
) -> bool:
    start, stop, tallies, status = shards.bounds[shard], shards.bounds[shard + 1], shards.tallies, growth.status[0]
    own = gradients[2 * start : 2 * stop]
    tally_largest(own, tallies[shard])
    barrier(counters, _ARRIVALS, len(tallies))
    if not all_finite(tallies):
        return False
    try_packing(own, tallies, tallies[shard], shards.quantised[start:stop])
    barrier(counters, _ARRIVALS, len(tallies))
    if shard == 0:
        choose_units(tallies, penalties, status)
    barrier(counters, _ARRIVALS, len(tallies))
    if not status.packed:
        quantise_wide(own, status, tallies[shard], shards.quantised[2 * start : 2 * stop])
    return True
