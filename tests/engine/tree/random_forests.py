"""Random forests and rows, and a walk too plain to be wrong."""

import numpy as np

from engine.data.matrix import SparseMatrix
from engine.learners import parse_params
from engine.tree.forest import LEAF, Forest, join_forests
from engine.tree.model import TreeModel


def random_tree(rng, n_splits, n_features, *, output=0, levels=None, grid=20, chain=False):
    """`levels` maps each categorical feature to its number of codes. Thresholds come from `grid` values."""
    n_nodes = 2 * n_splits + 1
    left = np.full(n_nodes, LEAF, np.int32)
    covers = np.full(n_nodes, 1000.0)
    leaves = [0]
    for child in range(1, n_nodes, 2):
        parent = leaves.pop(-1 if chain else rng.integers(len(leaves)))
        left[parent] = child
        share = rng.uniform(0.001, 0.02) if chain else rng.uniform(0.05, 0.95)
        covers[child : child + 2] = covers[parent] * share, covers[parent] * (1 - share)
        leaves += [child, child + 1]
    is_split = left != LEAF
    features = rng.integers(n_features, size=n_nodes) * is_split
    sets = [np.empty(0, np.int32)] * n_nodes
    for node in np.flatnonzero(is_split):
        if count := (levels or {}).get(features[node]):
            sets[node] = np.sort(rng.choice(count, rng.integers(1, count + 1), replace=False))
    weights = rng.normal(size=n_nodes).astype(np.float32)
    return Forest(
        tree_starts=np.array([0, n_nodes]),
        outputs=np.array([output], np.int32),
        rates=np.array([0.25], np.float32),
        left=left,
        features=features.astype(np.int32),
        thresholds=(rng.integers(grid, size=n_nodes) / grid * 4 - 2).astype(np.float32) * is_split,
        default_left=rng.random(n_nodes) < 0.5,
        values=np.where(is_split, 0, weights / 4),
        weights=weights,
        gains=rng.random(n_nodes) * is_split,
        covers=covers,
        category_starts=np.cumsum([0, *map(len, sets)]),
        categories=np.concatenate(sets).astype(np.int32),
    )


def random_model(rng, n_rounds=4, most_splits=20, n_features=5, n_outputs=1, params=None, **shape):
    trees = [
        random_tree(rng, rng.integers(most_splits + 1), n_features, output=output, **shape)
        for _ in range(n_rounds)
        for output in range(n_outputs)
    ]
    params = params or ({"objective": "multi:softprob", "num_class": n_outputs} if n_outputs > 1 else {})
    intercepts = rng.normal(size=n_outputs).astype(np.float32)
    round_starts = np.arange(n_rounds + 1) * n_outputs
    return TreeModel(parse_params(params), n_features, intercepts, join_forests(trees), round_starts)


def model_of(trees, n_features):
    round_starts = np.arange(len(trees) + 1)
    return TreeModel(parse_params({}), n_features, np.zeros(1, np.float32), join_forests(trees), round_starts)


def random_rows(rng, n_rows, n_features, *, levels=None, grid=20, missing=0.15):
    """Half of the numeric values lie exactly on a possible threshold."""
    rows = (rng.integers(-1, 2 * grid + 1, size=(n_rows, n_features)) / (2 * grid) * 4 - 2).astype(np.float32)
    for feature, count in (levels or {}).items():
        rows[:, feature] = rng.integers(count, size=n_rows)
    rows[rng.random(rows.shape) < missing] = np.nan
    return rows


def to_sparse(dense):
    present = ~np.isnan(dense)
    row_starts = np.concatenate([[0], present.sum(axis=1).cumsum()])
    return SparseMatrix(row_starts, np.nonzero(present)[1].astype(np.int32), dense[present], dense.shape[1])


def goes_right(forest, node, column):
    members = forest.categories[forest.category_starts[node] : forest.category_starts[node + 1]]
    right = np.isin(np.floor(column), members) if len(members) else ~(column < forest.thresholds[node])
    return np.where(np.isnan(column), not forest.default_left[node], right)


def reference_leaves(forest, rows):
    leaves = np.zeros((len(rows), forest.n_trees), np.int32)
    for tree, (root, end) in enumerate(zip(forest.tree_starts, forest.tree_starts[1:], strict=False)):
        for node in root + np.flatnonzero(forest.left[root:end] != LEAF):
            here = leaves[:, tree] == node - root
            leaves[here, tree] = forest.left[node] + goes_right(forest, node, rows[here, forest.features[node]])
    return leaves


def reference_margins(model, rows):
    forest = model.forest
    margins = np.repeat(model.intercepts[:, None], len(rows), axis=1)
    for tree, leaves in enumerate(reference_leaves(forest, rows).T):
        margins[forest.outputs[tree]] += forest.values[forest.tree_starts[tree] + leaves]
    return margins
