"""Where each feature's values are cut into bins."""

import operator
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np

from engine.arrays import Bools, Float32s, Int32s, Int64s, UInt32s, read_only
from engine.data.columns import Columns
from engine.data.matrix import Examples, Targets
from engine.hashing import Stream, derive_key, uniform
from engine.jit import index, inline, kernel
from engine.peers import Peers
from engine.sums import steady_sum
from engine.threads import SOLO, Team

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


class _Found(NamedTuple):
    """Edges as they are collected, unsorted, with room set aside for each feature."""

    edges: Float32s
    starts: Int64s
    room: Int64s
    counts: Int64s  # room + 1 marks a feature with too many values
    may_be_missing: Bools


Batches = Callable[[], Iterable[Columns]]
"""Goes through the rows once more, in order. How they are batched has no effect on the cuts."""


def find_cuts(
    batches: Batches,
    lengths: Int64s,
    examples: Examples,
    max_bin: int,
    seed: int,
    team: Team,
    sample_bytes: float = np.inf,
) -> Cuts:
    """Give each value its own bin where there are at most `max_bin`; elsewhere cut at weighted quantiles.

    `lengths` counts each feature's entries among all peers. A sample beyond `sample_bytes` takes more passes.
    """
    (n_own, n_features), peers = examples.features.shape, examples.targets.peers
    first_row, n_rows = peers.place(n_own)
    category_counts = np.zeros(n_features, np.int32) if examples.category_counts is None else examples.category_counts
    categorical = category_counts > 0
    room = np.where(categorical, category_counts, np.minimum(lengths, max_bin))
    found = _Found(
        edges=np.empty(room.sum(), np.float32),
        starts=room.cumsum() - room,
        room=room,
        counts=category_counts.astype(np.int64),
        may_be_missing=categorical | (lengths < n_rows),
    )
    for feature in np.flatnonzero(categorical):
        found.edges[found.starts[feature] :][: room[feature]] = np.arange(room[feature])
    for columns in batches():
        _survey(columns, np.flatnonzero(~categorical & (columns.lengths > 0) & (found.counts <= room)), found, team)
        if (categorical | (found.counts > room)).all():
            break  # the other batches need not be read
    if peers.size > 1:
        found = deepcopy(peers.combine(found, _merge))

    crowded = np.flatnonzero(found.counts > room)
    found.may_be_missing[crowded] = True  # the survey stopped early, so it cannot tell
    if len(crowded):
        copies = _draw_rows(first_row, n_rows, examples.targets, max_bin, seed)
        passes = 1 + int(
            4 * lengths[crowded].sum() / n_rows * peers.sum(copies.sum()) / peers.combine(sample_bytes, min)
        )
        for features in np.array_split(crowded, min(passes, len(crowded))):
            # With the code for missing, 255 bins still fit one byte.
            _cut_at_quantiles(batches(), features, copies, max_bin - (max_bin == BYTE_CODES), found, team, peers)

    starts = np.concatenate([[0], found.counts.cumsum()])
    edges = found.edges[np.repeat(found.starts - starts[:-1], found.counts) + np.arange(starts[-1])]
    return Cuts(_sort_runs(edges, found.counts), starts, found.may_be_missing, categorical)


