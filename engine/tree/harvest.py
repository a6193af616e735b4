"""Writing out a finished tree, level by level, in the terms of the input: features and thresholds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.arrays import Int64s
from engine.data.layout import Layout
from engine.jit import subroutine
from engine.tree.forest import LEAF, Forest
from engine.tree.sorting import sort_keys
from engine.tree.state import TREE_NODE, Crop, Growth

_LOWEST = np.finfo(np.float32).min


class GrownTree(NamedTuple):
    """Raw bytes, because joining thousands of small arrays would take longer than growing the trees."""

    output: int
    rate: float
    nodes: bytes
    categories: bytes


@subroutine
def harvest(growth: Growth, layout: Layout, rate: float, keys: Int64s, crop: Crop) -> None:
    hessian_unit = growth.status[0].hessian_unit
    crop.nodes[0].source = number = n_categories = 0
    n_nodes = 1
    while number < n_nodes:
        out = crop.nodes[number]
        node = growth.nodes[out.source]
        number += 1
        out.weight, out.cover = node.weight, node.hessian * hessian_unit
        out.left, out.feature, out.threshold, out.default_left, out.gain, out.n_categories = LEAF, 0, 0, False, 0, 0
        out.value = 0 if node.accepted else out.weight * np.float32(rate)
        if not node.accepted:
            continue
        column = layout.columns[node.column]
        out.left, out.feature, out.default_left, out.gain = n_nodes, column.feature, node.default_left, node.gain
        crop.nodes[n_nodes].source, crop.nodes[n_nodes + 1].source = node.left, node.left + 1
        n_nodes += 2
        if column.categorical:
            out.n_categories = node.n_categories
            for member in range(node.n_categories):
                keys[0, member] = growth.categories[out.source, member]
            sort_keys(keys[0, : node.n_categories], keys[1])
            for member in range(node.n_categories):
                crop.categories[n_categories + member] = keys[0, member]
            n_categories += node.n_categories
        elif 0 < node.first_right_bin < column.n_bins:
            out.threshold = layout.edges[column.first_edge + node.first_right_bin]
        else:  # present against missing: no value, however far from those seen, may cross over
            out.threshold = np.inf if node.first_right_bin else _LOWEST
    crop.sizes[0], crop.sizes[1] = n_nodes, n_categories


def forest_of(trees: Sequence[GrownTree]) -> Forest:
    nodes = np.frombuffer(b"".join(tree.nodes for tree in trees), TREE_NODE)
    sizes = [len(tree.nodes) // TREE_NODE.itemsize for tree in trees]
    return Forest(
        tree_starts=np.cumsum([0, *sizes]),
        outputs=np.array([tree.output for tree in trees], np.int32),
        rates=np.array([tree.rate for tree in trees], np.float32),
        left=nodes["left"].copy(),
        features=nodes["feature"].copy(),
        thresholds=nodes["threshold"].copy(),
        default_left=nodes["default_left"].copy(),
        values=nodes["value"].copy(),
        weights=nodes["weight"].copy(),
        gains=nodes["gain"].copy(),
        covers=nodes["cover"].copy(),
        category_starts=np.concatenate([[0], nodes["n_categories"].cumsum()]),
        categories=np.frombuffer(b"".join(tree.categories for tree in trees), np.int32).copy(),
    )
