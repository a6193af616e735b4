"""A search for parameters within a time limit. Optuna proposes them, and a trial runner tries them."""

import math
from collections.abc import Callable, Iterator
from itertools import zip_longest

import numpy as np

from engine.training import Schedule
from engine.tuning.race import short
from engine.tuning.runner import Deadline, Runner
from engine.tuning.spaces import Space, space_of
from engine.tuning.task import Choice, Settings, Task
from engine.tuning.trials import Proposal, Trial, TrialRunner, one_at_a_time

MOST_TRIALS = 500
_MOST_FAILURES = 10  # before any trial is complete
_TRIALS_FOR_A_BAR = 3
_RANDOM_TRIALS = 6
_REFIT_MARGIN = 1.4


class _Study:
    """Optuna, which is slow to import and so is left until a job needs it."""

    def __init__(self, space: Space, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        whole, real = optuna.distributions.IntDistribution, optuna.distributions.FloatDistribution
        self._distributions = {
            name: whole(low, int(high), log) if isinstance(low, int) else real(low, high, log)
            for name, (low, high, log) in space.ranges.items()
        }
        sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=_RANDOM_TRIALS)
        self._study, self._states = optuna.create_study(sampler=sampler), optuna.trial.TrialState
        self._study.enqueue_trial({name: space.start[name] for name in space.ranges})
        self._start = space.start

    def ask(self) -> tuple[int, Settings]:
        asked = self._study.ask(dict(self._distributions))
        drawn = {name: short(value) if isinstance(value, float) else value for name, value in asked.params.items()}
        return asked.number, self._start | drawn

    def tell(self, trial: Trial) -> None:
        """A failure is told as pruned, which Optuna learns to avoid."""
        if trial.state == "complete":
            self._study.tell(trial.proposal.number, trial.loss)
        else:
            self._study.tell(trial.proposal.number, state=self._states.PRUNED)


def tune(
    task: Task,
    rounds: int | None,
    patience: int | None,
    seconds: float,
    runner: Runner,
    on_trial: Callable[[Trial], None] = lambda _trial: None,
    run_trials: TrialRunner = one_at_a_time,
) -> Choice:
    """The best trial's settings, with enough of the `seconds` left to train them on all of the task's examples."""
    deadline, space, splits = Deadline(seconds), space_of(task, seconds, runner), task.splits()
    study, trials, best = _Study(space, task.params.seed), list[Trial](), None
    refit_cost = (
        _REFIT_MARGIN * task.n_rows / (len(splits) * len(splits[0](space.by_statistics)[0].targets.labels))
    )  # of a trial's

    def proposals() -> Iterator[Proposal]:
        for _ in range(MOST_TRIALS if space.ranges else 1):
            allowed = min(deadline.left / (1 + refit_cost), deadline.left - refit_cost * (best.seconds if best else 0))
            if (allowed <= best.seconds / 4) if best else trials and (allowed <= 0 or len(trials) >= _MOST_FAILURES):
                return
            number, settings = study.ask()
            schedule = Schedule(rounds or space.rounds, patience or space.patience, max(allowed, 1e-9))
            loss = best.assessment.loss if best and best.assessment else math.inf
            yield Proposal(
                number, settings, task.params_with(settings), space.by_statistics, schedule, _bars(trials), loss
            )

    for trial in run_trials(proposals(), splits, runner):
        study.tell(trial)
        trials.append(trial)
        on_trial(trial)
        if trial.assessment and not (best and best.assessment and best.assessment.loss <= trial.assessment.loss):
            best = trial
    if best is None:
        raise next(trial.error for trial in trials if trial.error)
    return Choice(best.proposal.settings, best.rounds, None, space.by_statistics, best.assessment, best.held_out)


def _bars(trials: list[Trial]) -> list[float]:
    """At each milestone, the median of the complete trials that reached it."""
    milestones = zip_longest(*(trial.marks for trial in trials if trial.state == "complete"))
    reached = ([mark for mark in marks if mark is not None] for marks in milestones)
    return [float(np.median(marks)) for marks in reached if len(marks) >= _TRIALS_FOR_A_BAR]
