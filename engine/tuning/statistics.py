"""Columns of many categories as target statistics: how far each category's labels lie from the overall level.

A training row gets the statistic of the other folds' rows, so that it never sees its own label. The finished model
needs no table of statistics. Its categories are renumbered in rising order of theirs, which turns each split on the
statistic into a split on the code: a set of categories that takes no more room than a threshold.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from engine.arrays import Float32s, Float64s, Int64s
from engine.data.matrix import MAX_CATEGORIES, Examples
from engine.objectives.registry import make_objective
from engine.params import CommonParams
from engine.threads import SOLO
from engine.tree.forest import LEAF
from engine.tree.model import TreeModel
from engine.tuning.subsets import batches, slots_of, spending, translated

Features = tuple[int, ...]

_MANY_CATEGORIES = 32
_FOLDS = 10
_SMOOTHINGS = 1, 3, 10, 30, 100  # in rows that sit at the start
_CATEGORY_BYTES = 32 * _FOLDS  # while statistics are worked out; an eighth of it is kept


def first_gradients(params: CommonParams, examples: Examples) -> Float32s:
    """(n_outputs, n_rows, 2), before any tree."""
    objective = make_objective(params)
    margins = np.empty((objective.n_outputs, len(examples.targets.labels)), np.float32)
    intercepts = objective.intercepts(examples.targets, params.base_score)
    margins[:] = intercepts[:, None] if examples.base_margins is None else examples.base_margins
    gradients = np.empty((*margins.shape, 2), np.float32)
    objective.fill_gradients(margins, examples.targets, gradients, 0, SOLO)
    return gradients


def crowded_features(examples: Examples, most_rows_each: float = np.inf) -> Features:
    """Those of many categories, if the budget has room for their statistics."""
    if (counts := examples.category_counts) is None:
        return ()
    fewest = min(len(examples.targets.labels) / most_rows_each, MAX_CATEGORIES)
    crowded = np.flatnonzero(counts >= max(_MANY_CATEGORIES, fewest))
    return tuple(crowded.tolist()) if 4 * _CATEGORY_BYTES * int(counts[crowded].sum()) <= examples.budget.bytes else ()


class Statistics:
    """Learnt from some training rows. Missing values count as one more category."""

    def __init__(self, params: CommonParams, training: Examples, features: Features) -> None:
        assert training.category_counts is not None
        starts, n_rows = training.targets.group_starts, len(training.targets.labels)
        random = np.random.default_rng([params.seed % 2**64, _FOLDS])
        folds = random.integers(_FOLDS, size=n_rows if starts is None else len(starts) - 1, dtype=np.uint8)
        folds = folds if starts is None else np.repeat(folds, np.diff(starts))

        gradients = first_gradients(params, training)
        gradients = gradients[gradients[:, :, 1].sum(axis=1).argmax()]  # of several classes, the weightiest
        sums = {feature: np.zeros((2, (1 + training.category_counts[feature]) * _FOLDS)) for feature in features}
        for rows, batch in batches(training):
            own = gradients[rows].astype(np.float64)
            for feature, cells in sums.items():
                places = slots_of(np.asarray(batch)[:, feature]) * _FOLDS + folds[rows]
                for part in range(2):
                    np.add.at(cells[part], places, own[:, part])
        row_hessian = float(gradients[:, 1].mean(dtype=np.float64)) or 1.0
        tables = {feature: _smooth(cells.reshape(2, -1, _FOLDS), row_hessian) for feature, cells in sums.items()}
        self._whole = {feature: whole for feature, (whole, _) in tables.items()}

        def out_of_fold(table: Float32s, rows: slice, slots: Int64s) -> Float32s:
            return table[slots, folds[rows]]

        lookups = {feature: partial(out_of_fold, table) for feature, (_, table) in tables.items()}
        kept = n_rows + sum(table.nbytes for _, table in tables.values())
        self.training = spending(self._as_numeric(translated(training, lookups)), kept)

    def applied_to(self, held: Examples) -> Examples:
        def look_up(table: Float32s, _rows: slice, slots: Int64s) -> Float32s:
            return table[slots]

        return self._as_numeric(translated(held, {at: partial(look_up, table) for at, table in self._whole.items()}))

    def on_codes(self, model: TreeModel) -> tuple[TreeModel, dict[int, Int64s]]:
        """The model for renumbered categories, and each feature's old codes in their new order."""
        forest, orders = model.forest, {}
        thresholds, default_left = forest.thresholds.copy(), forest.default_left.copy()
        for feature, table in self._whole.items():
            orders[feature] = np.argsort(table[1:], kind="stable")
            splits = np.flatnonzero((forest.features == feature) & (forest.left != LEAF))
            default_left[splits] = table[0] < forest.thresholds[splits]
            thresholds[splits] = table[1:][orders[feature]].searchsorted(forest.thresholds[splits])
        return replace(model, forest=forest._replace(thresholds=thresholds, default_left=default_left)), orders

    def _as_numeric(self, examples: Examples) -> Examples:
        counts = np.array(examples.category_counts)
        counts[list(self._whole)] = 0
        return replace(examples, category_counts=counts)


def _smooth(sums: Float64s, row_hessian: float) -> tuple[Float32s, Float32s]:
    """Each slot's Newton step from all folds, and from all but each. The smoothing is that which best predicts them."""
    (gradients, hessians), (gradient, hessian) = sums, sums.sum(axis=2)

    def from_others(smoothing: float) -> Float64s:
        steps: Float64s = (gradients - gradient[:, None]) / (hessian[:, None] - hessians + smoothing)
        return steps

    def loss(smoothing: float) -> float:
        steps = from_others(smoothing)
        return float((steps * (2 * gradients + steps * hessians)).sum())

    best = min((rows * row_hessian for rows in _SMOOTHINGS), key=loss)
    return (-gradient / (hessian + best)).astype(np.float32), from_others(best).astype(np.float32)
