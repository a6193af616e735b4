"""What every kind of learner, and the model that it yields, has to offer."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from engine.arrays import Float32s, Float64s
from engine.data.matrix import Matrix
from engine.objectives.base import Metric, Objective
from engine.params import CommonParams
from engine.threads import Team

Scores = dict[str, dict[str, float]]
"""By "train" or "validation", then by metric."""
History = dict[str, dict[str, list[float]]]
"""Likewise, then by round."""


class Model(Protocol):
    """Immutable, and safe to use from many threads at once."""

    @property
    def params(self) -> CommonParams: ...

    @property
    def n_features(self) -> int: ...

    @property
    def n_rounds(self) -> int: ...

    @property
    def objective(self) -> Objective: ...

    @property
    def row_cost(self) -> int:
        """Roughly what one row takes to score, in steps such as reading a feature or walking a tree."""

    def margins(self, features: Matrix, base_margins: Float32s | None = ..., team: Team = ...) -> Float32s:
        """(n_outputs, n_rows). A row gets the same bits alone or in a batch. There may be no rows."""

    def contributions(self, features: Matrix, base_margins: Float32s | None = ..., team: Team = ...) -> Float32s:
        """(n_rows, n_outputs, n_features + 1), the bias last. They sum to the margin."""

    def importance(self) -> dict[str, Float64s]:
        """One or more measures, each (n_features,)."""


class Snapshot(NamedTuple):
    model: Model
    facts: dict[str, int]  # what the model itself does not hold


class Learner(Protocol):
    """Built from (params, objective, examples, validation, base model, team), and to resume, a snapshot."""

    def boost(self) -> None:
        """Do one round."""

    def evaluate(self, metrics: Sequence[Metric]) -> Scores: ...

    def keep(self) -> None:
        """Note that the model is now the best so far. It is not called for rounds that cannot be the last one kept."""

    def snapshot(self) -> Snapshot:
        """All that has been learnt up to now, kept or not. Valid until the next round."""

    def model(self) -> Model:
        """The model as it was when `keep` was last called."""

    def facts(self) -> dict[str, int]:
        """Anything else to report about that model, such as `nodes_pruned`."""
