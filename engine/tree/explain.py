"""What a forest makes of each feature: overall, and for one row."""

import numpy as np

from engine.arrays import Float32s, Float64s
from engine.data.matrix import Matrix, SparseMatrix
from engine.threads import Team
from engine.tree.forest import LEAF, Forest
from engine.tree.predict_walk import left_share


def importance(forest: Forest, n_features: int) -> dict[str, Float64s]:
    splits = forest.left != LEAF
    amounts = {"gain": forest.gains[splits], "cover": forest.covers[splits], "count": None}
    return {
        name: np.bincount(forest.features[splits], amount, n_features).astype(np.float64)
        for name, amount in amounts.items()
    }


def contributions(forest: Forest, features: Matrix, n_outputs: int, team: Team) -> Float32s:
    if isinstance(features, SparseMatrix):
        dense = np.full(features.shape, np.nan, np.float32)
        dense[np.repeat(np.arange(len(dense)), np.diff(features.row_starts)), features.features] = features.values
        features = dense
    shares = np.zeros((len(features), n_outputs, features.shape[1] + 1))
    for root, output in zip(forest.tree_starts, forest.outputs, strict=False):
        waiting = [(root, {})]
        while waiting:
            node, path = waiting.pop()
            if forest.left[node] == LEAF:
                points, weights = np.polynomial.legendre.leggauss(len(path) // 2 + 1)
                factors = {f: z + (on[:, None] - z) * (points + 1) / 2 for f, (z, on) in path.items()}
                shares[:, output, -1] += forest.values[node] * np.prod([z for z, _ in path.values()])
                for feature, (z, on) in path.items():
                    others = np.prod([np.ones_like(v) if f == feature else v for f, v in factors.items()], axis=0)
                    shares[:, output, feature] += forest.values[node] * (on - z) * (others @ weights) / 2
                continue
            feature, child = forest.features[node], root + forest.left[node]
            column = features[:, feature]
            members = forest.categories[forest.category_starts[node] : forest.category_starts[node + 1]]
            right = np.isin(np.floor(column), members) if len(members) else column >= forest.thresholds[node]
            right = np.where(np.isnan(column), not forest.default_left[node], right)
            z, on = path.get(feature, (1.0, True))
            share = left_share(forest.covers[child], forest.covers[child + 1])
            waiting.append((child, path | {feature: (z * share, on & ~right)}))
            waiting.append((child + 1, path | {feature: (z * (1 - share), on & right)}))
    return shares.astype(np.float32)
