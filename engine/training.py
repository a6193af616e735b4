"""The one round loop: boost, evaluate, report, and stop."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from engine.checkpoint import Checkpoint, Checkpoints, Standing
from engine.data.matrix import Examples
from engine.devices import gpu_learner
from engine.errors import LabelError, ParameterError
from engine.learners import LEARNERS, check_continuable
from engine.learning import History, Learner, Model, Scores, Snapshot
from engine.objectives.base import Metric, Objective
from engine.objectives.registry import make_metrics, make_objective
from engine.params import CommonParams
from engine.threads import Team


@dataclass(frozen=True)
class Schedule:
    rounds: int
    early_stopping_rounds: int | None = None
    time_limit_seconds: float | None = None


@dataclass(frozen=True)
class Outcome:
    model: Model
    history: History  # a value per round with validation; without, only the last round's
    scores: Scores  # of the model as returned
    rounds_run: int
    best_round: int  # counts this run's rounds from 1; the model ends there
    timed_out: bool
    facts: dict[str, int]  # whatever else the learner reports, such as `nodes_pruned`


def train(
    params: CommonParams,
    examples: Examples,
    schedule: Schedule,
    *,
    validation: Examples | None = None,
    base_model: Model | None = None,
    threads: int = 1,
    on_round: Callable[[int, History], None] = lambda _round, _history: None,
    checkpoints: Checkpoints | None = None,
) -> Outcome:
    """Train a model. `on_round` hears of each finished round, counted from 1, and may raise to abandon the run."""
    if base_model is not None:
        check_continuable(base_model, params.booster)
    objective, metrics = make_objective(params), make_metrics(params)
    check_targets(filter(None, [examples, validation]), objective, metrics)
    with team_for(params, threads) as team:
        kind: Callable[..., Learner] = (
            gpu_learner(params) if params.device == "cuda" else LEARNERS[params.booster].learner
        )
        new_learner = partial(kind, params, objective, examples, validation, base_model, team)
        return run_rounds(new_learner, metrics, schedule, validation is not None, on_round, checkpoints)


def check_targets(parts: Iterable[Examples], objective: Objective, metrics: Sequence[Metric]) -> None:
    for part in parts:
        for check in [objective.check, *(metric.check for metric in metrics)]:
            check(part.targets)


def team_for(params: CommonParams, threads: int) -> Team:
    return Team(min(threads, params.nthread) if params.nthread > 0 else threads)


def run_rounds(
    new_learner: Callable[[Snapshot | None], Learner],
    metrics: Sequence[Metric],
    schedule: Schedule,
    validates: bool,
    on_round: Callable[[int, History], None],
    checkpoints: Checkpoints | None,
) -> Outcome:
    """It holds no rows, so it does not matter where the learner keeps them."""
    if schedule.early_stopping_rounds and not validates:
        raise ParameterError("Early stopping needs rows to judge by. Set `validation`.")
    started, time_limit = time.monotonic(), schedule.time_limit_seconds or math.inf
    picks_best = validates and bool(schedule.early_stopping_rounds or schedule.time_limit_seconds)
    resumed = checkpoints.load() if checkpoints else None
    learner = new_learner(resumed.latest if resumed else None)
    standing, inherited_best = Standing(), None
    if resumed:
        standing, inherited_best = resumed.standing, (resumed.best or resumed.latest) if picks_best else None
        started = time.monotonic() - standing.seconds  # setting up has been paid for once
        del resumed  # a model may fill much of the memory
    history, best_round = standing.history, standing.best_round

    def best() -> Snapshot:
        return inherited_best or Snapshot(learner.model(), learner.facts())

    for rounds_run in range(standing.rounds_run + 1, schedule.rounds + 1):
        learner.boost()
        finished = rounds_run == schedule.rounds or time.monotonic() - started >= time_limit
        if validates or finished:
            for rows, scores in learner.evaluate(metrics).items():
                for name, score in scores.items():
                    history.setdefault(rows, {}).setdefault(name, []).append(score)
        if not picks_best or _has_improved(history, metrics[-1], best_round):
            best_round, inherited_best = rounds_run, None
            if picks_best or finished:
                learner.keep()
        on_round(rounds_run, history)
        stalled = rounds_run - best_round >= (schedule.early_stopping_rounds or math.inf)
        if finished or stalled:
            break
        if checkpoints and checkpoints.is_due():
            now = Standing(rounds_run, best_round, time.monotonic() - started, history)
            checkpoints.save(Checkpoint(now, learner.snapshot(), best() if best_round < rounds_run else None))

    at_best = best_round - 1 if validates else 0
    model, facts = best()
    return Outcome(
        model=model,
        history=history,
        scores={part: {name: values[at_best] for name, values in curves.items()} for part, curves in history.items()},
        rounds_run=rounds_run,
        best_round=best_round,
        timed_out=rounds_run < schedule.rounds and not stalled,
        facts=learner.facts() | facts,
    )


def _has_improved(history: History, metric: Metric, best_round: int) -> bool:
    scores = history["validation"][metric.name]
    if math.isnan(scores[-1]):
        raise LabelError(
            f"`{metric.name}` is undefined on the validation rows, so it cannot pick the best round. "
            "Validate on rows of every class, or end `eval_metric` with another metric."
        )
    sign = 1 if metric.higher_is_better else -1
    return not best_round or sign * scores[-1] > sign * scores[best_round - 1]
