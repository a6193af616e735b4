"""From a job's examples to its model: choose what the request leaves open, then do the last run."""

from dataclasses import replace

from engine.learning import History, Model
from engine.tuning.held_out import predict_sample
from engine.tuning.runner import Runner
from engine.tuning.task import Task
from engine.tuning.trials import TrialRunner, one_at_a_time
from service.files import FileStore
from service.jobs.attempt import Attempt, Reporter
from service.jobs.checkpoints import JobCheckpoints, read_notes
from service.jobs.choosing import Findings, choose, diagnostics_of
from service.jobs.schemas import TrainRequest
from service.models.bundle import Bundle
from service.models.layout import Layout

_REFIT = "refit"


def fit(
    request: TrainRequest,
    attempt: Attempt,
    task: Task,
    layout: Layout,
    base: Model | None,
    files: FileStore,
    checkpoint_seconds: float,
    reporter: Reporter,
    runner: Runner,
    run_trials: TrialRunner = one_at_a_time,
) -> Bundle:
    """Every run goes through `runner`. Only the last saves checkpoints: a job that is cut short before it restarts."""
    report, notes, refits = reporter.report, None, task.validation is None

    def listen(stage: str | None, done: int, total: int, history: History) -> None:
        report.progress.stage, report.progress.total = stage, total
        if stage != _REFIT:
            report.history = history  # type: ignore[assignment]
        reporter.advance(done)

    runner = replace(runner, listener=listen)
    if request.chooses_params or task.n_folds:
        if findings := read_notes(attempt, Findings, files, reporter):
            report.progress.total = findings.schedule.rounds
        else:
            attempt = replace(attempt, checkpoint=None)  # it would belong to other findings
            findings = choose(request, task, layout, base, runner, run_trials, reporter)
        notes, runner = findings, runner.at(_REFIT if refits else "train")
        findings.show(request, report)
    else:
        findings = Findings.of_plain_job(request)

    params, schedule = task.params_with(findings.settings), findings.schedule
    checkpoints = JobCheckpoints(attempt, params, files, reporter, checkpoint_seconds, notes)
    with checkpoints.before_exit():
        outcome = runner.run(params, task.examples, schedule, task.validation, base, checkpoints)
    if report.resumed_from:
        report.seconds["train"] += findings.seconds
    scores, diagnostics = outcome.scores, findings.diagnostics
    if task.validation is not None:
        diagnostics = diagnostics_of(task, layout, predict_sample(outcome.model, task.validation))
    elif findings.history:
        at = outcome.best_round - 1
        scores = scores | {"validation": {name: curve[at] for name, curve in findings.history["validation"].items()}}
    else:
        report.history = outcome.history  # type: ignore[assignment]
    reporter.lap("train")

    report.best_round = outcome.best_round
    if report.chosen:
        report.chosen.num_boost_round = outcome.best_round
    report.metrics = {part: dict(values) for part, values in scores.items()}
    report.nodes_pruned = outcome.facts.get("nodes_pruned")
    report.from_disk = bool(outcome.facts.get("from_disk"))
    if outcome.timed_out:
        reporter.warn([f"The time limit ended training after {outcome.rounds_run} of {schedule.rounds} rounds."])
    return Bundle(outcome.model, layout, report.metrics, diagnostics)
