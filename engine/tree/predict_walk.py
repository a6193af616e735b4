"""Prediction by walking from root to leaf: for few rows, for huge trees, and for leaf numbers."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from engine.arrays import Float32s, Float64s, Int32s, Int64s
from engine.jit import as_int64, index, inline, kernel
from engine.simd import Typed, blend, count_at_most, instruction, load, splat
from engine.tree.forest import LEAF, Forest
from engine.tree.predict_rows import Rows, value_at

LEFT, FEATURE, PAYLOAD, DETAIL = range(4)
"""The columns of a packed node. PAYLOAD is the bits of a leaf's value or of a threshold, or where a categorical
split's edges start. DETAIL is twice the number of those edges, plus 1 if missing values go right."""

_WALKERS = 256
_EDGES_AT_ONCE = 64


class PackedForest(NamedTuple):
    """A forest with each node in 16 bytes, and each set of categories as the edges of its runs.

    The set {2, 3, 7} has the edges 2, 4, 7, 8, and a value is in it if an odd number of them are <= that value.
    This makes categories a matter of thresholds, and a set of all but a few codes as short as a set of a few.
    """

    nodes: Int32s  # (n_nodes, 4) LEFT counts from the start of the forest
    edges: Float32s
    tree_starts: Int64s
    outputs: Int32s
    depths: Int32s  # (n_nodes,) 0 at a root
    left_shares: Float64s  # (n_nodes,) the share of a split's cover that goes left; a half if it has none
    reach: Float64s  # (n_nodes,) the share of its tree's cover that arrives at each node


def pack_forest(forest: Forest) -> PackedForest:
    n_nodes = len(forest.left)
    nodes = np.empty((n_nodes, 4), np.int32)
    nodes[:, FEATURE] = forest.features
    nodes[:, PAYLOAD] = np.where(forest.left == LEAF, forest.values, forest.thresholds).view(np.int32)
    nodes[:, DETAIL] = ~forest.default_left
    edges = np.empty(2 * len(forest.categories) + _EDGES_AT_ONCE, np.float32)
    per_node = np.zeros(n_nodes, np.int32), np.zeros(n_nodes), np.ones(n_nodes)
    inputs = forest.tree_starts, forest.left, forest.covers, forest.category_starts, forest.categories
    tree_starts, left, covers, category_starts, categories = map(np.array, inputs)  # contiguous and writable
    n_edges = _link_nodes(tree_starts, left, covers, category_starts, categories, nodes, edges, *per_node)
    edges = edges[: n_edges + _EDGES_AT_ONCE].copy()[:n_edges]  # with room behind it for reading a whole vector
    return PackedForest(nodes, edges, tree_starts, forest.outputs.copy(), *per_node)


@kernel
def _link_nodes(
    tree_starts: Int64s,
    left: Int32s,
    covers: Float64s,
    category_starts: Int64s,
    categories: Int32s,
    nodes: Int32s,
    edges: Float32s,
    depths: Int32s,
    left_shares: Float64s,
    reach: Float64s,
) -> int:
    n_edges = 0
    for tree in range(len(tree_starts) - 1):
        for node in range(tree_starts[tree], tree_starts[tree + 1]):
            if left[node] == LEAF:
                nodes[node, LEFT] = LEAF
                continue
            nodes[node, LEFT] = child = tree_starts[tree] + left[node]
            depths[child] = depths[child + 1] = depths[node] + 1
            left_cover, right_cover = max(covers[child], 0.0), max(covers[child + 1], 0.0)
            left_shares[node] = share = left_cover / (left_cover + right_cover) if left_cover or right_cover else 0.5
            reach[child], reach[child + 1] = reach[node] * share, reach[node] * (1 - share)
            first_edge, run_end = n_edges, -1
            for member in range(category_starts[node], category_starts[node + 1]):
                code = categories[index(member)]
                edges[index(n_edges)] = code  # kept only if a run starts here, which a branch would often mispredict
                n_edges += 2 * (code != run_end)
                edges[index(n_edges - 1)] = run_end = code + 1
            if n_edges > first_edge:
                nodes[node, PAYLOAD] = first_edge
                nodes[node, DETAIL] += 2 * (n_edges - first_edge)
    return n_edges


@instruction
def _reserve_walkers(_: Any) -> Typed:
    """Room on the stack for a number per walker, which spares a one-row call an allocation."""

    def emit(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(types.int64), size=_WALKERS)

    return types.CPointer(types.int64)(), emit


@inline
def payload(nodes: Int32s, node: int) -> Any:
    return np.int32(nodes[index(node), PAYLOAD]).view(np.float32)


@inline
def _goes_right(nodes: Int32s, edges: Float32s, node: int, rows: Rows, row: int) -> Any:
    """1 if a split sends the row right, else 0."""
    value, detail = value_at(rows, row, nodes[index(node), FEATURE]), nodes[index(node), DETAIL]
    if detail < 2:
        passed = np.int64(value >= payload(nodes, node))
    else:
        first, n_edges = as_int64(nodes[index(node), PAYLOAD]), as_int64(detail >> 1)
        while n_edges > _EDGES_AT_ONCE:  # bisect, passing over an even number of edges
            skipped = n_edges >> 2 << 1
            first += skipped * (edges[index(first + skipped - 1)] <= value)
            n_edges -= skipped
        own, nothing = ~np.uint64(0) >> index(_EDGES_AT_ONCE - n_edges), splat(np.float32(np.nan), _EDGES_AT_ONCE)
        passed = count_at_most(blend(own, load(edges, first, _EDGES_AT_ONCE), nothing), value)
    return (passed | (np.isnan(value) & detail)) & 1


@kernel
def walk(
    nodes: Int32s,
    edges: Float32s,
    tree_starts: Int64s,
    outputs: Int32s,
    rows: Rows,
    start: int,
    stop: int,
    margins: Float32s,
    leaves: Int32s,
) -> None:
    """For rows `start` to `stop - 1`, write to `leaves` or, if that is empty, add to `margins`.

    A walker is one row in one tree. Many take a step in turn, so that none waits for memory or mispredicts a branch.
    """
    node_of, row_of, walking = _reserve_walkers(), _reserve_walkers(), _reserve_walkers()
    for first_row in range(start, stop, _WALKERS):
        last_row = min(first_row + _WALKERS, stop)
        trees_at_once = _WALKERS // (last_row - first_row)
        for first_tree in range(0, len(outputs), trees_at_once):
            last_tree = min(first_tree + trees_at_once, len(outputs))
            walker = n_walking = 0
            for tree in range(first_tree, last_tree):
                root = tree_starts[index(tree)]
                has_splits = nodes[index(root), LEFT] != LEAF
                for row in range(first_row, last_row):
                    node_of[walker], row_of[walker], walking[n_walking] = root, row, walker
                    n_walking += has_splits
                    walker += 1

            while n_walking:
                turns, n_walking = n_walking, 0
                for turn in range(turns):
                    walker = walking[turn]
                    node = node_of[walker]
                    child = nodes[index(node), LEFT] + _goes_right(nodes, edges, node, rows, row_of[walker])
                    node_of[walker] = child
                    walking[n_walking] = walker
                    n_walking += nodes[index(child), LEFT] != LEAF

            walker = 0
            for tree in range(first_tree, last_tree):
                for row in range(first_row, last_row):
                    if leaves.size:
                        leaves[index(row), index(tree)] = node_of[walker] - tree_starts[index(tree)]
                    else:
                        margins[index(outputs[index(tree)]), index(row)] += payload(nodes, node_of[walker])
                    walker += 1
