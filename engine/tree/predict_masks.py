"""Every split's decision for a block of 512 rows, as a mask with a bit per row.

Each feature has a mask of the rows that lack it, and one for each of its cuts, of the rows at or above that cut. The
rows that a split sends right are the XOR of a few of those masks, its terms: the mask of its threshold or of each
edge of its categories, and the mask of missing values if they go right.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s, UInt32s, UInt64s
from engine.data.search import SearchTable, build_search_table, rank
from engine.jit import index, inline, kernel
from engine.simd import load, splat, store
from engine.tree.forest import LEAF
from engine.tree.predict_rows import Rows, is_sparse
from engine.tree.predict_vectors import aligned_empty, bits_at_least
from engine.tree.predict_walk import DETAIL, FEATURE, LEFT, PAYLOAD, PackedForest

BLOCK_ROWS = 512
WORDS = BLOCK_ROWS // 64
"""A mask is this many uint64s. Masks lie end to end in a flat array, and are named by where they start."""

_FEW_CUTS = 128  # up to here, comparing every value with every cut beats a search
_COLUMNS_AT_ONCE = 16
_COLUMN_ROOM = BLOCK_ROWS + 16  # not a power of two, or the columns would compete for the same cache sets


class Cuts(NamedTuple):
    """The features that a forest uses, and the values at which it cuts them."""

    features: Int32s  # (n_used,) rising
    places: Int32s  # (n_features,) 1 + a feature's position in `features`; 0 if it is not used
    mask_starts: Int64s  # (n_used + 1,) the number of each feature's mask of missing values; those of its cuts follow
    values: Float32s  # (n_masks,) each mask's cut; -inf for missing values
    search: SearchTable


class Conditions(NamedTuple):
    cuts: Cuts
    term_starts: Int64s  # (n_splits + 1,) each split has at least two terms
    terms: UInt32s  # masks; the one at 0 is always empty

    def make_scratch(self) -> tuple[UInt64s, Float32s]:
        """The masks and the columns that `fill_masks` works in. Each thread needs its own."""
        masks = aligned_empty(len(self.cuts.values) * WORDS, np.uint64)
        masks[:WORDS] = 0
        return masks, aligned_empty(_COLUMNS_AT_ONCE * _COLUMN_ROOM, np.float32)


def build_conditions(packed: PackedForest, n_features: int) -> Conditions:
    splits = packed.nodes[packed.nodes[:, LEFT] != LEAF]
    n_edges, missing_right = np.divmod(splits[:, DETAIL], 2)
    n_terms = 1 + np.maximum(n_edges, 1)
    term_starts = np.concatenate([[0], n_terms.cumsum()])

    # A split's first term is for missing values, and stands for the cut -inf.
    term_cuts = np.repeat(splits[:, PAYLOAD].view(np.float32), n_terms)
    is_edge = np.repeat(n_edges > 0, n_terms)
    is_edge[term_starts[:-1]] = False
    term_cuts[is_edge] = packed.edges
    term_cuts[term_starts[:-1]] = -np.inf
    term_features = np.repeat(splits[:, FEATURE].astype(np.int64), n_terms)
    keys, terms = np.unique((term_features << 32) + _flip_negatives(term_cuts.view(np.int32)), return_inverse=True)
    terms = (terms + 1).astype(np.uint32) * np.uint32(WORDS)
    terms[term_starts[:-1][missing_right == 0]] = 0

    values = np.concatenate([np.zeros(1, np.float32), _flip_negatives(keys.astype(np.int32)).view(np.float32)])
    mask_starts = np.append(np.flatnonzero(values == -np.inf), len(values))
    features = ((keys[mask_starts[:-1] - 1] + 2**31) >> 32).astype(np.int32)
    places = np.zeros(n_features, np.int32)
    places[features] = np.arange(1, len(features) + 1)
    search = build_search_table([values[start + 1 : stop] for start, stop in pairwise(mask_starts.tolist())])
    return Conditions(Cuts(features, places, mask_starts, values, search), term_starts, terms)


def _flip_negatives(bits: Int32s) -> Int32s:
    """Turn the bits of floats into integers that sort as they do, or back."""
    return bits ^ ((bits >> 31) & np.int32(2**31 - 1))


@inline
def rows_going_right(term_starts: Int64s, terms: UInt32s, masks: UInt64s, split: int) -> Any:
    first = term_starts[index(split)]
    right = load(masks, terms[index(first)], WORDS) ^ load(masks, terms[index(first + 1)], WORDS)
    for term in range(first + 2, term_starts[index(split + 1)]):
        right = right ^ load(masks, terms[index(term)], WORDS)
    return right


@kernel
def fill_masks(cuts: Cuts, rows: Rows, first_row: int, n_rows: int, masks: UInt64s, columns: Float32s) -> None:
    """Work out the masks for up to 512 rows. The bits beyond `n_rows` mean nothing."""
    if is_sparse(rows):
        _fill_from_entries(cuts, rows, first_row, n_rows, masks)
        return
    values, row_stride, column_stride, _, _ = rows
    for first_used in range(0, len(cuts.features), _COLUMNS_AT_ONCE):
        n_columns = min(_COLUMNS_AT_ONCE, len(cuts.features) - first_used)
        for row in range(0, n_rows, 8):
            for column in range(n_columns):
                source = first_row * row_stride + cuts.features[index(first_used + column)] * column_stride
                if row + 8 <= n_rows:
                    for step in range(8):
                        columns[index(column * _COLUMN_ROOM + row + step)] = values[
                            index(source + (row + step) * row_stride)
                        ]
                else:
                    for step in range(row, n_rows):
                        columns[index(column * _COLUMN_ROOM + step)] = values[index(source + step * row_stride)]
        for column in range(n_columns):
            _fill_from_column(cuts, first_used + column, columns, column * _COLUMN_ROOM, n_rows, masks)


@inline
def _fill_from_column(cuts: Cuts, used: int, columns: Float32s, start: int, n_rows: int, masks: UInt64s) -> None:
    missing, end = cuts.mask_starts[index(used)], cuts.mask_starts[index(used + 1)]
    compared_end = end
    if end - missing > _FEW_CUTS:
        compared_end = missing + 1
        _clear(masks, missing, end)
        keys, keys_start, depth = cuts.search.keys, cuts.search.starts[index(used)], cuts.search.depths[index(used)]
        for row in range(n_rows):
            _mark(masks, missing + rank(keys, keys_start, depth, columns[index(start + row)]), row)
        _accumulate(masks, missing, end)
    for word in range((n_rows + 63) >> 6):
        values = load(columns, start + word * 64, 64)
        masks[index(missing * WORDS + word)] = ~bits_at_least(values, -np.inf)
        for mask in range(missing + 1, compared_end):
            masks[index(mask * WORDS + word)] = bits_at_least(values, cuts.values[index(mask)])


@inline
def _fill_from_entries(cuts: Cuts, rows: Rows, first_row: int, n_rows: int, masks: UInt64s) -> None:
    values, _, _, row_starts, features = rows
    keys, key_starts, depths = cuts.search
    _clear(masks, 0, len(cuts.values))
    for row in range(n_rows):
        for entry in range(row_starts[index(first_row + row)], row_starts[index(first_row + row + 1)]):
            used = cuts.places[index(features[index(entry)])] - 1
            if used >= 0:
                found = rank(keys, key_starts[index(used)], depths[index(used)], values[index(entry)])
                _mark(masks, cuts.mask_starts[index(used)] + found, row)
    for used in range(len(cuts.features)):
        _accumulate(masks, cuts.mask_starts[used], cuts.mask_starts[used + 1])


@inline
def _clear(masks: UInt64s, first: int, end: int) -> None:
    for mask in range(first, end):
        store(masks, mask * WORDS, splat(np.uint64(0), WORDS))


@inline
def _mark(masks: UInt64s, mask: int, row: int) -> None:
    masks[index(mask * WORDS + (row >> 6))] |= np.uint64(1) << np.uint64(row & 63)


@inline
def _accumulate(masks: UInt64s, missing: int, end: int) -> None:
    """From rows marked at their rank, to rows at or above each cut. Those with no mark are missing."""
    above = splat(np.uint64(0), WORDS)
    for mask in range(end - 1, missing - 1, -1):
        above = above | load(masks, mask * WORDS, WORDS)
        store(masks, mask * WORDS, above)
    store(masks, missing * WORDS, above ^ splat(~np.uint64(0), WORDS))
