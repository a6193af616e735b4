"""The working memory of one growing tree. It is allocated once and used for tree after tree."""

from typing import NamedTuple, Self

import numpy as np

from engine.arrays import (
    Bools,
    Float64s,
    Int8s,
    Int32s,
    Int64s,
    Records,
    UInt8s,
    UInt16s,
    UInt32s,
    aligned_zeros,
    record_type,
)
from engine.tree.histogram import LOOK_AHEAD

NONE = -1
NO_LIMIT = 2**31

NODE = record_type(
    gradient="i8",  # sums are integers, in the tree's units
    hessian="i8",
    weight="f8",
    score="f8",
    lower="f8",  # monotone bounds on the weights below this node
    upper="f8",
    key="u8",  # of its random draws; follows from its path, so the order of growth cannot change it
    parent="i4",
    left="i4",  # NONE until expanded
    depth="i4",
    n_rows="i8",  # that have a gradient; known once its parent is partitioned
    slot="i4",  # of its histogram, or NONE
    searchable="?",
    partitioned="?",  # its children know their rows
    accepted="?",  # its split belongs to the tree
    priority="f8",
    arrival="i4",  # breaks ties of priority
    # The best split found so far.
    gain="f8",
    column="i4",  # NONE if there is none
    first_right_bin="i4",
    default_left="?",
    n_categories="i4",
    left_gradient="i8",
    left_hessian="i8",
)
JOB = record_type(
    built="i4",  # the node whose histogram is summed from rows
    derived="i4",  # its sibling, by subtraction, or NONE
    live_slot="i4",  # whose list of live columns applies
    n_pieces="i8",  # of its rows, for threads to share
    first_task="i8",
)
STATUS = record_type(
    n_rows="i8",  # of the whole training set, wherever they are kept
    gradient_unit="f8",
    hessian_unit="f8",
    least_hessian="i8",  # min_child_weight in units
    negligible_gain="f8",
    packed="?",
    gradient_bits="i8",  # if gradients come rounded to so few, sign included; else 0
    n_nodes="i8",
    n_leaves="i8",
    n_waiting="i8",
    n_batch="i8",
    n_jobs="i8",
    n_tasks="i8",
    n_free_slots="i8",
    out_of_nodes="?",
)
TREE_NODE = record_type(
    source="i4",  # its number while growing
    left="i4",
    feature="i4",
    threshold="f4",
    default_left="?",
    value="f4",
    weight="f4",
    gain="f8",
    cover="f8",
    n_categories="i4",
)


class Rules(NamedTuple):
    """The shape that a tree may take. A limit that is off is NO_LIMIT."""

    least_gain: float
    max_depth: int
    max_leaves: int
    best_first: bool
    max_cat_to_onehot: int
    max_cat_threshold: int
    colsample_bytree: float
    colsample_bylevel: float
    colsample_bynode: float
    by_feature: Int32s  # (n_columns,) the columns, in the order of their features
    directions: Int8s  # (n_columns,) monotone constraints
    groups: Bools  # (n_groups, n_columns) interaction constraints


class Growth(NamedTuple):
    """The tree so far. It knows sums and splits, but no rows."""

    status: Records  # (1,) STATUS
    nodes: Records  # NODE
    categories: UInt16s  # (n_nodes, most per split) the codes that go right
    waiting: Int32s  # a heap of nodes with a split
    batch: Int32s  # nodes being expanded together
    jobs: Records  # JOB


class Histograms(NamedTuple):
    """A pool of slots. A column stays *live* while it could still split the slot's node or a descendant."""

    cells: Int64s  # (n_slots, 2 * n_cells) gradient and hessian side by side
    live: Int32s  # (n_slots + 1, n_columns) listed from each stripe's first column on; the last row is the tree's
    live_counts: Int32s  # (n_slots + 1, n_stripes)
    allowed: Bools  # (n_slots, n_columns) by column sampling and interaction constraints; no columns if all are
    owners: Int32s  # (n_slots,)
    free_slots: Int32s  # a stack, so that the slots in use stay in the cache


class Crop(NamedTuple):
    """The finished tree, level by level."""

    sizes: Int64s  # (2,) how much of the next two is filled
    nodes: Records  # TREE_NODE
    categories: Int32s


class Shards(NamedTuple):
    """The rows, one run for each thread. A shard sends statistics to the tree and gets splits back."""

    bounds: Int64s  # (n_shards + 1,)
    quantised: Int64s  # a row's gradient and hessian: packed in one word, or in two
    order: UInt32s  # (n_rows + padding,) rows grouped by node, rising within each
    spare: UInt32s  # (n_rows,) used while partitioning; afterwards, each row's leaf
    sparse_codes: UInt16s  # (n_rows,) a sparse column, spread out for the rows being partitioned
    runs: Int64s  # (2 * n_shards, n_nodes, 2) in `order`: first the rows that count, then those with no gradient
    tallies: Int64s  # (n_shards, 8) what each shard reports about its gradients

    @classmethod
    def allocate(cls, bounds: list[int], n_words: int) -> Self:
        n_rows, n_shards = bounds[-1], len(bounds) - 1
        return cls(
            bounds=np.array(bounds),
            quantised=aligned_zeros(n_words, np.int64),
            order=np.zeros(n_rows + LOOK_AHEAD, np.uint32),
            spare=np.zeros(n_rows, np.uint32),
            sparse_codes=np.zeros(n_rows, np.uint16),
            runs=np.zeros((2 * n_shards, 0, 2), np.int64),
            tallies=aligned_zeros(8 * n_shards, np.int64).reshape(-1, 8),
        )

    def with_room(self, n_nodes: int) -> Self:
        fits = self.runs.shape[1] >= n_nodes
        return self if fits else self._replace(runs=np.zeros((len(self.runs), n_nodes, 2), np.int64))


class Scratch(NamedTuple):
    """One thread's own buffers. None is larger than a stripe."""

    packed_cells: Int64s
    piece_cells: Int64s
    places: Records  # PLACE: where a stripe's live columns are in a row and in a histogram
    sums: Int64s  # (2, most candidates) of gradients and of hessians
    gains: Float64s
    runs: Records  # RUN: which column each stretch of candidates came from
    keys: Int64s  # (3, most categories + 1) for sorting
    chosen: UInt16s  # the best set of categories
    sides: UInt8s  # by code: whether it goes right
    best: Records  # (1,) NODE
