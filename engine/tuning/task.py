"""What settings are chosen for, what was chosen, and the last run, which makes the model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from engine.arrays import Int64s
from engine.data.matrix import Examples
from engine.learners import parse_params
from engine.learning import Model
from engine.params import CommonParams
from engine.training import Outcome, Schedule
from engine.tree.model import TreeModel
from engine.tuning.draw import Draw
from engine.tuning.folds import Assessment, CrossValidation
from engine.tuning.held_out import HeldOut, predict_sample
from engine.tuning.runner import Deadline, Runner
from engine.tuning.splits import Split, make_splits, sample_of
from engine.tuning.statistics import Features, Statistics
from engine.tuning.subsets import preloaded, take

Settings = dict[str, Any]
"""Parameters by their usual names."""

_ENOUGH_HELD, _MOST_JUDGES = 5_000, 100_000
_FEWEST_RARE_ROWS = 200


class LastRun(NamedTuple):
    outcome: Outcome
    held_out: HeldOut | None  # a sample of the validation rows, if there are any
    category_orders: dict[int, Int64s]  # by feature, the old codes in the order in which the model numbers them


@dataclass(frozen=True)
class Task:
    params: CommonParams
    examples: Examples
    validation: Examples | None = None
    n_folds: int | None = None
    fixed: frozenset[str] = frozenset()  # the parameters that no setting overrides
    uses_statistics: bool = True

    @property
    def n_rows(self) -> int:
        return len(self.examples.targets.labels)

    def sample_size(self, wanted: float) -> int:
        return _telling_rows(self.examples, wanted)

    def params_with(self, settings: Settings) -> CommonParams:
        return parse_params(self.params.model_dump() | self.open_among(settings))

    def open_among(self, settings: Settings) -> Settings:
        return {name: value for name, value in settings.items() if name not in self.fixed}

    def splits(
        self, most_rows: float = math.inf, enough_held: int = _ENOUGH_HELD, most_folds: float = math.inf
    ) -> list[Split]:
        """The validation that was asked for, or else our own, of which there is none if the rows are too few."""
        examples, validation = self.examples, self.validation
        if validation is not None and len(validation.targets.labels) > max(most_rows, _MOST_JUDGES):
            rows = Draw(validation.targets, self.params).sample(_telling_rows(validation, _MOST_JUDGES))
            validation = preloaded(take(replace(validation, budget=examples.budget), rows))
        if validation is not None and self.n_rows <= most_rows:
            return [Split(self.params, lambda: (examples, validation))]
        draw = Draw(examples.targets, self.params)
        if validation is not None:
            return [Split(self.params, partial(sample_of, examples, validation, draw.sample(most_rows)))]
        sides = draw.fold_sides(self.n_folds) if self.n_folds else draw.own_sides(most_rows, enough_held, most_folds)
        return make_splits(self.params, examples, sides)

    def last_run(self, by_statistics: Features, run: Callable[[Examples, Examples | None], Outcome]) -> LastRun:
        """`run` trains on the examples and the validation that it is given."""
        examples, validation, orders = self.examples, self.validation, dict[int, Int64s]()
        if statistics := Statistics(self.params, examples, by_statistics) if by_statistics else None:
            examples, validation = statistics.training, validation and statistics.applied_to(validation)
        outcome = run(examples, validation)
        held_out = predict_sample(outcome.model, validation) if validation else None
        if statistics:
            model, orders = statistics.on_codes(cast(TreeModel, outcome.model))
            outcome = replace(outcome, model=model)
        return LastRun(outcome, held_out, orders)


def _telling_rows(examples: Examples, wanted: float) -> int:
    """So many of the rows, or more if a sample of that size would hold few that differ from the usual label."""
    labels = examples.targets.labels
    n_rare = np.count_nonzero(labels != np.median(labels)) or len(labels)
    return int(min(len(labels), max(wanted, len(labels) * _FEWEST_RARE_ROWS / n_rare)))


@dataclass(frozen=True)
class Choice:
    """How to make the model."""

    settings: Settings
    rounds: int
    patience: int | None = None  # with it, `rounds` is only the most, and the last run's validation rows decide
    by_statistics: Features = ()
    assessment: Assessment | None = None
    held_out: HeldOut | None = None
    warnings: list[str] = field(default_factory=list)


def choose_rounds(task: Task, schedule: Schedule, runner: Runner, base: Model | None = None) -> Choice:
    """Cross-validate the task's own parameters, leaving time to refit."""
    assert task.n_folds
    seconds = Deadline(schedule.time_limit_seconds).share(1 - 1.25 / task.n_folds)
    sides = Draw(task.examples.targets, task.params).fold_sides(task.n_folds)
    folds = CrossValidation(task.params, make_splits(task.params, task.examples, sides, base is None), runner, base)
    assessment = folds.assess(replace(schedule, time_limit_seconds=seconds))
    return Choice({}, assessment.best_round, assessment=assessment, held_out=folds.held_out(assessment.best_round))
