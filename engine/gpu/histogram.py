"""Summing rows into histograms, with integer atomics.

A block sums one group of 16 narrow columns in shared memory, where only 32-bit adds are native. After each tile of
rows, the few cells that another tile could overflow are emptied into the 64-bit cells in global memory. Packed units
fit such adds; wider ones are summed a *limb* of as many bits at a time, each by blocks of its own. Wide columns have
too many cells for shared memory.

Shared cells are laid out (code, column, part), so each column and part has a bank to itself. The 32 threads of a
warp go through their rows' 32 adds in 32 different orders, and therefore never meet at a bank, whatever the data.
"""

from functools import partial

import numpy as np
from numba import cuda

from engine.arrays import Float32s, Int32s, Int64s, Record, Records, UInt16s, UInt32s
from engine.data.cuts import BYTE_CODES
from engine.gpu.pages import GROUP_COLUMNS
from engine.gpu.partition import SIZE, run_of
from engine.gpu.quantise import Scales, whole
from engine.gpu.runtime import MOST_REGISTERS, Kernel, device_function
from engine.jit import as_int64, index
from engine.tree.quantise import PACKED_BITS
from engine.tree.state import NONE

LIMB_BITS = PACKED_BITS
_KEPT_BELOW = 2**28
_TILE_ROWS = (2**31 - _KEPT_BELOW) >> LIMB_BITS
_BANKS = 2 * GROUP_COLUMNS
_SHARED_CELLS = BYTE_CODES * _BANKS
_LEAST_ROWS_PER_THREAD = 8  # to repay clearing and emptying the shared cells


@device_function
def summed_node(job: Record, first_runs: Int32s) -> int:
    """Which of a job's nodes is summed from rows: the one with fewer on the first page, so that all pages agree."""
    if job.derived != NONE and first_runs[job.derived, SIZE] < first_runs[job.built, SIZE]:
        return as_int64(job.derived)
    return as_int64(job.built)


@device_function
def _limb_of(value: int, limb: int, n_limbs: int) -> np.int32:
    """The last limb keeps the sign."""
    value >>= LIMB_BITS * limb
    return np.int32(value if limb == n_limbs - 1 else value & (1 << LIMB_BITS) - 1)


@device_function
def _add_row(cells: Int32s, words: Int64s, row: int, group: int, gradient: np.int32, hessian: np.int32) -> None:
    thread = cuda.threadIdx.x
    first_word, first_part = thread >> 3 & 1, thread >> 4 & 1
    one, other = (hessian, gradient) if first_part else (gradient, hessian)
    for half in range(2):
        word = words[index(row), index(2 * group + (half ^ first_word))]
        for step in range(8):
            byte = (step + thread) & 7
            place = (word >> 8 * byte & 0xFF) * _BANKS + ((half ^ first_word) * 16 + 2 * byte)
            cuda.atomic.add(cells, index(place + first_part), one)
            cuda.atomic.add(cells, index(place + (1 - first_part)), other)


@device_function
def _empty_cells(cells: Int32s, least: int, limb: int, columns: Records, first_column: int, out: Int64s) -> None:
    """Move shared cells of at least this size to the global ones. The last group's spare columns have none."""
    cuda.syncthreads()
    place = as_int64(cuda.threadIdx.x)
    while place < _SHARED_CELLS:  # a range with this step would cost more than the body
        amount = as_int64(cells[index(place)])
        if not -least < amount < least:
            cells[index(place)], number = 0, first_column + (place % _BANKS >> 1)
            if number < len(columns):
                cell = columns[number].first_cell + place // _BANKS
                cuda.atomic.add(out, 2 * cell + (place & 1), amount << LIMB_BITS * limb)
        place += cuda.blockDim.x
    cuda.syncthreads()


@partial(Kernel, max_registers=MOST_REGISTERS)
def sum_narrow(
    words: Int64s,
    gradients: Float32s,
    scales: Scales,
    first_row: int,
    order: UInt32s,
    runs: Int32s,
    first_runs: Int32s,
    nodes: Records,
    jobs: Records,
    n_jobs: int,
    columns: Records,
    n_wide: int,
    n_limbs: int,
    sums: Int64s,
) -> None:
    """Add to `sums`, (n_jobs, 2 * n_cells). The grid is (groups times limbs, equal shares of all the jobs' rows)."""
    cells = cuda.shared.array(_SHARED_CELLS, np.int32)
    thread, group, limb = cuda.threadIdx.x, cuda.blockIdx.x // n_limbs, cuda.blockIdx.x % n_limbs
    first_column, all_rows = n_wide + group * GROUP_COLUMNS, 0
    for job in range(n_jobs):
        all_rows += as_int64(runs[summed_node(jobs[job], first_runs), SIZE])
    share = max(_LEAST_ROWS_PER_THREAD * cuda.blockDim.x, (all_rows + cuda.gridDim.y - 1) // cuda.gridDim.y)
    first = cuda.blockIdx.y * share  # counted from the start of the current job
    if first >= all_rows:
        return
    for place in range(thread, _SHARED_CELLS, cuda.blockDim.x):
        cells[place] = 0
    cuda.syncthreads()

    for job in range(n_jobs):
        number = summed_node(jobs[job], first_runs)
        start, size = run_of(runs, number)
        rows, last = order[nodes[number].depth & 1][first_row + start :], min(first + share, size)
        for tile in range(max(first, 0), last, _TILE_ROWS):
            stop = min(tile + _TILE_ROWS, last)
            for position in range(tile + thread, stop, cuda.blockDim.x):
                row = as_int64(rows[index(position)])
                gradient = _limb_of(whole(gradients[index(first_row + row), 0], scales[0]), limb, n_limbs)
                hessian = _limb_of(whole(gradients[index(first_row + row), 1], scales[1]), limb, n_limbs)
                _add_row(cells, words, row, group, gradient, hessian)
            _empty_cells(cells, 1 if stop == last else _KEPT_BELOW, limb, columns, first_column, sums[job])
        first -= size
        if first + share <= 0:
            return


@Kernel
def sum_wide(
    wide: UInt16s,
    gradients: Float32s,
    scales: Scales,
    first_row: int,
    order: UInt32s,
    runs: Int32s,
    first_runs: Int32s,
    nodes: Records,
    jobs: Records,
    n_jobs: int,
    columns: Records,
    sums: Int64s,
) -> None:
    for job in range(n_jobs):
        number = summed_node(jobs[job], first_runs)
        start, size = run_of(runs, number)
        for position in range(cuda.grid(1), size, cuda.gridsize(1)):
            row = as_int64(order[nodes[number].depth & 1, first_row + start + position])
            gradient = whole(gradients[first_row + row, 0], scales[0])
            hessian = whole(gradients[first_row + row, 1], scales[1])
            for place in range(len(wide)):  # wide columns come first, so a place is also a column's number
                cell = columns[place].first_cell + as_int64(wide[place, row])
                cuda.atomic.add(sums, (job, 2 * cell), gradient)
                cuda.atomic.add(sums, (job, 2 * cell + 1), hessian)
