"""From a job's examples to its model: choose what the request leaves open, then do the last run."""

from dataclasses import replace

from engine.learners import parse_params
from engine.learning import History
from engine.objectives.registry import make_objective
from service.files import FileStore
from service.jobs.attempt import Attempt, Reporter
from service.jobs.checkpoints import JobCheckpoints, read_notes
from service.jobs.choosing import Findings, reordered
from service.jobs.schemas import TrainRequest
from service.jobs.site import Site
from service.models.bundle import Bundle
from service.models.diagnostics import diagnose

_REFIT = "refit"


def fit(
    request: TrainRequest,
    attempt: Attempt,
    site: Site,
    files: FileStore,
    checkpoint_seconds: float,
    reporter: Reporter,
) -> Bundle:
    """Only the last run saves checkpoints: a job that is cut short before it restarts."""
    report, notes, stage, layout = reporter.report, None, None, site.layout
    n_folds = request.validation and request.validation.folds
    if request.chooses_params or n_folds:
        if findings := read_notes(attempt, Findings, files, reporter):
            report.progress.total = findings.schedule.rounds
        else:
            attempt = replace(attempt, checkpoint=None)  # it would belong to other findings
            findings = site.choose(request, reporter)
        notes, stage = findings, "train" if request.validation and not n_folds else _REFIT
        findings.show(request, layout, report)
    else:
        findings = Findings.of_plain_job(request)

    params, schedule = parse_params(site.params.model_dump() | findings.settings), findings.schedule

    def on_round(done: int, history: History) -> None:
        reporter.follow(stage, done, schedule.rounds, None if stage == _REFIT else history)

    checkpoints = JobCheckpoints(attempt, params, files, reporter, checkpoint_seconds, notes)
    with checkpoints.before_exit():
        outcome, held_out, orders = site.run(params, schedule, on_round, checkpoints, findings.by_statistics)
    if report.resumed_from:
        report.seconds["train"] += findings.seconds
    scores, diagnostics = outcome.scores, findings.diagnostics
    if held_out:
        diagnostics = diagnose(make_objective(params), layout.classes, *held_out)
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
    return Bundle(outcome.model, reordered(layout, orders), report.metrics, diagnostics)
