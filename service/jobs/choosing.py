"""The runs that come before a job's last one: those of a no-settings job, of folds, or of a search."""

from dataclasses import replace
from typing import Self

from pydantic import BaseModel, ConfigDict

from engine.arrays import Int64s
from engine.learning import History, Model
from engine.objectives.registry import make_metrics, make_objective
from engine.training import Schedule
from engine.tuning.recipe import choose_settings
from engine.tuning.runner import Deadline, Runner
from engine.tuning.search import tune
from engine.tuning.statistics import Features
from engine.tuning.subsets import preloaded
from engine.tuning.task import Choice, Settings, Task, choose_rounds
from engine.tuning.trials import Trial, TrialRunner
from service.jobs.attempt import Reporter
from service.jobs.schemas import Chosen, Report, TrainRequest, TrialSummary
from service.models.diagnostics import Diagnostics, diagnose
from service.models.layout import Layout
from service.tables.schema import Feature, FeatureSchema

_MOST_ROWS_ON_ONE_WORKER = 1_000_000
_LEAST_SHARE = 0.25  # of a time limit, for the last run: a late model is better than one cut down to a round


class Findings(BaseModel):
    """All that the last run needs of the earlier ones. It is saved with that run's checkpoints."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    settings: Settings = {}
    by_statistics: Features = ()
    schedule: Schedule
    seconds: float = 0
    history: History = {}
    folds: list[dict[str, float]] | None = None
    trials: list[TrialSummary] | None = None
    diagnostics: Diagnostics | None = None

    @classmethod
    def of_plain_job(cls, request: TrainRequest) -> Self:
        assert request.num_boost_round
        return cls(
            schedule=Schedule(request.num_boost_round, request.early_stopping_rounds, request.time_limit_seconds)
        )

    def show(self, request: TrainRequest, layout: Layout, report: Report) -> None:
        report.history, report.trials = self.history, self.trials  # type: ignore[assignment]
        report.folds = self.folds  # type: ignore[assignment]
        if request.chooses_params:
            report.chosen = Chosen(
                params=request.params | self.settings,
                num_boost_round=self.schedule.rounds,
                target_statistics=[layout.features.feature(at).name for at in self.by_statistics],
            )


def reordered(layout: Layout, category_orders: dict[int, Int64s]) -> Layout:
    """With each of these features' categories in the order that the model numbers them."""
    if not category_orders:
        return layout
    features = list(layout.features.features)
    for position, order in category_orders.items():
        names = features[position].categories or []
        features[position] = Feature(**features[position].model_dump() | {"categories": [names[at] for at in order]})
    return replace(layout, features=FeatureSchema(**layout.features.model_dump() | {"features": features}))


def choose(
    request: TrainRequest,
    task: Task,
    layout: Layout,
    base: Model | None,
    runner: Runner,
    run_trials: TrialRunner,
    reporter: Reporter,
) -> Findings:
    deadline, report, patience = Deadline(request.time_limit_seconds), reporter.report, request.early_stopping_rounds
    fixed = frozenset(request.params)
    # A run with statistics is not spread over a cluster, which a large table needs more than it needs them.
    is_spread = request.distributed and task.n_rows > _MOST_ROWS_ON_ONE_WORKER
    uses_statistics = not (is_spread or fixed & {"max_cat_to_onehot", "max_cat_threshold"})
    task = replace(task, examples=preloaded(task.examples), fixed=fixed, uses_statistics=uses_statistics)
    if request.kind == "tune":
        choice = _search(request, task, runner, run_trials, reporter)
    elif request.num_boost_round is None:
        choice = choose_settings(task, patience, request.time_limit_seconds, runner)
    else:
        choice = choose_rounds(task, Findings.of_plain_job(request).schedule, runner, base)
    reporter.warn(choice.warnings)
    reporter.lap("train")
    limit = request.time_limit_seconds
    findings = Findings(
        settings=choice.settings,
        by_statistics=choice.by_statistics,
        schedule=Schedule(choice.rounds, choice.patience, limit and max(deadline.left, _LEAST_SHARE * limit)),
        seconds=report.seconds["train"],
        trials=report.trials,
        diagnostics=choice.held_out and diagnose(make_objective(task.params), layout.classes, *choice.held_out),
    )
    if assessment := choice.assessment:
        findings.history = assessment.history
        findings.folds = assessment.folds if task.n_folds else None
        if assessment.timed_out:
            reporter.warn(["The time limit cut the held-out runs short, so more rounds might have been better."])
    return findings


def _search(request: TrainRequest, task: Task, runner: Runner, run_trials: TrialRunner, reporter: Reporter) -> Choice:
    assert request.time_limit_seconds
    summaries = reporter.report.trials = []
    sign = -1 if make_metrics(task.params)[-1].higher_is_better else 1

    def note(trial: Trial) -> None:
        summaries.append(
            TrialSummary(
                number=trial.proposal.number,
                state=trial.state,
                params=trial.proposal.settings,
                score=None if trial.loss is None else sign * trial.loss,
                rounds=trial.rounds,
                seconds=round(trial.seconds, 4),
            )
        )
        reporter.pulse()

    rounds, patience, seconds = request.num_boost_round, request.early_stopping_rounds, request.time_limit_seconds
    return tune(task, rounds, patience, seconds, runner.at("search"), note, run_trials)
