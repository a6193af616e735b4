"""A grower: the memory and the threads that tree after tree is grown with."""

import numpy as np

from engine.arrays import Float32s, UInt32s, aligned_zeros
from engine.data.binning import BinnedMatrix
from engine.data.layout import STRIPE_BYTES, Layout
from engine.errors import DivergedError
from engine.params import TreeParams
from engine.threads import Team, split_rows
from engine.tree.gain import penalties_of
from engine.tree.grow import N_COUNTERS, NOT_FINITE, OUT_OF_NODES, grow_tree
from engine.tree.harvest import TREE_NODE, Crop, GrownTree
from engine.tree.histogram import LOOK_AHEAD, PACKED_CELLS
from engine.tree.state import JOB, NO_LIMIT, NODE, STATUS, Growth, Histograms, Rules, Scratch, Shards

HISTOGRAM_BYTES = 256 * 2**20
_TASKS_PER_THREAD = 8
_FIRST_CAPACITY = 1024
_NO_MARGINS = np.empty(0, np.float32)


class Grower:
    def __init__(self, matrix: BinnedMatrix, params: TreeParams, n_features: int, team: Team, members: int) -> None:
        self._matrix, self._team, self._members = matrix, team, members
        self._rules = _rules_of(params, matrix.layout, n_features)
        self._penalties = penalties_of(params)
        n_stripes = max(1, len(matrix.layout.stripes))
        self._batch_size = 1 if members == 1 else -(-_TASKS_PER_THREAD * members // n_stripes)
        self._histograms = _allocate_histograms(matrix.layout, self._rules, self._batch_size)
        self._counters = aligned_zeros(N_COUNTERS, np.int64)
        self._locks = aligned_zeros(2 + 4 * self._batch_size * n_stripes, np.int64)
        self._scratches = [_allocate_scratch(matrix.layout) for _ in range(members)]
        self._make_room(_FIRST_CAPACITY)

    @property
    def leaves(self) -> UInt32s:
        """Each row's leaf in the tree last grown."""
        return self._shards.spare

    def grow(
        self, output: int, gradients: Float32s, key: np.uint64, rate: float, margins: Float32s = _NO_MARGINS
    ) -> GrownTree:
        """Grow a tree from (n_rows, 2) gradients and hessians, and add it to `margins` if they are given."""
        flat = gradients.ravel()

        def grow_on(shard: int) -> int:
            return grow_tree(
                shard,
                flat,
                key,
                rate,
                margins,
                self._matrix,
                self._rules,
                self._penalties,
                self._growth,
                self._histograms,
                self._shards,
                self._counters,
                self._locks,
                self._crop,
                self._scratches[shard],
            )

        while (result := self._team.run(grow_on, self._members)[0]) == OUT_OF_NODES:
            self._make_room(4 * len(self._growth.nodes))
        if result == NOT_FINITE:
            raise DivergedError(
                "The gradients are no longer finite. Lower `eta`, set `max_delta_step`, or rescale labels and weights."
            )
        n_nodes, n_categories = self._crop.sizes.tolist()
        return GrownTree(output, self._crop.nodes[:n_nodes].tobytes(), self._crop.categories[:n_categories].tobytes())

    def _make_room(self, n_nodes: int) -> None:
        n_rows, columns = self._matrix.by_row.n_rows, self._matrix.layout.columns
        most_categories = min(columns["n_bins"][columns["categorical"]].max(initial=0), self._rules.max_cat_threshold)
        self._growth = Growth(
            status=np.zeros(1, STATUS),
            nodes=np.zeros(n_nodes, NODE),
            categories=np.zeros((n_nodes, most_categories), np.uint16),
            waiting=np.zeros(n_nodes, np.int32),
            batch=np.zeros(self._batch_size, np.int32),
            jobs=np.zeros(2 * self._batch_size, JOB),
        )
        self._shards = Shards(
            bounds=np.array(split_rows(n_rows, self._members)),
            quantised=aligned_zeros(2 * n_rows, np.int64),
            order=np.zeros(n_rows + LOOK_AHEAD, np.uint32),
            spare=np.zeros(n_rows, np.uint32),
            sparse_codes=np.zeros(n_rows, np.uint16),
            runs=np.zeros((2 * self._members, n_nodes, 2), np.int64),
            tallies=aligned_zeros(8 * self._members, np.int64).reshape(-1, 8),
        )
        categories = np.zeros(n_nodes // 2 * most_categories, np.int32)
        self._crop = Crop(np.zeros(2, np.int64), np.zeros(n_nodes, TREE_NODE), categories)


def _rules_of(params: TreeParams, layout: Layout, n_features: int) -> Rules:
    features = layout.columns["feature"]
    groups = np.array([np.isin(features, group) for group in params.interaction_constraints], bool)
    return Rules(
        least_gain=0.0 if "prune" in params.updater else params.gamma,
        max_depth=params.max_depth or NO_LIMIT,
        max_leaves=params.max_leaves or NO_LIMIT,
        best_first=params.grow_policy == "lossguide",
        max_cat_to_onehot=params.max_cat_to_onehot,
        max_cat_threshold=params.max_cat_threshold,
        colsample_bytree=params.colsample_bytree,
        colsample_bylevel=params.colsample_bylevel,
        colsample_bynode=params.colsample_bynode,
        directions=params.directions(n_features)[features],
        groups=groups.reshape(len(params.interaction_constraints), len(features)),
    )


def _allocate_histograms(layout: Layout, rules: Rules, batch_size: int) -> Histograms:
    n_columns, row_size = len(layout.columns), -(-layout.n_cells // 4) * 8
    wanted = rules.max_leaves if rules.max_leaves < NO_LIMIT else batch_size * min(rules.max_depth, 64)
    n_slots = 2 * batch_size + max(1, min(wanted, 4096, HISTOGRAM_BYTES // (8 * row_size + 1)))
    restricted = len(rules.groups) or min(rules.colsample_bylevel, rules.colsample_bynode) < 1
    return Histograms(
        cells=aligned_zeros(n_slots * row_size, np.int64).reshape(n_slots, row_size),
        live=np.zeros((n_slots + 1, n_columns), np.int32),
        live_counts=np.zeros((n_slots + 1, len(layout.stripes)), np.int32),
        allowed=np.zeros((n_slots, n_columns) if restricted else (0, 0), bool),
        owners=np.zeros(n_slots, np.int32),
        free_slots=np.zeros(n_slots, np.int32),
    )


def _allocate_scratch(layout: Layout) -> Scratch:
    n_codes = int(layout.columns["n_bins"].max(initial=0)) + 1
    return Scratch(
        packed_cells=aligned_zeros(PACKED_CELLS, np.int64),
        piece_cells=aligned_zeros(2 * layout.stripes["n_cells"].max(initial=0), np.int64),
        offsets=aligned_zeros(2 * STRIPE_BYTES, np.int64).reshape(2, -1),
        sums=aligned_zeros(4 * n_codes, np.int64),
        scores=aligned_zeros(2 * n_codes, np.float64),
        keys=aligned_zeros(3 * n_codes, np.int64).reshape(3, -1),
        chosen=aligned_zeros(n_codes, np.uint16),
        sides=aligned_zeros(n_codes, np.uint8),
        best=aligned_zeros(1, NODE),
    )
