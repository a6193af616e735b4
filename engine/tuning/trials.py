"""One trial of a search. What goes in and what comes out is plain data, so it can be run anywhere."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from engine.errors import DivergedError, EngineError
from engine.learning import History
from engine.objectives.registry import make_metrics
from engine.params import CommonParams, TreeParams
from engine.training import Schedule
from engine.tuning.folds import UNLUCKY, Assessment, CrossValidation
from engine.tuning.held_out import HeldOut
from engine.tuning.runner import Runner
from engine.tuning.splits import Split
from engine.tuning.statistics import Features
from engine.tuning.task import Settings

_FIRST_MILESTONE = 4  # in rounds, or for trees in rounds times `eta`, so that slow learners are not held against it


class Proposal(NamedTuple):
    number: int
    settings: Settings
    params: CommonParams
    by_statistics: Features
    schedule: Schedule
    bars: list[float]  # the loss to have reached at each milestone; milestones double
    loss_to_beat: float


@dataclass(frozen=True)
class Trial:
    proposal: Proposal
    state: Literal["complete", "pruned", "failed"]
    loss: float | None  # of a pruned trial, its best on the first split
    rounds: int
    seconds: float
    marks: list[float]  # the loss that it had reached at each milestone
    assessment: Assessment | None = None  # this and the next, only if it beat the best
    held_out: HeldOut | None = None
    error: EngineError | None = None


TrialRunner = Callable[[Iterator[Proposal], Sequence[Split], Runner], Iterator[Trial]]
"""Takes a proposal whenever it has room for one, and yields each trial as it ends, in any order."""


def one_at_a_time(proposals: Iterator[Proposal], splits: Sequence[Split], runner: Runner) -> Iterator[Trial]:
    return (run_trial(proposal, splits, runner) for proposal in proposals)


class _PrunedError(Exception):
    pass


class _Referee:
    """Follows the first split's curve, and stops a trial that has fallen behind at a milestone."""

    def __init__(self, proposal: Proposal) -> None:
        params, self._bars = proposal.params, proposal.bars
        self._metric, self._pace = make_metrics(params)[-1], params.eta if isinstance(params, TreeParams) else 1
        self._is_first_run, self.rounds, self.loss, self.marks = True, 0, math.inf, list[float]()

    def hear(self, done: int, history: History) -> None:
        self._is_first_run &= done > self.rounds
        if not self._is_first_run:
            return
        score = history["validation"][self._metric.name][-1]
        self.rounds, self.loss = done, min(self.loss, -score if self._metric.higher_is_better else score)
        if done * self._pace >= _FIRST_MILESTONE << (passed := len(self.marks)):
            self.marks.append(self.loss)
            if passed < len(self._bars) and self.loss > self._bars[passed]:
                raise _PrunedError


def run_trial(proposal: Proposal, splits: Sequence[Split], runner: Runner) -> Trial:
    began, referee = time.monotonic(), _Referee(proposal)

    def listen(stage: str | None, done: int, total: int, history: History) -> None:
        runner.listener(stage, done, total, history)
        referee.hear(done, history)

    def ended(state: Literal["complete", "pruned", "failed"], loss: float | None, rounds: int) -> Trial:
        return Trial(proposal, state, loss, rounds, time.monotonic() - began, referee.marks)

    folds = CrossValidation(
        proposal.params, splits, replace(runner, listener=listen, stage="search"), None, proposal.by_statistics
    )
    try:
        assessment = folds.assess(proposal.schedule)
        if not math.isfinite(assessment.loss):
            raise DivergedError("The held-out score is not finite. Lower `eta`, or raise `lambda`.")
        trial = ended("complete", assessment.loss, assessment.best_round)
        if assessment.loss < proposal.loss_to_beat:
            return replace(trial, assessment=assessment, held_out=folds.held_out(assessment.best_round))
        return trial
    except _PrunedError:
        return ended("pruned", referee.loss, referee.rounds)
    except UNLUCKY as error:
        return replace(
            ended("failed", None, referee.rounds), error=error.with_traceback(None)
        )  # its frames hold the rows
