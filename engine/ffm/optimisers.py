"""One step of each optimiser, on one entry."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Record
from engine.jit import inline

SGD, ADAGRAD, FTRL = range(3)
OPTIMISERS = {"sgd": SGD, "adagrad": ADAGRAD, "ftrl": FTRL}

_COOLING = 0.25  # of an epoch


class Rule(NamedTuple):
    optimiser: int
    eta: float
    eps: float
    power_t: float
    ftrl_alpha: float
    ftrl_beta: float
    lambda1: float
    lambda2: float


@inline
def scheduled_eta(rule: Rule, rows_seen: int, epoch_left: float) -> float:
    """The rate sinks towards the end of each epoch, so that its last few rows leave no mark of their own."""
    eta = rule.eta * min(1.0, epoch_left / _COOLING)
    return float(eta / np.float64(rows_seen) ** rule.power_t) if rule.optimiser == SGD else eta


@inline
def _rate(rule: Rule, eta: float, past_squares: float, square: float, decay: float) -> float:
    """AdaGrad goes by past gradients, unless this one outweighs them all: no step is longer than `eta`."""
    if rule.optimiser != SGD:
        eta /= np.sqrt(max(rule.eps + past_squares, square))
    return 1 / decay if eta * decay > 1 else eta  # a penalty may pull to zero, never past it


@inline
def step_weight(rule: Rule, eta: float, entry: Record, gradient: float) -> float:
    """Returns the rate that it took."""
    if rule.optimiser == FTRL:
        gradient += entry.weight_decay * entry.weight
        before = np.sqrt(entry.weight_squares)
        entry.weight_squares += gradient * gradient
        entry.z += gradient - entry.weight * (np.sqrt(entry.weight_squares) - before) / rule.ftrl_alpha
        return solve_ftrl(rule, entry)
    rate = _rate(rule, eta, entry.weight_squares, gradient * gradient, entry.weight_decay)
    entry.weight -= rate * (gradient + entry.weight_decay * entry.weight)
    entry.weight_squares += gradient * gradient
    return rate


@inline
def solve_ftrl(rule: Rule, entry: Record) -> float:
    """Set the weight from z and the squares, which outlive a weight of zero. Returns the rate."""
    rate: float = 1 / ((rule.ftrl_beta + np.sqrt(entry.weight_squares)) / rule.ftrl_alpha + rule.lambda2)
    entry.weight = 0.0 if abs(entry.z) <= rule.lambda1 else (np.copysign(rule.lambda1, entry.z) - entry.z) * rate
    return rate


@inline
def factor_rate(rule: Rule, eta: float, entry: Record, square: float) -> float:
    """The rate for all of an entry's factors, given the squared length of their gradient, per field."""
    rate = _rate(rule, eta, entry.factor_squares, square, entry.factor_decay)
    entry.factor_squares += square
    return rate
