"""Quantiles of residuals, leaf by leaf."""

from itertools import pairwise

import numpy as np

from engine.arrays import Float32s, Float64s, Int32s, Int64s
from engine.jit import index, kernel
from engine.objectives.elementary import ONE
from engine.objectives.keys import pack_weighted, value_of, weight_of
from engine.objectives.rows import NO_WEIGHTS, readable
from engine.peers import ALONE, Peers
from engine.threads import Team, split_rows

_ROWS_PER_THREAD = 100_000
_ALMOST = 1 - 1e-15  # 0.28 * 25 rounds to just above 7


def leaf_quantiles(
    residuals: Float32s,
    weights: Float32s | None,
    leaves: Int32s,
    n_nodes: int,
    quantile: float,
    team: Team,
    peers: Peers = ALONE,
) -> Float32s:
    """The quantile of each node's residuals, (n_nodes,), or NaN where it has no rows.

    `leaves` holds each row's node; a row with a negative node or no weight is left out. Without weights the
    quantile is interpolated at position quantile * (n + 1). With them it is the first value at which the
    cumulative weight reaches that share.
    """
    members = max(1, min(team.size, len(leaves) // _ROWS_PER_THREAD))
    keys, starts = _sort_by_leaf(residuals, weights, leaves, n_nodes, team, members)
    if peers.size > 1:
        return _select_among(peers, keys, starts, weights is not None, quantile)
    return _select(keys, starts, weights is not None, quantile, team, members)


def _positions(sizes: Int64s, quantile: float) -> Float64s:
    """Where the quantile lies among so many sorted values of equal weight, counted from 0."""
    return np.asarray(np.clip(quantile * (sizes + 1.0) - 1, 0, sizes - 1))


def _select(keys: Int64s, starts: Int64s, weighted: bool, quantile: float, team: Team, members: int) -> Float32s:
    """Each thread orders the nodes that start in its share of the keys, as far as it needs to."""
    positions = _positions(np.diff(starts), quantile)
    out = np.full(len(positions), np.nan, np.float32)
    shares = [*np.searchsorted(starts, np.arange(members) * starts[-1] // members).tolist(), len(out)]

    def select_share(rank: int) -> None:
        first, last = shares[rank : rank + 2]
        bounds = starts[first : last + 1]
        for (start, stop), position in zip(pairwise(bounds.tolist()), positions[first:last].tolist(), strict=True):
            if stop - start < 2:
                continue
            if weighted:
                keys[start:stop].sort()
            else:
                keys[start:stop].partition(int(position))
        if weighted:
            _reach_share(keys, bounds, float(quantile), out[first:last])
        else:
            _interpolate(keys, bounds, positions[first:last], out[first:last])

    team.run(select_share, members)
    return out


def _select_among(peers: Peers, keys: Int64s, starts: Int64s, weighted: bool, quantile: float) -> Float32s:
    """Peers find the keys on either side of each node's quantile, and each interpolates between them."""
    sizes = peers.sum(np.diff(starts))
    if weighted:
        totals = peers.sum(np.bincount(*_nodes_and_weights(keys, starts), len(sizes)).astype(float))
        pairs, fractions = [_find_among(peers, keys, starts, totals * quantile * _ALMOST)] * 2, np.zeros(len(sizes))
    else:
        places, fractions = np.divmod(_positions(sizes, quantile), 1)
        pairs = [_find_among(peers, keys, starts, places + step) for step in (1, 2)]
    out = np.empty(len(sizes), np.float32)
    _interpolate(np.column_stack(pairs).ravel(), 2 * np.arange(len(starts)), fractions, out)
    out[sizes == 0] = np.nan
    return out


def _find_among(peers: Peers, keys: Int64s, starts: Int64s, wanted: Float64s) -> Int64s:
    """Each node's first key at which all peers' cumulative weight reaches `wanted`, or else its last.

    The value is found a byte at a time from the weight under each possible byte, so no key leaves its peer.
    """
    nodes, weights = _nodes_and_weights(keys, starts)
    codes, every = (keys >> 32) + 2**31, np.arange(len(wanted))
    found, before = np.zeros(len(wanted), np.int64), np.zeros((len(wanted), 1))
    for shift in 24, 16, 8, 0:
        own = np.bincount(nodes << 8 | codes >> shift & 255, weights, 256 * len(wanted)).astype(float)
        masses = peers.sum(own).reshape(-1, 256)
        reached = np.hstack([before, masses]).cumsum(axis=1)
        chosen = ((masses > 0) & (reached[:, 1:] >= np.minimum(wanted, reached[:, -1])[:, None])).argmax(axis=1)
        found, before = found << 8 | chosen, reached[every, chosen, None]
        left = codes >> shift == found[nodes]
        nodes, weights, codes = nodes[left], weights[left], codes[left]
    return (found - 2**31) << 32


def _nodes_and_weights(keys: Int64s, starts: Int64s) -> tuple[Int64s, Float32s]:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts)), keys.astype(np.int32).view(np.float32)


def _sort_by_leaf(
    residuals: Float32s, weights: Float32s | None, leaves: Int32s, n_nodes: int, team: Team, members: int
) -> tuple[Int64s, Int64s]:
    """A counting sort: keys of residual and weight, and where each node's keys start, (n_nodes + 1,)."""
    runs = [slice(*bounds) for bounds in pairwise(split_rows(len(leaves), members))]
    values, masses = readable(residuals), NO_WEIGHTS if weights is None else readable(weights)
    nodes = np.require(leaves, np.int32, ["C", "W"])
    counts = np.zeros((members, n_nodes + 16), np.int64)  # padded, so that threads share no cache line
    team.run(lambda rank: _count(nodes[runs[rank]], masses[runs[rank]], counts[rank]), members)
    cursors = np.ascontiguousarray(counts.T.cumsum().reshape(-1, members).T - counts)
    starts = cursors[0, : n_nodes + 1].copy()
    keys = np.empty(starts[-1], np.int64)
    team.run(
        lambda rank: _scatter(nodes[runs[rank]], values[runs[rank]], masses[runs[rank]], cursors[rank], keys), members
    )
    return keys, starts


@kernel
def _count(leaves: Int32s, weights: Float32s, counts: Int64s) -> None:
    for row in range(len(leaves)):
        if leaves[row] >= 0 and (len(weights) == 0 or weights[row] > 0):
            counts[index(leaves[row])] += 1


@kernel
def _scatter(leaves: Int32s, residuals: Float32s, weights: Float32s, cursors: Int64s, keys: Int64s) -> None:
    for row in range(len(leaves)):
        weight = weights[row] if len(weights) else ONE
        if leaves[row] >= 0 and weight > 0:
            leaf = index(leaves[row])
            slot = cursors[leaf]
            cursors[leaf] = slot + 1
            keys[index(slot)] = pack_weighted(residuals[row], weight)


@kernel
def _interpolate(keys: Int64s, starts: Int64s, positions: Float64s, out: Float32s) -> None:
    """Each node's keys are partitioned at its position, rounded down."""
    for node in range(len(out)):
        if starts[node] < starts[node + 1]:
            whole = int(positions[node])
            lower, last = starts[node] + whole, starts[node + 1] - 1
            successor = keys[last]
            for slot in range(lower + 1, last):
                successor = min(successor, keys[index(slot)])
            value = np.float64(value_of(keys[lower]))
            out[node] = value + (positions[node] - whole) * (value_of(successor) - value)


@kernel
def _reach_share(keys: Int64s, starts: Int64s, quantile: float, out: Float32s) -> None:
    """Each node's keys are sorted."""
    for node in range(len(out)):
        total = 0.0
        for slot in range(starts[node], starts[node + 1]):
            total += weight_of(keys[index(slot)])
        wanted = total * quantile * _ALMOST
        reached = 0.0
        for slot in range(starts[node], starts[node + 1]):
            reached += weight_of(keys[index(slot)])
            if reached >= wanted:
                out[node] = value_of(keys[index(slot)])
                break
