"""What a forest makes of each feature: overall, and for each row."""

import math
from functools import cache

import numpy as np

from engine.arrays import Float32s, Float64s
from engine.data.matrix import Matrix
from engine.errors import EngineError
from engine.threads import SOLO, Team
from engine.tree.explain_shapley import GROUP_ROWS, Trees, explain_block, make_scratch
from engine.tree.forest import LEAF, Forest
from engine.tree.predict import Predictor
from engine.tree.predict_masks import BLOCK_ROWS, fill_masks
from engine.tree.predict_rows import as_rows, share_rows
from engine.tree.predict_vectors import aligned_arrays
from engine.tree.predict_walk import LEFT, PAYLOAD

_MOST_SCRATCH_BYTES = 256 * 2**20


def importance(forest: Forest, n_features: int) -> dict[str, Float64s]:
    splits = forest.left != LEAF
    amounts = {"gain": forest.gains[splits], "cover": forest.covers[splits], "count": None}
    return {
        name: np.bincount(forest.features[splits], amount, n_features).astype(np.float64)
        for name, amount in amounts.items()
    }


class Explainer:
    """A forest made ready to give SHAP values. Any number of threads may use it at once."""

    def __init__(self, predictor: Predictor, n_outputs: int) -> None:
        packed = predictor.packed
        self._n_features, self._conditions = predictor.n_features, predictor.conditions
        is_split = packed.nodes[:, LEFT] != LEAF
        leaf_values = np.where(is_split, 0, packed.nodes[:, PAYLOAD].view(np.float32))
        tree_means = np.add.reduceat(leaf_values * packed.reach, packed.tree_starts[:-1])
        self._means = np.bincount(packed.outputs, tree_means, n_outputs)

        depths = np.maximum.reduceat(packed.depths, packed.tree_starts[:-1])
        n_used = len(self._conditions.cuts.features)
        point_counts = np.array([_points_needed(min(depth, n_used)) for depth in depths.tolist()], np.int64)
        self._scratch_shape = int(depths.max(initial=0)) + 1, int(point_counts.max(initial=1)), n_used
        if math.prod(self._scratch_shape[:2]) * GROUP_ROWS * 8 > _MOST_SCRATCH_BYTES:
            raise EngineError(f"A tree of depth {depths.max():,} is too deep to explain. Keep `max_depth` below 2,000.")
        counts, rule_of_tree = np.unique(point_counts, return_inverse=True)
        self._trees = Trees(
            order=np.flatnonzero(depths)[np.argsort(packed.outputs[depths > 0], kind="stable")],
            roots=packed.tree_starts,
            outputs=packed.outputs,
            rule_starts=(counts.cumsum() - counts)[rule_of_tree],
            rule_sizes=point_counts,
            rules=np.concatenate([np.empty((0, 2)), *map(_quadrature_rule, counts.tolist())]),
            nodes=packed.nodes,
            splits=is_split.cumsum() - 1,
            left_shares=packed.left_shares,
        )
        self._cycles_per_row = float(np.diff(packed.tree_starts) @ point_counts)

    def contributions(self, features: Matrix, team: Team = SOLO) -> Float32s:
        """(n_rows, n_outputs, n_features + 1). The last column is the mean of the trees, without any intercept."""
        rows, n_rows = as_rows(features, self._n_features), features.shape[0]
        shares = np.zeros((n_rows, len(self._means), self._n_features + 1), np.float32)
        shares[:, :, -1] = self._means
        cuts, term_starts, terms = self._conditions

        def explain(start: int, stop: int) -> None:
            masks, columns = aligned_arrays(*cuts.scratch_sizes)
            scratch = make_scratch(*self._scratch_shape)
            for first in range(start, stop, BLOCK_ROWS):
                block = shares[first : min(first + BLOCK_ROWS, stop)]
                fill_masks(cuts, rows, first, len(block), masks, columns)
                explain_block(self._trees, cuts.features, cuts.places, term_starts, terms, masks, scratch, block)

        share_rows(explain, n_rows, n_rows * self._cycles_per_row, team)
        return shares


def _points_needed(n_path_features: int) -> int:
    """Half as many points as features is exact. Beyond 36 features fewer do: the error is about exp(-4 points²/n)."""
    return max(1, math.ceil(min(n_path_features / 2, 3 * math.sqrt(n_path_features))))


@cache
def _quadrature_rule(n_points: int) -> Float64s:
    """(n_points, 2): the Gauss-Legendre points t on [0, 1], and their weights over 1 - t."""
    roots, weights = np.polynomial.legendre.leggauss(n_points)
    return np.column_stack([(1 + roots) / 2, weights / (1 - roots)])
