"""LambdaRank: a logistic loss on pairs of rows, each weighted by what swapping the two would do to the metric.

For all three metrics that change is min(|gain gap|, 1) * |lead - trail|. The gains are scaled once for each
dataset; `lead` belongs to the earlier of the two positions and `trail` to the later.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import float32

from engine.arrays import Float32s, Float64s, Int32s, Int64s
from engine.data.matrix import Targets
from engine.errors import LabelError
from engine.hashing import derive_key, mix, uniform
from engine.jit import index, inline, kernel, subroutine
from engine.objectives.base import Objective, Task
from engine.objectives.elementary import ONE, TWO, ZERO, Real, exp
from engine.objectives.groups import (
    NO_CUTOFF,
    Measure,
    best_sums,
    discounts_of,
    gains_of,
    groups_of,
    map_ranked,
    relevance_domain,
)
from engine.objectives.keys import CARGO
from engine.objectives.lanes import LANES, magnitude, total, where_positive
from engine.objectives.rows import FINITE, ZERO_OR_ONE, check_labels, per_targets, place_of, readable
from engine.simd import load, splat, store
from engine.threads import Team

_PARTNER_DRAWS = int.from_bytes(b"partner")  # sets these draws apart from others with the same seed

# The lines of a sheet, which holds one group in ranked order. OPEN is 1 where a row still awaits pairing.
_MARGIN, _GAIN, _LEAD, _TRAIL, _ODDS, _OPEN, _GRADIENT, _HESSIAN, _LINES = range(9)
_PAIRWISE, _NDCG, _MAP = range(3)
_FAMILIES = {"rank:pairwise": _PAIRWISE, "rank:ndcg": _NDCG, "rank:map": _MAP}
_NO_RIVALS = np.empty((0, 3), np.int32)


class Pairing(NamedTuple):
    draws_partners: bool  # or else pairs the leading positions with all later ones
    breadth: int  # how many partners for each row, or how many leading positions
    divides_by_gap: bool
    scales_groups: bool


@dataclass(frozen=True)
class LambdaRank(Objective):
    name: str
    pairing: Pairing
    exponential_gain: bool
    seed: int
    default_metric: str
    task: Task = "ranking"
    n_outputs: int = 1

    def check(self, targets: Targets) -> None:
        if targets.group_starts is None:
            raise LabelError(f"`{self.name}` ranks rows within groups. Set `group` to the column that names them.")
        domains = {"rank:ndcg": relevance_domain(self.exponential_gain), "rank:map": ZERO_OR_ONE}
        check_labels(targets, domains.get(self.name, FINITE), self.name)

    def intercepts(self, targets: Targets, base_score: float | None) -> Float32s:
        return np.full(1, base_score or 0, np.float32)

    def fill_gradients(self, margins: Float32s, targets: Targets, out: Float32s, round_number: int, team: Team) -> None:
        groups, family, pairing = groups_of(targets), _FAMILIES[self.name], self.pairing
        cutoff = NO_CUTOFF if pairing.draws_partners else pairing.breadth
        gains = _scaled_gains(targets, family, cutoff, self.exponential_gain)
        discounts = discounts_of(targets, "map" if family == _MAP else "ndcg")
        rivals = _rivals(targets) if pairing.draws_partners else _NO_RIVALS
        key = derive_key(self.seed, _PARTNER_DRAWS, round_number) if pairing.draws_partners else np.uint64(0)
        scores, pairs = readable(margins[0]), out.reshape(-1, 2, copy=False)
        first_row, _ = place_of(targets)

        def fill_run(run: slice, starts: Int64s, order: Int64s) -> None:
            width = groups.sizes[run].max(initial=0) + LANES
            sheet, positions = np.zeros((_LINES, width), np.float32), np.empty(width, np.int32)
            ranked = _Ranked(starts, groups.weights[run], order, scores, gains, discounts, rivals, first_row)
            _fill_gradients(ranked, family, pairing, key, sheet, positions, pairs)

        map_ranked(fill_run, scores, groups, team)

    def transform(self, margins: Float32s) -> Float32s:
        return margins


class _Ranked(NamedTuple):
    """A run of groups. The arrays by row cover all rows."""

    starts: Int64s  # (n_groups + 1,)
    weights: Float64s  # (n_groups,)
    order: Int64s  # (n_rows,) see `map_ranked`
    margins: Float32s  # (n_rows,)
    gains: Float32s  # (n_rows,)
    discounts: Float64s  # by position
    rivals: Int32s  # (n_rows, 3) see `_rivals`
    first_row: int  # among all peers' rows


@per_targets
def _scaled_gains(targets: Targets, family: int, cutoff: int, exponential: bool) -> Float32s:
    if family == _PAIRWISE:  # unequal labels are then at least 1 apart
        return readable(np.unique(targets.labels, return_inverse=True)[1].astype(np.float32))
    measure = Measure("ndcg", cutoff, exponential) if family == _NDCG else Measure("map", NO_CUTOFF)
    best = best_sums(targets, measure)
    divisors = np.repeat(np.where(best > 0, best, 1), groups_of(targets).sizes)
    return readable((gains_of(targets, measure.exponential_gain) / divisors).astype(np.float32))


@per_targets
def _rivals(targets: Targets) -> Int32s:
    """What it takes to draw a row with another label, (n_rows, 3), all counted from the start of the group.

    Column 0 lists the group's rows by label. Columns 1 and 2 say where in that list the rows with this row's
    label start, and how many they are.
    """
    groups = groups_of(targets)
    offsets = np.repeat(groups.starts[:-1], groups.sizes)
    levels, level = np.unique(targets.labels, return_inverse=True)
    keys = offsets * len(levels) + level
    by_label = np.argsort(keys, kind="stable")
    first, last = np.searchsorted(keys[by_label], [keys, keys + 1])
    return np.stack([by_label - offsets, first - offsets, last - first], axis=1).astype(np.int32)


@inline
def pair_derivatives(gain_gap: Real, reach: Real, odds: Real, later_odds: Real) -> tuple[Real, Real]:
    """The later row's gradient, which is minus the earlier row's, and the hessian of both. Scalars or vectors.

    `gain_gap` is the earlier row's gain less the later's, and the odds are e^margin up to a common factor.
    """
    spread = magnitude(gain_gap)
    inverse = ONE / (odds + later_odds)
    change = where_positive(spread - ONE, ONE, spread) * reach * inverse
    return where_positive(gain_gap, later_odds, ZERO - odds) * change, TWO * odds * inverse * later_odds * change


@inline
def _reach(lead: Real, trail: Real, margin_gap: Real, by_gap: Real) -> Real:
    return magnitude(lead - trail) / where_positive(by_gap, margin_gap + float32(0.01), ONE)


@kernel
def _fill_gradients(
    ranked: _Ranked, family: int, pairing: Pairing, key: np.uint64, sheet: Float32s, positions: Int32s, out: Float32s
) -> None:
    for group in range(len(ranked.weights)):
        start, size = ranked.starts[group], ranked.starts[group + 1] - ranked.starts[group]
        hits = reciprocal_ranks = 0.0
        for position in range(size):
            row = ranked.order[index(start + position)] & CARGO
            positions[index(row)] = position
            gain, discount = ranked.gains[index(start + row)], ranked.discounts[position]
            lead, trail = (1.0, 0.0) if family == _PAIRWISE else (discount, discount)
            if family == _MAP:
                # Moving a hit past other hits changes their precision too; these running sums account for that.
                hit = 1.0 if gain > 0 else 0.0
                hits += hit
                reciprocal_ranks += hit * discount
                lead = (hits + 1 - hit) * discount - reciprocal_ranks
                trail = (hits + hit) * discount - reciprocal_ranks
            sheet[_MARGIN, position], sheet[_GAIN, position] = ranked.margins[index(start + row)], gain
            sheet[_LEAD, position], sheet[_TRAIL, position] = lead, trail
            sheet[_OPEN, position], sheet[_GRADIENT, position], sheet[_HESSIAN, position] = ONE, ZERO, ZERO
        for position in range(size, size + LANES):  # padding must hold nothing of an earlier group
            sheet[_GAIN, index(position)] = sheet[_ODDS, index(position)] = sheet[_OPEN, index(position)] = ZERO

        by_gap = ONE if pairing.divides_by_gap and sheet[_MARGIN, 0] != sheet[_MARGIN, size - 1] else ZERO
        if pairing.draws_partners:
            _pair_at_random(sheet, positions, ranked, start, size, pairing.breadth, by_gap, key)
            scale = 1 / pairing.breadth
        else:
            pull = 2 * _pair_leaders(sheet, size, pairing.breadth, by_gap)
            scale = math.log1p(pull) / (math.log(2) * pull) if pull > 0 else 1.0

        weight = float32(ranked.weights[group] * (scale if pairing.scales_groups else 1.0))
        for row in range(size):
            out[index(start + row), 0] = sheet[_GRADIENT, index(positions[row])] * weight
            out[index(start + row), 1] = sheet[_HESSIAN, index(positions[row])] * weight


@subroutine
def _pair_leaders(sheet: Float32s, size: int, n_leaders: int, by_gap: Real) -> float:
    """Pair each leading position with all later ones, a vector at a time. Returns the sum of |gradient|."""
    margins, gains, trails, odds = sheet[_MARGIN], sheet[_GAIN], sheet[_TRAIL], sheet[_ODDS]
    still_open, gradients, hessians = sheet[_OPEN], sheet[_GRADIENT], sheet[_HESSIAN]
    pull = 0.0
    for leader in range(min(n_leaders, size - 1)):
        margin, gain, lead = margins[leader], gains[leader], sheet[_LEAD, leader]
        if leader == 0 or odds[leader] < 1e-6:  # one exp for each row, and again only if the odds near underflow
            for position in range(size - leader):
                odds[index(leader + position)] = exp(margins[index(leader + position)] - margin)
        own_odds = odds[leader]
        still_open[leader] = ZERO
        gradient_sums = hessian_sums = pulls = splat(ZERO, LANES)
        for chunk in range((leader + 1) // LANES * LANES, size, LANES):
            reach = _reach(lead, load(trails, chunk, LANES), margin - load(margins, chunk, LANES), by_gap)
            reach = where_positive(load(still_open, chunk, LANES), reach, ZERO)
            gain_gap = gain - load(gains, chunk, LANES)
            gradient, hessian = pair_derivatives(gain_gap, reach, own_odds, load(odds, chunk, LANES))
            store(gradients, chunk, load(gradients, chunk, LANES) + gradient)
            store(hessians, chunk, load(hessians, chunk, LANES) + hessian)
            gradient_sums, hessian_sums = gradient_sums + gradient, hessian_sums + hessian
            pulls = pulls + magnitude(gradient)
        gradients[leader] -= total(gradient_sums)
        hessians[leader] += total(hessian_sums)
        pull += total(pulls)
    return pull


@subroutine
def _pair_at_random(
    sheet: Float32s, positions: Int32s, ranked: _Ranked, start: int, size: int, draws: int, by_gap: Real, key: np.uint64
) -> None:
    """Pair each row with `draws` rows that have another label."""
    rivals = ranked.rivals
    for row in range(size):
        first_equal, n_equal = rivals[index(start + row), 1], rivals[index(start + row), 2]
        for draw in range(draws if n_equal < size else 0):
            slot = int(uniform(mix(key, ranked.first_row + start + row), draw) * (size - n_equal))
            partner = rivals[index(start + slot + (n_equal if slot >= first_equal else 0)), 0]
            own, other = positions[row], positions[index(partner)]
            early, late = index(min(own, other)), index(max(own, other))
            gap = sheet[_MARGIN, early] - sheet[_MARGIN, late]
            reach = _reach(sheet[_LEAD, early], sheet[_TRAIL, late], gap, by_gap)
            gradient, hessian = pair_derivatives(sheet[_GAIN, early] - sheet[_GAIN, late], reach, ONE, exp(-gap))
            sheet[_GRADIENT, early] -= gradient
            sheet[_GRADIENT, late] += gradient
            sheet[_HESSIAN, early] += hessian
            sheet[_HESSIAN, late] += hessian
