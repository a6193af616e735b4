"""Sharing the work of a batch among threads.

A *job* builds one node's histogram and derives its sibling's. A *task* is one stripe of a job, over one piece of
its rows. Whoever finishes a stripe's last piece searches it at once, while it is still in the cache.
"""

from engine.arrays import Int64s, Record, Records
from engine.data.binning import RowBins
from engine.data.layout import Layout
from engine.jit import subroutine
from engine.sync import acquire, release
from engine.tree.eligibility import mark_allowed
from engine.tree.gain import LEAST_GAIN, Penalties
from engine.tree.histogram import ADD, CLEAR, COPY, SUBTRACT, add_rows, combine
from engine.tree.slots import lend_slot
from engine.tree.split import beats
from engine.tree.split_categorical import search_categorical
from engine.tree.split_numeric import search_numeric
from engine.tree.state import NONE, Growth, Histograms, Rules, Scratch, Shards

_PIECES_PER_THREAD = 3
_LEAST_PIECE_ROWS = 1500
_NODE_LOCK = 0  # the locks after it are one for each stripe of each job


@subroutine
def plan_jobs(growth: Growth, histograms: Histograms, stripes: Records, rules: Rules, locks: Int64s) -> None:
    """Turn the partitioned batch into jobs. An empty batch means the root."""
    status, nodes = growth.status[0], growth.nodes
    tree_slot = len(histograms.owners)
    status.n_jobs = 0
    if not status.n_batch:
        _add_job(growth, histograms, 0, NONE, tree_slot)
    for number in growth.batch[: status.n_batch]:
        parent = nodes[number]
        smaller = parent.left + (nodes[parent.left + 1].n_rows < nodes[parent.left].n_rows)
        larger = 2 * parent.left + 1 - smaller
        if parent.slot == NONE:
            _add_job(growth, histograms, smaller, NONE, tree_slot)
            _add_job(growth, histograms, larger, NONE, tree_slot)
        else:
            nodes[larger].slot, histograms.owners[parent.slot] = parent.slot, larger
            _add_job(growth, histograms, smaller, larger, parent.slot)
    for job in growth.jobs[: status.n_jobs]:
        for number in (job.built, job.derived):
            if histograms.allowed.size and number != NONE:
                mark_allowed(nodes, number, rules, histograms.allowed[nodes[number].slot])
    for counter in range(2 * (1 + status.n_jobs * len(stripes))):
        locks[counter] = 0


