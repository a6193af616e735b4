"""Adding a forest's leaves to margins on the device, in the order, and so with the bits, of the CPU."""

from collections.abc import Iterable

from numba import cuda

from engine.arrays import Float32s, Int32s, Int64s
from engine.gpu.buffer import Buffer
from engine.gpu.features import Chunk
from engine.gpu.runtime import Kernel, device_function
from engine.jit import as_int64
from engine.tree.forest import LEAF, Forest
from engine.tree.predict_walk import DETAIL, FEATURE, LEFT, PAYLOAD, pack_forest, payload


def add_margins(forest: Forest, chunks: Iterable[Chunk], margins: Buffer) -> None:
    if not forest.n_trees:
        return
    packed = pack_forest(forest)
    trees = [Buffer.of(array) for array in (packed.nodes, packed.edges, packed.tree_starts, packed.outputs)]
    for chunk in chunks:
        _walk.over(chunk.n_rows, *chunk, *trees, margins)


@device_function
def _side(nodes: Int32s, edges: Float32s, node: int, value: float) -> int:
    """1 if a split sends the value right, else 0."""
    detail = as_int64(nodes[node, DETAIL])
    if value != value:
        return detail & 1
    if detail < 2:
        return 1 if value >= payload(nodes, node) else 0
    passed, beyond = 0, detail >> 1
    while passed < beyond:
        middle = (passed + beyond) >> 1
        passed, beyond = (middle + 1, beyond) if edges[nodes[node, PAYLOAD] + middle] <= value else (passed, middle)
    return passed & 1


@Kernel
def _walk(
    values: Float32s,
    row_step: int,
    feature_step: int,
    n_rows: int,
    first_row: int,
    nodes: Int32s,
    edges: Float32s,
    tree_starts: Int64s,
    outputs: Int32s,
    margins: Float32s,
) -> None:
    for row in range(cuda.grid(1), n_rows, cuda.gridsize(1)):
        for tree in range(len(outputs)):
            node = as_int64(tree_starts[tree])
            while nodes[node, LEFT] != LEAF:
                value = values[row * row_step + as_int64(nodes[node, FEATURE]) * feature_step]
                node = as_int64(nodes[node, LEFT]) + _side(nodes, edges, node, value)
            margins[outputs[tree], first_row + row] += payload(nodes, node)
