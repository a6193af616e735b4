"""How much of a round to keep. Racing threads can overshoot, and so can Newton steps where the loss is nearly flat."""

from collections.abc import Callable

import numpy as np

from engine.arrays import Float32s, Float64s
from engine.jit import kernel
from engine.linear.kernels import Rule

_ROUNDING = 2.0**-23
_LEAST_GAIN = 0.1  # of what the slope at the start promises
_MOST_HALVINGS = 150


def safe_share(
    start: Float32s,
    move: Float32s,
    gradients_at: Callable[[float], Float32s],
    penalty_at: Callable[[float], float],
) -> float:
    """1 if taking the margins from `start` to `start + move` lowers the penalised loss, else a share that does.

    Objectives give only gradients. For a convex loss, the slope at the end of a move bounds the change from above,
    which settles most rounds at once. Otherwise the move is halved until it does, and the slopes met are integrated.
    """
    first_slope, blur = _slope(gradients_at(0), move, start)
    shares, slopes = [], []
    for halvings in range(_MOST_HALVINGS):
        shares.append(0.5**halvings)
        slopes.append(_slope(gradients_at(shares[-1]), move, start)[0])
        if shares[-1] * slopes[-1] + penalty_at(shares[-1]) <= blur:
            break
    else:
        return 0.0
    if not halvings:
        return 1.0
    penalty = penalty_at(1.0)
    change = penalty - np.trapezoid([*slopes, first_slope], [*shares, 0.0])
    return 1.0 if change <= _LEAST_GAIN * min(first_slope + penalty, 0) + blur else shares[-1]


@kernel
def added_penalty(rule: Rule, old: Float64s, new: Float64s, share: float) -> float:
    """How much the penalty grows over `share` of the way from the `old` weights to the `new`."""
    added = 0.0
    for at in range(len(old) if rule.l1 or rule.l2 else 0):
        step = share * (new[at] - old[at])
        added += rule.l1 * (abs(old[at] + step) - abs(old[at])) + rule.l2 * step * (old[at] + step / 2)
    return added


@kernel
def _slope(pairs: Float32s, move: Float32s, margins: Float32s) -> tuple[float, float]:
    """The loss's derivative along `move`, and the change in loss that rounding the margins could account for."""
    slope = blur = 0.0
    for output in range(len(move)):
        for row in range(move.shape[1]):
            gradient = 0.0 if pairs[output, row, 1] < 0 else np.float64(pairs[output, row, 0])
            slope += gradient * move[output, row]
            blur += abs(gradient * margins[output, row])
    return slope, blur * _ROUNDING
