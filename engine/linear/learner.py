"""Training a linear model, one sweep over its terms at a time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from engine.arrays import Float32s, Float64s, Int32s
from engine.data.matrix import Examples, Matrix, RowSource, load
from engine.errors import DivergedError, ParameterError
from engine.learning import Scores, Snapshot
from engine.linear.coord_descent import coord_descent
from engine.linear.design import build_design, column_major, count_threads, count_work, deal_terms
from engine.linear.kernels import BIAS, Rule, propose, start_round
from engine.linear.model import LinearModel, locate_terms
from engine.linear.params import LinearParams
from engine.linear.safeguard import added_penalty, safe_share
from engine.linear.selectors import check_effort, select_terms
from engine.linear.shotgun import shotgun
from engine.objectives.base import Metric, Objective
from engine.objectives.rows import rows_of
from engine.threads import SOLO, Team

UPDATERS = {"shotgun": shotgun, "coord_descent": coord_descent}
MAX_COEFFICIENTS = 2**26
PURPOSE = "a linear model, which keeps all rows in memory"


class _State(NamedTuple):
    """A model, and how it does on the training rows."""

    model: LinearModel
    margins: Float32s  # (n_outputs, n_rows)
    gradients: Float32s  # (n_outputs, n_rows, 2)


class LinearLearner:
    def __init__(
        self,
        params: LinearParams,
        objective: Objective,
        examples: Examples,
        validation: Examples | None,
        base: LinearModel | None,
        team: Team,
        resumed: Snapshot | None = None,
    ) -> None:
        if resumed:
            base = cast(LinearModel, resumed.model)
        n_features = examples.features.shape[1]
        counts = np.zeros(n_features, np.int32) if examples.category_counts is None else examples.category_counts
        if base is None:
            base = _untrained(params, counts, objective.intercepts(examples.targets, params.base_score))
        elif not np.array_equal(base.category_counts, counts):
            raise ParameterError("`base_model` has other features or categories than these rows. Train a new model.")
        elif len(base.biases) != objective.n_outputs:
            raise ParameterError(
                f"`base_model` has {len(base.biases)} outputs, but this objective has {objective.n_outputs}."
            )
        held = validation.features if validation else None
        examples.budget.require(needed_bytes(examples.features, held, counts, objective.n_outputs), PURPOSE)
        self._params, self._objective, self._examples, self._team = params, objective, examples, team
        self._features = column_major(load(examples.features), team)
        self._validation = validation and (load(validation.features), validation)
        rows = rows_of(examples.targets)
        self._design, means, deviations = build_design(self._features, counts, rows, params.center, team)
        is_idle = (self._design.lengths == 0) & ~base.weights.any(axis=1)  # most terms, in a hashed vocabulary
        self._terms = np.flatnonzero(~is_idle | is_idle.all())
        work = count_work(self._design) * objective.n_outputs
        check_effort(params, len(self._terms), work)
        l1, l2 = params.reg_alpha * rows.total_weight, params.reg_lambda * rows.total_weight
        self._rule = Rule(float(params.eta), l1, l2, params.center)
        self._threads = count_threads(work, team)
        self._has_converged = bool(resumed and resumed.facts["has_converged"])

        self._kept = replace(base, params=params, means=means, deviations=deviations)
        self._now = self._state_of(self._kept)

    def boost(self) -> None:
        old = self._now.model
        if self._has_converged:
            self._now = self._now._replace(model=replace(old, n_rounds=old.n_rounds + 1))
            return
        with np.errstate(over="ignore", invalid="ignore"):  # a move that overflows is never kept
            while True:
                state = self._state_of(new := self._sweep())
                share = self._safe_share(state)
                if share == 1 or not self._is_racing():
                    break
                self._threads //= 2  # too many correlated terms were stepped at once
        if not share:
            raise DivergedError("The linear model's steps overflow. Lower `eta`, raise `lambda`, or rescale the label.")
        if share < 1:
            weights = old.weights + share * (new.weights - old.weights)
            biases = old.biases + share * (new.biases - old.biases)
            state = self._state_of(replace(new, weights=weights, biases=biases))
        elif self._params.tolerance:
            moved = max(np.abs(new.weights - old.weights).max(), np.abs(new.biases - old.biases).max())
            self._has_converged = moved <= self._params.tolerance
        self._now = state

    def evaluate(self, metrics: Sequence[Metric]) -> Scores:
        parts = {"train": (self._now.margins, self._examples.targets)}
        if self._validation:
            features, held = self._validation
            parts["validation"] = self._now.model.margins(features, held.base_margins, self._team), held.targets
        return {
            name: {metric.name: metric.score(*part, self._team) for metric in metrics} for name, part in parts.items()
        }

    def keep(self) -> None:
        self._kept = self._now.model

    def snapshot(self) -> Snapshot:
        return Snapshot(self._now.model, {"has_converged": int(self._has_converged)})

    def model(self) -> LinearModel:
        return self._kept

    def facts(self) -> dict[str, int]:
        return {}

    def _state_of(self, model: LinearModel) -> _State:
        """Margins come from the model itself, so updates lost in a race do not outlive their round."""
        margins = model.margins(self._features, self._examples.base_margins, self._team)
        return _State(model, margins, self._gradients_at(margins, model.n_rounds))

    def _gradients_at(self, margins: Float32s, round_number: int) -> Float32s:
        gradients = np.empty((*margins.shape, 2), np.float32)
        self._objective.fill_gradients(margins, self._examples.targets, gradients, round_number, self._team)
        return gradients

    def _is_racing(self) -> bool:
        return self._params.updater == "shotgun" and self._threads > self._objective.n_outputs

    def _sweep(self) -> LinearModel:
        """Outputs do not affect each other within a round, so with enough of them each thread takes whole ones."""
        model, outputs = self._now.model, range(self._objective.n_outputs)
        weights = model.weights.T.copy()
        if self._threads > len(outputs) or self._threads == 1:
            moves = [self._sweep_output(output, weights[output], self._team, self._threads) for output in outputs]
        else:
            moves = self._team.map(lambda output: self._sweep_output(output, weights[output], SOLO, 1), outputs)
        biases = model.biases + moves
        return replace(model, n_rounds=model.n_rounds + 1, weights=np.ascontiguousarray(weights.T), biases=biases)

    def _sweep_output(self, output: int, weights: Float64s, team: Team, members: int) -> float:
        """Step one output's `weights` in place, and return the step of its bias."""
        design, rule = self._design, self._rule
        residuals = start_round(self._now.gradients[output], rule.eta, design.spacing)

        def urgency() -> Float64s:
            distances, runs = np.empty(len(weights)), deal_terms(design, self._terms, members)
            team.map(lambda terms: propose(design, terms, residuals, rule, weights, distances), runs)
            return distances[self._terms] * (self._now.model.deviations[self._terms] if rule.center else 1)

        for terms in select_terms(self._params, self._terms, self._now.model.n_rounds, urgency):
            UPDATERS[self._params.updater](design, terms, residuals, rule, weights, team, members)
        return float(residuals.totals[BIAS])

    def _safe_share(self, end: _State) -> float:
        """How much of the way to `end` to go. 0 means that it is not finite."""
        start, move = self._now, end.margins - self._now.margins
        if not (np.isfinite(move).all() and np.isfinite(end.model.weights).all()):
            return 0.0

        def gradients_at(share: float) -> Float32s:
            if share in (0, 1):
                return (end if share else start).gradients
            return self._gradients_at(start.margins + np.float32(share) * move, start.model.n_rounds)

        penalty = partial(added_penalty, self._rule, start.model.weights.ravel(), end.model.weights.ravel())
        return safe_share(start.margins, move, gradients_at, penalty)


