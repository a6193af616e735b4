"""Objectives in which each output of each row has a loss of its own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.arrays import Float32s
from engine.data.matrix import Targets
from engine.objectives.base import Objective, Task
from engine.objectives.links import IDENTITY, LOG, LOGIT, Link, both_probabilities
from engine.objectives.losses import Loss, gradient_kernel, logistic
from engine.objectives.quantiles import leaf_quantiles
from engine.objectives.rows import FINITE, Domain, Rows, check_labels, readable, rows_of
from engine.threads import SOLO, Team

_ROWS_PER_THREAD = 150_000

Estimate = Callable[[Rows, float], float]
"""A starting margin, from the rows and the loss's setting."""


@dataclass(frozen=True)
class Pointwise(Objective):
    name: str
    loss: Loss
    estimate: Estimate
    default_metric: str
    labels: Domain = FINITE
    scale: Link = IDENTITY
    task: Task = "regression"
    settings: tuple[float, ...] = (0.0,)  # the loss's, for each output
    positive_weight: float = 1.0
    leaf_quantiles: tuple[float, ...] = ()

    @property
    def n_outputs(self) -> int:  # type: ignore[override]
        return len(self.settings)

    def check(self, targets: Targets) -> None:
        check_labels(targets, self.labels, self.name)

    def intercepts(self, targets: Targets, base_score: float | None) -> Float32s:
        if base_score is not None:
            return np.full(self.n_outputs, self.link(base_score), np.float32)
        rows = rows_of(targets, self.positive_weight)
        return np.array([self.estimate(rows, setting) for setting in self.settings], np.float32)

    def fill_gradients(self, margins: Float32s, targets: Targets, out: Float32s, round_number: int, team: Team) -> None:
        labels, weights, *_ = rows_of(targets, self.positive_weight)
        margins, flat = readable(margins), out.reshape(self.n_outputs, -1, copy=False)
        fill = gradient_kernel(self.loss)

        def fill_run(start: int, stop: int) -> None:
            run = slice(start, stop)
            for output, setting in enumerate(self.settings):
                fill(margins[output, run], labels[run], weights[run], setting, flat[output, 2 * start : 2 * stop])

        team.map_rows(fill_run, len(labels), _ROWS_PER_THREAD // self.n_outputs)

    def transform(self, margins: Float32s) -> Float32s:
        return self.scale.to_output(margins)

    def link(self, base_score: float) -> float:
        return self.scale.to_margin(base_score)

    def probabilities(self, margins: Float32s) -> Float32s | None:
        return both_probabilities(margins) if self.task == "binary" and self.loss is logistic else None


def mean(rows: Rows, _setting: float) -> float:
    return rows.mean(rows.labels)


def log_mean(rows: Rows, _setting: float) -> float:
    return LOG.to_margin(rows.mean(rows.labels) or 1e-16)


def log_odds(rows: Rows, _setting: float) -> float:
    return LOGIT.to_margin(min(rows.mean(rows.labels), 1))


def mean_side(rows: Rows, _setting: float) -> float:
    """The hinge loss's Newton step from 0."""
    return 2 * rows.mean(rows.labels) - 1


def logistic_step(rows: Rows, _setting: float) -> float:
    """The Newton step from 0, with which XGBoost starts when `scale_pos_weight` is set."""
    return 4 * rows.mean(rows.labels) - 2


def squared_log_step(rows: Rows, _setting: float) -> float:
    """The Newton step from 0, kept among the labels: where the hessian is at its floor, it would be millions."""
    logs = np.log1p(rows.labels)
    step = rows.mean(logs) / rows.mean(np.maximum(1 + logs, 1e-6))
    return float(np.clip(step, rows.peers.combine(rows.labels.min(), min), rows.peers.combine(rows.labels.max(), max)))


def label_quantile(rows: Rows, quantile: float) -> float:
    one_leaf, weights = np.zeros(len(rows.labels), np.int32), rows.weights if len(rows.weights) else None
    return float(leaf_quantiles(rows.labels, weights, one_leaf, 1, quantile, SOLO, rows.peers)[0])


def median(rows: Rows, _setting: float) -> float:
    return label_quantile(rows, 0.5)
