"""Cox's partial likelihood, with Breslow's rule for ties. A label is a time, negated if the row is censored."""

import math
from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Float64s, Int32s
from engine.data.matrix import Targets
from engine.errors import LabelError
from engine.jit import index, kernel
from engine.objectives.base import Objective
from engine.objectives.links import LOG
from engine.objectives.rows import FINITE, check_labels, per_targets, readable
from engine.threads import Team


class _Timeline(NamedTuple):
    """Each time with an event opens a period, which lasts until the next. Period 0 precedes all events."""

    periods: Int32s  # (n_rows,) the last in which the row is at risk
    labels: Float32s  # (n_rows,)
    weights: Float32s  # (n_rows,)
    events_by_period: Float64s  # (n_periods,) their weight


class Cox(Objective):
    task = "regression"
    n_outputs = 1
    default_metric = "cox-nloglik"

    def check(self, targets: Targets) -> None:
        check_labels(targets, FINITE, "survival:cox")
        if len(_timeline(targets).events_by_period) == 1:
            raise LabelError("`survival:cox` needs an event, but every row is censored. Give events a positive time.")

    def intercepts(self, targets: Targets, base_score: float | None) -> Float32s:
        return np.full(1, 0 if base_score is None else self.link(base_score), np.float32)

    def fill_gradients(self, margins: Float32s, targets: Targets, out: Float32s, round_number: int, team: Team) -> None:
        timeline = _timeline(targets)
        hazards = _shift(margins)
        np.exp(hazards, out=hazards)
        sums = np.empty((len(timeline.events_by_period), 2))
        _fill_gradients(timeline, hazards, _at_risk(timeline, hazards), sums, out[0])

    def transform(self, margins: Float32s) -> Float32s:
        return LOG.to_output(margins)

    def link(self, base_score: float) -> float:
        return LOG.to_margin(base_score)


def negative_log_likelihood(margins: Float32s, targets: Targets, _team: Team) -> float:
    """The weighted mean over events, or NaN if there are none."""
    timeline = _timeline(targets)
    events = timeline.events_by_period[1:]
    if not len(events):
        return math.nan
    shifted = _shift(margins)
    at_risk = _at_risk(timeline, np.exp(shifted))[1:]
    shifted *= timeline.weights * (timeline.labels > 0)
    return float(((events * np.log(at_risk)).sum() - shifted.sum()) / events.sum())


@per_targets
def _timeline(targets: Targets) -> _Timeline:
    labels = readable(targets.labels)
    weights = readable(np.ones_like(labels) if targets.weights is None else targets.weights)
    events = weights * (labels > 0)
    periods = np.searchsorted(np.unique(labels[events > 0]), np.abs(labels), side="right")
    return _Timeline(periods.astype(np.int32), labels, weights, np.bincount(periods, events).astype(np.float64))


def _shift(margins: Float32s) -> Float64s:
    """Margins less the largest, with a floor at which the square of a hazard cannot underflow."""
    shifted: Float64s = np.subtract(margins[0], margins.max(), dtype=np.float64)
    return np.maximum(shifted, -250, out=shifted)


def _at_risk(timeline: _Timeline, hazards: Float64s) -> Float64s:
    at_risk = np.zeros(len(timeline.events_by_period))
    _sum_at_risk(timeline, hazards, at_risk)
    return at_risk


@kernel
def _sum_at_risk(timeline: _Timeline, hazards: Float64s, at_risk: Float64s) -> None:
    for row in range(len(hazards)):
        at_risk[index(timeline.periods[row])] += hazards[row] * timeline.weights[row]
    for period in range(len(at_risk) - 1, 0, -1):
        at_risk[period - 1] += at_risk[period]


@kernel
def _fill_gradients(timeline: _Timeline, hazards: Float64s, at_risk: Float64s, sums: Float64s, out: Float32s) -> None:
    """`sums`, (n_periods, 2), is room for the running totals of events / at risk and events / at risk²."""
    sums[0, 0] = sums[0, 1] = 0
    for period in range(1, len(at_risk)):
        rate = timeline.events_by_period[period] / at_risk[period]
        sums[period, 0] = sums[period - 1, 0] + rate
        sums[period, 1] = sums[period - 1, 1] + rate / at_risk[period]
    for row in range(len(hazards)):
        period, weight = index(timeline.periods[row]), timeline.weights[row]
        hazard = hazards[row] * weight
        expected = hazard * sums[period, 0]
        out[row, 0] = expected - weight * (timeline.labels[row] > 0)
        out[row, 1] = max(expected - hazard * hazard * sums[period, 1], 0.0)
