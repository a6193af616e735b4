"""A training job on a cluster. The job's own process runs the round loop, and reads no row."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from engine.checkpoint import Checkpoints
from engine.cluster.connection import Cluster
from engine.cluster.learner import ClusterLearner
from engine.learners import parse_params
from engine.objectives.registry import make_metrics
from engine.params import CommonParams, TreeParams
from engine.training import Schedule, run_rounds
from engine.tree.model import TreeModel
from engine.tuning.held_out import pool, predict_sample
from engine.tuning.statistics import Features
from engine.tuning.task import LastRun
from service.cluster import whole_runs
from service.cluster.access import Errand
from service.cluster.refusals import needs_all_rows
from service.cluster.relay import delegate
from service.cluster.shares import divide_dataset
from service.jobs.attempt import Reporter
from service.jobs.choosing import Findings
from service.jobs.params import with_positions
from service.jobs.schemas import TrainRequest
from service.jobs.site import OnRound
from service.models.bundle import Bundle

Result = TypeVar("Result")


class ClusterSite:
    def __init__(
        self, cluster: Cluster, errand: Errand, request: TrainRequest, base: Bundle | None, reporter: Reporter
    ) -> None:
        self._cluster, self._errand, self._request, self._reporter = cluster, errand, request, reporter
        self._base = base
        self.layout, self._category_counts = self._on_one_worker(whole_runs.survey, request)
        self.params = with_positions(parse_params(request.params), self.layout.features)

    def choose(self, request: TrainRequest, reporter: Reporter) -> Findings:
        if request.kind != "tune":
            return self._on_one_worker(whole_runs.choose, request, [])

        def search() -> Findings:
            with self._cluster.recruit(with_foreman=True) as squad:
                return delegate(squad, self._errand, reporter, whole_runs.choose, request, squad.addresses[1:])

        return self._cluster.persevere(search)

    def run(
        self,
        params: CommonParams,
        schedule: Schedule,
        on_round: OnRound,
        checkpoints: Checkpoints | None,
        by_statistics: Features,
    ) -> LastRun:
        request, validation = self._request, self._request.validation
        if by_statistics or needs_all_rows(params, request.group is not None):  # only chosen settings get this far
            on_round(0, {})
            last = self._on_one_worker(whole_runs.run, request, params, schedule, by_statistics)
            on_round(last.outcome.rounds_run, last.outcome.history)
            return last
        divide = partial(divide_dataset, self._errand, request, self.layout.features, self._category_counts)
        base = cast(TreeModel, self._base.model) if self._base else None
        validates = validation is not None and not validation.folds
        with ClusterLearner(self._cluster, cast(TreeParams, params), divide, base) as learner:
            outcome = run_rounds(learner.start, make_metrics(params), schedule, validates, on_round, checkpoints)
            if not validates:
                return LastRun(outcome, None, {})
            return LastRun(outcome, pool(learner.visit_validation(partial(predict_sample, outcome.model))), {})

    def _on_one_worker(self, work: Callable[..., Result], *arguments: Any) -> Result:
        def attempt() -> Result:
            with self._cluster.recruit(with_foreman=True) as squad:
                return delegate(squad, self._errand, self._reporter, work, *arguments)

        return self._cluster.persevere(attempt)
