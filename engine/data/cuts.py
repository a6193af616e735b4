"""Where each feature's values are cut into bins."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Bools, Float32s, Int32s, Int64s, UInt32s
from engine.data.columns import Columns
from engine.hashing import Stream, derive_key, uniform
from engine.jit import index, kernel
from engine.threads import Team

BYTE_CODES = 256
_DRAWS_PER_BIN = 256
_FEWEST_DRAWS, _MOST_DRAWS = 2**16, 2**21
_VALUES_PER_TASK = 2**17
_CAPPING_PASSES = 8
_VACANT = 0xFFFFFFFF  # the bits of a NaN, which is never stored


class Cuts(NamedTuple):
    """The lower edge of every bin. A value below the first edge falls in the first bin too."""

    edges: Float32s  # all features', end to end; for a categorical feature, its codes
    starts: Int64s  # (n_features + 1,) into `edges`
    may_be_missing: Bools  # (n_features,)
    categorical: Bools  # (n_features,)


def find_cuts(
    columns: Columns, category_counts: Int32s | None, weights: Float32s | None, max_bin: int, seed: int, team: Team
) -> Cuts:
    """Give each value its own bin where there are at most `max_bin`; elsewhere cut at weighted quantiles."""
    n_features = len(columns.starts)
    category_counts = np.zeros(n_features, np.int32) if category_counts is None else category_counts
    categorical = category_counts > 0
    room = np.where(categorical, category_counts, np.minimum(columns.lengths, max_bin))
    room_starts = room.cumsum() - room
    edges = np.empty(room.sum(), np.float32)
    counts = category_counts.astype(np.int64)
    may_be_missing = categorical | (columns.lengths < columns.n_rows)
    threads_worth = max(1, columns.lengths.sum() // _VALUES_PER_TASK)

    def survey(features: Int64s) -> None:
        seen = np.empty(8 << int(room[features].max(initial=0)).bit_length(), np.uint32)
        _list_distinct(columns, features, room, room_starts, seen, edges, counts, may_be_missing)

    team.map(survey, np.array_split(np.flatnonzero(~categorical & (room > 0)), min(threads_worth, 8 * team.size)))

    crowded = np.flatnonzero(counts > room)
    may_be_missing[crowded] = True  # the survey stopped early, so it cannot tell
    if len(crowded):
        copies = _draw_rows(columns.n_rows, weights, max_bin, seed)
        drawn = np.repeat(np.arange(columns.n_rows), copies)
        n_bins = max_bin - (max_bin == BYTE_CODES)  # with the code for missing, still one byte

        def cut_at_quantiles(features: Int64s) -> None:
            for feature in features:
                values = columns.of(feature)
                if columns.is_sparse:
                    rows = columns.rows[columns.starts[feature] :][: len(values)]
                    sample = np.repeat(values, copies[rows])
                else:
                    sample = values[drawn]
                sample.sort()
                counts[feature] = _pick_quantiles(sample, edges[room_starts[feature] :][:n_bins])

        team.map(cut_at_quantiles, np.array_split(crowded, min(threads_worth, len(crowded))))

    for feature in np.flatnonzero(categorical):
        edges[room_starts[feature] :][: counts[feature]] = np.arange(counts[feature])
    starts = np.concatenate([[0], counts.cumsum()])
    kept = edges[np.repeat(room_starts - starts[:-1], counts) + np.arange(starts[-1])]
    return Cuts(_sort_runs(kept, counts), starts, may_be_missing, categorical)


def _draw_rows(n_rows: int, weights: Float32s | None, max_bin: int, seed: int) -> Int32s:
    """How often each row counts towards the quantiles: in proportion to its weight, rounded by a draw."""
    draws = min(max(_FEWEST_DRAWS, _DRAWS_PER_BIN * max_bin), _MOST_DRAWS)
    if weights is None:
        expected = np.full(1, min(1, draws / n_rows), np.float32)
    else:
        expected = (weights * (min(draws, 16 * n_rows) / weights.sum(dtype=np.float64))).astype(np.float32)
    copies = np.empty(n_rows, np.int32)
    _round_by_draw(expected, derive_key(seed, Stream.CUTS), copies)
    return copies


def _sort_runs(values: Float32s, lengths: Int64s) -> Float32s:
    """Sort each run on its own, in one pass over integer keys: sparse data has too many runs for a loop."""
    bits = values.view(np.int32).astype(np.int64)
    keys = (np.repeat(np.arange(len(lengths)), lengths) << 32) + np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
    return values[keys.argsort()]


@kernel
def _round_by_draw(expected: Float32s, key: np.uint64, copies: Int32s) -> None:
    for row in range(len(copies)):
        copies[row] = int(expected[min(row, len(expected) - 1)] + uniform(key, row))


@kernel
def _list_distinct(
    columns: Columns,
    features: Int64s,
    room: Int64s,
    room_starts: Int64s,
    seen: UInt32s,
    distinct: Float32s,
    counts: Int64s,
    has_missing: Bools,
) -> None:
    """List each feature's values through the hash table `seen`. One that outgrows its room is counted as room + 1."""
    for feature in features:
        shift = 30
        while 1 << (32 - shift) < 8 * room[feature]:
            shift -= 1
        mask = (1 << (32 - shift)) - 1
        for slot in range(mask + 1):
            seen[slot] = _VACANT
        count, missing = 0, False
        values, most = columns.values[columns.starts[feature] :], room[feature]
        for position in range(columns.lengths[feature]):
            value = values[index(position * columns.step)] + np.float32(0)  # -0 becomes 0
            absent = value != value
            missing |= absent
            # NaN looks up a value that is already there, which spares an unpredictable branch.
            value = distinct[room_starts[feature]] if absent and count else value
            bits = np.float32(value).view(np.uint32)
            slot = ((np.int64(bits) ^ np.int64(bits) >> 15) * 0x9E3779B1 & 0xFFFFFFFF) >> shift
            while seen[index(slot)] != bits and seen[index(slot)] != _VACANT:
                slot = (slot + 1) & mask
            if seen[index(slot)] == _VACANT and not absent:
                count += 1
                if count > most:
                    break
                seen[index(slot)] = bits
                distinct[room_starts[feature] + count - 1] = value
        counts[feature] = count
        has_missing[feature] |= missing


@kernel
def _pick_quantiles(sample: Float32s, edges: Float32s) -> int:
    """Fill `edges` from a sorted sample at equal steps of rank, and return how many there are.

    A frequent value can fill only one bin, so its count is capped at one step and the other values share the rest.
    """
    size = len(sample)
    while size and sample[size - 1] != sample[size - 1]:
        size -= 1
    step = size / len(edges)
    for attempt in range(_CAPPING_PASSES):
        total, run = 0.0, 0
        for position in range(size):
            run = run + 1 if sample[index(position)] == sample[index(max(position - 1, 0))] else 1
            total += run <= step + 1
        if attempt == _CAPPING_PASSES - 1 or total / len(edges) > 0.98 * step:
            break
        step = total / len(edges)
    count, reached, run = 1, 0, 0
    if size:
        edges[0] = sample[0]
    for position in range(size):
        is_new = sample[index(position)] != sample[index(max(position - 1, 0))]
        if is_new and reached * len(edges) >= count * total and count < len(edges):
            edges[count] = sample[position]
            count += 1
        run = 1 if is_new else run + 1
        reached += run <= step + 1
    return count
