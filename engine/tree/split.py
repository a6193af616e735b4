"""Comparing a node's possible splits.

Every kind of split comes down to a list of candidates, each given by the sums on one side. Among equal gains the
lowest feature wins, and within a feature the first candidate tried.
"""

import numpy as np

from engine.arrays import Float64s, Int64s, Record, Records
from engine.jit import as_int64, index, inline, subroutine
from engine.tree.gain import Penalties, node_weight, split_gain
from engine.tree.quantise import GRADIENT, HESSIAN
from engine.tree.state import NONE

_FEASIBLE = 1e-300  # the least gain of a candidate with enough weight on both sides; the others get 0


@inline
def weight_of(gradient: int, hessian: int, bounds: Record, status: Record, penalties: Penalties) -> float:
    real_gradient, real_hessian = gradient * status.gradient_unit, hessian * status.hessian_unit
    return node_weight(real_gradient, real_hessian, bounds.lower, bounds.upper, penalties)


@subroutine
def best_candidate(
    sums: Int64s, count: int, direction: int, node: Record, status: Record, penalties: Penalties, gains: Float64s
) -> float:
    """Note each candidate's gain and return the highest. With a `direction`, the other side must lie that way."""
    gradient, hessian, lower, upper = node.gradient, node.hessian, node.lower, node.upper
    gradient_unit, hessian_unit, least = status.gradient_unit, status.hessian_unit, status.least_hessian
    # Gains are not negative, so their bits order as they do, and an integer maximum can be vectorised.
    highest, unsplit = 0, node.score
    for candidate in range(count):
        near_gradient, near_hessian = sums[GRADIENT, index(candidate)], sums[HESSIAN, index(candidate)]
        feasible = (near_hessian >= least) & (hessian - near_hessian >= least)
        near_g, near_h = near_gradient * gradient_unit, near_hessian * hessian_unit
        far_g, far_h = (gradient - near_gradient) * gradient_unit, (hessian - near_hessian) * hessian_unit
        gain = split_gain(near_g, near_h, far_g, far_h, direction, lower, upper, unsplit, penalties)
        gain = (gain if gain > _FEASIBLE else _FEASIBLE) if feasible else 0.0
        gains[candidate] = gain
        highest = max(highest, as_int64(np.float64(gain).view(np.int64)))
    return np.int64(highest).view(np.float64)


@inline
def beats(gain: float, column: int, best: Record, columns: Records) -> bool:
    if gain == best.gain and best.column != NONE:
        return columns[column].feature < columns[best.column].feature  # type: ignore[no-any-return]
    return gain > best.gain  # type: ignore[no-any-return]


@inline
def keep_candidate(
    sums: Int64s, candidate: int, is_left: bool, gain: float, column: int, node: Record, best: Record
) -> None:
    gradient, hessian = sums[GRADIENT, index(candidate)], sums[HESSIAN, index(candidate)]
    best.gain, best.column = gain, column
    best.left_gradient = gradient if is_left else node.gradient - gradient
    best.left_hessian = hessian if is_left else node.hessian - hessian
