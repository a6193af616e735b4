"""Where a training job's rows are: in this process, or on a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from engine.checkpoint import Checkpoints
from engine.learners import parse_params
from engine.learning import History, Model
from engine.params import CommonParams
from engine.threads import Team
from engine.training import Schedule, train
from engine.tuning.runner import Runner
from engine.tuning.statistics import Features
from engine.tuning.task import LastRun, Task
from engine.tuning.trials import TrialRunner, one_at_a_time
from service.files import FileStore
from service.jobs.attempt import Attempt, Reporter
from service.jobs.budget import job_budget
from service.jobs.choosing import Findings, choose
from service.jobs.params import with_positions
from service.jobs.preparation import prepare, read_model
from service.jobs.schemas import TrainRequest
from service.models.layout import Layout
from service.tables.mapped import MappedTable

OnRound = Callable[[int, History], None]


class Site(Protocol):
    @property
    def params(self) -> CommonParams:
        """With features by position."""

    @property
    def layout(self) -> Layout: ...

    def choose(self, request: TrainRequest, reporter: Reporter) -> Findings:
        """Do the runs that come before the last."""

    def run(
        self,
        params: CommonParams,
        schedule: Schedule,
        on_round: OnRound,
        checkpoints: Checkpoints | None,
        by_statistics: Features,
    ) -> LastRun:
        """Do the last run, and score a sample of the validation rows if there are any."""


@dataclass(frozen=True)
class LocalSite:
    task: Task
    layout: Layout
    base: Model | None
    threads: int
    run_trials: TrialRunner = one_at_a_time

    @property
    def params(self) -> CommonParams:
        return self.task.params

    def choose(self, request: TrainRequest, reporter: Reporter) -> Findings:
        runner = Runner(threads=self.threads, listener=reporter.follow)
        return choose(request, self.task, self.layout, self.base, runner, self.run_trials, reporter)

    def run(
        self,
        params: CommonParams,
        schedule: Schedule,
        on_round: OnRound,
        checkpoints: Checkpoints | None,
        by_statistics: Features,
    ) -> LastRun:
        return self.task.last_run(
            by_statistics,
            lambda examples, validation: train(
                params,
                examples,
                schedule,
                validation=validation,
                base_model=self.base,
                threads=self.threads,
                on_round=on_round,
                checkpoints=checkpoints,
            ),
        )


def open_site(
    request: TrainRequest,
    attempt: Attempt,
    files: FileStore,
    tables: Sequence[MappedTable],
    megabytes: int,
    readers: Team,
    reporter: Reporter,
) -> LocalSite:
    params, base = parse_params(request.params), read_model(attempt, files)
    budget = job_budget(megabytes, request, tables, files.scratch)
    layout, examples, validation = prepare(request, attempt, params, base, tables, budget, readers, reporter)
    n_folds = request.validation.folds if request.validation else None
    task = Task(with_positions(params, layout.features), examples, validation, n_folds)
    return LocalSite(task, layout, base.model if base else None, readers.size)
