"""A training job, as its worker runs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from engine.learners import parse_params
from engine.training import team_for
from service.cluster.refusals import require_scheduler
from service.files import FileStore
from service.jobs.attempt import Attempt, Reporter
from service.jobs.budget import allocators_for
from service.jobs.fitting import fit
from service.jobs.preparation import open_tables, read_model
from service.jobs.schemas import TrainRequest
from service.jobs.site import Site, open_site
from service.models.schemas import ModelSummary
from service.settings import Settings


def train_model(
    request: TrainRequest, attempt: Attempt, files: FileStore, settings: Settings, reporter: Reporter
) -> ModelSummary:
    """Train, and store the model's file. Publishing it is left to the supervisor."""
    with (_on_cluster if request.distributed else _here)(request, attempt, files, settings, reporter) as site:
        reporter.lap("prepare")
        bundle = fit(request, attempt, site, files, settings.checkpoint_seconds, reporter)
    files.put(attempt.output_file, bundle.as_native())
    return bundle.summary(request.dataset, attempt.job_id)


@contextmanager
def _here(
    request: TrainRequest, attempt: Attempt, files: FileStore, settings: Settings, reporter: Reporter
) -> Iterator[Site]:
    tables, threads = open_tables(request, files, reporter.pulse), settings.threads_per_job
    megabytes = request.memory_limit_mb or settings.megabytes_per_job
    with (
        allocators_for(megabytes, sum(table.nbytes for table in tables), threads),
        team_for(parse_params(request.params), threads) as readers,
    ):
        yield open_site(request, attempt, files, tables, megabytes, readers, reporter)


@contextmanager
def _on_cluster(
    request: TrainRequest, attempt: Attempt, files: FileStore, settings: Settings, reporter: Reporter
) -> Iterator[Site]:
    address = require_scheduler(settings)

    from service.cluster.access import Errand, connected
    from service.cluster.training import ClusterSite

    with connected(address, settings, reporter) as cluster:
        yield ClusterSite(cluster, Errand.of(attempt, settings), request, read_model(attempt, files), reporter)
