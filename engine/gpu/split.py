"""Finding best splits on the device, among the candidates of `engine.tree.split` and with its gains and ties.

One block searches one column for a job's two nodes, and a second launch picks among the columns. A candidate's
*rank* is its place in the order in which the CPU tries them, and breaks ties. A job's nodes are *seats* 2j and 2j + 1.
"""

from typing import NamedTuple

import numpy as np
from numba import cuda

from engine.arrays import Bools, Int8s, Int32s, Int64s, Record, Records, UInt16s, record_type
from engine.data.layout import NARROW
from engine.gpu.blocks import outranks, own_run, scan, winning_rank
from engine.gpu.histogram import summed_node
from engine.gpu.partition import FIRST_RIGHT_BIN, MISSING_CODE, MISSING_SIDE, N_CATEGORIES, PLACE
from engine.gpu.runtime import Kernel, device_function
from engine.jit import as_int64
from engine.tree.gain import CODE_MASK, LEAST_GAIN, Penalties, category_key, split_gain
from engine.tree.state import NONE

SEARCH_THREADS = 64
FOUND = record_type(gain="f8", rank="i8", gradient="i8", hessian="i8", last_key="i8")
"""A column's best candidate: the sums on its near side and, for a set of categories, the key of its last member."""

Candidate = tuple[float, int, int, int, int]  # the fields of FOUND

_BACKWARDS = 1 << 20  # in the rank of a candidate that is counted from the highest bin or weight down
_BEYOND_KEYS = 1 << 62


class Terms(NamedTuple):
    """What holds for a whole tree."""

    gradient_unit: float
    hessian_unit: float
    least_hessian: int
    max_cat_to_onehot: int
    max_cat_threshold: int
    penalties: Penalties


@device_function
def _seated(jobs: Records, seat: int) -> int:
    return as_int64(jobs[seat >> 1].derived if seat & 1 else jobs[seat >> 1].built)


@device_function
def _no_candidate() -> Candidate:
    return LEAST_GAIN, as_int64(NONE), as_int64(0), as_int64(0), as_int64(0)


@device_function
def _better(
    best: Candidate, rank: int, gradient: int, hessian: int, key: int, direction: int, node: Record, terms: Terms
) -> Candidate:
    """`best`, or else the candidate with these sums on its near side."""
    if min(hessian, node.hessian - hessian) < terms.least_hessian:
        return best
    near_g, near_h = gradient * terms.gradient_unit, hessian * terms.hessian_unit
    far_g, far_h = (node.gradient - gradient) * terms.gradient_unit, (node.hessian - hessian) * terms.hessian_unit
    gain = split_gain(near_g, near_h, far_g, far_h, direction, node.lower, node.upper, node.score, terms.penalties)
    return (gain, rank, gradient, hessian, key) if outranks(gain, rank, best[0], best[1]) else best


@device_function
def _search_numeric(cells: Int64s, n_bins: int, direction: int, node: Record, terms: Terms) -> Candidate:
    first, last = own_run(n_bins)
    own_gradient = own_hessian = 0
    for code in range(first, last):
        own_gradient, own_hessian = own_gradient + cells[2 * code], own_hessian + cells[2 * code + 1]
    gradient, present_gradient = scan(own_gradient)
    hessian, present_hessian = scan(own_hessian)
    best = _no_candidate()
    for code in range(first, last):
        if present_hessian < node.hessian:  # some values are missing, so try them on the left too
            rank = _BACKWARDS + n_bins - 1 - code
            best = _better(
                best, rank, present_gradient - gradient, present_hessian - hessian, 0, -direction, node, terms
            )
        gradient, hessian = gradient + cells[2 * code], hessian + cells[2 * code + 1]
        best = _better(best, code, gradient, hessian, 0, direction, node, terms)
    return best


@device_function
def _search_one_hot(cells: Int64s, n_codes: int, node: Record, terms: Terms) -> Candidate:
    best = _no_candidate()
    for rank in range(cuda.threadIdx.x, 2 * n_codes, cuda.blockDim.x):
        code, with_missing = rank >> 1, rank & 1
        gradient = cells[2 * code] + with_missing * cells[2 * n_codes]
        hessian = cells[2 * code + 1] + with_missing * cells[2 * n_codes + 1]
        best = _better(best, rank, gradient, hessian, 0, 0, node, terms)
    return best


@device_function
def _key(cells: Int64s, code: int, descending: int, terms: Terms) -> int:
    gradient, hessian = cells[2 * code] * terms.gradient_unit, cells[2 * code + 1] * terms.hessian_unit
    return category_key(gradient, hessian, code, terms.penalties) ^ -descending


@device_function
def _next_key(cells: Int64s, n_codes: int, owner: int, descending: int, after: int, terms: Terms) -> int:
    """The least key above `after`, among the codes of thread `owner`."""
    least = _BEYOND_KEYS
    for code in range(owner, n_codes, cuda.blockDim.x):
        key = _key(cells, code, descending, terms)
        least = key if after < key < least else least
    return least


@device_function
def _search_sorted(cells: Int64s, n_codes: int, node: Record, terms: Terms) -> Candidate:
    """Only the few lowest and highest weights matter, so two threads pick them off instead of all sorting."""
    heads = cuda.shared.array((2, SEARCH_THREADS), np.int64)
    thread = cuda.threadIdx.x
    for descending in range(2):
        heads[descending, thread] = _next_key(cells, n_codes, thread, descending, -_BEYOND_KEYS, terms)
    cuda.syncthreads()
    best, gradient, hessian = _no_candidate(), 0, 0
    for position in range(min(n_codes, terms.max_cat_threshold) - 1 if thread < 2 else 0):
        key = _BEYOND_KEYS
        for owner in range(cuda.blockDim.x):
            key = min(key, heads[thread, owner])
        code = (key ^ -thread) & CODE_MASK
        owner = code % cuda.blockDim.x
        heads[thread, owner] = _next_key(cells, n_codes, owner, thread, key, terms)
        gradient, hessian = gradient + cells[2 * code], hessian + cells[2 * code + 1]
        best = _better(best, thread * _BACKWARDS + position, gradient, hessian, key, 0, node, terms)
    return best


