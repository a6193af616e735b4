"""The sampling rule, written with operators and ufuncs alone so that it serves scalars and any kind of array.

Gradient-based sampling keeps a row with probability min(1, score / threshold) and divides its gradient and
hessian by that probability. Sums stay unbiased, and their variance is the least possible for the sample's size.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from engine.jit import inline

CERTAIN = 2**30
"""Probabilities are summed as integers on this scale, so that the threshold does not depend on who sums what."""

_HESSIAN_SHARE = 0.1
_TOLERANCE = 1e-4
_SMALLEST = float(np.finfo(np.float32).tiny)


class Tally(NamedTuple):
    """What a threshold would draw from some rows. Tallies of different rows add up."""

    certain: int  # rows that are always kept
    chances: int  # the sum of all rows' `whole_chance`


@inline
def row_score(gradient: Any, hessian: Any) -> Any:
    gradient, hessian = gradient * np.float64(1), hessian * np.float64(1)  # squares may not fit float32
    return np.sqrt(gradient * gradient + _HESSIAN_SHARE * hessian * hessian)


@inline
def keep_chance(score: Any, threshold: Any) -> Any:
    return np.minimum(score / threshold, np.float32(1))


@inline
def whole_chance(score: Any, threshold: Any) -> Any:
    return np.ceil(keep_chance(score, threshold) * np.float32(CERTAIN))


@inline
def row_factor(chance: Any, draw: Any) -> Any:
    """What a row's gradient and hessian are multiplied by: 1 / chance if it is drawn, else 0."""
    return (draw < chance) / np.maximum(chance, np.float32(_SMALLEST))


def find_threshold(tally: Callable[[np.float32], Tally], largest_score: float, n_rows: int, share: float) -> np.float32:
    """The threshold at which `share` of the rows are expected, or, if too few have a score, all that have one.

    Each step solves exactly for the rows not yet certain. It comes down on the answer from above and never passes it.
    """
    wanted = max(1, int(n_rows * share))
    threshold = max(largest_score, _SMALLEST)
    certain, chances = 0, tally(np.float32(threshold)).chances
    while threshold > _SMALLEST and abs(chances / CERTAIN - wanted) > _TOLERANCE * wanted and certain < wanted:
        threshold = max(threshold * (chances / CERTAIN - certain) / (wanted - certain), _SMALLEST)
        certain, chances = tally(np.float32(threshold))
    return np.float32(threshold)
