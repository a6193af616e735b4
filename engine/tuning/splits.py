"""Rows to train on and rows to judge by, as examples that successive runs can share."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from engine.arrays import Bools
from engine.data.matrix import Examples
from engine.params import CommonParams
from engine.tuning.draw import Sides
from engine.tuning.statistics import Features, Statistics
from engine.tuning.subsets import forget_unseen, is_small, preloaded, source_of, spending, take

ROW_BYTES = 24  # a row's place in the draw and in a split, and copies of its label, weight and base margin

Pair = tuple[Examples, Examples]


class Split:
    def __init__(self, params: CommonParams, make: Callable[[], Pair], keeps: bool = True) -> None:
        """If it `keeps` its latest examples, so it does their bins."""
        self._params, self._make, self._keeps = params, make, keeps
        self._latest: dict[Features, Pair] = {}

    def __call__(self, by_statistics: Features = ()) -> Pair:
        if by_statistics in self._latest:
            return self._latest[by_statistics]
        self._latest.clear()
        training, held = self._make()
        if by_statistics:
            statistics = Statistics(self._params, training, by_statistics)
            training, held = statistics.training, statistics.applied_to(held)
        pair = replace(training), replace(held)  # copies, whose bins go when they do
        if self._keeps:
            self._latest[by_statistics] = pair
        return pair


def make_splits(params: CommonParams, examples: Examples, sides: list[Sides], recodes: bool = True) -> list[Split]:
    """With `recodes`, a category that only held-out rows have counts as missing."""
    n_rows, keeps = len(examples.targets.labels), len(sides) == 1 or is_small(examples, len(sides))
    others = (len(sides) - 1) * (source_of(examples.features).nbytes + ROW_BYTES * n_rows) * keeps
    examples = spending(examples, ROW_BYTES * n_rows + others)

    def divide(mark: Sides) -> Pair:
        training, held = (preloaded(take(examples, side)) for side in mark())
        return forget_unseen(training, held) if recodes else (training, held)

    return [Split(params, partial(divide, mark), keeps) for mark in sides]


def sample_of(examples: Examples, validation: Examples, rows: Bools) -> Pair:
    return forget_unseen(preloaded(take(spending(examples, ROW_BYTES * len(rows)), rows)), validation)
