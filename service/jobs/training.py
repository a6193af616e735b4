"""A training job, as its worker runs it."""

from engine.learners import parse_params
from engine.threads import Team
from engine.tuning.runner import Runner
from engine.tuning.task import Task
from service.files import FileStore
from service.jobs.attempt import Attempt, Reporter
from service.jobs.budget import allocators_for, job_budget
from service.jobs.fitting import fit
from service.jobs.params import with_positions
from service.jobs.preparation import prepare
from service.jobs.schemas import TrainRequest
from service.models.bundle import Bundle
from service.models.schemas import ModelSummary
from service.settings import Settings


def train_model(
    request: TrainRequest, attempt: Attempt, files: FileStore, settings: Settings, reporter: Reporter
) -> ModelSummary:
    """Train, and store the model's file. Publishing it is left to the supervisor."""
    params = parse_params(request.params)
    base = Bundle.load(files.read(attempt.model_file)) if attempt.model_file else None
    names = request.dataset, request.validation and request.validation.dataset
    tables = [files.table(name, reporter.pulse) for name in names if name]
    megabytes, threads = request.memory_limit_mb or settings.megabytes_per_job, settings.threads_per_job
    budget = job_budget(megabytes, request, tables, files.scratch)
    with (
        allocators_for(megabytes, sum(table.nbytes for table in tables), threads),
        Team(min(threads, params.nthread) if params.nthread > 0 else threads) as readers,
    ):
        layout, examples, validation = prepare(request, attempt, params, base, tables, budget, readers, reporter)
        reporter.lap("prepare")
        n_folds = request.validation.folds if request.validation else None
        task = Task(with_positions(params, layout.features), examples, validation, n_folds)
        start, runner = base.model if base else None, Runner(threads=threads)
        bundle = fit(request, attempt, task, layout, start, files, settings.checkpoint_seconds, reporter, runner)
    files.put(attempt.output_file, bundle.as_native())
    return bundle.summary(request.dataset, attempt.job_id)
