"""A trained linear model. It has a term for each numeric feature and for each category, in feature order."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from engine.arrays import Float32s, Float64s, Int32s, Int64s
from engine.data.matrix import Matrix
from engine.linear.params import LinearParams
from engine.linear.predict import TILE_ROWS, fill_contributions, fill_margins
from engine.objectives.base import Objective
from engine.objectives.registry import make_objective
from engine.objectives.rows import readable
from engine.threads import SOLO, Team
from engine.tree.predict_rows import as_rows, share_rows

_NO_BASE_MARGINS = readable(np.empty((0, 0), np.float32))


def locate_terms(category_counts: Int32s) -> Int64s:
    """(n_features + 1,) each feature's first term, and then the number of terms."""
    return np.concatenate([[0], np.maximum(category_counts, 1).cumsum(dtype=np.int64)])


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Sums are taken in float64: with a column such as a year, they cancel most of their digits against the bias."""

    params: LinearParams
    n_rounds: int
    category_counts: Int32s  # (n_features,) 0 if numeric
    intercepts: Float32s  # (n_outputs,) the margins before any round; base margins replace them
    biases: Float64s  # (n_outputs,)
    weights: Float64s  # (n_terms, n_outputs) in the units of the input
    means: Float64s  # (n_terms,) over the training rows; 0 if those are unknown
    deviations: Float64s  # (n_terms,) likewise

    @property
    def n_features(self) -> int:
        return len(self.category_counts)

    @property
    def row_cost(self) -> int:
        return self.n_features * (1 + len(self.biases) // 8)

    @cached_property
    def objective(self) -> Objective:
        return make_objective(self.params)

    @cached_property
    def term_starts(self) -> Int64s:
        return locate_terms(self.category_counts)

    @cached_property
    def _kernel_terms(self) -> tuple[Int32s, Int64s, Float64s, bool]:
        return self.category_counts, self.term_starts, self.weights, bool(self.category_counts.any())

    @cached_property
    def _mean_effects(self) -> Float64s:
        """(n_features, n_outputs): what each feature adds to the margin of the average training row."""
        return np.add.reduceat(self.weights * self.means[:, None], self.term_starts[:-1])

    def margins(self, features: Matrix, base_margins: Float32s | None = None, team: Team = SOLO) -> Float32s:
        """(n_outputs, n_rows). A missing value and an unknown category add nothing."""
        rows, terms, n_rows = as_rows(features, self.n_features), self._kernel_terms, features.shape[0]
        margins = np.empty((len(self.biases), n_rows), np.float32)
        if base_margins is None:
            constants, offsets = self.biases + self.intercepts, _NO_BASE_MARGINS
        else:
            constants, offsets = self.biases, readable(np.broadcast_to(base_margins, margins.shape))

        def fill_run(start: int, stop: int) -> None:
            tile = np.empty((len(margins), min(stop - start, TILE_ROWS)))
            fill_margins(terms, rows, start, stop, constants, offsets, (tile, tile.reshape(tile.shape[::-1])), margins)

        share_rows(fill_run, n_rows, len(rows[0]) * len(margins), team)
        return margins

    def contributions(self, features: Matrix, base_margins: Float32s | None = None, team: Team = SOLO) -> Float32s:
        """(n_rows, n_outputs, n_features + 1): each feature's effect less its mean effect, and last the bias."""
        rows, terms, n_rows = as_rows(features, self.n_features), self._kernel_terms, features.shape[0]
        usual, shares = self._mean_effects, np.empty((n_rows, len(self.biases), self.n_features + 1), np.float32)
        share_rows(partial(fill_contributions, terms, usual, rows, shares), n_rows, 4 * shares.size, team)
        starts = self.intercepts if base_margins is None else np.atleast_2d(base_margins).T
        shares[:, :, -1] = starts + (self.biases + usual.sum(axis=0))
        return shares

    def importance(self) -> dict[str, Float64s]:
        """Per feature, summed over outputs: the standard deviation of its `effect`, and its absolute `weight`."""
        firsts = self.term_starts[:-1]
        squares = np.add.reduceat(self.weights**2 * self.means[:, None], firsts)  # an indicator is its own square
        of_categories = np.sqrt(np.maximum(squares - self._mean_effects**2, 0))
        of_numbers = np.abs(self.weights[firsts]) * self.deviations[firsts, None]
        effect = np.where(self.category_counts[:, None], of_categories, of_numbers).sum(axis=1)
        weight = np.add.reduceat(np.abs(self.weights).sum(axis=1), firsts)
        return {"effect": effect, "weight": weight} if self.deviations.any() else {"weight": weight}
