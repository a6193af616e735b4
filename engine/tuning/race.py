"""A short race for the shape of tree. From a first guess, one thing is changed at a time, and clear gains are kept."""

import math
from dataclasses import dataclass, replace

import numpy as np

from engine.objectives.registry import make_metrics, make_objective
from engine.training import Schedule
from engine.tuning.effort import Effort
from engine.tuning.folds import UNLUCKY, CrossValidation
from engine.tuning.runner import Deadline, Runner
from engine.tuning.statistics import Features, crowded_features, first_gradients
from engine.tuning.task import Settings, Task

_MOST_LEAVES = 512
_RATE, _LEAF_STEP = 0.2, 3
_FLATTERED = 3  # a high rate flatters whatever holds trees back, so that must gain more
_ONE_AT_A_TIME = {"max_cat_to_onehot": 65_536, "max_cat_threshold": 32}
_FEWEST_FOR_SETS = 4
_ON_A_LOG_SCALE = ("multi:", "binary:logi", "reg:logistic", "reg:gamma", "reg:tweedie", "survival:")
_MOST_ROWS, _FEWEST_SAMPLED, _MOST_ROUND_SECONDS = 100_000, 10_000, 0.02
_FEW_ROWS, _CELLS = 20_000, 2048  # with few rows, the time goes into searching bins
_ENOUGH_HELD, _MOST_FOLDS = 1_200, 3
_ROUNDS, _FEWEST_ROUNDS, _PATIENCE, _MOST_SECONDS = 150, 30, 8, 8
_LEAST_DISTANCE = 4
_NOISE = 0.15  # of a gain between two runs, as a share of the loss, for one held-out row


def short(value: float) -> float:
    return float(f"{value:.3g}")


def row_hessian(task: Task) -> float:
    """A typical row's hessian before the first tree. Penalties in this unit suit any loss, weights and classes."""
    return float(first_gradients(task.params, task.examples)[:, :, 1].mean(dtype=np.float64)) or 1.0


