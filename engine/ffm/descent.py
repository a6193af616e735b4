"""Stochastic gradient descent over shuffled rows."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Float32s, Int32s, Int64s
from engine.ffm.encoding import FIELD, SLOT, Rows
from engine.ffm.entries import Entries, merge
from engine.ffm.optimisers import Rule, factor_rate, scheduled_eta, step_weight
from engine.ffm.pairs import Pairs, dot, fetch_ahead, gather_partners, leave_out, share
from engine.jit import index, inline, kernel
from engine.objectives.elementary import ZERO
from engine.objectives.lanes import LANES
from engine.objectives.losses import logistic
from engine.simd import load, prefetch, store
from engine.sync import fetch_add

FINISHED = -1

_ROWS_PER_TICKET = 256
_RUNAWAY = 1e12  # a weight or step this large is about to overflow float32 scores
_LEAST_DRIFT = 1 / 256  # so that a copy is merged after that many rows at the latest


class Batch(NamedTuple):
    """A row's margin is its offset plus `unit` times its score."""

    rows: Rows
    labels: Float32s
    weights: Float32s  # their mean over all training rows is 1
    offsets: Float32s
    order: Int64s  # the rows to learn from
    tickets: Int64s  # (1,) how much of the order has been handed to threads
    rows_seen: int  # before this batch, in all epochs
    rows_left: int  # in this epoch, this batch included


class Descent(NamedTuple):
    rule: Rule
    is_logistic: bool
    unit: float
    rows_per_epoch: int
    floor: Float32s  # (stride,) added at each step: decayed factors stay clear of subnormals, and can grow again
    drift_limit: float


@kernel
def descend(
    batch: Batch, descent: Descent, entries: Entries, places: Int32s, bias: int, pairs: Pairs
) -> tuple[int, float]:
    """Learn from rows until none is left.

    Returns FINISHED or the row at which an update ran away, and the weighted sum of the loss's squared slopes.
    """
    rows, order, squares = batch.rows, batch.order, 0.0
    while True:
        first = fetch_add(batch.tickets, 0, _ROWS_PER_TICKET)
        if first >= len(order):
            return FINISHED, squares
        for turn in range(first, min(first + _ROWS_PER_TICKET, len(order))):
            row, last = order[index(turn)], len(order) - 1
            _prefetch_rows(batch, order[index(min(turn + 2, last))], order[index(min(turn + 4, last))])
            gather_partners(rows, row, places, entries.factors, pairs)
            score = entries.records[index(bias)].weight
            for token in range(rows.spans[row, 0], rows.spans[row, 1]):
                feature = index(rows.features[index(token)])
                slot, field = places[feature, SLOT], places[feature, FIELD]
                weight = entries.records[index(slot)].weight
                score += share(entries.factors, slot, field, weight, rows.values[index(token)], pairs)

            margin = batch.offsets[row] + descent.unit * score
            slope, curvature = (margin - batch.labels[row]) / descent.unit, 1.0
            if descent.is_logistic:
                slope, curvature = logistic(np.float32(margin), batch.labels[row], ZERO)
            squares += slope * slope * batch.weights[row]
            slope, curvature = slope * batch.weights[row], curvature * batch.weights[row]
            left = (batch.rows_left - turn) / descent.rows_per_epoch
            eta = scheduled_eta(descent.rule, batch.rows_seen + turn + 1, left)
            upcoming = order[index(min(turn + 1, last))]
            if not _update(rows, row, upcoming, slope, curvature, eta, descent, entries, places, bias, pairs):
                batch.tickets[0] = len(order)
                return int(row), squares


@inline
def _prefetch_rows(batch: Batch, soon: int, later: int) -> None:
    prefetch(batch.rows.spans, 2 * later)
    prefetch(batch.labels, soon)
    prefetch(batch.weights, soon)
    prefetch(batch.offsets, soon)
    for token in range(batch.rows.spans[index(soon), 0], batch.rows.spans[index(soon), 1] + LANES - 1, LANES):
        prefetch(batch.rows.features, token)
        prefetch(batch.rows.values, token)


@inline
def _update(
    rows: Rows,
    row: int,
    upcoming: int,
    slope: float,
    curvature: float,
    eta: float,
    descent: Descent,
    entries: Entries,
    places: Int32s,
    bias: int,
    pairs: Pairs,
) -> bool:
    """Step every entry of the row, while fetching those of the upcoming one. Returns whether all stayed finite."""
    (records, factors), partners, rule = entries, pairs.partners, descent.rule
    start, stop = rows.spans[index(row), 0], rows.spans[index(row), 1]
    stride, per_field = factors.shape[1], 1 / len(partners)

    rate = step_weight(rule, eta, records[index(bias)], slope)
    finite = abs(records[index(bias)].weight) < _RUNAWAY
    _note_drift(entries, bias, curvature * rate, descent)
    for token in range(start, stop):
        feature, value = index(rows.features[index(token)]), rows.values[index(token)]
        slot, field = places[feature, SLOT], places[feature, FIELD]
        prefetch(records, fetch_ahead(rows, upcoming, token - start, places, factors))

        entry, gradient = records[index(slot)], slope * value
        weight_rate = step_weight(rule, eta, entry, gradient)
        leave_out(factors, slot, field, value, pairs)
        reach = dot(partners, field, partners, field)
        rate = factor_rate(rule, eta, entry, gradient * gradient * reach * per_field)
        kept, pull = np.float32(1 - rate * entry.factor_decay), np.float32(rate * gradient)
        finite &= abs(entry.weight) < _RUNAWAY and np.float64(pull) * pull * reach < _RUNAWAY**2
        for at in range(0, stride, LANES):
            step = load(descent.floor, at, LANES) - pull * load(partners, field * stride + at, LANES)
            store(factors, slot * stride + at, kept * load(factors, slot * stride + at, LANES) + step)
        # Features that always come together correct the same error, so each is charged for the whole row.
        _note_drift(entries, slot, curvature * (stop - start) * value * value * (weight_rate + rate * reach), descent)
    return bool(finite)


@inline
def _note_drift(entries: Entries, slot: int, drift: float, descent: Descent) -> None:
    """Merge a copy before the threads, each correcting the same error unseen by the others, overshoot."""
    entry = entries.records[index(slot)]
    entry.drift += (drift + _LEAST_DRIFT) * entry.is_copy
    if entry.drift > descent.drift_limit:
        merge(entries, slot, descent.rule)
