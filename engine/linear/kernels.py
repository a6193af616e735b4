"""One coordinate's step: sum its column against the residuals, solve for its weight, and bring them up to date.

Centring never touches the rows that a column lacks. A centred step moves the bias too, which would add a multiple of
each row's hessian to its gradient; that cancels in every centred sum, so the stored gradients go without it.
"""

from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Float32s, Float64s, Int64s
from engine.jit import index, inline, kernel
from engine.linear.design import FULL, SPARSE, Design
from engine.objectives.lanes import LANES, magnitude, total, where_positive
from engine.simd import load, prefetch, splat

_ZERO = np.float32(0)
_LOOK_AHEAD = 32  # entries
_BLOCK = 64 * LANES  # float32 sums run over no more entries than this
# A centred sum of squares below this share of the plain one is rounding error: the column is constant.
_FLOAT32_NOISE, _FLOAT64_NOISE = 1e-5, 1e-11

Sums = tuple[float, float, float]
"""Over a column x: Σ gradient·x, Σ hessian·x and Σ hessian·x²."""


class Rule(NamedTuple):
    eta: float
    l1: float  # both penalties are multiplied by the total weight of the rows
    l2: float
    center: bool


class Residuals(NamedTuple):
    """One output's quadratic model of the loss, which steps keep up to date through a round."""

    gradients: Float32s  # a row's is at its number times the design's `spacing`
    hessians: Float32s  # likewise
    totals: Float64s  # the sums of those two, and how far the bias has moved


GRADIENT, HESSIAN, BIAS = range(3)


def start_round(pairs: Float32s, eta: float, spacing: int) -> Residuals:
    """From (n_rows, 2) gradients and hessians, the residuals after the step of the bias."""
    room = np.empty(pairs.size, np.float32)
    residuals = Residuals(room, room[len(pairs) if spacing == 1 else 1 :], np.zeros(3))
    _step_bias(pairs, eta, spacing, residuals)
    return residuals


@kernel
def _step_bias(pairs: Float32s, eta: float, spacing: int, out: Residuals) -> None:
    gradient = hessian = 0.0
    for row in range(len(pairs)):
        at, is_skipped = index(row * spacing), pairs[row, 1] < 0
        out.gradients[at] = _ZERO if is_skipped else pairs[row, 0]
        out.hessians[at] = _ZERO if is_skipped else pairs[row, 1]
        gradient += out.gradients[at]
        hessian += out.hessians[at]
    step = -eta * gradient / hessian if hessian else 0.0
    for row in range(len(pairs)):
        out.gradients[index(row * spacing)] += out.hessians[index(row * spacing)] * step
    out.totals[GRADIENT], out.totals[HESSIAN], out.totals[BIAS] = gradient + hessian * step, hessian, step


@inline
def _standardise(value: Any, scale: Any, shift: Any) -> Any:
    """A full column's value, or a vector of them. NaN is not positive, and so becomes 0."""
    return where_positive(magnitude(value), value, _ZERO) * scale - shift


@inline
def sum_column(design: Design, term: int, first: int, last: int, residuals: Residuals) -> Sums:
    """Over the column's entries from `first` up to `last`."""
    gradients, hessians, _ = residuals
    kind, start = design.kinds[term], design.starts[term]
    slope = mass = curvature = 0.0
    if kind != FULL:
        last_listed = index(len(design.rows) - 1)
        for entry in range(index(start + first), index(start + last)):
            upcoming = design.rows[min(entry + index(_LOOK_AHEAD), last_listed)]
            prefetch(gradients, upcoming * design.spacing)
            row = index(design.rows[entry] * design.spacing)
            value = np.float64(design.values[entry]) if kind == SPARSE else 1.0
            slope += gradients[row] * value
            mass += hessians[row] * value
            curvature += hessians[row] * value * value
        return slope, mass, curvature
    scale, shift, tail = design.scales[term], design.shifts[term], last - (last - first) % LANES
    for block in range(first, tail, _BLOCK):
        slopes = masses = curvatures = splat(_ZERO, LANES)
        for at in range(block, min(block + _BLOCK, tail), LANES):
            values = _standardise(load(design.values, start + at, LANES), scale, shift)
            weighted = load(hessians, at, LANES) * values
            slopes = slopes + load(gradients, at, LANES) * values
            masses = masses + weighted
            curvatures = curvatures + weighted * values
        slope, mass, curvature = slope + total(slopes), mass + total(masses), curvature + total(curvatures)
    for at in range(tail, last):
        value = np.float64(_standardise(design.values[start + at], scale, shift))
        slope, mass = slope + gradients[at] * value, mass + hessians[at] * value
        curvature += hessians[at] * value * value
    return slope, mass, curvature


