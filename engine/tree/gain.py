"""What a node's sums of gradients and hessians are worth."""

from typing import NamedTuple

import numpy as np

from engine.jit import as_int64, inline
from engine.params import TreeParams

LEAST_GAIN = 1e-200  # where a search starts; each tree has a higher limit of its own
CODE_MASK = 0xFFFF  # of a `category_key`


class Penalties(NamedTuple):
    reg_lambda: float
    reg_alpha: float
    min_child_weight: float
    step_limit: float  # infinite if there is none
    clipped: bool  # whether a step limit or a monotone constraint can bind


def penalties_of(params: TreeParams) -> Penalties:
    clipped = params.step_limit > 0 or any(params.monotone_constraints)
    return Penalties(params.reg_lambda, params.reg_alpha, params.min_child_weight, params.step_limit or np.inf, clipped)


@inline
def _shrink(gradient: float, penalties: Penalties) -> float:
    return max(abs(gradient) - penalties.reg_alpha, 0.0)


@inline
def node_weight(gradient: float, hessian: float, lower: float, upper: float, penalties: Penalties) -> float:
    """The Newton step, kept within the step limit and then within a node's monotone bounds."""
    size = min(_shrink(gradient, penalties) / (hessian + penalties.reg_lambda), penalties.step_limit)
    size = size if (hessian > 0) & (hessian >= penalties.min_child_weight) else 0.0
    return min(max(-size if gradient > 0 else size, lower), upper)


@inline
def node_score(gradient: float, hessian: float, weight: float, penalties: Penalties) -> float:
    """Twice the fall in loss from taking the step `weight`."""
    penalty = (hessian + penalties.reg_lambda) * weight * weight + 2 * penalties.reg_alpha * abs(weight)
    return -(2 * gradient * weight + penalty)


@inline
def free_pair_score(
    left_gradient: float, left_hessian: float, right_gradient: float, right_hessian: float, penalties: Penalties
) -> float:
    """The sum of two nodes' scores when nothing is clipped, over a common denominator to save a division."""
    left, right = _shrink(left_gradient, penalties), _shrink(right_gradient, penalties)
    left_scale, right_scale = left_hessian + penalties.reg_lambda, right_hessian + penalties.reg_lambda
    return (left * left * right_scale + right * right * left_scale) / (left_scale * right_scale)


@inline
def split_gain(
    near_g: float,
    near_h: float,
    far_g: float,
    far_h: float,
    direction: int,
    lower: float,
    upper: float,
    unsplit: float,
    penalties: Penalties,
) -> float:
    """What two sides score above `unsplit`. With a `direction`, nothing unless the far side's weight lies that way."""
    if penalties.clipped:
        near = node_weight(near_g, near_h, lower, upper, penalties)
        far = node_weight(far_g, far_h, lower, upper, penalties)
        score = node_score(near_g, near_h, near, penalties) + node_score(far_g, far_h, far, penalties)
        score = score if direction * (far - near) >= 0 else unsplit
    else:
        score = free_pair_score(near_g, near_h, far_g, far_h, penalties)
    return score - unsplit


@inline
def category_key(gradient: float, hessian: float, code: int, penalties: Penalties) -> int:
    """An integer that sorts as (weight, code) does."""
    bits = as_int64(np.float32(node_weight(gradient, hessian, -np.inf, np.inf, penalties)).view(np.int32))
    return ((-(bits & 0x7FFFFFFF) if bits < 0 else bits) << 16) + code
