"""Growing one tree. Every thread of a team runs this same kernel, on its own shard, and they meet at barriers."""

import numpy as np

from engine.arrays import Float32s, Int64s
from engine.data.binning import BinnedMatrix
from engine.hashing import mix
from engine.jit import index, inline, kernel
from engine.sync import barrier, fetch_add
from engine.tree.eligibility import draw_tree_columns
from engine.tree.frontier import plan_batch, plant_root
from engine.tree.gain import Penalties
from engine.tree.harvest import Crop, harvest
from engine.tree.partition import deal_rows, note_leaf, route_rows
from engine.tree.quantise import all_finite, choose_units, quantise_wide, tally_largest, totals, try_packing
from engine.tree.slots import free_all_slots
from engine.tree.state import Growth, Histograms, Rules, Scratch, Shards
from engine.tree.tasks import build_piece, plan_jobs, search_stripe

GROWN, NOT_FINITE, OUT_OF_NODES = 0, 1, 2
N_COUNTERS = 16
_ARRIVALS, _NEXT_TASK = 0, 8  # a cache line apart


@kernel
def grow_tree(
    shard: int,
    gradients: Float32s,
    key: np.uint64,
    rate: float,
    margins: Float32s,
    matrix: BinnedMatrix,
    rules: Rules,
    penalties: Penalties,
    growth: Growth,
    histograms: Histograms,
    shards: Shards,
    counters: Int64s,
    locks: Int64s,
    crop: Crop,
    scratch: Scratch,
) -> int:
    """Grow a tree from flat pairs of `gradients` into `crop`, note each row's leaf, and add it to `margins`, if any."""
    members, leads = len(shards.tallies), shard == 0
    status, nodes, layout = growth.status[0], growth.nodes, matrix.layout
    if not _quantise(shard, gradients, shards, penalties, growth, counters):
        return NOT_FINITE
    deal_rows(shards, shard, status.packed)
    barrier(counters, _ARRIVALS, members)
    if leads:
        gradient, hessian = totals(shards.tallies)
        plant_root(growth, gradient, hessian, key, rules, penalties)
        free_all_slots(histograms, status)
        live, live_counts = histograms.live[-1], histograms.live_counts[-1]
        draw_tree_columns(mix(key, 3), rules.colsample_bytree, layout.stripes, live, live_counts)

    while True:
        if leads:
            plan_jobs(growth, histograms, shards.runs, layout, rules, locks)
            counters[_NEXT_TASK] = 0
        barrier(counters, _ARRIVALS, members)
        number, task = 0, fetch_add(counters, _NEXT_TASK, 1)
        while task < status.n_tasks:
            while number + 1 < status.n_jobs and task >= growth.jobs[number + 1].first_task:
                number += 1
            job = growth.jobs[number]
            stripe, piece = divmod(task - job.first_task, job.n_pieces)
            slot, lock = nodes[job.built].slot, 1 + number * len(layout.stripes) + stripe
            if build_piece(
                job, slot, stripe, piece, lock, status.packed, layout, matrix.by_row, shards, histograms, locks, scratch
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
        for position in range(status.n_batch):
            _route(shard, growth.batch[position], 0, matrix, growth, shards, scratch)
        barrier(counters, _ARRIVALS, members)
    if status.out_of_nodes:
        return OUT_OF_NODES

    for leaf in range(crop.sizes[0]):
        source = crop.nodes[leaf].source
        if not nodes[source].accepted:
            if source == 0 or nodes[nodes[source].parent].partitioned:
                note_leaf(shards, shard, source, leaf)
        elif not nodes[source].partitioned:
            _route(shard, source, crop.nodes[leaf].left, matrix, growth, shards, scratch)
    for row in range(shards.bounds[shard], min(shards.bounds[shard + 1], len(margins))):
        margins[index(row)] += crop.nodes[shards.spare[index(row)]].value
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
        choose_units(tallies, shards.bounds[-1], penalties, status)
    barrier(counters, _ARRIVALS, len(tallies))
    if not status.packed:
        quantise_wide(own, status, tallies[shard], shards.quantised[2 * start : 2 * stop])
    return True


@inline
def _route(
    shard: int, number: int, left_leaf: int, matrix: BinnedMatrix, growth: Growth, shards: Shards, scratch: Scratch
) -> None:
    node, categories = growth.nodes[number], growth.categories[number]
    column = matrix.layout.columns[node.column]
    route_rows(matrix.by_column, shards, shard, number, node, column, categories, scratch.sides, left_leaf)
