"""A trained field-aware factorization machine."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from engine.arrays import Float32s, Float64s
from engine.data.matrix import Matrix
from engine.errors import EngineError
from engine.ffm.encoding import BIAS, SLOT, Encoding
from engine.ffm.pairs import Shape, shape_of
from engine.ffm.params import FfmParams
from engine.ffm.scoring import score_rows
from engine.objectives.base import Objective
from engine.objectives.registry import make_objective
from engine.threads import SOLO, Team

STATE = ("weight", "weight_squares", "z", "factor_squares")
"""The rows of `FfmModel.state`."""

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class FfmModel:
    """A row's margin is the intercept plus `unit` times its score."""

    params: FfmParams
    n_features: int  # columns of the input
    n_rounds: int
    rows_seen: int  # over all epochs
    intercept: float
    unit: float  # the spread of numeric labels, so that one learning rate suits any scale
    noise: float  # the root mean square of the last epoch's errors, in units
    encoding: Encoding
    counts: Float32s  # (n_known,) how many training rows had each feature
    weights: Float32s  # (n_slots,)
    factors: Float32s  # (n_slots, stride)
    state: Float64s | None = None  # (len(STATE), n_slots) the optimiser's, for continued training

    @cached_property
    def objective(self) -> Objective:
        return make_objective(self.params)

    @cached_property
    def shape(self) -> Shape:
        return shape_of(len(self.encoding.field_names), self.params.factors)

    @property
    def row_cost(self) -> int:
        return self.shape.n_fields * (4 + self.shape.stride // 16)

    def without_state(self) -> Self:
        return replace(self, state=None)

    def margins(self, features: Matrix, base_margins: Float32s | None = None, team: Team = SOLO) -> Float32s:
        """(1, n_rows). `objective.transform` turns them into predictions."""
        self._check(features)
        rows = self.encoding.encode(features, team)
        scores = score_rows(rows, self.encoding.places, self.weights, self.factors, self.shape, team)
        return self.to_margins(scores, base_margins)

    def to_margins(self, scores: Float64s, base_margins: Float32s | None) -> Float32s:
        offsets = self.intercept if base_margins is None else base_margins
        margins = (offsets + self.unit * scores).reshape(1, -1)
        if not (fits := np.abs(margins) <= _LARGEST).all():
            raise EngineError(f"The score of row {fits.argmin() + 1} overflows. Check that row for a huge value.")
        return margins.astype(np.float32)

    def contributions(self, features: Matrix, base_margins: Float32s | None = None, team: Team = SOLO) -> Float32s:
        """(n_rows, 1, n_features + 1), the bias last. The two columns of a pair get half of its term each."""
        self._check(features)
        rows = self.encoding.encode(features, team)
        shares = np.zeros(len(rows.values))
        scores = score_rows(rows, self.encoding.places, self.weights, self.factors, self.shape, team, shares)
        self.to_margins(scores, base_margins)  # refuses rows that overflow
        tokens = np.flatnonzero(shares)
        owners = rows.spans[:, 1].searchsorted(tokens, side="right")
        out = np.zeros((len(rows.spans), 1, self.n_features + 1), np.float32)
        cells = owners * (self.n_features + 1) + (self.encoding.keys[rows.features[tokens]] >> 32)
        np.add.at(out.ravel(), cells, self.unit * shares[tokens])
        out[:, :, -1] = self.to_margins(np.full(len(out), self.weights[BIAS], np.float64), base_margins).T
        return out

    def importance(self) -> dict[str, Float64s]:
        """Per column, summed over its training cells: the size of the `weight`, and the length of the `factors`."""
        slots, columns = self.encoding.places[:, SLOT], self.encoding.keys >> 32
        lengths = np.sqrt(np.einsum("ij,ij->i", self.factors, self.factors, dtype=np.float64))
        sizes = {"weight": np.abs(self.weights, dtype=np.float64), "factors": lengths}
        return {
            name: np.bincount(columns, self.counts * size[slots], self.n_features).astype(np.float64)
            for name, size in sizes.items()
        }

    def _check(self, features: Matrix) -> None:
        if features.shape[1] != self.n_features:
            raise EngineError(f"The model takes {self.n_features} features, but the rows have {features.shape[1]}.")
