"""A training job, as its worker runs it."""

from engine.learners import parse_params
from engine.learning import History
from engine.threads import Team
from engine.training import Schedule, train
from service.files import FileStore
from service.jobs.attempt import Attempt, Reporter
from service.jobs.budget import allocators_for, job_budget
from service.jobs.checkpoints import JobCheckpoints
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
    report, params = reporter.report, parse_params(request.params)
    base = Bundle.load(files.read(attempt.model_file)) if attempt.model_file else None
    names = request.dataset, request.validation and request.validation.dataset
    tables = [files.table(name, reporter.pulse) for name in names if name]
    megabytes, threads = request.memory_limit_mb or settings.megabytes_per_job, settings.threads_per_job
    budget = job_budget(megabytes, request, tables, files.scratch)

    def on_round(done: int, history: History) -> None:
        report.history = history  # type: ignore[assignment]
        reporter.advance(done)

    with (
        allocators_for(megabytes, sum(table.nbytes for table in tables), threads),
        Team(min(threads, params.nthread) if params.nthread > 0 else threads) as readers,
    ):
        layout, examples, validation = prepare(request, attempt, params, base, tables, budget, readers, reporter)
        reporter.lap("prepare")
        params = with_positions(params, layout.features)
        checkpoints = JobCheckpoints(attempt, params, files, reporter, settings.checkpoint_seconds)
        with checkpoints.before_exit():
            outcome = train(
                params,
                examples,
                Schedule(report.progress.total, request.early_stopping_rounds, request.time_limit_seconds),
                validation=validation,
                base_model=base.model if base else None,
                threads=threads,
                on_round=on_round,
                checkpoints=checkpoints,
            )
    reporter.lap("train")
    report.best_round = outcome.best_round
    report.metrics = {part: dict(scores) for part, scores in outcome.scores.items()}
    report.nodes_pruned = outcome.facts.get("nodes_pruned")
    report.from_disk = bool(outcome.facts.get("from_disk"))
    if outcome.timed_out:
        reporter.warn([f"The time limit ended training after {outcome.rounds_run} of {report.progress.total} rounds."])
    bundle = Bundle(outcome.model, layout, report.metrics)
    files.put(attempt.output_file, bundle.as_native())
    return bundle.summary(request.dataset, attempt.job_id)