def _untrained(params: LinearParams, category_counts: Int32s, intercepts: Float32s) -> LinearModel:
    n_terms, n_outputs = int(locate_terms(category_counts)[-1]), len(intercepts)
    if n_terms * n_outputs > MAX_COEFFICIENTS:
        raise ParameterError(
            f"The linear model would have {n_terms * n_outputs:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
            "List the columns with most categories in `ignore`, or use fewer features or classes."
        )
    counts, weights, unknown = category_counts.astype(np.int32), np.zeros((n_terms, n_outputs)), np.zeros(n_terms)
    return LinearModel(params, 0, counts, intercepts, np.zeros(n_outputs), weights, unknown, unknown)


def needed_bytes(
    features: Matrix | RowSource, validation: Matrix | RowSource | None, category_counts: Int32s, n_outputs: int
) -> float:
    """Every step reads a column from end to end, so the rows cannot be paged."""
    needed = features.shape[0] * (16 + 44 * n_outputs + 8 * np.count_nonzero(category_counts))
    needed += (64 + 48 * n_outputs) * int(locate_terms(category_counts)[-1])
    if isinstance(features, RowSource):
        needed += features.nbytes * (1 if features.n_entries is None else 3)  # a sparse matrix is also kept by column
    if isinstance(validation, RowSource):
        needed += validation.nbytes * (1 if validation.n_entries is None else 2) + validation.shape[0] * 12 * n_outputs
    return float(needed)
