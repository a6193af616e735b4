"""Groups of rows for ranking: their order by margin, and the sums from which ranking metrics are made."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Float64s, Int32s, Int64s
from engine.data.matrix import Targets
from engine.jit import index, kernel
from engine.objectives.keys import CARGO, pack
from engine.objectives.lanes import LANES
from engine.objectives.rows import NOT_NEGATIVE, Domain, per_targets, readable, rows_of
from engine.simd import count_at_most, load
from engine.sums import steady_sum
from engine.threads import SOLO, Team

NO_CUTOFF = sys.maxsize

_ROWS_PER_THREAD = 15_000
_COUNTED_SIZE = 256
"""Up to this size, counting the rows ahead of each row is quicker than a call to numpy's sort."""


class Groups(NamedTuple):
    starts: Int64s  # (n_groups + 1,)
    sizes: Int64s  # (n_groups,) none is 0
    weights: Float64s  # (n_groups,) with mean 1 among all peers' groups
    largest: int
    total_weight: float  # of all peers' groups


class Measure(NamedTuple):
    """A sum over a group's leading rows of gain times discount."""

    family: str  # "ndcg", "map" or "pre"
    cutoff: int
    exponential_gain: bool = False


@per_targets
def groups_of(targets: Targets) -> Groups:
    """Rows without groups are one group."""
    given = [0, len(targets.labels)] if targets.group_starts is None else targets.group_starts
    starts = np.unique(given).astype(np.int64)
    sizes = np.diff(starts)
    weights = np.ones(len(sizes))
    if targets.weights is not None and targets.group_starts is not None:
        weights[:] = targets.weights[starts[:-1]]
    weights /= steady_sum(weights, targets.peers) / targets.peers.sum(len(sizes))
    return Groups(starts, sizes, weights, int(sizes.max(initial=0)), steady_sum(weights, targets.peers))


def relevance_domain(exponential_gain: bool) -> Domain:
    if not exponential_gain:
        return NOT_NEGATIVE
    return Domain("from 0 to 31 (or any above, with `ndcg_exp_gain` false)", lambda y: (y >= 0) & (y <= 31))


@per_targets
def gains_of(targets: Targets, exponential: bool) -> Float32s:
    labels = rows_of(targets).labels
    return readable((np.exp2(labels, dtype=np.float64) - 1).astype(np.float32)) if exponential else labels


@per_targets
def discounts_of(targets: Targets, family: str) -> Float64s:
    """By position, as far as the largest group reaches."""
    ranks = np.arange(1.0, groups_of(targets).largest + 1)
    divisors: dict[str, Float64s] = {"ndcg": np.log2(1 + ranks), "map": ranks, "pre": np.ones_like(ranks)}
    return 1 / divisors[family]


def map_ranked(work: Callable[[slice, Int64s, Int64s], None], margins: Float32s, groups: Groups, team: Team) -> None:
    """Call `work(run, starts, order)` on runs of groups, across the team.

    `starts` bounds the run's groups. From a group's start on, `order` holds its rows by falling margin, ties in
    row order, each as the cargo of a key and counted from that start.
    """
    members = max(1, min(team.size, len(margins) // _ROWS_PER_THREAD))
    bounds = np.searchsorted(groups.starts, np.arange(members + 1) * len(margins) // members).tolist()
    order = np.empty(len(margins), np.int64)

    def rank_run(member: int) -> None:
        first, last = bounds[member : member + 2]
        starts = groups.starts[first : last + 1]
        _order_rows(
            margins, starts, np.empty(_COUNTED_SIZE + LANES, np.float32), np.empty(_COUNTED_SIZE, np.int32), order
        )
        if groups.largest > _COUNTED_SIZE:
            for group in np.flatnonzero(groups.sizes[first:last] > _COUNTED_SIZE).tolist():
                order[starts[group] : starts[group + 1]].sort()
        work(slice(first, last), starts, order)

    team.run(rank_run, members)


@per_targets
def best_sums(targets: Targets, measure: Measure) -> Float64s:
    """What each group's sum is divided by: that of the ideal order, or for precision the number of rows counted."""
    if measure.family == "pre":
        return np.minimum(groups_of(targets).sizes, measure.cutoff).astype(np.float64)
    return _sums(measure, rows_of(targets).labels, targets, SOLO)


def mean_over_groups(measure: Measure, if_irrelevant: float, margins: Float32s, targets: Targets, team: Team) -> float:
    """`if_irrelevant` is the score of a group with nothing relevant in it."""
    best, groups = best_sums(targets, measure), groups_of(targets)
    sums = _sums(measure, readable(margins[0]), targets, team)
    scores = np.divide(sums, best, out=np.full(len(best), if_irrelevant), where=best > 0)
    return steady_sum(scores * groups.weights, targets.peers) / groups.total_weight


def _sums(measure: Measure, margins: Float32s, targets: Targets, team: Team) -> Float64s:
    groups, family = groups_of(targets), measure.family
    gains = gains_of(targets, measure.exponential_gain)
    discounts = discounts_of(targets, family)[: measure.cutoff]
    sums = np.empty(len(groups.sizes))

    def sum_run(run: slice, starts: Int64s, order: Int64s) -> None:
        _sum_leading(order, starts, gains, discounts, family == "map", sums[run])

    map_ranked(sum_run, margins, groups, team)
    return sums


@kernel
def _order_rows(margins: Float32s, starts: Int64s, negated: Float32s, ties: Int32s, order: Int64s) -> None:
    """Put small groups in order. Larger ones get keys, which the caller sorts."""
    for group in range(len(starts) - 1):
        start, size = starts[group], starts[group + 1] - starts[group]
        if size > _COUNTED_SIZE:
            for row in range(size):
                order[index(start + row)] = pack(-margins[index(start + row)], row)
            continue
        for row in range(size):
            margin = margins[index(start + row)]
            negated[row] = -margin if margin == margin else np.float32(np.inf)  # a NaN would find no place
            ties[row] = 0
        for padding in range(LANES):
            negated[index(size + padding)] = np.nan
        for row in range(size - 1, -1, -1):
            last_tied = -1
            for chunk in range(0, size, LANES):
                last_tied += count_at_most(load(negated, chunk, LANES), negated[index(row)])
            order[index(start + last_tied - ties[index(last_tied)])] = row
            ties[index(last_tied)] += 1


@kernel
def _sum_leading(
    order: Int64s, starts: Int64s, gains: Float32s, discounts: Float64s, times_hits: bool, sums: Float64s
) -> None:
    for group in range(len(sums)):
        start = starts[group]
        total = hits = 0.0
        for position in range(min(starts[group + 1] - start, len(discounts))):
            gain = gains[index(start + (order[index(start + position)] & CARGO))]
            hits += gain
            total += gain * discounts[position] * (hits if times_hits else 1.0)
        sums[group] = total
