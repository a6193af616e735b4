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
from engine.simd import blend, has_avx512, load, prefetch, splat, store
from engine.tree.forest import LEAF
from engine.tree.predict_rows import Rows, is_sparse
from engine.tree.predict_vectors import (
    TABLE_SIZE,
    aligned_arrays,
    bits_at_least,
    look_up,
    pieces,
    transpose,
)
from engine.tree.predict_walk import DETAIL, FEATURE, LEFT, PAYLOAD, PackedForest

BLOCK_ROWS = 512
WORDS = BLOCK_ROWS // 64
"""A mask is this many uint64s. Masks lie end to end in a flat array, and are named by where they start."""

_FEW_CUTS, _MOST_COMPARED = 16, 96  # below these, comparing with every cut beats searching a heap, or a table
_HEAP_LEVELS = 8
_PREFETCH_AHEAD = 32  # columns
_COLUMN_ROOM = BLOCK_ROWS + 16  # not a power of two, or the columns would compete for the same cache sets


class Cuts(NamedTuple):
    """The features that a forest uses, and the values at which it cuts them."""

    features: Int32s  # (n_used,) rising
    places: Int32s  # (n_features,) 1 + a feature's position in `features`; 0 if it is not used
    mask_starts: Int64s  # (n_used + 1,) the number of each feature's mask of missing values; those of its cuts follow
    values: Float32s  # (n_masks,) each mask's cut; -inf for missing values
    search: SearchTable
    heap_starts: Int64s  # (n_used,) into `heaps`; -1 if a feature has too few or too many cuts for one
    heaps: Float32s  # binary search trees of 255 cuts, padded with NaN: node n has the children 2n and 2n + 1

    @property
    def scratch_sizes(self) -> list[tuple[int, type[np.generic]]]:
        """Of the `masks` and `columns` that `fill_masks` works in. Each thread needs its own."""
        return [((len(self.values) + _HEAP_LEVELS) * WORDS, np.uint64), (16 * _COLUMN_ROOM, np.float32)]


class Conditions(NamedTuple):
    cuts: Cuts
    term_starts: Int64s  # (n_splits + 1,) each split has at least two terms
    terms: UInt32s  # masks; the one at 0 is always empty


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
    keys, key_of_term = np.unique(
        (term_features << 32) + _flip_negatives(term_cuts.view(np.int32)), return_inverse=True
    )
    terms = ((key_of_term + 1) * WORDS).astype(np.uint32)
    terms[term_starts[:-1][missing_right == 0]] = 0

    values = np.concatenate([np.zeros(1, np.float32), _flip_negatives(keys.astype(np.int32)).view(np.float32)])
    mask_starts = np.append(np.flatnonzero(values == -np.inf), len(values))
    features = ((keys[mask_starts[:-1] - 1] + 2**31) >> 32).astype(np.int32)
    places = np.zeros(n_features, np.int32)
    places[features] = np.arange(1, len(features) + 1)
    search = build_search_table([values[start + 1 : stop] for start, stop in pairwise(mask_starts.tolist())])
    cuts = Cuts(features, places, mask_starts, values, search, *_build_heaps(mask_starts, values))
    return Conditions(cuts, term_starts, terms)


def _build_heaps(mask_starts: Int64s, values: Float32s) -> tuple[Int64s, Float32s]:
    size, n_cuts = 2**_HEAP_LEVELS, np.diff(mask_starts) - 1
    suitable = (n_cuts > _FEW_CUTS) & (n_cuts < size)
    ranks = np.concatenate(
        [[size], *(np.arange(size >> level + 1, size, size >> level) for level in range(_HEAP_LEVELS))]
    )
    cuts = values.take(mask_starts[:-1][suitable, None] + ranks, mode="clip")
    (heaps,) = aligned_arrays((cuts.size, np.float32))
    heaps[:] = np.where(ranks <= n_cuts[suitable, None], cuts, np.nan).ravel()
    return np.where(suitable, (suitable.cumsum() - 1) * size, -1), heaps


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
    _clear(masks, 0, 1)
    first_column = n_columns = 0
    for used, feature in enumerate(cuts.features):
        if feature >= first_column + n_columns:
            first_column, n_columns = feature, _copy_columns(rows, first_row, n_rows, feature, columns)
        start = (feature - first_column) * _COLUMN_ROOM
        missing, end = cuts.mask_starts[index(used)], cuts.mask_starts[index(used + 1)]
        if has_avx512() and cuts.heap_starts[index(used)] >= 0:
            _search_heap(cuts.heaps, cuts.heap_starts[index(used)], columns, start, n_rows, masks, missing, end)
            end = missing + 1
        elif end - missing > _MOST_COMPARED:
            _search_table(cuts.search, used, columns, start, n_rows, masks, missing, end)
            end = missing + 1
        for word in range((n_rows + 63) >> 6):
            values = load(columns, start + word * 64, 64)
            masks[index(missing * WORDS + word)] = ~bits_at_least(values, splat(np.float32(-np.inf), 64))
            for mask in range(missing + 1, end):
                masks[index(mask * WORDS + word)] = bits_at_least(values, splat(cuts.values[index(mask)], 64))


