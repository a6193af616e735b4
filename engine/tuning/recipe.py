"""Settings for boosted trees when none are given.

A race at a high learning rate finds the shape of tree. One slower run on held-out rows finds the number of rounds. The
refit keeps those rounds, and grows several trees in each, which averages their noise away as a lower rate would.
"""

from engine.training import Schedule
from engine.tuning.effort import Effort
from engine.tuning.folds import CrossValidation
from engine.tuning.race import first_guess, race, short
from engine.tuning.runner import Deadline, Runner
from engine.tuning.task import Choice, Task

TOO_FEW_ROWS = (
    "Too few rows can be held out to choose settings by, so the model has cautious ones and no held-out score."
)
_CAUTIOUS = {"eta": 0.1, "subsample": 1.0}
_CAUTIOUS_ROUNDS = 30
_MOST_ROWS, _MOST_ROUND_SECONDS = 1_000_000, 0.25  # of the run that finds the rounds; a larger table is sampled
_ENOUGH_HELD, _FOLDS_ROUND_SECONDS = 1_600, 0.05
_ROUNDS, _MOST_PARALLEL = 150, 5
_PATIENCE = 20


def choose_settings(task: Task, patience: int | None, time_limit: float | None, runner: Runner) -> Choice:
    deadline, effort = Deadline(time_limit), Effort(task)
    winner = race(task, deadline.share(0.25), runner.at("search"))
    if winner is None:
        return Choice(first_guess(task) | _CAUTIOUS, _CAUTIOUS_ROUNDS, warnings=[TOO_FEW_ROWS])
    by_statistics, settings = winner.by_statistics, winner.scaled(task.n_rows, _ROUNDS)
    most_rounds, n_trees = effort.most_rounds(settings), effort.worthwhile_rounds(settings)
    if task.validation is not None:  # the last run finds its own rounds
        slower = winner.scaled(task.n_rows, _ROUNDS if time_limit else max(n_trees, _ROUNDS))
        return Choice(slower, most_rounds, patience or 2 * _PATIENCE, by_statistics)

    seconds = effort.round_seconds(settings)
    most_rows = max(winner.n_rows, min(_MOST_ROWS, task.n_rows * _MOST_ROUND_SECONDS / seconds))
    splits = task.splits(most_rows, _ENOUGH_HELD, _FOLDS_ROUND_SECONDS / seconds)
    n_rows = task.n_rows if task.n_folds else min(task.n_rows, most_rows)
    tried = winner.scaled(n_rows, _ROUNDS)
    runner = runner if task.n_folds else runner.at("holdout")
    folds = CrossValidation(task.params_with(tried), splits, runner, by_statistics=by_statistics)
    work = len(splits) * n_rows / task.n_rows  # beside the refit's
    assessment = folds.assess(Schedule(most_rounds, patience or _PATIENCE, deadline.share(work / (work + 1.5))))
    rounds = assessment.best_round
    held_out = folds.held_out(rounds)
    if task.n_folds:  # their scores are to be those of the published settings
        return Choice(tried, rounds, None, by_statistics, assessment, held_out)
    n_parallel = 1 if time_limit else min(max(round(n_trees / rounds), 1), _MOST_PARALLEL)
    # More rows, and less noise, both put overfitting off.
    rate = tried["eta"] * (task.n_rows / n_rows) ** 0.15 * (1.1 if n_parallel == 1 else 1.3)
    refit = settings | {"eta": short(rate), "num_parallel_tree": n_parallel}
    return Choice(refit, rounds, None, by_statistics, assessment, held_out)
