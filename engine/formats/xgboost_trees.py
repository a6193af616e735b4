"""From the trees of an XGBoost file to a Forest."""

from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, Field

from engine.arrays import Bools, Int32s, Int64s
from engine.formats.validation import LARGEST_FLOAT32, require
from engine.tree.forest import LEAF, Forest

Integers = Annotated[list[Annotated[int, Field(ge=-1, lt=2**31)]], Field(fail_fast=True)]
Floats = Annotated[list[float], Field(fail_fast=True)]
Flags = Annotated[list[bool], Field(fail_fast=True)]


class _TreeSize(BaseModel):
    num_nodes: int = Field(ge=1)
    num_deleted: int = 0


class Tree(BaseModel):
    id: int
    tree_param: _TreeSize
    left_children: Integers
    right_children: Integers
    split_indices: Integers
    split_type: Flags
    default_left: Flags
    split_conditions: Floats
    base_weights: Floats
    loss_changes: Floats
    sum_hessian: Floats
    categories_nodes: Integers
    categories_segments: Integers
    categories_sizes: Integers
    categories: Integers


def read_forest(trees: Sequence[Tree], outputs: Sequence[int], multipliers: Sequence[float]) -> Forest:
    """The trees without their deleted nodes. The caller validates whatever is only copied."""
    require([tree.id for tree in trees] == list(range(len(trees))), "its trees are not numbered in order")
    require(len(trees) == len(outputs) == len(multipliers), "the number of trees is not the same throughout")
    sizes = [tree.tree_param.num_nodes for tree in trees]

    def per_node(field: str, dtype: DTypeLike) -> NDArray[Any]:
        require([len(getattr(tree, field)) for tree in trees] == sizes, f"`{field}` does not have an entry per node")
        return _joined(trees, field, dtype)

    left, right = per_node("left_children", np.int64), per_node("right_children", np.int64)
    starts, tree_of = np.cumsum([0, *sizes]), np.repeat(np.arange(len(trees)), sizes)
    is_split, root_of = left != LEAF, starts[tree_of]
    require(is_split == (right != LEAF), "a node has only one child")
    require(root_of + np.maximum(left, right) < starts[tree_of + 1], "a child lies outside its tree")
    kept = _order_nodes(root_of, np.flatnonzero(is_split), (root_of + left)[is_split], (root_of + right)[is_split])
    kept_sizes = np.bincount(tree_of[kept], minlength=len(trees))
    live_sizes = [tree.tree_param.num_nodes - tree.tree_param.num_deleted for tree in trees]
    require(kept_sizes.tolist() == live_sizes, "some nodes cannot be reached from their root")
    tree_starts = np.concatenate([[0], kept_sizes.cumsum()])
    renumbered = np.zeros(len(left), np.int32)
    renumbered[kept] = np.arange(len(kept)) - tree_starts[tree_of[kept]]

    has_set = per_node("split_type", np.bool_) & is_split
    category_starts, categories = _read_sets(trees, starts, has_set, kept)
    conditions, multiplier = per_node("split_conditions", np.float64), np.array(multipliers, np.float32)[tree_of]
    return Forest(
        tree_starts=tree_starts,
        outputs=np.array(outputs, np.int32),
        rates=np.full(len(trees), np.nan, np.float32),
        left=np.where(is_split, renumbered[root_of + left], LEAF)[kept],
        features=(per_node("split_indices", np.int32) * is_split)[kept],
        thresholds=np.where(is_split & ~has_set, conditions, 0)
        .clip(-LARGEST_FLOAT32, LARGEST_FLOAT32)
        .astype("f4")[kept],
        default_left=per_node("default_left", np.bool_)[kept],
        values=(np.where(is_split, 0, conditions).astype(np.float32) * multiplier)[kept],
        weights=(per_node("base_weights", np.float32) * multiplier)[kept],
        gains=np.where(is_split, per_node("loss_changes", np.float64), 0)[kept],
        covers=per_node("sum_hessian", np.float64)[kept],
        category_starts=category_starts,
        categories=categories,
    )


def _joined(trees: Sequence[Tree], field: str, dtype: DTypeLike) -> NDArray[Any]:
    return np.fromiter(chain.from_iterable(getattr(tree, field) for tree in trees), dtype)


def _order_nodes(root_of: Int64s, splits: Int64s, lefts: Int64s, rights: Int64s) -> Int64s:
    """The nodes that a root reaches, with siblings adjacent and after their parent.

    Nodes that are in such an order already stay in it, so that leaves keep the numbers that XGBoost gives them.
    """
    nodes, children = np.arange(len(root_of)), np.concatenate([lefts, rights])
    arrivals = np.bincount(children, minlength=len(nodes)) + (nodes == root_of)
    require(arrivals <= 1, "a node has two parents, or is its own ancestor")
    ancestors, pairs, depths = nodes.copy(), nodes.copy(), np.zeros_like(nodes)
    ancestors[children], pairs[rights], depths[children] = np.tile(splits, 2), lefts, 1
    latest_pairs = pairs  # the highest on the path from the root; each pass looks twice as far up
    for _ in range(int((nodes - root_of).max(initial=0)).bit_length()):
        latest_pairs, depths = np.maximum(latest_pairs, latest_pairs[ancestors]), depths + depths[ancestors]
        ancestors = ancestors[ancestors]
    order = np.lexsort((pairs != nodes, pairs, depths, latest_pairs))
    return order.compress((ancestors == root_of)[order])


def _read_sets(trees: Sequence[Tree], starts: Int64s, has_set: Bools, kept: Int64s) -> tuple[Int64s, Int32s]:
    for tree in trees:
        bounds = np.cumsum([0, *tree.categories_sizes]).tolist()
        require(
            bounds == [*tree.categories_segments, len(tree.categories)]
            and len(tree.categories_nodes) == len(tree.categories_sizes)
            and all(0 <= node < tree.tree_param.num_nodes for node in tree.categories_nodes),
            "the categories of a tree do not match its nodes",
        )
    owners = _joined(trees, "categories_nodes", np.int64)
    owners += np.repeat(starts[:-1], [len(tree.categories_nodes) for tree in trees])
    listed_sizes = _joined(trees, "categories_sizes", np.int64)
    require(listed_sizes >= 0, "a set of categories has a negative size")
    require(np.diff(owners) > 0, "categorical nodes repeat or are out of order")
    sizes, sources = np.zeros((2, len(has_set)), np.int64)
    sizes[owners], sources[owners] = listed_sizes, listed_sizes.cumsum() - listed_sizes
    require(sizes[kept][has_set[kept]] > 0, "a categorical split has no categories")
    sizes = (sizes * has_set)[kept]
    category_starts = np.concatenate([[0], sizes.cumsum()])
    positions = np.arange(category_starts[-1]) + np.repeat(sources[kept] - category_starts[:-1], sizes)
    return category_starts, _joined(trees, "categories", np.int32)[positions]
