"""Losses of one margin and one label, each as (gradient, hessian) per unit of weight."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy import float32

from engine.arrays import Float32s
from engine.jit import inline, kernel
from engine.objectives.elementary import ONE, TINY, TWO, ZERO, Real, at_least, exp, log1p, sigmoid

Derivatives = tuple[Real, Real]
Loss = Callable[[Real, Real, Real], Derivatives]
"""Of a margin, a label and the loss's one setting."""

JUST_ABOVE_MINUS_ONE = float32(-1 + 1e-6)


@inline
def squared_error(margin: Real, label: Real, _setting: Real) -> Derivatives:
    return margin - label, ONE


@inline
def squared_log_error(margin: Real, label: Real, _setting: Real) -> Derivatives:
    margin = at_least(margin, JUST_ABOVE_MINUS_ONE)
    error, shifted = log1p(margin) - log1p(label), ONE + margin
    return error / shifted, at_least((ONE - error) / (shifted * shifted), float32(1e-6))


@inline
def pseudo_huber(margin: Real, label: Real, slope: Real) -> Derivatives:
    error = np.float64(margin) - label  # its square may not fit a float32
    shrink = 1 / np.sqrt(1 + (error / slope) ** 2)
    return float32(error * shrink), float32(shrink**3)


@inline
def absolute_error(margin: Real, label: Real, _setting: Real) -> Derivatives:
    return (ONE if margin > label else ZERO) - (ONE if margin < label else ZERO), ONE


@inline
def pinball(margin: Real, label: Real, quantile: Real) -> Derivatives:
    return ONE - quantile if margin >= label else -quantile, ONE


@inline
def logistic(margin: Real, label: Real, _setting: Real) -> Derivatives:
    probability = sigmoid(margin)
    return probability - label, at_least(probability * (ONE - probability), TINY)


@inline
def hinge(margin: Real, label: Real, _setting: Real) -> Derivatives:
    side = TWO * label - ONE
    active = ONE if side * margin < ONE else ZERO
    return -side * active, active


@inline
def poisson(margin: Real, label: Real, step_limit: Real) -> Derivatives:
    return exp(margin) - label, exp(margin + step_limit)


@inline
def gamma(margin: Real, label: Real, _setting: Real) -> Derivatives:
    ratio = label / exp(margin)
    return ONE - ratio, ratio


@inline
def tweedie(margin: Real, label: Real, power: Real) -> Derivatives:
    observed, expected = label * exp((ONE - power) * margin), exp((TWO - power) * margin)
    return expected - observed, (power - ONE) * observed + (TWO - power) * expected


@inline
def softmax(probability: Real, is_label: Real) -> Derivatives:
    """For one class, from its probability."""
    return probability - is_label, at_least(TWO * probability * (ONE - probability), TINY)


@cache
def gradient_kernel(loss: Loss) -> Callable[[Float32s, Float32s, Float32s, float, Float32s], None]:
    """The loop over rows, compiled around one loss."""

    def fill(margins: Float32s, labels: Float32s, weights: Float32s, setting: float, out: Float32s) -> None:
        """`out` is flat, gradient and hessian in turn: a stride that the compiler knows lets it vectorise."""
        for row in range(len(labels)):
            weight = weights[row] if len(weights) else ONE
            gradient, hessian = loss(margins[row], labels[row], float32(setting))
            out[2 * row] = gradient * weight
            out[2 * row + 1] = hessian * weight

    fill.__qualname__ = f"fill_{loss.__name__}"  # numba names cache files after this
    return kernel(fill)
