"""Trees as flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.arrays import Bools, Float32s, Float64s, Int32s, Int64s

LEAF = -1


class Forest(NamedTuple):
    """Trees laid end to end. Node numbers count from their tree's root, 0, and children come after their parent.

    A numeric split sends x left if x < threshold. A categorical split, one with a run of `categories`, sends those
    right and any other value left. NaN follows `default_left`.
    """

    tree_starts: Int64s  # (n_trees + 1,) into the node arrays
    outputs: Int32s  # (n_trees,) the margin that each tree adds to
    rates: Float32s  # (n_trees,) the learning rate in each tree's leaves; NaN if an imported file did not tell
    left: Int32s  # (n_nodes,) the left child, or LEAF; the right child is left + 1
    features: Int32s  # (n_nodes,) 0 at a leaf
    thresholds: Float32s  # (n_nodes,)
    default_left: Bools  # (n_nodes,)
    values: Float32s  # (n_nodes,) what a leaf adds to the margin; 0 at a split
    weights: Float32s  # (n_nodes,) the node's Newton step, before the learning rate
    gains: Float64s  # (n_nodes,) 0 at a leaf
    covers: Float64s  # (n_nodes,) the sum of hessians
    category_starts: Int64s  # (n_nodes + 1,) into `categories`
    categories: Int32s  # rising within each node

    @property
    def n_trees(self) -> int:
        return len(self.outputs)


_DTYPES = "i8", "i4", "f4", "i4", "i4", "f4", "?", "f4", "f4", "f8", "f8", "i8", "i4"
_OFFSETS = "tree_starts", "category_starts"

EMPTY_FOREST = Forest._make(
    np.zeros(int(field in _OFFSETS), dtype) for field, dtype in zip(Forest._fields, _DTYPES, strict=True)
)


def join_forests(forests: Sequence[Forest]) -> Forest:
    joined = []
    for field, parts in zip(Forest._fields, zip(EMPTY_FOREST, *forests, strict=True), strict=True):
        if field in _OFFSETS:
            joined.append(np.concatenate([parts[0], *(part[1:] - part[:-1] for part in parts)]).cumsum())
        else:
            joined.append(np.concatenate(parts))
    return Forest._make(joined)


def slice_forest(forest: Forest, start: int, stop: int) -> Forest:
    """Trees `start` to `stop - 1`, sharing memory with the forest."""
    first, last = forest.tree_starts[start], forest.tree_starts[stop]
    category_starts = forest.category_starts[first : last + 1]
    return Forest(
        tree_starts=forest.tree_starts[start : stop + 1] - first,
        outputs=forest.outputs[start:stop],
        rates=forest.rates[start:stop],
        left=forest.left[first:last],
        features=forest.features[first:last],
        thresholds=forest.thresholds[first:last],
        default_left=forest.default_left[first:last],
        values=forest.values[first:last],
        weights=forest.weights[first:last],
        gains=forest.gains[first:last],
        covers=forest.covers[first:last],
        category_starts=category_starts - category_starts[0],
        categories=forest.categories[category_starts[0] : category_starts[-1]],
    )