@subroutine
def divide_jobs(growth: Growth, n_stripes: int, members: int) -> None:
    """Cut the jobs' rows into pieces of about equal work, and number the tasks."""
    status, all_rows = growth.status[0], 0
    for job in growth.jobs[: status.n_jobs]:
        all_rows += growth.nodes[job.built].n_rows
    # Stripes differ in cost, so a few of them cannot be trusted to share out evenly.
    piece_rows = max(_LEAST_PIECE_ROWS, all_rows * max(1, n_stripes // 2) // (members * _PIECES_PER_THREAD))
    status.n_tasks = 0
    for job in growth.jobs[: status.n_jobs]:
        job.first_task = status.n_tasks
        job.n_pieces = 1 if members == 1 else max(1, -(-growth.nodes[job.built].n_rows // piece_rows))
        status.n_tasks += job.n_pieces * n_stripes


@subroutine
def _add_job(growth: Growth, histograms: Histograms, built: int, derived: int, live_slot: int) -> None:
    status = growth.status[0]
    lend_slot(histograms, status, growth.nodes, built)
    job = growth.jobs[status.n_jobs]
    job.built, job.derived, job.live_slot = built, derived, live_slot
    status.n_jobs += 1


@subroutine
def build_piece(
    number: int,
    position: int,
    first: int,
    last: int,
    layout: Layout,
    bins: RowBins,
    shards: Shards,
    growth: Growth,
    histograms: Histograms,
    locks: Int64s,
    scratch: Scratch,
) -> bool:
    """Add rows `first` to `last` of job `number` to its stripe `position`. Returns whether it was the last piece."""
    job, stripe, columns = growth.jobs[number], layout.stripes[position], layout.columns
    slot, status, lock = growth.nodes[job.built].slot, growth.status[0], 1 + number * len(layout.stripes) + position
    live = histograms.live[job.live_slot, stripe.first_column :][: histograms.live_counts[job.live_slot, position]]
    shared = histograms.cells[slot, 2 * stripe.first_cell :]
    cells = shared if job.n_pieces == 1 else scratch.piece_cells
    combine(CLEAR, stripe, columns, live, cells, cells)
    for shard in range(len(shards.tallies)):
        start, stop = shards.runs[shard, job.built, 0], shards.runs[shard, job.built, 1]
        count = min(last, stop - start) - max(first, 0)
        if count > 0 and len(live):
            order, words, places = shards.order[start + max(first, 0) :], scratch.packed_cells, scratch.places
            add_rows(bins, stripe, columns, live, order, count, shards.quantised, status, words, places, cells)
        first, last = first - (stop - start), last - (stop - start)
    if job.n_pieces == 1:
        return True
    earlier = acquire(locks, lock)
    combine(ADD if earlier else COPY, stripe, columns, live, cells, shared)
    release(locks, lock)
    return earlier == job.n_pieces - 1  # type: ignore[no-any-return]


@subroutine
def search_stripe(
    job: Record,
    position: int,
    layout: Layout,
    growth: Growth,
    histograms: Histograms,
    rules: Rules,
    penalties: Penalties,
    locks: Int64s,
    scratch: Scratch,
) -> None:
    """Find the best splits of a job's nodes within a finished stripe, and list the columns that stay live."""
    stripe, columns, nodes, status = layout.stripes[position], layout.columns, growth.nodes, growth.status[0]
    live = histograms.live[job.live_slot, stripe.first_column :][: histograms.live_counts[job.live_slot, position]]
    if job.derived != NONE and nodes[job.derived].searchable and len(live):
        built = histograms.cells[nodes[job.built].slot, 2 * stripe.first_cell :]
        combine(SUBTRACT, stripe, columns, live, built, histograms.cells[job.live_slot, 2 * stripe.first_cell :])
    best, sums, gains = scratch.best[0], scratch.sums, scratch.gains
    for number in (job.built, job.derived):  # in this order: the derived node overwrites the list being read
        if number == NONE or not nodes[number].searchable:
            continue
        node = nodes[number]
        best.gain, best.column = LEAST_GAIN, NONE
        cells, still_live = histograms.cells[node.slot], histograms.live[node.slot, stripe.first_column :]
        allowed = histograms.allowed[node.slot]
        n_live = search_numeric(
            cells, columns, live, allowed, rules.directions, node, status, penalties, scratch, still_live
        )
        for column in still_live[: n_live if stripe.has_categories else 0]:
            if columns[column].categorical and (not len(allowed) or allowed[column]):
                own = cells[2 * columns[column].first_cell :]
                one_hot, most = columns[column].n_bins < rules.max_cat_to_onehot, rules.max_cat_threshold
                keys, chosen = scratch.keys, scratch.chosen
                search_categorical(
                    own, columns, column, one_hot, most, node, status, penalties, sums, gains, keys, chosen, best
                )
        histograms.live_counts[node.slot, position] = n_live
        acquire(locks, _NODE_LOCK)
        if best.column != NONE and beats(best.gain, best.column, node, columns):
            node.gain, node.column, node.first_right_bin = best.gain, best.column, best.first_right_bin
            node.left_gradient, node.left_hessian = best.left_gradient, best.left_hessian
            node.default_left, node.n_categories = best.default_left, best.n_categories
            for member in range(best.n_categories):
                growth.categories[number, member] = scratch.chosen[member]
        release(locks, _NODE_LOCK)