def first_guess(task: Task) -> Settings:
    objective, unit, counts = make_objective(task.params), row_hessian(task), task.examples.category_counts
    is_multiclass = objective.task == "multiclass"  # whose hessians are doubled, and soon vanish
    guess: Settings = {
        "eta": short(_RATE * (1.5 if is_multiclass else 1)),
        "grow_policy": "lossguide",
        "max_leaves": min(max(round((min(task.n_rows, _MOST_ROWS) / objective.n_outputs) ** 0.3), 4), 32),
        "max_depth": 12,
        "max_bin": 256 if task.n_rows > _FEW_ROWS else min(max(_CELLS // task.examples.features.shape[1], 64), 256),
        "min_child_weight": short(unit * (0.02 if is_multiclass else 0.1)),
        "lambda": short(unit * min(5 if is_multiclass else 20, task.n_rows / 40)),
        "subsample": 0.7,
        "colsample_bynode": 0.5,
    }
    # Where hessians vanish, as for a rare class, an unlimited Newton step overshoots by far.
    if task.params.objective.startswith(_ON_A_LOG_SCALE):
        guess["max_delta_step"] = 1.0
    elif task.params.objective == "reg:pseudohubererror":
        guess["max_delta_step"] = short(float(np.ptp(np.quantile(task.examples.targets.labels, [0.05, 0.95]))) or 1)
    return guess | (_ONE_AT_A_TIME if counts is not None and counts.any() else {})


@dataclass(frozen=True)
class Entrant:
    settings: Settings
    by_statistics: Features
    n_rows: int  # of the table or the sample that it ran on
    loss: float = math.inf
    progress: float = 0  # how far the loss fell after the first round
    distance: float = 0  # its best round times its learning rate, which is much the same at any rate

    def scaled(self, n_rows: float, rounds: float) -> Settings:
        """For a run on so many rows that is to take about so many rounds."""
        n_leaves = round(self.settings["max_leaves"] * (n_rows / self.n_rows) ** 0.4)
        rate = min(max(self.distance, _LEAST_DISTANCE) / rounds, self.settings["eta"])
        return self.settings | {"eta": short(rate), "max_leaves": min(n_leaves, _MOST_LEAVES)}


class _Race:
    def __init__(self, task: Task, seconds: float | None, runner: Runner) -> None:
        self._task, self._runner, self._deadline, self._effort = task, runner, Deadline(seconds), Effort(task)
        guess = first_guess(task)
        whole = self._effort.round_seconds(guess)
        n_rows = task.sample_size(min(_MOST_ROWS, max(_FEWEST_SAMPLED, task.n_rows * _MOST_ROUND_SECONDS / whole)))
        own = replace(task, n_folds=None).splits(n_rows, _ENOUGH_HELD, min(_MOST_FOLDS, _MOST_ROUND_SECONDS / whole))
        self.splits = own or task.splits()
        self.leader = Entrant(guess, (), n_rows)
        self._spent, affordable = 0.0, _MOST_SECONDS * task.n_rows / (n_rows * whole)
        self._rounds = int(min(max(affordable, _FEWEST_ROUNDS), _ROUNDS))

    def challenge(self, change: Settings, by_statistics: Features | None = None, doubt: float = 1) -> bool:
        """Run the leader with this change, unless the race has used up its effort. Returns whether it now leads."""
        leader, task = self.leader, self._task
        by_statistics = leader.by_statistics if by_statistics is None else by_statistics
        entrant = replace(leader, settings=leader.settings | change, by_statistics=by_statistics)
        params, is_first = task.params_with(entrant.settings), not leader.distance
        is_same = (params, by_statistics) == (task.params_with(leader.settings), leader.by_statistics)
        if not is_first and (is_same or self._spent > _MOST_SECONDS or self._deadline.has_passed):
            return False
        folds = CrossValidation(params, self.splits, self._runner, by_statistics=by_statistics)
        try:
            result = folds.assess(Schedule(self._rounds, _PATIENCE, self._deadline.share()))
        except UNLUCKY:
            if is_first:
                raise
            return False
        curve = result.history["validation"][make_metrics(params)[-1].name]
        rounds_run = len(curve) * len(self.splits)
        self._spent += rounds_run * self._effort.round_seconds(entrant.settings) * leader.n_rows / task.n_rows
        noise = doubt * _NOISE * min(abs(leader.loss), 3 * leader.progress) / result.n_held**0.5
        if not (is_first or result.loss < leader.loss - noise):
            return False
        is_unfinished = result.timed_out or result.best_round + _PATIENCE > self._rounds
        distance = entrant.settings["eta"] * (2 * self._rounds if is_unfinished else result.best_round)
        progress = abs(curve[0] - curve[result.best_round - 1])
        self.leader = replace(entrant, loss=result.loss, progress=progress, distance=distance)
        return True

    def climb(self, factor: float) -> bool:
        """Multiply the leaves for as long as that gains. Returns whether it did at all."""
        n_leaves = min(max(round(self.leader.settings["max_leaves"] * factor), 2), _MOST_LEAVES)
        if has_gained := self.challenge({"max_leaves": n_leaves}, doubt=1 if factor > 1 else _FLATTERED):
            self.climb(factor)
        return has_gained


def race(task: Task, seconds: float | None, runner: Runner) -> Entrant | None:
    """The winner, unless there are too few rows to judge by."""
    field, counts = _Race(task, seconds, runner), task.examples.category_counts
    if not field.splits:
        return None
    # Ids and the like are of no use in any other way. Beyond them, one order cannot serve several classes.
    ids, crowded = (crowded_features(task.examples, rows) if task.uses_statistics else () for rows in (2, math.inf))
    field.challenge({}, ids if make_objective(task.params).task == "multiclass" else crowded or ids)
    if counts is not None and counts.max() >= _FEWEST_FOR_SETS:
        field.challenge({}, ids)
        # Sets are found by sorting the categories at each node, which overfits unless small ones are held back.
        guess = field.leader.settings
        caution = {"subsample": 1.0, "lambda": 4 * guess["lambda"], "min_child_weight": short(guess["lambda"] / 2)}
        field.challenge(caution | {"max_cat_to_onehot": _FEWEST_FOR_SETS}, ids)
    if not field.climb(_LEAF_STEP):
        field.climb(1 / _LEAF_STEP)
    if not field.challenge({"colsample_bynode": 0.2}):
        field.challenge({"colsample_bynode": 0.9})
    field.challenge({"subsample": 0.5, "sampling_method": "gradient_based"})
    penalty = field.leader.settings["lambda"]
    if not field.challenge({"lambda": short(penalty * 5)}, doubt=_FLATTERED):
        field.challenge({"lambda": short(penalty / 5)})
    return field.leader
