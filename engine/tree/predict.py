"""Sending rows through a forest."""

import numpy as np

from engine.arrays import Float32s, Int32s
from engine.data.matrix import Matrix
from engine.threads import SOLO, Team
from engine.tree.forest import Forest
from engine.tree.predict_rows import as_rows
from engine.tree.predict_walk import pack_forest, walk

_NO_MARGINS, _NO_LEAVES = np.empty((0, 0), np.float32), np.empty((0, 0), np.int32)


class Predictor:
    """A forest made ready to score rows. Any number of threads may use it at once."""

    def __init__(self, forest: Forest, n_features: int) -> None:
        self._n_features, self._n_trees = n_features, forest.n_trees
        packed = pack_forest(forest)
        self._trees = packed.nodes, packed.edges, forest.tree_starts.copy(), forest.outputs.copy()

    def add_margins(self, features: Matrix, margins: Float32s, team: Team = SOLO) -> None:
        """Add each row's leaves to `margins`, (n_outputs, n_rows), tree by tree in float32."""
        rows = as_rows(features, self._n_features)
        team.map_rows(
            lambda start, stop: walk(*self._trees, rows, start, stop, margins, _NO_LEAVES), features.shape[0], 4096
        )

    def leaves(self, features: Matrix, team: Team = SOLO) -> Int32s:
        """(n_rows, n_trees): the node at which each row leaves each tree."""
        rows = as_rows(features, self._n_features)
        leaves = np.empty((features.shape[0], self._n_trees), np.int32)
        team.map_rows(lambda start, stop: walk(*self._trees, rows, start, stop, _NO_MARGINS, leaves), len(leaves), 4096)
        return leaves
