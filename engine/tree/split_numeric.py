"""Finding the best cut among a node's numeric columns.

The cuts of neighbouring columns are listed end to end and scored together, so that columns with few bins still fill
vectors. A *run* is one column's cuts with missing values on one side. A candidate is given by its left side's sums.
"""

from engine.arrays import Bools, Int8s, Int32s, Int64s, Record, Records, record_type
from engine.jit import as_int64, index, inline, subroutine
from engine.simd import blend, has_avx512, lane, load, splat, store
from engine.tree.gain import Penalties
from engine.tree.grow_vectors import alternate_lanes, compress, count_bits, last_everywhere, nonzero_bits, running_sums
from engine.tree.quantise import GRADIENT, HESSIAN
from engine.tree.split import beats, best_candidate, keep_candidate
from engine.tree.state import NONE, Scratch

LANES = 8
"""Bins are read, and candidates written, this many at a time, so both need as much room beyond their end."""
BATCH = 128
RUN = record_type(stop="i8", column="i4", default_left="?")


@subroutine
def search_numeric(
    cells: Int64s,
    columns: Records,
    live: Int32s,
    allowed: Bools,
    directions: Int8s,
    node: Record,
    status: Record,
    penalties: Penalties,
    scratch: Scratch,
    still_live: Int32s,
) -> int:
    """Fill in `scratch.best`, list the columns that could split a descendant, and return how many they are.

    `cells` is the node's whole histogram. An empty `allowed` allows every column.
    """
    sums, runs, best = scratch.sums, scratch.runs, scratch.best[0]
    gradient_sums, hessian_sums = sums[GRADIENT], sums[HESSIAN]
    node_gradient, node_hessian, least = node.gradient, node.hessian, status.least_hessian
    n_live = n_runs = count = direction = 0
    for number in live:
        column = columns[index(number)]
        if not column.categorical and (not len(allowed) or allowed[index(number)]):
            if count >= BATCH or directions[index(number)] != direction:
                _score_runs(count, direction, columns, node, status, penalties, scratch)
                n_runs, count, direction = 0, 0, as_int64(directions[index(number)])
            n_cuts, gradient, hessian = _list_cuts(cells, column, gradient_sums, hessian_sums, count)
            if hessian < least or (n_cuts == 1 and hessian == node_hessian):
                continue
            for default_left in range(2 if hessian < node_hessian else 1):
                if default_left:
                    _add_missing(gradient_sums, count, n_cuts, node_gradient - gradient)
                    _add_missing(hessian_sums, count, n_cuts, node_hessian - hessian)
                count += n_cuts
                run = runs[index(n_runs)]
                run.stop, run.column, run.default_left = count, number, default_left
                n_runs += 1
        still_live[index(n_live)] = number
        n_live += 1
    _score_runs(count, direction, columns, node, status, penalties, scratch)
    if best.column != NONE:
        _locate_cut(cells, columns[best.column], node, best)
    return n_live


@inline
def _list_cuts(
    cells: Int64s, column: Record, gradient_sums: Int64s, hessian_sums: Int64s, start: int
) -> tuple[int, int, int]:
    """Write running sums from `start` on. Returns how many there are, and the totals."""
    n_bins, first_cell, count = as_int64(column.n_bins), column.first_cell, 0
    nothing = gradient_total = hessian_total = splat(as_int64(0), LANES)
    for first in range(0, n_bins, LANES):
        pairs, width = load(cells, 2 * (first_cell + first), 16), min(n_bins - first, LANES)
        gradients = blend((1 << width) - 1, alternate_lanes(pairs, GRADIENT), nothing)
        hessians = blend((1 << width) - 1, alternate_lanes(pairs, HESSIAN), nothing)
        filled = nonzero_bits(gradients | hessians)
        gradients, hessians = running_sums(gradients), running_sums(hessians)
        left_gradients, left_hessians = gradients + gradient_total, hessians + hessian_total
        if has_avx512():  # an empty bin only repeats a candidate, and a small node has many
            left_gradients, left_hessians = compress(left_gradients, filled), compress(left_hessians, filled)
            width = count_bits(filled)
        store(gradient_sums, start + count, left_gradients)
        store(hessian_sums, start + count, left_hessians)
        gradient_total = gradient_total + last_everywhere(gradients)
        hessian_total = hessian_total + last_everywhere(hessians)
        count += width
    return count, lane(gradient_total, 0), lane(hessian_total, 0)


@inline
def _add_missing(sums: Int64s, stop: int, n_cuts: int, missing: int) -> None:
    """Follow the run that ends at `stop` with its twin, which starts from the missing values alone."""
    for first in range(0, n_cuts - 1, LANES):
        store(sums, stop + 1 + first, load(sums, stop - n_cuts + first, LANES) + splat(missing, LANES))
    sums[index(stop)] = missing


@subroutine
def _score_runs(
    count: int, direction: int, columns: Records, node: Record, status: Record, penalties: Penalties, scratch: Scratch
) -> None:
    """Of a column's equal cuts, take the lowest with missing values right, or else the highest with them left."""
    best, number = scratch.best[0], 0
    gain = best_candidate(scratch.sums, count, direction, node, status, penalties, scratch.gains)
    for candidate in range(count if gain >= best.gain else 0):
        if scratch.gains[candidate] == gain:
            while scratch.runs[number].stop <= candidate:
                number += 1
            run = scratch.runs[number]
            if beats(gain, run.column, best, columns) or (best.column == run.column and best.default_left):
                keep_candidate(scratch.sums, candidate, True, gain, run.column, node, best)
                best.default_left, best.n_categories = run.default_left, 0


@inline
def _locate_cut(cells: Int64s, column: Record, node: Record, best: Record) -> None:
    """Take bins off the side without the missing values until its sums are used up."""
    gradient, hessian, code, step = best.left_gradient, best.left_hessian, 0, 1
    if best.default_left:
        gradient, hessian, code, step = node.gradient - gradient, node.hessian - hessian, column.n_bins - 1, -1
    while gradient | hessian:
        cell = 2 * (column.first_cell + code)
        gradient, hessian, code = gradient - cells[index(cell)], hessian - cells[index(cell + 1)], code + step
    best.first_right_bin = code + best.default_left