def _share_out(features: Int64s, n_values: int, team: Team) -> list[Int64s]:
    return np.array_split(features, max(1, min(n_values // _VALUES_PER_TASK, 8 * team.size)))


def _survey(columns: Columns, features: Int64s, found: _Found, team: Team) -> None:
    def list_distinct(some: Int64s) -> None:
        seen = np.empty(8 << int(found.room[some].max(initial=0)).bit_length(), np.uint32)
        _list_distinct(columns, some, seen, found)

    team.map(list_distinct, _share_out(features, columns.lengths[features].sum(), team))


def _merge(one: _Found, other: _Found) -> _Found:
    """What two peers have found: the values of one are surveyed as further rows of the other."""
    counts = np.where(other.counts > other.room, other.counts, one.counts)
    merged = _Found(one.edges.copy(), one.starts, one.room, counts, one.may_be_missing | other.may_be_missing)
    values = Columns(read_only(other.edges), other.starts, other.counts, 1, np.empty(0, np.uint32), 0, False)
    _survey(values, np.flatnonzero((other.counts > 0) & (counts <= one.room)), merged, SOLO)
    return merged


def _cut_at_quantiles(
    batches: Iterable[Columns], features: Int64s, copies: Int32s, n_bins: int, found: _Found, team: Team, peers: Peers
) -> None:
    samples: dict[int, list[Float32s]] = {feature: [] for feature in features.tolist()}

    def cut(feature: int, parts: list[Float32s]) -> Float32s:
        sample, edges = np.concatenate(parts), found.edges[found.starts[feature] :][:n_bins]
        sample.sort()
        found.counts[feature] = _pick_quantiles(sample, edges)
        return edges[: found.counts[feature]]

    def take(columns: Columns, own: Int32s, drawn: Int64s, is_last: bool, some: Int64s) -> None:
        for feature in some.tolist():
            values = columns.of(feature)
            if columns.is_sparse:
                samples[feature].append(np.repeat(values, own[columns.rows[columns.starts[feature] :][: len(values)]]))
            else:
                samples[feature].append(values[drawn])
            if is_last and peers.size == 1:
                cut(feature, samples.pop(feature))

    for columns in batches:
        own, copies = copies[: columns.n_rows], copies[columns.n_rows :]
        drawn = np.flatnonzero(own)
        take_some = partial(take, columns, own, np.repeat(drawn, own[drawn]), not len(copies))
        team.map(take_some, _share_out(features, columns.lengths[features].sum(), team))
    if peers.size > 1:  # each cuts some of the features, from everyone's samples of them
        shares = [some.tolist() for some in np.array_split(features, peers.size)]
        given = peers.exchange([{feature: np.concatenate(samples.pop(feature)) for feature in some} for some in shares])
        cuts = {feature: cut(feature, [sample[feature] for sample in given]).copy() for feature in shares[peers.rank]}
        for feature, edges in peers.combine(cuts, operator.or_).items():
            found.edges[found.starts[feature] :][: len(edges)], found.counts[feature] = edges, len(edges)


def _draw_rows(first_row: int, n_rows: int, targets: Targets, max_bin: int, seed: int) -> Int32s:
    """How often each row counts towards the quantiles: in proportion to its weight, rounded by a draw."""
    draws = min(max(_FEWEST_DRAWS, _DRAWS_PER_BIN * max_bin), _MOST_DRAWS)
    if (weights := targets.weights) is None:
        expected = np.full(1, min(1, draws / n_rows), np.float32)
    else:
        expected = (weights * (min(draws, 16 * n_rows) / np.float64(steady_sum(weights, targets.peers)))).astype(
            np.float32
        )
    copies = np.empty(len(targets.labels), np.int32)
    _round_by_draw(expected, derive_key(seed, Stream.CUTS), first_row, copies)
    return copies


def _sort_runs(values: Float32s, lengths: Int64s) -> Float32s:
    """Sort each run on its own, in one pass over integer keys: sparse data has too many runs for a loop."""
    bits = values.view(np.int32).astype(np.int64)
    keys = (np.repeat(np.arange(len(lengths)), lengths) << 32) + np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
    order: Int64s = keys.argsort()
    return values[order]


@kernel
def _round_by_draw(expected: Float32s, key: np.uint64, first_row: int, copies: Int32s) -> None:
    for row in range(len(copies)):
        copies[row] = int(expected[min(row, len(expected) - 1)] + uniform(key, first_row + row))


@kernel
def _list_distinct(columns: Columns, features: Int64s, seen: UInt32s, found: _Found) -> None:
    """Add each feature's new values to those found, through the hash table `seen`."""
    for feature in features:
        distinct, count, room = found.edges[found.starts[feature] :], found.counts[feature], found.room[feature]
        shift = 30
        while 1 << (32 - shift) < 8 * room:
            shift -= 1
        table = seen[: 1 << (32 - shift)]
        for slot in range(len(table)):
            table[slot] = _VACANT
        for value in distinct[:count]:
            _insert(table, shift, value)
        values, missing = columns.values[columns.starts[feature] :], False
        for position in range(columns.lengths[feature]):
            value = values[index(position * columns.step)] + np.float32(0)  # -0 becomes 0
            missing |= value != value
            # NaN is swapped for a value that is already there, which spares an unpredictable branch.
            value = distinct[0] if value != value and count else value
            if value == value and _insert(table, shift, value):
                count += 1
                if count > room:
                    break
                distinct[count - 1] = value
        found.counts[feature] = count
        found.may_be_missing[feature] |= missing


@inline
def _insert(table: UInt32s, shift: int, value: np.float32) -> bool:
    """Whether the value is new."""
    bits = np.int64(np.float32(value).view(np.uint32))
    slot = ((bits ^ bits >> 15) * 0x9E3779B1 & 0xFFFFFFFF) >> shift
    while table[index(slot)] != bits:
        if table[index(slot)] == _VACANT:
            table[index(slot)] = bits
            return True
        slot = (slot + 1) & (len(table) - 1)
    return False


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
