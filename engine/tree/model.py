"""A trained tree model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from engine.arrays import Float32s, Float64s, Int32s, Int64s
from engine.data.matrix import Matrix
from engine.objectives.base import Objective
from engine.objectives.registry import make_objective
from engine.params import TreeParams
from engine.threads import SOLO, Team
from engine.tree.explain import Explainer, importance
from engine.tree.forest import Forest, slice_forest
from engine.tree.predict import Predictor


@dataclass(frozen=True, eq=False)
class TreeModel:
    params: TreeParams
    n_features: int
    intercepts: Float32s  # (n_outputs,) the margins before any tree
    forest: Forest
    round_starts: Int64s  # (n_rounds + 1,) each round's first tree

    @property
    def n_rounds(self) -> int:
        return len(self.round_starts) - 1

    @property
    def row_cost(self) -> int:
        return self.n_features + self.forest.n_trees

    @cached_property
    def objective(self) -> Objective:
        return make_objective(self.params)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.forest, self.n_features)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.predictor, len(self.intercepts))

    def first_rounds(self, rounds: int) -> Self:
        forest = slice_forest(self.forest, 0, self.round_starts[rounds])
        return replace(self, forest=forest, round_starts=self.round_starts[: rounds + 1])

    def shared_rates(self, eta: float) -> Float32s:
        """(n_trees,): each tree's part of `eta`, which the parallel trees of its own round share."""
        sizes = np.diff(self.round_starts)
        return np.asarray(eta / (np.repeat(sizes, sizes) / len(self.intercepts)), np.float32)

    def starting_margins(self, n_rows: int, base_margins: Float32s | None = None) -> Float32s:
        margins = np.empty((len(self.intercepts), n_rows), np.float32)
        margins[:] = self.intercepts[:, None] if base_margins is None else base_margins
        return margins

    def margins(self, features: Matrix, base_margins: Float32s | None = None, team: Team = SOLO) -> Float32s:
        """(n_outputs, n_rows). `objective.transform` turns them into predictions."""
        margins = self.starting_margins(features.shape[0], base_margins)
        self.predictor.add_margins(features, margins, team)
        return margins

    def leaves(self, features: Matrix, team: Team = SOLO) -> Int32s:
        """(n_rows, n_trees): the node at which each row leaves each tree."""
        return self.predictor.leaves(features, team)

    def contributions(self, features: Matrix, base_margins: Float32s | None = None, team: Team = SOLO) -> Float32s:
        """(n_rows, n_outputs, n_features + 1): exact SHAP values, the bias last. They sum to the margin."""
        shares = self.explainer.contributions(features, team)
        shares[:, :, -1] += self.starting_margins(features.shape[0], base_margins).T
        return shares

    def importance(self) -> dict[str, Float64s]:
        """Per feature: the `gain`, `cover` and `count` of its splits, each summed."""
        return importance(self.forest, self.n_features)
