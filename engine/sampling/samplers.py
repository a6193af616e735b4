"""Row samplers. A row that is not drawn gets no gradient, and the grower then leaves it out of histograms."""

from collections.abc import Callable

import numpy as np

from engine.arrays import Float32s
from engine.hashing import uniform
from engine.jit import as_int64, index, kernel
from engine.params import TreeParams
from engine.peers import ALONE, Peers
from engine.sampling.rounding import Rounder
from engine.sampling.rule import CERTAIN, Tally, find_threshold, keep_chance, row_factor, row_score, whole_chance
from engine.threads import Team

Sampler = Callable[[Float32s, np.uint64], Float32s]
"""From (n_rows, 2) gradients and a tree's key to the gradients to grow from, valid until the next call."""

_ROWS_PER_THREAD = 150_000
_LARGEST = np.finfo(np.float32).max


def make_sampler(params: TreeParams, n_rows: int, team: Team, peers: Peers = ALONE) -> Sampler:
    draw = _make_drawer(params, n_rows, team, peers)
    if not params.gradient_bits:
        return draw
    rounder = Rounder(params.gradient_bits, n_rows, team, peers)
    return lambda gradients, key: rounder(draw(gradients, key), key)


def _make_drawer(params: TreeParams, n_rows: int, team: Team, peers: Peers) -> Sampler:
    if params.subsample == 1:
        return lambda gradients, _key: gradients
    sampled = np.empty((n_rows, 2), np.float32)  # a copy, since parallel trees share their gradients
    scores = np.empty(n_rows, np.float32)
    first_row, n_in_all = peers.place(n_rows)

    def draw_uniformly(gradients: Float32s, key: np.uint64) -> Float32s:
        flat, out, share = gradients.ravel(), sampled.ravel(), params.subsample
        team.map_rows(
            lambda start, stop: _keep_share(flat, share, key, first_row, start, stop, out), n_rows, _ROWS_PER_THREAD
        )
        return sampled

    def tally(threshold: np.float32) -> Tally:
        parts = team.map_rows(lambda start, stop: _tally(scores[start:stop], threshold), n_rows, 4 * _ROWS_PER_THREAD)
        return Tally(*peers.sum(np.sum(parts, axis=0)).tolist())

    def draw_by_gradient(gradients: Float32s, key: np.uint64) -> Float32s:
        flat, out = gradients.ravel(), sampled.ravel()
        peaks = team.map_rows(lambda start, stop: _score(flat, start, stop, scores), n_rows, _ROWS_PER_THREAD)
        largest = float(peers.combine(np.max(peaks), np.maximum))
        if largest > _LARGEST or np.isnan(largest):
            return gradients  # for the grower to refuse
        limit = find_threshold(tally, largest, n_in_all, params.subsample)
        team.map_rows(
            lambda start, stop: _keep_by_score(flat, scores, limit, key, first_row, start, stop, out),
            n_rows,
            _ROWS_PER_THREAD,
        )
        return sampled

    return draw_uniformly if params.sampling_method == "uniform" else draw_by_gradient


@kernel
def _keep_share(
    gradients: Float32s, share: float, key: np.uint64, first_row: int, start: int, stop: int, out: Float32s
) -> None:
    for row in range(start, stop):
        factor = np.float32(uniform(key, first_row + row) < share)
        out[index(2 * row)] = gradients[index(2 * row)] * factor
        out[index(2 * row + 1)] = gradients[index(2 * row + 1)] * factor


@kernel
def _score(gradients: Float32s, start: int, stop: int, scores: Float32s) -> float:
    largest = np.int32(0)
    for row in range(start, stop):
        score = np.float32(row_score(gradients[index(2 * row)], gradients[index(2 * row + 1)]))
        scores[index(row)] = score
        largest = max(largest, np.float32(score).view(np.int32))
    return float(np.int32(largest).view(np.float32))


@kernel
def _tally(scores: Float32s, threshold: np.float32) -> tuple[int, int]:
    certain = chances = 0
    for row in range(len(scores)):
        chance = np.int32(whole_chance(scores[row], threshold))
        certain += chance == CERTAIN
        chances += as_int64(chance)
    return certain, chances


@kernel
def _keep_by_score(
    gradients: Float32s,
    scores: Float32s,
    threshold: np.float32,
    key: np.uint64,
    first_row: int,
    start: int,
    stop: int,
    out: Float32s,
) -> None:
    for row in range(start, stop):
        factor = row_factor(keep_chance(scores[index(row)], threshold), uniform(key, first_row + row))
        out[index(2 * row)] = gradients[index(2 * row)] * factor
        out[index(2 * row + 1)] = gradients[index(2 * row + 1)] * factor
