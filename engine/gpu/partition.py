"""Keeping a page's rows grouped by node, without telling the host how many went where.

`order` is (2, n_rows): a node's rows are in the line for the parity of its depth, and its children's go to the same
positions of the other line, left ones from the front and right ones from the back. Their order varies from run to
run, which integer sums do not notice. `runs` is (n_nodes, 2), and zero when a tree starts.
"""

import numpy as np
from numba import cuda

from engine.arrays import Float32s, Int32s, Records, UInt8s, UInt16s, UInt32s
from engine.gpu.blocks import reserve
from engine.gpu.runtime import Kernel, device_function
from engine.jit import as_int64
from engine.tree.forest import LEAF

START, SIZE = 0, 1  # the columns of `runs`
PLACE, FIRST_RIGHT_BIN, MISSING_CODE, MISSING_SIDE, N_CATEGORIES = SPLIT_FIELDS = range(5)
"""The lines of `splits`, which has a column for each node. The PLACE of a wide column is inverted, so negative."""
LEFT, SOURCE, VALUE = range(3)  # the lines of a finished `tree`; VALUE holds a float's bits

ROWS_PER_THREAD = 8  # between one reservation and the next

Split = tuple[int, int, int, int, int]


@device_function
def run_of(runs: Int32s, number: int) -> tuple[int, int]:
    """Where a node's rows start, and how many they are. A right child has an even number and follows its sibling."""
    if number > 0 and not number & 1:
        return as_int64(runs[number - 1, START]) + as_int64(runs[number - 1, SIZE]), as_int64(runs[number, SIZE])
    return as_int64(runs[number, START]), as_int64(runs[number, SIZE])


@device_function
def _split_of(splits: Int32s, number: int) -> Split:
    return (
        splits[PLACE, number],
        splits[FIRST_RIGHT_BIN, number],
        splits[MISSING_CODE, number],
        splits[MISSING_SIDE, number],
        splits[N_CATEGORIES, number],
    )


@device_function
def _side(narrow: UInt8s, wide: UInt16s, row: int, split: Split, categories: UInt16s, number: int) -> int:
    """1 if node `number` sends the row right, else 0."""
    place, first_right_bin, missing_code, missing_side, n_categories = split
    code = as_int64(narrow[place, row]) if place >= 0 else as_int64(wide[~place, row])
    if code == missing_code:
        return as_int64(missing_side)
    if not n_categories:
        return 1 if code >= first_right_bin else 0
    low, span = 0, as_int64(n_categories)
    while span > 1:
        half = span >> 1
        low += half if categories[number, low + half] <= code else 0
        span -= half
    return 1 if categories[number, low] == code else 0


@Kernel
def deal_rows(gradients: Float32s, first_row: int, n_rows: int, runs: Int32s, order: UInt32s) -> None:
    """Put a page's rows at the root, apart from those with no gradient, such as unsampled ones."""
    tile_rows = cuda.blockDim.x * ROWS_PER_THREAD
    for tile in range(cuda.blockIdx.x * tile_rows, n_rows, cuda.gridDim.x * tile_rows):
        first = tile + cuda.threadIdx.x * ROWS_PER_THREAD
        kept = count = 0
        for step in range(min(ROWS_PER_THREAD, n_rows - first)):
            if gradients[first_row + first + step, 0] != 0 or gradients[first_row + first + step, 1] != 0:
                kept |= 1 << step
                count += 1
        position = first_row + reserve(runs, (0, SIZE), count)
        for step in range(ROWS_PER_THREAD):
            if kept >> step & 1:
                order[0, position] = first + step
                position += 1


@Kernel
def route_rows(
    narrow: UInt8s,
    wide: UInt16s,
    first_row: int,
    nodes: Records,
    first_node: int,
    n_nodes: int,
    splits: Int32s,
    categories: UInt16s,
    runs: Int32s,
    order: UInt32s,
) -> None:
    """Give rows to the nodes from `first_node` on. The tiles of all their parents are dealt to blocks in turn."""
    tile_rows, turn = cuda.blockDim.x * ROWS_PER_THREAD, as_int64(cuda.blockIdx.x)
    for left in range(first_node, n_nodes, 2):
        if not (nodes[left].searchable or nodes[left + 1].searchable):
            continue
        parent, line = as_int64(nodes[left].parent), nodes[left].depth & 1
        start, size = run_of(runs, parent)
        split, origin = _split_of(splits, parent), first_row + start
        if cuda.grid(1) == 0:
            runs[left, START] = start
        while turn * tile_rows < size:
            first = turn * tile_rows + cuda.threadIdx.x * ROWS_PER_THREAD
            count, sides, n_right = max(0, min(ROWS_PER_THREAD, size - first)), 0, 0
            for step in range(count):
                side = _side(narrow, wide, order[1 - line, origin + first + step], split, categories, parent)
                sides |= side << step
                n_right += side
            front = origin + reserve(runs, (left, SIZE), count - n_right)
            back = origin + size - n_right - reserve(runs, (left + 1, SIZE), n_right)
            for step in range(count):
                side = sides >> step & 1
                order[line, back if side else front] = order[1 - line, origin + first + step]
                front, back = front + 1 - side, back + side
            turn += cuda.gridDim.x
        turn -= (size + tile_rows - 1) // tile_rows


@Kernel
def copy_drawn_rows(
    narrow: UInt8s,
    wide: UInt16s,
    n_wide: int,
    gradients: Float32s,
    first_row: int,
    order: UInt32s,
    count: int,
    start: int,
    narrow_out: UInt8s,
    wide_out: UInt16s,
    gradients_out: Float32s,
) -> None:
    """Copy the `count` rows at a page's root into a sample, from its row `start` on."""
    for position in range(cuda.grid(1), count, cuda.gridsize(1)):
        row = as_int64(order[0, first_row + position])
        for part in range(2):
            gradients_out[start + position, part] = gradients[first_row + row, part]
        for place in range(len(narrow)):
            narrow_out[place, start + position] = narrow[place, row]
        for place in range(n_wide):
            wide_out[place, start + position] = wide[place, row]


@Kernel
def settle_rows(
    narrow: UInt8s,
    wide: UInt16s,
    first_row: int,
    n_rows: int,
    splits: Int32s,
    categories: UInt16s,
    tree: Int32s,
    adds: bool,
    margins: Float32s,
    leaves: UInt32s,
) -> None:
    """Walk every row, drawn or not, to its leaf. Either add the leaf's value to its margin, or note the leaf."""
    for row in range(cuda.grid(1), n_rows, cuda.gridsize(1)):
        node = 0
        while tree[LEFT, node] != LEAF:
            number = tree[SOURCE, node]
            node = as_int64(tree[LEFT, node]) + _side(narrow, wide, row, _split_of(splits, number), categories, number)
        if adds:
            margins[first_row + row] += np.int32(tree[VALUE, node]).view(np.float32)
        else:
            leaves[first_row + row] = node
