"""Finding a value's place in a sorted list. Among cuts, that takes sixteen comparisons at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Int64s, UInt32s
from engine.jit import index, inline
from engine.simd import count_at_most, load

FAN = 16


class SearchTable(NamedTuple):
    """A 16-ary search tree for each list of cuts, stored level by level and padded with NaN."""

    keys: Float32s
    starts: Int64s  # (n_lists,) into `keys`
    depths: Int64s  # (n_lists,) 1 for up to 15 cuts, 2 for up to 255, and so on


def build_search_table(cut_lists: Sequence[Float32s]) -> SearchTable:
    depths = np.array([max(1, -(-len(cuts).bit_length() // 4)) for cuts in cut_lists], np.int64)
    # Only the last level's used part is kept, so the table stays proportional to the number of cuts.
    upper_sizes = (FAN**depths - FAN) // (FAN - 1)
    sizes = upper_sizes + np.array([(len(cuts) // FAN + 1) * FAN for cuts in cut_lists], np.int64)
    starts = sizes.cumsum() - sizes
    keys = np.full(sizes.sum(), np.nan, np.float32)
    for cuts, position, depth in zip(cut_lists, starts.tolist(), depths.tolist(), strict=True):
        for level in range(1, depth + 1):
            step = FAN ** (depth - level)
            pivots = cuts[step - 1 :: step]
            keys[position : position + len(pivots)] = pivots
            position += FAN**level
    return SearchTable(keys, starts, depths)


@inline
def rank(keys: Float32s, start: int, depth: int, value: np.float32) -> int:
    """How many of a list's cuts are <= `value`; 0 for NaN. Read `start` and `depth` outside the loop over values."""
    found: int = count_at_most(load(keys, start, FAN), value)
    if depth == 2:  # the usual case, spared the loop
        return found * FAN + count_at_most(load(keys, start + FAN + found * FAN, FAN), value)  # type: ignore[no-any-return]
    level_size = FAN
    for _ in range(1, depth):
        start += level_size
        level_size *= FAN
        found = found * FAN + count_at_most(load(keys, start + found * FAN, FAN), value)
    return found


@inline
def first_at_least(rising: UInt32s, low: int, value: int) -> int:
    high = len(rising)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rising[index(middle)] < value else (low, middle)
    return low