@device_function
def _file_sums(sums: Int64s, column: Record, job: Record, is_swapped: bool, slot: int, slots: Int64s) -> None:
    """Move a column's new sums to their node's slot, leaving zeros, and take them from the parent for the sibling."""
    start = 2 * column.first_cell
    for place in range(start + cuda.threadIdx.x, start + 2 * column.n_cells, cuda.blockDim.x):
        built, sums[place] = sums[place], 0
        if job.derived != NONE:
            derived = slots[job.live_slot, place] - built
            if is_swapped:
                built, derived = derived, built
            slots[job.live_slot, place] = derived
        slots[slot, place] = built
    cuda.syncthreads()


@Kernel
def search_columns(
    sums: Int64s,
    first_runs: Int32s,
    nodes: Records,
    jobs: Records,
    columns: Records,
    directions: Int8s,
    allowed: Bools,
    terms: Terms,
    slots: Int64s,
    found: Records,
) -> None:
    """The grid is (n_columns, n_jobs). `allowed` and `found` are (n_seats, n_columns)."""
    number, job = cuda.blockIdx.x, jobs[cuda.blockIdx.y]
    column, n_bins = columns[number], as_int64(columns[number].n_bins)
    is_swapped = summed_node(job, first_runs) != job.built
    _file_sums(sums[cuda.blockIdx.y], column, job, is_swapped, nodes[job.built].slot, slots)
    for seat in range(2 * cuda.blockIdx.y, 2 * cuda.blockIdx.y + 2):
        if _seated(jobs, seat) == NONE or not nodes[_seated(jobs, seat)].searchable:
            continue
        node = nodes[_seated(jobs, seat)]
        cells = slots[node.slot][2 * column.first_cell :]
        if not allowed[seat, number]:
            best = _no_candidate()
        elif not column.categorical:
            best = _search_numeric(cells, n_bins, as_int64(directions[number]), node, terms)
        elif n_bins < terms.max_cat_to_onehot:
            best = _search_one_hot(cells, n_bins, node, terms)
        else:
            best = _search_sorted(cells, n_bins, node, terms)
        if winning_rank(best[0], best[1]) == best[1]:
            out = found[seat, number]
            out.gain, out.rank, out.gradient, out.hessian, out.last_key = best


@device_function
def _list_categories(cells: Int64s, n_codes: int, best: Record, terms: Terms, out: UInt16s) -> None:
    """The members of a set, rising."""
    first, last = own_run(n_codes)
    descending, count = best.rank // _BACKWARDS, 0
    for code in range(first, last):
        count += 1 if _key(cells, code, descending, terms) <= best.last_key else 0
    position, _ = scan(count)
    for code in range(first, last):
        if _key(cells, code, descending, terms) <= best.last_key:
            out[position] = code
            position += 1


@Kernel
def choose_splits(
    found: Records,
    slots: Int64s,
    jobs: Records,
    columns: Records,
    terms: Terms,
    nodes: Records,
    splits: Int32s,
    categories: UInt16s,
) -> None:
    """A block for each seat. It writes the split twice: into the node for the host, and into `splits` for rows."""
    seat, number = cuda.blockIdx.x, _seated(jobs, cuda.blockIdx.x)
    if number == NONE or not nodes[number].searchable:
        return
    gain, rank = LEAST_GAIN, NONE
    for position in range(cuda.threadIdx.x, len(columns), cuda.blockDim.x):
        by_feature = as_int64(columns[position].feature) << 32 | position
        if outranks(found[seat, position].gain, by_feature, gain, rank):
            gain, rank = found[seat, position].gain, by_feature
    winner = winning_rank(gain, rank)
    if winner == NONE:
        return

    node, position = nodes[number], winner & 0xFFFFFFFF
    column, best = columns[position], found[seat, position]
    n_bins, backwards, candidate = as_int64(column.n_bins), best.rank >= _BACKWARDS, best.rank % _BACKWARDS
    first_right_bin, default_left, n_categories = n_bins, True, 0
    if not column.categorical:
        first_right_bin, default_left = n_bins - 1 - candidate if backwards else candidate + 1, backwards
    elif n_bins < terms.max_cat_to_onehot:
        categories[number, 0], default_left, n_categories = candidate >> 1, not candidate & 1, 1
    else:
        _list_categories(slots[node.slot][2 * column.first_cell :], n_bins, best, terms, categories[number])
        n_categories = candidate + 1
    if cuda.threadIdx.x == 0:
        near_is_right = column.categorical or backwards
        node.gain, node.column, node.first_right_bin = best.gain, position, first_right_bin
        node.default_left, node.n_categories = default_left, n_categories
        node.left_gradient = node.gradient - best.gradient if near_is_right else best.gradient
        node.left_hessian = node.hessian - best.hessian if near_is_right else best.hessian
        splits[PLACE, number] = column.place if column.storage == NARROW else ~column.place
        splits[FIRST_RIGHT_BIN, number], splits[N_CATEGORIES, number] = first_right_bin, n_categories
        splits[MISSING_CODE, number], splits[MISSING_SIDE, number] = n_bins, 0 if default_left else 1