@inline
def _copy_columns(rows: Rows, first_row: int, n_rows: int, feature: int, columns: Float32s) -> int:
    """Make a feature's values adjacent, and those of the next 15 if they share its cache lines. Returns how many."""
    values, row_stride, column_stride, _, _ = rows
    start = first_row * row_stride + feature * column_stride
    if row_stride == 1:
        for row in range(n_rows):
            columns[index(row)] = values[index(start + row)]
        return 1
    for row in range(0, n_rows, 16):
        corner = start + row * row_stride
        if corner + 15 * row_stride + 16 <= len(values):
            for line in range(16):  # wide rows are too far apart for the processor to foresee
                prefetch(values, corner + line * row_stride + _PREFETCH_AHEAD)
            transpose(values, corner, row_stride, columns, row, _COLUMN_ROOM)
        else:
            for line in range(min(16, n_rows - row)):
                for column in range(min(16, row_stride - feature)):
                    columns[index(column * _COLUMN_ROOM + row + line)] = values[
                        index(corner + line * row_stride + column)
                    ]
    return 16


@inline
def _search_heap(
    heaps: Float32s, heap: int, columns: Float32s, start: int, n_rows: int, masks: UInt64s, missing: int, end: int
) -> None:
    """Bisect for 16 rows at once. Each step's comparison is one bit of their ranks, from the highest down."""
    planes = len(masks) - _HEAP_LEVELS * WORDS
    for piece in range((n_rows + 15) >> 4):
        values, node = load(columns, start + piece * 16, 16), splat(np.int32(1), 16)
        for level in range(_HEAP_LEVELS):
            pivots = look_up(heaps, heap + (1 << level & -TABLE_SIZE), node)
            if level == _HEAP_LEVELS - 1:  # the last level takes two tables, and the first step chose between them
                pivots = blend(pieces(masks, planes)[piece], look_up(heaps, heap + 3 * TABLE_SIZE, node), pivots)
            pieces(masks, planes + level * WORDS)[piece] = above = bits_at_least(values, pivots)
            node = blend(above, (node + node) | splat(np.int32(1), 16), node + node)
    # Mask r has the rows whose rank is >= r, counting only the lowest bit of both, then the lowest two, and so on.
    store(masks, missing * WORDS, splat(~np.uint64(0), WORDS))
    for bit in range(_HEAP_LEVELS):
        plane = load(masks, planes + (_HEAP_LEVELS - 1 - bit) * WORDS, WORDS)
        for mask in range(missing, min(missing + (1 << bit), end)):
            so_far = load(masks, mask * WORDS, WORDS)
            store(masks, mask * WORDS, plane | so_far)
            if mask + (1 << bit) < end:
                store(masks, (mask + (1 << bit)) * WORDS, plane & so_far)


@inline
def _search_table(
    search: SearchTable, used: int, columns: Float32s, start: int, n_rows: int, masks: UInt64s, missing: int, end: int
) -> None:
    keys_start, depth = search.starts[index(used)], search.depths[index(used)]
    _clear(masks, missing, end)
    for row in range(n_rows):
        _mark(masks, missing + rank(search.keys, keys_start, depth, columns[index(start + row)]), row)
    _accumulate(masks, missing, end)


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