@inline
def solve(design: Design, term: int, sums: Sums, totals: Float64s, rule: Rule, weight: float) -> float:
    """The weight that minimises the penalised quadratic along one term."""
    slope, mass, curvature = sums
    if rule.center and curvature:
        mean, noise = mass / totals[HESSIAN], _FLOAT32_NOISE if design.kinds[term] == FULL else _FLOAT64_NOISE
        centred = curvature - mean * mass
        if centred <= noise * curvature:
            slope = curvature = 0.0
        else:  # gradients are float32 for every kind of column, and a longer step would feed on their rounding
            slope, curvature = slope - mean * totals[GRADIENT], max(centred, _FLOAT32_NOISE * curvature)
    unit = 1 / np.float64(design.scales[term])
    slope, curvature = slope * unit, curvature * unit * unit
    pull = curvature * weight - slope
    if curvature + rule.l2 == 0:
        return 0.0 if abs(pull) < rule.l1 else weight
    inverse = 1 / (curvature + rule.l2)  # unlike `pull`, it need not wait for the step before
    return 0.0 if abs(pull) <= rule.l1 else float((pull - np.copysign(rule.l1, pull)) * inverse)


@inline
def take_step(design: Design, term: int, sums: Sums, totals: Float64s, rule: Rule, weights: Float64s) -> float:
    """Move one weight, and `totals` with it. Returns the step, for `update_gradients`."""
    best = solve(design, term, sums, totals, rule, weights[term])
    rate = 1.0 if best == 0 and rule.l1 else rule.eta  # or a weight would only ever approach 0
    change = rate * (best - weights[term])
    weights[term] += change
    step: float = change * (1 / np.float64(design.scales[term]))
    totals[GRADIENT] += step * sums[1]
    if rule.center and totals[HESSIAN]:
        totals[BIAS] -= step * (sums[1] / totals[HESSIAN] + design.shifts[term])
    return step


@inline
def update_gradients(design: Design, term: int, first: int, last: int, step: float, residuals: Residuals) -> None:
    gradients, hessians, _ = residuals
    kind, start = design.kinds[term], design.starts[term]
    if step == 0:
        return
    if kind == FULL:
        scale, shift, narrow_step = design.scales[term], design.shifts[term], np.float32(step)
        for at in range(first, last):
            value = _standardise(design.values[index(start + at)], scale, shift)
            gradients[index(at)] += hessians[index(at)] * value * narrow_step
    else:
        for entry in range(index(start + first), index(start + last)):
            row = index(design.rows[entry] * design.spacing)
            gradients[row] += hessians[row] * np.float32(design.values[entry] * step if kind == SPARSE else step)


@kernel
def propose(design: Design, terms: Int64s, residuals: Residuals, rule: Rule, weights: Float64s, out: Float64s) -> None:
    """Write how far each of `terms` is from its best weight."""
    for term in terms:
        sums = sum_column(design, term, 0, design.lengths[term], residuals)
        out[term] = abs(solve(design, term, sums, residuals.totals, rule, weights[term]) - weights[term])
