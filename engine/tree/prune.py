"""The prune updater: collapsing weak or deep splits, from stored statistics alone."""

import numpy as np

from engine.arrays import Bools, Float64s, Int32s
from engine.jit import kernel
from engine.tree.forest import LEAF, Forest


def prune(tree: Forest, gamma: float, max_depth: int) -> tuple[Forest, Int32s]:
    """A single tree pruned from the bottom up, and the node that now stands for each of its old ones."""
    n_nodes = len(tree.left)
    splits, successors = np.empty(n_nodes, np.bool_), np.empty(n_nodes, np.int32)
    _mark_splits(tree.left.copy(), tree.gains.copy(), gamma, max_depth or n_nodes, splits, successors)
    kept = successors == np.arange(n_nodes)
    numbers = (kept.cumsum() - 1).astype(np.int32)
    collapsed = ~splits & (tree.left != LEAF)
    set_sizes = np.diff(tree.category_starts)
    pruned = tree._replace(
        tree_starts=np.array([0, np.count_nonzero(kept)]),
        left=np.where(splits, numbers[tree.left], LEAF)[kept],
        features=(tree.features * splits)[kept],
        thresholds=np.where(splits, tree.thresholds, 0)[kept],
        default_left=(tree.default_left & splits)[kept],
        values=np.where(collapsed, tree.weights * tree.rates[0], tree.values)[kept],
        weights=tree.weights[kept],
        gains=np.where(splits, tree.gains, 0)[kept],
        covers=tree.covers[kept],
        category_starts=np.concatenate([[0], (set_sizes * splits)[kept].cumsum()]),
        categories=tree.categories[np.repeat(splits, set_sizes)],
    )
    return pruned, numbers[successors]


@kernel
def _mark_splits(
    left: Int32s, gains: Float64s, gamma: float, max_depth: int, splits: Bools, successors: Int32s
) -> None:
    """Mark the splits that survive, and point every node at itself or at the leaf that swallowed it."""
    depths = successors
    depths[0] = 0
    for node in range(len(left)):
        if left[node] != LEAF:
            depths[left[node]] = depths[left[node] + 1] = depths[node] + 1
    for node in range(len(left) - 1, -1, -1):
        splits[node] = left[node] != LEAF and depths[node] < max_depth
        splits[node] = splits[node] and (gains[node] >= gamma or splits[left[node]] or splits[left[node] + 1])
    for node in range(len(left)):
        if left[node] != LEAF:
            for child in range(left[node], left[node] + 2):
                successors[child] = child if splits[node] else successors[node]
