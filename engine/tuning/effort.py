"""What trees would cost on a table. It goes by sizes, as by the clock a model would depend on its machine."""

import math

from engine.objectives.registry import make_objective
from engine.tuning.subsets import source_of
from engine.tuning.task import Settings, Task

# Seconds on one ordinary core.
_PER_TREE, _PER_ROW, _PER_VALUE_AND_LEVEL, _PER_CELL_AND_LEAF = 5e-5, 2e-8, 2e-10, 3e-9
_SPARSE_VALUE = 4  # dense ones

_FEWEST_ROUNDS, _MOST_ROUNDS, _ALWAYS_ALLOWED = 20, 2000, 200
_MOST_SECONDS, _MOST_LEAVES_IN_ALL = 200, 400_000  # of a whole model
_ENOUGH_ROUNDS, _FREE_SECONDS, _FAIR_SECONDS = 600, 0.2, 15


class Effort:
    def __init__(self, task: Task) -> None:
        source = source_of(task.examples.features)
        self._n_rows, n_features = source.shape
        self._n_outputs = make_objective(task.params).n_outputs
        n_values = self._n_rows * n_features if source.n_entries is None else source.n_entries
        self._n_features, self._most_cells = n_features, n_values + n_features
        counts = task.examples.category_counts
        self._n_categories = 0 if counts is None else int(counts[counts < self._n_rows / 2].sum())
        self._n_values = n_values * (1 if source.n_entries is None else _SPARSE_VALUE)

    def round_seconds(self, settings: Settings) -> float:
        n_leaves = settings["max_leaves"]
        n_cells = min(self._most_cells, settings["max_bin"] * self._n_features) + self._n_categories
        passes = self._n_rows * _PER_ROW + self._n_values * math.log2(n_leaves) * _PER_VALUE_AND_LEVEL
        return float(self._n_outputs * (_PER_TREE + passes + n_leaves * n_cells * _PER_CELL_AND_LEAF))

    def most_rounds(self, settings: Settings) -> int:
        """These bound the time and the model's size."""
        by_size = _MOST_LEAVES_IN_ALL / (settings["max_leaves"] * self._n_outputs)
        return int(max(_ALWAYS_ALLOWED, min(_MOST_ROUNDS, by_size, _MOST_SECONDS / self.round_seconds(settings))))

    def worthwhile_rounds(self, settings: Settings) -> int:
        """Over how many rounds, of one tree each, to spread what is to be learnt. More gain little."""
        seconds = self.round_seconds(settings)
        rounds = min(max(_FREE_SECONDS / seconds, min(_ENOUGH_ROUNDS, _FAIR_SECONDS / seconds)), 2 * _ENOUGH_ROUNDS)
        return max(_FEWEST_ROUNDS, int(min(rounds, self.most_rounds(settings) / 2)))
