"""What every grower shares, wherever its rows are: the tree's memory, and the rules of its growth."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from engine.arrays import Float32s, UInt8s, aligned_zeros
from engine.data.layout import STRIPE_BYTES, Layout
from engine.errors import DivergedError
from engine.params import TreeParams
from engine.tree.gain import penalties_of
from engine.tree.harvest import GrownTree
from engine.tree.histogram import PACKED_CELLS, PLACE
from engine.tree.split_numeric import BATCH, LANES, RUN
from engine.tree.state import JOB, NO_LIMIT, NODE, STATUS, TREE_NODE, Crop, Growth, Histograms, Rules, Scratch

GROWN, NOT_FINITE, OUT_OF_NODES = 0, 1, 2
HISTOGRAM_BYTES = 256 * 2**20
NO_MARGINS = np.empty(0, np.float32)
_FIRST_CAPACITY = 1024


class Plot:
    """The memory that tree after tree grows in. It holds nothing per row."""

    def __init__(
        self,
        layout: Layout,
        params: TreeParams,
        shape: tuple[int, int],
        batch_size: int,
        histogram_bytes: int = HISTOGRAM_BYTES,
    ) -> None:
        self.layout, self._n_rows, self._batch_size = layout, shape[0], batch_size
        self._gradient_bits = params.gradient_bits or 0
        self.rules, self.penalties = _rules_of(params, layout, shape[1]), penalties_of(params)
        self.histograms = _allocate_histograms(layout, self.rules, batch_size, histogram_bytes)
        self.locks = aligned_zeros(2 + 4 * batch_size * len(layout.stripes), np.int64)
        self.make_room(_FIRST_CAPACITY)

    @property
    def capacity(self) -> int:
        return len(self.growth.nodes)

    def make_room(self, n_nodes: int) -> None:
        columns = self.layout.columns
        most_categories = min(
            int(columns["n_bins"][columns["categorical"]].max(initial=0)), self.rules.max_cat_threshold
        )
        self.growth = Growth(
            status=np.zeros(1, STATUS),
            nodes=np.zeros(n_nodes, NODE),
            categories=np.zeros((n_nodes, most_categories), np.uint16),
            waiting=np.zeros(n_nodes, np.int32),
            batch=np.zeros(self._batch_size, np.int32),
            jobs=np.zeros(2 * self._batch_size, JOB),
        )
        self.growth.status["n_rows"], self.growth.status["gradient_bits"] = self._n_rows, self._gradient_bits
        categories = np.zeros(n_nodes // 2 * most_categories, np.int32)
        self.crop = Crop(np.zeros(2, np.int64), np.zeros(n_nodes, TREE_NODE), categories)


class Grower(ABC):
    plot: Plot
    leaves: Any
    """(n_rows,) uint32: each row's leaf in the tree last grown without `margins`."""

    def grow(
        self, output: int, gradients: Float32s, key: np.uint64, rate: float, margins: Float32s = NO_MARGINS
    ) -> GrownTree:
        """Grow a tree from (n_rows, 2) gradients and hessians, and add it to `margins` if they are given."""
        while (result := self.try_growing(gradients, key, rate, margins)) == OUT_OF_NODES:
            self.plot.make_room(4 * self.plot.capacity)
        if result == NOT_FINITE:
            raise DivergedError(
                "The gradients are no longer finite. Lower `eta`, set `max_delta_step`, or rescale labels and weights."
            )
        crop = self.plot.crop
        n_nodes, n_categories = crop.sizes.tolist()
        return GrownTree(output, rate, crop.nodes[:n_nodes].tobytes(), crop.categories[:n_categories].tobytes())

    @abstractmethod
    def try_growing(self, gradients: Float32s, key: np.uint64, rate: float, margins: Float32s) -> int:
        """Returns GROWN with the tree in the plot's crop; else NOT_FINITE or OUT_OF_NODES, leaving `margins` alone."""


def slot_bytes(layout: Layout) -> int:
    """The size of one node's histogram and its list of columns."""
    return 16 * layout.n_cells + 5 * len(layout.columns) + 64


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
        by_feature=features.argsort().astype(np.int32),
        directions=params.directions(n_features)[features],
        groups=groups.reshape(len(params.interaction_constraints), len(features)),
    )


def _allocate_histograms(layout: Layout, rules: Rules, batch_size: int, most_bytes: int) -> Histograms:
    n_columns, row_size = len(layout.columns), -(-layout.n_cells // 4) * 8
    wanted = rules.max_leaves if rules.max_leaves < NO_LIMIT else batch_size * min(rules.max_depth, 64)
    n_slots = 2 * batch_size + max(1, min(wanted, 4096, most_bytes // slot_bytes(layout) - 2 * batch_size))
    restricted = len(rules.groups) or min(rules.colsample_bylevel, rules.colsample_bynode) < 1
    return Histograms(
        cells=aligned_zeros(n_slots * row_size + 2 * LANES, np.int64)[: n_slots * row_size].reshape(n_slots, row_size),
        live=np.zeros((n_slots + 1, n_columns), np.int32),
        live_counts=np.zeros((n_slots + 1, len(layout.stripes)), np.int32),
        allowed=np.zeros((n_slots, n_columns if restricted else 0), bool),
        owners=np.zeros(n_slots, np.int32),
        free_slots=np.zeros(n_slots, np.int32),
    )


def allocate_sides(layout: Layout) -> UInt8s:
    return aligned_zeros(layout.columns["n_bins"].max(initial=0) + 1, np.uint8)


def allocate_scratch(layout: Layout) -> Scratch:
    n_codes = int(layout.columns["n_bins"].max(initial=0)) + 1
    n_candidates = BATCH + (2 * n_codes // LANES + 2) * LANES
    return Scratch(
        packed_cells=aligned_zeros(PACKED_CELLS, np.int64),
        piece_cells=aligned_zeros(2 * layout.stripes["n_cells"].max(initial=0), np.int64),
        places=aligned_zeros(8 * STRIPE_BYTES, PLACE),
        sums=aligned_zeros(2 * n_candidates, np.int64).reshape(2, -1),
        gains=aligned_zeros(n_candidates, np.float64),
        runs=aligned_zeros(BATCH + 1, RUN),
        keys=aligned_zeros(3 * n_codes, np.int64).reshape(3, -1),
        chosen=aligned_zeros(n_codes, np.uint16),
        sides=allocate_sides(layout),
        best=aligned_zeros(1, NODE),
    )
