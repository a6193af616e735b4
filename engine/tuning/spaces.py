"""What the search may vary for each learner, and where it starts."""

from typing import NamedTuple

from engine.ffm.params import FfmParams
from engine.params import TreeParams
from engine.tuning.effort import Effort
from engine.tuning.race import race, row_hessian
from engine.tuning.runner import Runner
from engine.tuning.statistics import Features
from engine.tuning.task import Settings, Task

_TRIALS = 50


class Range(NamedTuple):
    """Of whole numbers if its ends are."""

    low: float
    high: float
    log: bool = True


class Space(NamedTuple):
    ranges: dict[str, Range]
    start: Settings  # the first trial; what has no range stays so in all of them
    rounds: int
    patience: int
    by_statistics: Features = ()


def space_of(task: Task, seconds: float, runner: Runner) -> Space:
    """For a search of so many seconds. It leaves out the task's fixed parameters."""
    params = task.params
    if isinstance(params, TreeParams):
        space = _trees(task, seconds, runner)
    else:
        space = _ffm(params) if isinstance(params, FfmParams) else _linear(task)
    start = task.open_among(space.start)
    ranges = {
        name: each._replace(low=min(each.low, start[name]), high=max(each.high, start[name]))
        for name, each in task.open_among(space.ranges).items()
    }
    return space._replace(ranges=ranges, start=start)


def _trees(task: Task, seconds: float, runner: Runner) -> Space:
    """It starts from the winner of the no-settings race, at a rate that leaves time for many trials."""
    winner, effort, unit = race(task, seconds / 5, runner), Effort(task), row_hessian(task)
    assert winner
    affordable = seconds / (_TRIALS * effort.round_seconds(winner.scaled(task.n_rows, 1)))
    start = winner.scaled(task.n_rows, min(affordable, effort.worthwhile_rounds(winner.settings)))
    ranges = {
        "eta": Range(start["eta"] / 2, min(2 * start["eta"], 0.3)),
        "max_leaves": Range(max(2, start["max_leaves"] // 4), 4 * start["max_leaves"]),
        "min_child_weight": Range(0.01 * unit, unit * max(2, min(100, task.n_rows / 40))),
        "lambda": Range(0.1 * unit, 500 * unit),
        "subsample": Range(0.4, 1.0, log=False),
        "colsample_bynode": Range(0.1, 1.0),
    }
    return Space(ranges, start, effort.most_rounds(start), 30, winner.by_statistics)


def _linear(task: Task) -> Space:
    """Its penalties are set against the mean loss, so weights do not change their scale."""
    ranges = {"lambda": Range(1e-8, 10.0), "alpha": Range(1e-8, 1.0), "eta": Range(0.1, 1.0)}
    return Space(ranges, {"lambda": 1 / task.n_rows, "alpha": 1e-8, "eta": 0.5}, 300, 10)


def _ffm(params: FfmParams) -> Space:
    ranges = {
        "eta": Range(0.02, 1.0),
        "shrinkage": Range(0.1, 10.0),
        "lambda": Range(1e-8, 1e-2),
        "factors": Range(2, 16),
    }
    if params.optimizer == "ftrl":
        ranges["ftrl_alpha"] = Range(0.02, 1.0)
    defaults = params.model_dump()
    return Space(ranges, {name: defaults[name] for name in ranges} | {"lambda": 1e-8}, 40, 3)
