"""The scales on which models answer, and the way from each to margins and back."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Int64s
from engine.errors import ParameterError
from engine.jit import kernel
from engine.objectives.elementary import exp, sigmoid
from engine.objectives.rows import readable


class Link(NamedTuple):
    to_output: Callable[[Float32s], Float32s]
    to_margin: Callable[[float], float]


def both_probabilities(margins: Float32s) -> Float32s:
    """(2, n_rows) from logits (1, n_rows)."""
    out = np.empty((2, margins.shape[1]), np.float32)
    _fill_both_probabilities(readable(margins), out)
    return out


def uncrossed(quantiles: Sequence[float]) -> Link:
    """Each quantile has trees of its own, so their margins can cross. Sorting a row's never raises its loss."""
    return Link(partial(_sort_outputs, np.argsort(quantiles, kind="stable")), float) if len(quantiles) > 1 else IDENTITY


def _sort_outputs(rising: Int64s, margins: Float32s) -> Float32s:
    values = margins[rising]
    crossed = np.flatnonzero((values[1:] < values[:-1]).any(axis=0))
    out = margins.copy()
    out[rising[:, None], crossed] = np.sort(values[:, crossed], axis=0)
    return out


def _probability(margins: Float32s) -> Float32s:
    out = np.empty(margins.shape, np.float32)
    _fill_sigmoid(readable(margins), out)
    return out


def _exponential(margins: Float32s) -> Float32s:
    out = np.empty(margins.shape, np.float32)
    _fill_exp(readable(margins), out)
    return out


def _logit(score: float) -> float:
    if not 0 <= score <= 1:
        raise ParameterError(f"`base_score` is a probability under this objective. Set it from 0 to 1, not {score:g}.")
    score = min(max(score, 1e-6), 1 - 1e-6)
    return math.log(score / (1 - score))


def _logarithm(score: float) -> float:
    if not score > 0:
        raise ParameterError(f"This objective predicts positive values. Set `base_score` above 0, not {score:g}.")
    return math.log(score)


IDENTITY = Link(lambda margins: margins, float)
LOGIT = Link(_probability, _logit)
LOG = Link(_exponential, _logarithm)
STEP = Link(lambda margins: (margins > 0).astype(np.float32), float)


@kernel
def _fill_sigmoid(margins: Float32s, out: Float32s) -> None:
    for row in range(margins.shape[1]):
        out[0, row] = sigmoid(margins[0, row])


@kernel
def _fill_both_probabilities(margins: Float32s, out: Float32s) -> None:
    for row in range(margins.shape[1]):
        out[0, row] = sigmoid(-margins[0, row])  # 1 - p would lose a small probability
        out[1, row] = sigmoid(margins[0, row])


@kernel
def _fill_exp(margins: Float32s, out: Float32s) -> None:
    for row in range(margins.shape[1]):
        out[0, row] = exp(margins[0, row])
