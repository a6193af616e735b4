"""Softmax. Its kernels go class by class over a tile of rows, so that they vectorise along the rows."""

from dataclasses import dataclass

import numpy as np

from engine.arrays import Float32s
from engine.data.matrix import Targets
from engine.jit import index, kernel, subroutine
from engine.objectives.base import Objective, Task
from engine.objectives.elementary import ONE, ZERO, at_least, exp
from engine.objectives.losses import softmax
from engine.objectives.rows import check_labels, readable, rows_of, whole_numbers_below
from engine.sums import steady_sums
from engine.threads import Team

_TILE = 256
_MARGINS_PER_THREAD = 100_000


@dataclass(frozen=True)
class Softmax(Objective):
    name: str
    n_outputs: int
    task: Task = "multiclass"
    default_metric: str = "mlogloss"

    def check(self, targets: Targets) -> None:
        check_labels(targets, whole_numbers_below(self.n_outputs), self.name)

    def intercepts(self, targets: Targets, base_score: float | None) -> Float32s:
        if base_score is not None:
            return np.full(self.n_outputs, base_score, np.float32)
        totals = steady_sums(
            np.ones_like(targets.labels), targets.peers, targets.weights, targets.labels, self.n_outputs
        )
        logs = np.log(totals / totals.sum() + 1e-6)
        return np.asarray(logs - logs.mean(), np.float32)

    def fill_gradients(self, margins: Float32s, targets: Targets, out: Float32s, round_number: int, team: Team) -> None:
        labels, weights, *_ = rows_of(targets)
        margins, flat = readable(margins), out.reshape(self.n_outputs, -1, copy=False)
        team.map_rows(
            lambda start, stop: _fill_gradients(margins, labels, weights, start, stop, _new_tile(margins), flat),
            len(labels),
            _MARGINS_PER_THREAD // self.n_outputs,
        )

    def transform(self, margins: Float32s) -> Float32s:
        out = np.empty(margins.shape, np.float32)
        _fill_probabilities(readable(margins), _new_tile(margins), out)
        return out

    def probabilities(self, margins: Float32s) -> Float32s:
        return self.transform(margins)


def label_probabilities(margins: Float32s, labels: Float32s, start: int, stop: int) -> Float32s:
    """The probability that each row of a run gives to its own class."""
    out = np.empty(stop - start, np.float32)
    _fill_label_probabilities(margins, labels, start, _new_tile(margins), out)
    return out


def best_classes(margins: Float32s, _labels: Float32s, start: int, stop: int) -> Float32s:
    """The first class with the largest margin, for each row of a run."""
    out = np.zeros(stop - start, np.float32)
    _fill_best_classes(margins, start, margins[0, start:stop].copy(), out)
    return out


def _new_tile(margins: Float32s) -> Float32s:
    """A line for each class, and two to work in."""
    return np.empty((len(margins) + 2, min(margins.shape[1], _TILE)), np.float32)


@subroutine
def _normalise(margins: Float32s, start: int, size: int, tile: Float32s) -> None:
    """Put the probabilities of `size` rows from `start` in tile[:n_classes, :size]."""
    n_classes = len(margins)
    peaks, totals = tile[n_classes], tile[n_classes + 1]
    for row in range(size):
        peaks[row], totals[row] = -np.inf, ZERO
    for output in range(n_classes):
        for row in range(size):
            peaks[row] = at_least(peaks[row], margins[output, index(start + row)])
    for output in range(n_classes):
        for row in range(size):
            term = exp(margins[output, index(start + row)] - peaks[row])
            tile[output, row] = term
            totals[row] += term
    for output in range(n_classes):
        for row in range(size):
            tile[output, row] /= totals[row]


@kernel
def _fill_probabilities(margins: Float32s, tile: Float32s, out: Float32s) -> None:
    for first in range(0, margins.shape[1], _TILE):
        size = min(_TILE, margins.shape[1] - first)
        _normalise(margins, first, size, tile)
        for output in range(len(margins)):
            for row in range(size):
                out[output, index(first + row)] = tile[output, row]


@kernel
def _fill_gradients(
    margins: Float32s, labels: Float32s, weights: Float32s, start: int, stop: int, tile: Float32s, out: Float32s
) -> None:
    """`out` is (n_classes, 2 * n_rows), gradient and hessian in turn."""
    for first in range(start, stop, _TILE):
        size = min(_TILE, stop - first)
        _normalise(margins, first, size, tile)
        for output in range(len(margins)):
            pairs = out[output, 2 * first :]
            for row in range(size):
                weight = weights[index(first + row)] if len(weights) else ONE
                is_label = ONE if labels[index(first + row)] == np.float32(output) else ZERO
                gradient, hessian = softmax(tile[output, row], is_label)
                pairs[2 * row] = gradient * weight
                pairs[2 * row + 1] = hessian * weight


@kernel
def _fill_label_probabilities(margins: Float32s, labels: Float32s, start: int, tile: Float32s, out: Float32s) -> None:
    for first in range(0, len(out), _TILE):
        size = min(_TILE, len(out) - first)
        _normalise(margins, start + first, size, tile)
        for row in range(size):
            out[index(first + row)] = tile[index(int(labels[index(start + first + row)])), row]


@kernel
def _fill_best_classes(margins: Float32s, start: int, peaks: Float32s, out: Float32s) -> None:
    for output in range(1, len(margins)):
        for row in range(len(out)):
            margin, peak, best = margins[output, index(start + row)], peaks[row], out[row]
            out[row] = np.float32(output) if margin > peak else best
            peaks[row] = at_least(peak, margin)
