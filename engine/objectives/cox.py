"""Cox's partial likelihood, with Breslow's rule for ties. A label is a time, negated if the row is censored."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Float64s, Int32s
from engine.data.matrix import Targets
from engine.errors import LabelError
from engine.jit import index, kernel
from engine.objectives.base import Objective
from engine.objectives.links import LOG
from engine.objectives.rows import FINITE, check_labels, per_targets, readable
from engine.simd import prefetch
from engine.sums import steady_sum
from engine.threads import Team

_ROWS_PER_THREAD = 50_000
_LOOK_AHEAD = 32  # rows
_FLOOR = -250  # of a shifted margin, so that the square of a hazard cannot underflow


class _Timeline(NamedTuple):
    """Each time with an event opens a period, which lasts until the next. Period 0 precedes all events."""

    periods: Int32s  # (n_rows,) the last in which the row is at risk
    weights: Float32s  # (n_rows,)
    events: Float32s  # (n_rows,) the weight, or 0 if censored
    events_by_period: Float64s  # (n_periods,)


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
        hazards = _hazards(timeline, margins[0], team)
        sums = np.empty((len(timeline.events_by_period), 2))
        _accumulate_rates(timeline.events_by_period, _at_risk(timeline, hazards), sums)
        team.map_rows(partial(_fill_gradients, timeline, hazards, sums, out[0]), len(hazards), _ROWS_PER_THREAD)

    def transform(self, margins: Float32s) -> Float32s:
        return LOG.to_output(margins)

    def link(self, base_score: float) -> float:
        return LOG.to_margin(base_score)


def negative_log_likelihood(margins: Float32s, targets: Targets, team: Team) -> float:
    """The weighted mean over events, or NaN if there are none."""
    timeline = _timeline(targets)
    events = timeline.events_by_period[1:]
    if not len(events):
        return math.nan
    shifted = np.empty(margins.shape[1])
    at_risk = _at_risk(timeline, _hazards(timeline, margins[0], team, shifted))[1:]
    return float(
        ((events * np.log(at_risk)).sum() - steady_sum(shifted, targets.peers, timeline.events)) / events.sum()
    )


@per_targets
def _timeline(targets: Targets) -> _Timeline:
    labels = targets.labels
    weights = readable(np.ones_like(labels) if targets.weights is None else targets.weights)
    events = readable(weights * (labels > 0))
    periods = np.searchsorted(np.unique(labels[events > 0]), np.abs(labels), side="right")
    return _Timeline(periods.astype(np.int32), weights, events, np.bincount(periods, events).astype(np.float64))


def _hazards(timeline: _Timeline, margins: Float32s, team: Team, shifted: Float64s | None = None) -> Float64s:
    """Weighted, and relative to the largest. `shifted`, if given, gets the margins on that scale."""
    hazards, largest = np.empty(len(margins)), margins.max()

    def fill_run(start: int, stop: int) -> None:
        own = hazards[start:stop]
        exponents = own if shifted is None else shifted[start:stop]
        np.subtract(margins[start:stop], largest, exponents, dtype=np.float64)
        np.exp(np.maximum(exponents, _FLOOR, out=exponents), out=own)
        own *= timeline.weights[start:stop]

    team.map_rows(fill_run, len(margins), _ROWS_PER_THREAD)
    return hazards


def _at_risk(timeline: _Timeline, hazards: Float64s) -> Float64s:
    at_risk = np.zeros(len(timeline.events_by_period))
    _sum_at_risk(timeline.periods, hazards, at_risk)
    return at_risk


@kernel
def _sum_at_risk(periods: Int32s, hazards: Float64s, at_risk: Float64s) -> None:
    for row in range(len(hazards)):
        prefetch(at_risk, periods[index(min(row + _LOOK_AHEAD, len(periods) - 1))])
        at_risk[index(periods[row])] += hazards[row]
    for period in range(len(at_risk) - 1, 0, -1):
        at_risk[period - 1] += at_risk[period]


@kernel
def _accumulate_rates(events: Float64s, at_risk: Float64s, sums: Float64s) -> None:
    """`sums`, (n_periods, 2), gets the running totals of events / at risk and events / at risk²."""
    sums[0, 0] = sums[0, 1] = 0
    for period in range(1, len(at_risk)):
        rate = events[period] / at_risk[period]
        sums[period, 0] = sums[period - 1, 0] + rate
        sums[period, 1] = sums[period - 1, 1] + rate / at_risk[period]


@kernel
def _fill_gradients(
    timeline: _Timeline, hazards: Float64s, sums: Float64s, out: Float32s, start: int, stop: int
) -> None:
    for position in range(start, stop):
        prefetch(sums, 2 * timeline.periods[index(min(position + _LOOK_AHEAD, stop - 1))])
        row = index(position)
        period, hazard = index(timeline.periods[row]), hazards[row]
        expected = hazard * sums[period, 0]
        out[row, 0] = expected - timeline.events[row]
        out[row, 1] = max(expected - hazard * hazard * sums[period, 1], 0.0)
