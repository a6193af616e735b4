"""Settings for boosted trees when none are given: a short race between shapes of tree, then a slower run for rounds."""

import numpy as np

from engine.objectives.registry import make_objective
from engine.threads import SOLO
from engine.training import Schedule
from engine.tuning.folds import CrossValidation
from engine.tuning.runner import Deadline, Runner
from engine.tuning.subsets import take
from engine.tuning.task import Choice, Settings, Task

MOST_ROUNDS = 2000
TOO_FEW_ROWS = (
    "Too few rows can be held out to choose settings by, so the model has cautious ones and no held-out score."
)
_SAMPLED_MARGINS = 200_000


def row_hessian(task: Task) -> float:
    """A typical row's hessian before the first tree. Penalties in this unit suit any loss, weights and label."""
    objective, examples = make_objective(task.params), task.examples
    if (share := _SAMPLED_MARGINS / (task.n_rows * objective.n_outputs)) < 1:
        wanted = task.draw.share(0, share)
        weights = examples.targets.weights
        examples = take(examples, wanted) if wanted.any() and (weights is None or weights[wanted].any()) else examples
    margins = np.empty((objective.n_outputs, len(examples.targets.labels)), np.float32)
    intercepts = objective.intercepts(examples.targets, task.params.base_score)
    margins[:] = intercepts[:, None] if examples.base_margins is None else examples.base_margins
    gradients = np.empty((*margins.shape, 2), np.float32)
    objective.fill_gradients(margins, examples.targets, gradients, 0, SOLO)
    return float(gradients[:, :, 1].mean(dtype=np.float64)) or 1.0


def first_guess(task: Task) -> Settings:
    unit = row_hessian(task)
    return {
        "eta": 0.1,
        "max_depth": 6,
        "min_child_weight": unit,
        "lambda": 5 * unit,
        "subsample": 0.8,
        "colsample_bynode": 0.5,
        "max_cat_threshold": 16,
    }


def choose_settings(task: Task, patience: int | None, time_limit: float | None, runner: Runner) -> Choice:
    deadline, guess, splits = Deadline(time_limit), first_guess(task), task.splits(1_000_000)
    if not splits:
        return Choice(guess, 30, warnings=[TOO_FEW_ROWS])

    def loss(settings: Settings) -> float:
        race = CrossValidation(task.params_with(settings | {"eta": 0.25}), splits, runner.at("search"))
        return race.assess(Schedule(200, 10, deadline.share(0.08))).loss

    best = min((guess | {"max_depth": depth} for depth in (3, 6, 8)), key=loss)
    if task.validation is not None:
        return Choice(best, MOST_ROUNDS, patience or 30)
    folds = CrossValidation(task.params_with(best), splits, runner if task.n_folds else runner.at("holdout"))
    assessment = folds.assess(Schedule(MOST_ROUNDS, patience or 30, deadline.share(0.4)))
    return Choice(best, assessment.best_round, None, assessment, folds.held_out(assessment.best_round))
