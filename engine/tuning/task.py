"""What settings are chosen for, what was chosen, and the last run, which makes the model."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from engine.data.matrix import Examples
from engine.learners import parse_params
from engine.learning import Model
from engine.params import CommonParams
from engine.training import Schedule
from engine.tuning.folds import Assessment, CrossValidation
from engine.tuning.held_out import HeldOut
from engine.tuning.runner import Deadline, Runner
from engine.tuning.splits import Draw, Split, make_splits
from engine.tuning.subsets import forget_unseen, take

Settings = dict[str, Any]
"""Parameters by their usual names."""


@dataclass(frozen=True)
class Task:
    params: CommonParams
    examples: Examples
    validation: Examples | None = None
    n_folds: int | None = None

    @property
    def n_rows(self) -> int:
        return len(self.examples.targets.labels)

    @cached_property
    def draw(self) -> Draw:
        return Draw(self.examples.targets, self.params)

    def params_with(self, settings: Settings) -> CommonParams:
        return parse_params(self.params.model_dump() | settings)

    def splits(self, most_rows: float = math.inf) -> list[Split]:
        """The validation that was asked for, or else our own, which trains on at most about `most_rows`.

        There are none if the rows are too few to judge by.
        """
        examples, validation, draw = self.examples, self.validation, self.draw
        if self.n_folds:
            return make_splits(examples, draw.fold_sides(self.n_folds))
        if validation is not None:
            pair = examples, validation
            if self.n_rows > most_rows:
                pair = forget_unseen(take(examples, draw.share(1 - most_rows / self.n_rows, 1)), validation)
            return [lambda: pair]
        return make_splits(examples, draw.own_sides(most_rows))


@dataclass(frozen=True)
class Choice:
    """How to make the model."""

    settings: Settings
    rounds: int
    patience: int | None = None  # with it, `rounds` is only the most, and the last run's validation rows decide
    assessment: Assessment | None = None
    held_out: HeldOut | None = None
    warnings: list[str] = field(default_factory=list)


def choose_rounds(task: Task, schedule: Schedule, runner: Runner, base: Model | None = None) -> Choice:
    """Cross-validate the task's own parameters, leaving time to refit."""
    assert task.n_folds
    seconds = Deadline(schedule.time_limit_seconds).share(1 - 1.25 / task.n_folds)
    splits = make_splits(task.examples, task.draw.fold_sides(task.n_folds), recodes=base is None)
    folds = CrossValidation(task.params, splits, runner, base)
    assessment = folds.assess(Schedule(schedule.rounds, schedule.early_stopping_rounds, seconds))
    return Choice({}, assessment.best_round, None, assessment, folds.held_out(assessment.best_round))
