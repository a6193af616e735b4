"""Areas under the ROC and precision-recall curves."""

import math
from collections.abc import Callable

import numpy as np

from engine.arrays import Float32s, Int64s
from engine.data.matrix import Targets
from engine.jit import inline, kernel
from engine.objectives.elementary import ONE, ZERO, at_least
from engine.objectives.keys import CARGO, pack_weighted, weight_of
from engine.objectives.rows import per_targets, readable, rows_of
from engine.peers import Peers
from engine.threads import SOLO, Team

Area = Callable[[Int64s, Peers], tuple[float, float]]
"""From sorted keys: the area, NaN if a class is absent, and its weight in a mean over classes.

The keys run from the highest score down, and carry each row's weight, negated if the row is negative.
"""
_Stretch = tuple[float, float, float]
"""The area under a part of a curve, not yet scaled, and the hits and misses at its end."""

_KEYS_PER_THREAD = 30_000
_MARKS_PER_PEER = 256


def binary_area(area: Area, margins: Float32s, targets: Targets, team: Team) -> float:
    labels, weights, *_ = rows_of(targets)
    scores = margins[0]
    if split := _split_soft_labels(targets):
        scores, (labels, weights) = np.tile(scores, 2), split
    return area(_sorted_keys(readable(scores), labels, weights, 1, team), targets.peers)[0]


def one_against_rest(area: Area, probabilities: Float32s, targets: Targets, team: Team) -> float:
    """The mean over the classes that have rows."""
    labels, weights, *_ = rows_of(targets)
    crew = team if probabilities.size >= 2 * _KEYS_PER_THREAD and targets.peers.size == 1 else SOLO
    areas = crew.map(
        lambda positive: area(
            _sorted_keys(readable(probabilities[positive]), labels, weights, positive, SOLO), targets.peers
        ),
        range(len(probabilities)),
    )
    return sum(value * weight for value, weight in areas if weight) / sum(weight for _, weight in areas)


def roc_area(keys: Int64s, peers: Peers) -> tuple[float, float]:
    area, hits, misses = _trace(keys, peers, is_roc=True)
    return area / (2 * hits * misses) if hits and misses else math.nan, hits


def precision_recall_area(keys: Int64s, peers: Peers) -> tuple[float, float]:
    area, hits, misses = _trace(keys, peers, is_roc=False)
    return area / hits if hits and misses else math.nan, float(hits > 0)


def _trace(keys: Int64s, peers: Peers, is_roc: bool) -> _Stretch:
    """The whole curve. Peers trade keys until each has one range of scores, and trace a stretch each."""
    if peers.size == 1:
        return _under(keys, is_roc, 0.0, 0.0)
    marks = np.sort(np.concatenate(peers.gather(keys[:: 1 + len(keys) // _MARKS_PER_PEER])))
    firsts = marks[np.arange(1, peers.size) * len(marks) // peers.size] & ~CARGO  # ties stay together
    keys = np.sort(np.concatenate(peers.exchange(np.split(keys, keys.searchsorted(firsts)))))
    counts = np.array(peers.gather(_under(keys, is_roc, 0.0, 0.0)[1:]))
    area, _, _ = _under(keys, is_roc, *counts[: peers.rank].sum(axis=0).tolist())
    hits, misses = counts.sum(axis=0).tolist()
    return peers.sum(area), hits, misses


@per_targets
def _split_soft_labels(targets: Targets) -> tuple[Float32s, Float32s] | None:
    """If a label lies between 0 and 1: labels and weights in which every row is a positive and then a negative."""
    shares = targets.labels
    if ((shares == 0) | (shares == 1)).all():
        return None
    weights = np.stack([shares, 1 - shares]) * (1 if targets.weights is None else targets.weights)
    return readable(np.repeat(np.array([1, 0], np.float32), len(shares))), readable(weights.ravel())


def _sorted_keys(scores: Float32s, labels: Float32s, weights: Float32s, positive: int, team: Team) -> Int64s:
    keys = np.empty(len(scores), np.int64)
    _fill_keys(scores, labels, weights, positive, keys)
    parts = [keys]
    while 2 * len(parts) <= min(team.size, len(keys) // _KEYS_PER_THREAD):
        parts = [half for halves in team.map(_halve, parts) for half in halves]
    team.map(np.ndarray.sort, parts)
    return keys


def _halve(keys: Int64s) -> tuple[Int64s, Int64s]:
    """Views of the lower and the upper half, which can then be sorted apart."""
    middle = len(keys) // 2
    keys.partition(middle)
    return keys[:middle], keys[middle:]


@kernel
def _fill_keys(scores: Float32s, labels: Float32s, weights: Float32s, positive: int, keys: Int64s) -> None:
    for row in range(len(keys)):
        weight = weights[row] if len(weights) else ONE
        keys[row] = pack_weighted(-scores[row], weight if labels[row] == np.float32(positive) else -weight)


@kernel
def _under(keys: Int64s, is_roc: bool, hits: float, misses: float) -> _Stretch:
    """Go on from these `hits` and `misses`, in one straight line for each run of tied scores."""
    area, hits_before, misses_before = 0.0, hits, misses
    for slot in range(len(keys)):
        hits += at_least(weight_of(keys[slot]), ZERO)
        misses += at_least(-weight_of(keys[slot]), ZERO)
        if slot + 1 == len(keys) or keys[slot] >> 32 != keys[slot + 1] >> 32:
            if is_roc:
                area += (misses - misses_before) * (hits + hits_before)
            elif hits > hits_before:
                area += _precision_integral(hits_before, misses_before, hits - hits_before, misses - misses_before)
            hits_before, misses_before = hits, misses
    return area, hits, misses


@inline
def _precision_integral(hits: float, misses: float, new_hits: float, new_misses: float) -> float:
    """The integral of hits / seen over the new hits, while both grow in a straight line."""
    seen, newly_seen = hits + misses, new_hits + new_misses
    rate = new_hits / newly_seen
    return rate * (new_hits + ((hits - rate * seen) * math.log1p(newly_seen / seen) if seen > 0 else 0.0))
