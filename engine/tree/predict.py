"""Sending rows through a forest, by whichever way is quicker. Both ways give the same bits."""

from functools import cached_property

import numpy as np

from engine.arrays import Float32s, Int32s
from engine.data.matrix import Matrix, SparseMatrix
from engine.threads import SOLO, Team
from engine.tree.forest import Forest
from engine.tree.predict_blocks import BlockScorer
from engine.tree.predict_masks import BLOCK_ROWS, Conditions, build_conditions
from engine.tree.predict_rows import as_rows, share_rows
from engine.tree.predict_walk import DETAIL, pack_forest, walk

_NO_MARGINS, _NO_LEAVES = np.empty((0, 0), np.float32), np.empty((0, 0), np.int32)

# Rough costs in processor cycles.
_DENSE_STEP, _SPARSE_STEP, _CATEGORY_STEP = 8, 40, 15  # one row passing one node in a walk; the last is an extra
_UNCACHED_STEP, _CACHE_BYTES, _ROWS_IN_CACHE = 28, 1 << 20, 256  # a dense step, if nodes and rows outgrow the cache
_SPLIT, _EDGE = 11, 1.3  # one block passing one split, or one edge of its categories
_LEAF, _DENSE_VALUE, _SPARSE_VALUE = 1.2, 2.5, 15  # in a block, one row taking one leaf, or having one value read
_STARTING_BLOCKS, _PREPARING_BLOCKS = 45_000, 1_200_000  # on each call, and once for the forest


class Predictor:
    """A forest made ready to score rows. Any number of threads may use it at once."""

    def __init__(self, forest: Forest, n_features: int, short_lived: bool = False) -> None:
        self.n_features = n_features
        self._fixed_cost = _STARTING_BLOCKS + _PREPARING_BLOCKS * short_lived
        self._n_outputs = int(forest.outputs.max(initial=0)) + 1
        self.packed = packed = pack_forest(forest)
        self._trees = packed.nodes, packed.edges, packed.tree_starts, packed.outputs
        self._n_splits = (len(forest.left) - forest.n_trees) // 2
        steps, category_steps = float(packed.reach.sum()), float(packed.reach[packed.nodes[:, DETAIL] > 1].sum())
        is_cached = packed.nodes.nbytes + packed.edges.nbytes + 4 * _ROWS_IN_CACHE * n_features < _CACHE_BYTES
        self._dense_walk_cost = (_DENSE_STEP if is_cached else _UNCACHED_STEP) * steps + _CATEGORY_STEP * category_steps
        self._sparse_walk_cost = _SPARSE_STEP * steps

    @cached_property
    def conditions(self) -> Conditions:
        return build_conditions(self.packed, self.n_features)

    @cached_property
    def _blocks(self) -> BlockScorer:
        return BlockScorer(self.packed, self.conditions)

    def add_margins(self, features: Matrix, margins: Float32s, team: Team = SOLO) -> None:
        """Add each row's leaves to `margins`, (n_outputs, n_rows), tree by tree in float32."""
        rows, n_rows = as_rows(features, self.n_features), features.shape[0]
        if margins.shape[1] != n_rows or len(margins) < self._n_outputs:
            raise ValueError(
                f"Margins of shape {margins.shape} do not fit {self._n_outputs} outputs and {n_rows} rows."
            )
        walk_cost = self._walk_cost(features)
        if walk_cost < self._fixed_cost:
            walk(*self._trees, rows, 0, n_rows, margins, _NO_LEAVES)
            return
        if (blocks_cost := self._blocks_cost(features)) < walk_cost:
            blocks = self._blocks
            share_rows(lambda start, stop: blocks.add_margins(rows, start, stop, margins), n_rows, blocks_cost, team)
        else:
            share_rows(
                lambda start, stop: walk(*self._trees, rows, start, stop, margins, _NO_LEAVES), n_rows, walk_cost, team
            )

    def leaves(self, features: Matrix, team: Team = SOLO) -> Int32s:
        """(n_rows, n_trees): the node at which each row leaves each tree."""
        rows, n_rows = as_rows(features, self.n_features), features.shape[0]
        leaves = np.empty((n_rows, len(self.packed.outputs)), np.int32)
        cost = self._walk_cost(features)
        share_rows(lambda start, stop: walk(*self._trees, rows, start, stop, _NO_MARGINS, leaves), n_rows, cost, team)
        return leaves

    def _walk_cost(self, features: Matrix) -> float:
        is_sparse = isinstance(features, SparseMatrix)
        return int(features.shape[0]) * (self._sparse_walk_cost if is_sparse else self._dense_walk_cost)

    def _blocks_cost(self, features: Matrix) -> float:
        n_rows = int(features.shape[0])
        if isinstance(features, SparseMatrix):
            reading: float = _SPARSE_VALUE * int(features.row_starts[-1] - features.row_starts[0])
        else:
            reading = _DENSE_VALUE * n_rows * min(self.n_features, self._n_splits)
        splitting = -(-n_rows // BLOCK_ROWS) * (_SPLIT * self._n_splits + _EDGE * len(self.packed.edges))
        return self._fixed_cost + reading + splitting + _LEAF * n_rows * len(self.packed.outputs)
