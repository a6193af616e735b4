"""Which rows are trained on, and which are held out to judge by."""

import math
from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np

from engine.arrays import Bools, Int32s
from engine.data.matrix import Targets
from engine.errors import LabelError
from engine.objectives.registry import make_metrics, make_objective
from engine.params import CommonParams
from engine.threads import SOLO
from engine.tuning.subsets import take_targets

Sides = Callable[[], tuple[Bools, Bools]]
"""Marks the rows to train on, and those to hold out."""

_FOLDS = 5
_ROWS_PER_RARE_ROW = 10  # so many rows tell no more than one of a rare class
_NEVER_HELD = -1
_LABEL_BANDS = 16
_GOLDEN = np.uint32(0x9E3779B9)


class Draw:
    """Rows, or whole groups, in a shuffled order that keeps like labels together. Dealing them out stratifies them."""

    def __init__(self, targets: Targets, params: CommonParams) -> None:
        self._targets, self._params = targets, params
        starts, strata = targets.group_starts, _strata(targets, params)
        is_held = np.ones(len(strata), np.bool_)
        if starts is None and make_objective(params).task != "regression":
            is_held = (np.bincount(strata) > 1)[strata]  # a class of one row is kept for training
        if targets.weights is not None:
            strata[(targets.weights if starts is None else targets.weights[starts[:-1]]) == 0] = strata.max() + 1
        order = np.flatnonzero(is_held).astype(np.int32)
        np.random.default_rng(params.seed % 2**64).shuffle(order)
        places = np.full(len(strata), _NEVER_HELD, np.int32)
        places[order[np.argsort(strata[order], kind="stable")]] = np.arange(len(order), dtype=np.int32)
        self._n_units = len(order)  # rows or groups that can be held out
        n_rare = len(strata) - np.bincount(strata).max() if starts is None else len(strata)
        self._n_telling = max(1, min(len(order), _ROWS_PER_RARE_ROW * int(n_rare)))
        self._places: Int32s = places if starts is None else np.repeat(places, np.diff(starts))

    def fold_sides(self, n_folds: int) -> list[Sides]:
        def mark(number: int) -> tuple[Bools, Bools]:
            held = (self._places % n_folds == number) & (self._places != _NEVER_HELD)
            return ~held, held

        return [partial(mark, number) for number in range(n_folds)]

    def own_sides(self, most_rows: float = math.inf, enough_held: int = 1, most_folds: float = math.inf) -> list[Sides]:
        """For a job that names no validation: a fifth of the rows, or several in turn. None may be possible."""
        if (share := most_rows / len(self._places)) < 1:
            sides = self._share(share / _FOLDS, share), self._share(0, share / _FOLDS)
            if self._can_judge(*sides):
                return [lambda: sides]
        wanted = max(1, int(min(round(_FOLDS * enough_held / self._n_telling), most_folds)))
        folds = self.fold_sides(max(2, min(_FOLDS, self._n_units)))
        return list(islice((mark for mark in folds if self._can_judge(*mark())), wanted))

    def sample(self, n_rows: float) -> Bools:
        """Or all rows, if a sample would have no weight."""
        rows = self._share(1 - n_rows / len(self._places), 1)
        return rows if self._has_weight(rows) else np.ones_like(rows)

    def _share(self, low: float, high: float) -> Bools:
        """About `high - low` of every stratum. Ranges within 0 to 1 that do not overlap share no row."""
        spread = self._places.view(np.uint32) * _GOLDEN  # multiples of the golden ratio fill any range evenly
        inside: Bools = (spread >= int(low * 2**32)) & (spread <= int(high * 2**32) - 1)
        return np.where(self._places == _NEVER_HELD, low > 0, inside)

    def _has_weight(self, rows: Bools) -> bool:
        weights = self._targets.weights
        return bool(rows.any() if weights is None else weights[rows].any())

    def _can_judge(self, training: Bools, held: Bools, needs_score: bool = True) -> bool:
        """Whether both sides have weight and suit the loss, and the deciding metric has a value when held out."""
        if not (self._has_weight(training) and self._has_weight(held)):
            return False
        try:
            for side in training, held:
                make_objective(self._params).check(take_targets(self._targets, side))
        except LabelError:  # as when Cox's loss finds no event
            return False
        if not needs_score:
            return True
        margins = np.zeros((make_objective(self._params).n_outputs, int(held.sum())), np.float32)
        return not math.isnan(make_metrics(self._params)[-1].score(margins, take_targets(self._targets, held), SOLO))

    def check_folds(self, n_folds: int, picks_best: bool) -> None:
        if self._n_units < n_folds:
            units = "rows" if self._targets.group_starts is None else "groups"
            raise LabelError(
                f"`validation.folds` is {n_folds}, but only {self._n_units} {units} can be held out. Use fewer folds."
            )
        for number, mark in enumerate(self.fold_sides(n_folds)):
            if not self._can_judge(*mark(), picks_best):
                raise LabelError(
                    f"`{make_metrics(self._params)[-1].name}` is undefined on fold {number + 1} of {n_folds}, which "
                    "lacks a class, an event or any weight. Use fewer folds, or end `eval_metric` with another metric."
                )


def _strata(targets: Targets, params: CommonParams) -> np.ndarray:
    if targets.group_starts is not None:
        return np.zeros(len(targets.group_starts) - 1, np.uint16)
    if make_objective(params).task != "regression":
        return np.rint(targets.labels).astype(np.uint16)
    # Bands halve towards the top, so that each side gets its share of a long tail.
    edges = np.unique(np.quantile(targets.labels, 1 - 0.5 ** np.arange(1, _LABEL_BANDS)))
    return edges.searchsorted(targets.labels).astype(np.uint16)
