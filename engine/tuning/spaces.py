"""What the search may vary for each learner, and where it starts."""

from typing import NamedTuple

from engine.ffm.params import FfmParams
from engine.params import TreeParams
from engine.tuning.recipe import MOST_ROUNDS, first_guess, row_hessian
from engine.tuning.task import Settings, Task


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


def space_of(task: Task, fixed: frozenset[str]) -> Space:
    """`fixed` names the parameters that were given."""
    params = task.params
    space = (
        _trees(task)
        if isinstance(params, TreeParams)
        else _ffm(params)
        if isinstance(params, FfmParams)
        else _linear(task)
    )
    start = {name: value for name, value in space.start.items() if name not in fixed}
    ranges = {
        name: each._replace(low=min(each.low, start[name]), high=max(each.high, start[name]))
        for name, each in space.ranges.items()
        if name not in fixed
    }
    return space._replace(ranges=ranges, start=start)


def _trees(task: Task) -> Space:
    unit, start, counts = row_hessian(task), first_guess(task), task.examples.category_counts
    ranges = {
        "eta": Range(0.02, 0.25),
        "max_depth": Range(2, 12, log=False),
        "min_child_weight": Range(0.01 * unit, unit * max(2, min(300, task.n_rows / 20))),
        "lambda": Range(0.1 * unit, 1000 * unit),
        "subsample": Range(0.5, 1.0, log=False),
        "colsample_bynode": Range(0.1, 1.0),
    }
    if counts is not None and counts.any():
        ranges["max_cat_threshold"] = Range(2, 128)
    return Space(ranges, start, MOST_ROUNDS, 30)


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
