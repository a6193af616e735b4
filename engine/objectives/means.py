"""Metrics that are the weighted mean of a cost for each row."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy import float32, float64

from engine.arrays import Float32s, Float64s
from engine.data.matrix import Targets
from engine.jit import index, inline, kernel, subroutine
from engine.objectives.elementary import (
    ONE,
    TINY,
    TWO,
    ZERO,
    Real,
    at_least,
    at_most,
    exp,
    log,
    log1p,
    log1p_of_fraction,
)
from engine.objectives.losses import JUST_ABOVE_MINUS_ONE
from engine.objectives.rows import per_targets, readable, rows_of
from engine.threads import ROW_BLOCK, Team

Cost = Callable[[Real, Real, Real], Real]
"""Of a prediction, a label and the metric's one setting."""
Predictor = Callable[[Float32s, Float32s, int, int], Float32s]
"""From all margins and labels, the predictions that a cost takes for the rows from `start` to `stop`."""

_MARGINS_PER_THREAD = 150_000
_WORST_SURPRISE = float32(-np.log(TINY))


@inline
def squared(prediction: Real, label: Real, _setting: Real) -> Real:
    return (float64(prediction) - label) ** 2


@inline
def squared_log(prediction: Real, label: Real, _setting: Real) -> Real:
    error = log1p(at_least(prediction, JUST_ABOVE_MINUS_ONE)) - log1p(label)
    return error * error


@inline
def absolute(prediction: Real, label: Real, _setting: Real) -> Real:
    return abs(float64(prediction) - label)


@inline
def relative(prediction: Real, label: Real, _setting: Real) -> Real:
    return abs((float64(prediction) - label) / label)


@inline
def pseudo_huber(prediction: Real, label: Real, slope: Real) -> Real:
    error = float64(prediction) - label
    return error**2 / (1 + np.sqrt(1 + (error / slope) ** 2))  # slope² (s - 1), without the cancellation


@inline
def pinball(prediction: Real, label: Real, quantile: Real) -> Real:
    shortfall = float64(label) - prediction
    return shortfall * (quantile if shortfall > 0 else quantile - ONE)


@inline
def cross_entropy(logit: Real, label: Real, _setting: Real) -> Real:
    """From the logit, because a float32 probability rounds to 1 long before the loss stops growing."""
    shared = log1p_of_fraction(exp(-abs(logit)))
    if_positive = at_most(shared + at_least(-logit, ZERO), _WORST_SURPRISE)
    if_negative = at_most(shared + at_least(logit, ZERO), _WORST_SURPRISE)
    return label * if_positive + (ONE - label) * if_negative


@inline
def surprise(label_probability: Real, _label: Real, _setting: Real) -> Real:
    return -log(at_least(label_probability, TINY))


@inline
def wrong_side(prediction: Real, label: Real, threshold: Real) -> Real:
    return ONE - label if prediction > threshold else label


@inline
def wrong_class(best_class: Real, label: Real, _setting: Real) -> Real:
    return ONE if best_class != label else ZERO


@inline
def poisson(prediction: Real, label: Real, _setting: Real) -> Real:
    """Without the term of the label alone, which is `mean_log_factorial`."""
    prediction = at_least(prediction, TINY)
    return prediction - float64(label) * log(prediction)


@inline
def tweedie(prediction: Real, label: Real, power: Real) -> Real:
    prediction = at_least(prediction, TINY)
    return exp((ONE - power) * log(prediction)) * (prediction / (TWO - power) + label / (power - ONE))


@inline
def gamma_deviance(prediction: Real, label: Real, _setting: Real) -> Real:
    ratio = (label + float32(1e-6)) / (at_least(prediction, ZERO) + float32(1e-6))
    return TWO * (ratio - ONE - log(ratio))


@inline
def gamma(prediction: Real, label: Real, _setting: Real) -> Real:
    prediction = at_least(prediction, TINY)
    return label / prediction + log(prediction)


def mean_cost(cost: Cost, setting: float, predict: Predictor, margins: Float32s, targets: Targets, team: Team) -> float:
    labels, weights, total_weight, peers = rows_of(targets)
    margins, sum_blocks = readable(margins), _sum_kernel(cost)
    sums = np.zeros(-(-len(labels) // ROW_BLOCK))

    def sum_run(start: int, stop: int) -> None:
        predictions, run = readable(predict(margins, labels, start, stop)), slice(start, stop)
        sum_blocks(predictions, labels[run], weights[run], setting, np.empty(ROW_BLOCK), sums[start // ROW_BLOCK :])

    team.map_rows(sum_run, len(labels), _MARGINS_PER_THREAD // len(margins))
    return peers.sum(float(np.add.reduce(sums))) / total_weight


@per_targets
def mean_log_factorial(targets: Targets) -> float:
    counts, which = np.unique(targets.labels, return_inverse=True)
    return rows_of(targets).mean(np.array([math.lgamma(count + 1) for count in counts.tolist()])[which])


@cache
def _sum_kernel(cost: Cost) -> Callable[[Float32s, Float32s, Float32s, float, Float64s, Float64s], None]:
    """The loop over rows, compiled around one cost."""

    def sum_blocks(
        predictions: Float32s, labels: Float32s, weights: Float32s, setting: float, costs: Float64s, sums: Float64s
    ) -> None:
        for first in range(0, len(labels), ROW_BLOCK):
            size = min(ROW_BLOCK, len(labels) - first)
            for offset in range(size):
                row = index(first + offset)
                weight = weights[row] if len(weights) else ONE
                costs[offset] = float64(cost(predictions[row], labels[row], float32(setting))) * weight
            sums[first // ROW_BLOCK] = _fold(costs, size)

    sum_blocks.__qualname__ = f"sum_{cost.__name__}"  # numba names cache files after this
    return kernel(sum_blocks)


@subroutine
def _fold(values: Float64s, size: int) -> float:
    """Sum by adding the upper half onto the lower: a fixed order that vectorises, which a running total does not."""
    while size > 1:
        upper = (size + 1) // 2
        for position in range(size - upper):
            values[position] += values[index(upper + position)]
        size = upper
    return values[0]  # type: ignore[no-any-return]
