"""Judging one set of parameters by its mean learning curve over one or more splits.

Folds run one after another, so that only one is in memory. Each first stops by its own curve. Those that ended before
the mean curve has stalled then go on, which gives the result of running them all in step.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from engine.errors import BudgetError, DivergedError, LabelError, ParameterError
from engine.learning import History, Model
from engine.objectives.registry import make_metrics
from engine.params import CommonParams
from engine.training import Schedule
from engine.tree.model import TreeModel
from engine.tuning.held_out import HeldOut, pool, predict_sample
from engine.tuning.runner import Deadline, Runner
from engine.tuning.splits import Pair, Split
from engine.tuning.statistics import Features

UNLUCKY = BudgetError, DivergedError, LabelError, ParameterError
"""What may end one candidate's run and not another's."""


@dataclass(frozen=True)
class Assessment:
    history: History  # the mean over the splits
    best_round: int
    loss: float  # the deciding metric at the best round, negated if higher is better
    folds: list[dict[str, float]]  # each split's held-out scores at that round
    timed_out: bool
    n_held: int  # rows, in all splits


@dataclass
class _Fold:
    split: Callable[[], Pair]
    history: History = field(default_factory=dict)
    n_rounds: int = 0
    n_held: int = 0
    model_rounds: int = 0  # where the model of the latest run ends
    trees: TreeModel | None = None  # that model; other kinds can be large, and cannot be cut back to an earlier round
    held_out: HeldOut | None = None  # the answers of those other kinds


class CrossValidation:
    def __init__(
        self,
        params: CommonParams,
        splits: Sequence[Split],
        runner: Runner,
        base: Model | None = None,
        by_statistics: Features = (),
    ) -> None:
        """Unless the runner is at a stage, each fold is one."""
        self._params, self._runner, self._base = params, runner, base
        self._folds, self._metric = [_Fold(partial(split, by_statistics)) for split in splits], make_metrics(params)[-1]
        self._deadline = Deadline(None)

    def assess(self, schedule: Schedule) -> Assessment:
        """The time limit is for all folds together."""
        self._deadline = deadline = Deadline(schedule.time_limit_seconds)
        folds, reach, patience = self._folds, schedule.rounds, schedule.early_stopping_rounds
        picks_best = bool(patience or schedule.time_limit_seconds)
        goal, own_patience = reach, patience
        while True:
            behind = [number for number, fold in enumerate(folds) if fold.n_rounds < goal]
            for done, number in enumerate(behind):
                if self._extend(
                    number, Schedule(min(goal, reach), own_patience, deadline.share(1 / (len(behind) - done)))
                ):
                    reach = folds[number].n_rounds
            history = _mean([fold.history for fold in folds], length := min(fold.n_rounds for fold in folds))
            losses = np.array(history["validation"][self._metric.name]) * (-1 if self._metric.higher_is_better else 1)
            best, stalled_at = _follow(losses, patience) if picks_best else (length, None)
            if stalled_at or length >= reach or deadline.has_passed:
                break
            typical = int(np.median([fold.n_rounds for fold in folds]))
            goal, own_patience = min(reach, max(best + (patience or 0), typical, length + length // 8)), None
        return Assessment(
            history=_mean([history], stalled_at or length),
            best_round=best,
            loss=float(losses[best - 1]),
            folds=[{name: curve[best - 1] for name, curve in fold.history["validation"].items()} for fold in folds],
            timed_out=not stalled_at and length < schedule.rounds,
            n_held=sum(fold.n_held for fold in folds),
        )

    def held_out(self, rounds: int) -> HeldOut | None:
        """Each fold's answers after that many rounds, from as many folds as time allows."""
        parts = []
        for number, fold in enumerate(self._folds):
            if not (fold.model_rounds == rounds or (fold.trees and fold.model_rounds > rounds)):
                if self._deadline.has_passed:
                    continue
                self._extend(number, Schedule(rounds))
            if fold.trees:
                model = fold.trees.first_rounds(fold.trees.n_rounds - fold.model_rounds + rounds)
                fold.held_out = predict_sample(model, fold.split()[1], len(self._folds))
            parts += [fold.held_out] if fold.held_out else []
        return pool(parts) if parts else None

    def _extend(self, number: int, schedule: Schedule) -> bool:
        """Take a fold to the schedule's last round. Returns whether time ran out first."""
        fold, runner, n_folds = self._folds[number], self._runner, len(self._folds)
        runner = runner if runner.stage else runner.at(f"fold {number + 1} of {n_folds}")
        kept = fold.model_rounds if fold.trees else 0
        if schedule.rounds <= kept:
            return False
        training, held = fold.split()
        rest = replace(schedule, rounds=schedule.rounds - kept)
        outcome = runner.run(self._params, training, rest, held, fold.trees or self._base)
        if kept + outcome.rounds_run > fold.n_rounds:
            fold.n_rounds = kept + outcome.rounds_run
            for part, curves in outcome.history.items():
                for name, values in curves.items():
                    fold.history.setdefault(part, {}).setdefault(name, [])[kept:] = values
        fold.model_rounds, fold.n_held = kept + outcome.best_round, len(held.targets.labels)
        if isinstance(outcome.model, TreeModel):
            fold.trees = outcome.model
        else:
            fold.held_out = predict_sample(outcome.model, held, n_folds)
        return outcome.timed_out


def _mean(histories: Sequence[History], n_rounds: int) -> History:
    return {
        part: {name: np.mean([each[part][name][:n_rounds] for each in histories], axis=0).tolist() for name in curves}
        for part, curves in histories[0].items()
    }


def _follow(losses: np.ndarray, patience: int | None) -> tuple[int, int | None]:
    """The best round, and the one at which early stopping ends the curve, if it does."""
    best = 1
    for number, loss in enumerate(losses.tolist(), 1):
        if loss < losses[best - 1]:
            best = number
        if patience and number - best >= patience:
            return best, number
    return best, None
