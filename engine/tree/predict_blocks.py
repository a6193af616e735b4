"""Prediction for 512 rows at a time, at a few cycles a split whatever the shape of the tree.

A slot holds the mask of the rows at a node. A split keeps those that go left in its slot and moves the others to a
new one, so that in the end each leaf has a slot. The slots are folded into bit planes, where plane b has the rows
whose slot number has bit b set. Reading across the planes gives each row's slot, and so its leaf.
"""

from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s, UInt32s, UInt64s
from engine.jit import index, inline, kernel
from engine.simd import blend, load, splat, store
from engine.tree.forest import LEAF
from engine.tree.predict_masks import BLOCK_ROWS, WORDS, Conditions, fill_masks, rows_going_right
from engine.tree.predict_rows import Rows
from engine.tree.predict_vectors import TABLE_SIZE, aligned_arrays, look_up, pieces, plus
from engine.tree.predict_walk import LEFT, PAYLOAD, PackedForest

_MOST_PLANES = 33


class _Slots(NamedTuple):
    split_starts: Int64s  # (n_trees + 1,)
    sources: UInt32s  # (n_splits,) the slot that each split divides; a tree's k-th split fills slot k
    leaf_values: Float32s  # by tree, then by slot
    outputs: Int32s  # (n_trees,)


class BlockScorer:
    def __init__(self, packed: PackedForest, conditions: Conditions) -> None:
        self._conditions = conditions
        self._slots = _assign_slots(packed)
        self._most_slots = int(np.diff(self._slots.split_starts).max(initial=0)) + 1

    def add_margins(self, rows: Rows, start: int, stop: int, margins: Float32s) -> None:
        scratch = aligned_arrays(
            *self._conditions.cuts.scratch_sizes,
            ((self._most_slots + 8) * WORDS, np.uint64),
            (_MOST_PLANES * WORDS, np.uint64),
            (BLOCK_ROWS, np.int32),
            (len(margins) * BLOCK_ROWS, np.float32),
        )
        _add_blocks(self._conditions, self._slots, rows, start, stop, margins, *scratch)


def _assign_slots(packed: PackedForest) -> _Slots:
    left, tree_starts = packed.nodes[:, LEFT], packed.tree_starts
    splits, leaves = np.flatnonzero(left != LEAF), np.flatnonzero(left == LEAF)
    split_starts = np.searchsorted(splits, tree_starts)
    n_splits = np.diff(split_starts)
    slot_of = np.zeros(len(left), np.int64)
    slot_of[left[splits] + 1] = np.arange(1, len(splits) + 1) - np.repeat(split_starts[:-1], n_splits)
    # A left child inherits its parent's slot. Each pass doubles the number of generations that are resolved.
    heir_of = np.arange(len(left))
    heir_of[left[splits]] = splits
    for _ in range(int(packed.depths.max(initial=0)).bit_length()):
        heir_of = heir_of[heir_of]
    slot_of = slot_of[heir_of]
    leaf_values = np.zeros(len(leaves) + TABLE_SIZE, np.float32)
    leaf_starts = np.repeat(split_starts[:-1] + np.arange(len(n_splits)), n_splits + 1)
    leaf_values[leaf_starts + slot_of[leaves]] = packed.nodes[leaves, PAYLOAD].view(np.float32)
    return _Slots(split_starts, (slot_of[splits] * WORDS).astype(np.uint32), leaf_values, packed.outputs)


@kernel
def _add_blocks(
    conditions: Conditions,
    trees: _Slots,
    rows: Rows,
    start: int,
    stop: int,
    margins: Float32s,
    masks: UInt64s,
    columns: Float32s,
    slots: UInt64s,
    planes: UInt64s,
    numbers: Int32s,
    sums: Float32s,
) -> None:
    for first_row in range(start, stop, BLOCK_ROWS):
        n_rows = min(BLOCK_ROWS, stop - first_row)
        n_pieces = (n_rows + 15) >> 4
        fill_masks(conditions.cuts, rows, first_row, n_rows, masks, columns)
        for output in range(len(margins)):
            for row in range(n_rows):
                sums[index(output * BLOCK_ROWS + row)] = margins[index(output), index(first_row + row)]
        for tree, output in enumerate(trees.outputs):
            first_split, end = trees.split_starts[index(tree)], trees.split_starts[index(tree + 1)]
            store(slots, 0, splat(~np.uint64(0), WORDS))
            for split in range(first_split, end):
                source = trees.sources[index(split)]
                here = load(slots, source, WORDS)
                right = here & rows_going_right(conditions.term_starts, conditions.terms, masks, split)
                store(slots, source, here ^ right)
                store(slots, (split - first_split + 1) * WORDS, right)

            n_slots, first_leaf, first_sum = end - first_split + 1, first_split + tree, output * BLOCK_ROWS
            if n_slots <= TABLE_SIZE:
                _fold(slots, _fold(slots, n_slots, planes, 0), planes, 3)
                for piece in range(n_pieces):
                    leaves = look_up(trees.leaf_values, first_leaf, _slot_numbers(planes, 6, piece))
                    store(sums, first_sum + piece * 16, plus(load(sums, first_sum + piece * 16, 16), leaves))
            else:
                n_planes = 0
                while n_slots > 1:
                    n_slots = _fold(slots, n_slots, planes, n_planes)
                    n_planes += 3
                for piece in range(n_pieces):
                    store(numbers, piece * 16, _slot_numbers(planes, n_planes, piece))
                for row in range(n_rows):
                    sums[index(first_sum + row)] += trees.leaf_values[index(first_leaf + numbers[index(row)])]
        for output in range(len(margins)):
            for row in range(n_rows):
                margins[index(output), index(first_row + row)] = sums[index(output * BLOCK_ROWS + row)]


@inline
def _fold(slots: UInt64s, n_slots: int, planes: UInt64s, first_plane: int) -> int:
    """Write three planes, and merge every eight slots into one. Returns how many slots remain."""
    ones = twos = fours = splat(np.uint64(0), WORDS)
    for padding in range(7):
        store(slots, (n_slots + padding) * WORDS, ones)
    n_groups = (n_slots + 7) >> 3
    for group in range(n_groups):
        at = group * 8 * WORDS
        s0, s1 = load(slots, at, WORDS), load(slots, at + WORDS, WORDS)
        s2, s3 = load(slots, at + 2 * WORDS, WORDS), load(slots, at + 3 * WORDS, WORDS)
        s4, s5 = load(slots, at + 4 * WORDS, WORDS), load(slots, at + 5 * WORDS, WORDS)
        s6, s7 = load(slots, at + 6 * WORDS, WORDS), load(slots, at + 7 * WORDS, WORDS)
        upper = s4 | s5 | (s6 | s7)
        ones, twos, fours = ones | (s1 | s3 | s5 | s7), twos | (s2 | s3 | (s6 | s7)), fours | upper
        store(slots, group * WORDS, s0 | s1 | (s2 | s3) | upper)
    store(planes, first_plane * WORDS, ones)
    store(planes, (first_plane + 1) * WORDS, twos)
    store(planes, (first_plane + 2) * WORDS, fours)
    return n_groups


@inline
def _slot_numbers(planes: UInt64s, n_planes: int, piece: int) -> Any:
    """The slots of the 16 rows from `16 * piece` on."""
    numbers = splat(np.int32(0), 16)
    for plane in range(n_planes):
        bits = pieces(planes, plane * WORDS)[piece]
        numbers = blend(bits, numbers | splat(np.int32(1 << plane), 16), numbers)
    return numbers
