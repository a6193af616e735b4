"""What a Dask worker does with all of a job's rows before it, just as a job's own process would."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import partial

from engine.arrays import Int32s
from engine.cluster.errors import WorkerLostError
from engine.cluster.member import PATIENCE_SECONDS, Address, Line, Member, Pulse
from engine.learners import parse_params
from engine.learning import History
from engine.params import CommonParams
from engine.training import Schedule, team_for
from engine.tuning.runner import Runner
from engine.tuning.splits import Split
from engine.tuning.statistics import Features
from engine.tuning.task import LastRun
from engine.tuning.trials import Proposal, Trial, run_trial
from service.cluster.access import Errand
from service.cluster.relay import Noticeboard
from service.jobs.attempt import Reporter
from service.jobs.budget import job_budget
from service.jobs.choosing import Findings
from service.jobs.preparation import learn_layout, open_tables, read_model, select_rows
from service.jobs.schemas import TrainRequest
from service.jobs.site import LocalSite, open_site
from service.models.layout import Layout


def survey(member: Member, errand: Errand, reporter: Reporter, request: TrainRequest) -> tuple[Layout, Int32s]:
    files, params, attempt = errand.files(member), parse_params(request.params), errand.attempt
    tables = open_tables(request, files, reporter.pulse)
    budget = job_budget(errand.megabytes(member), request, tables)
    _, held = select_rows(request, attempt.classes, params, tables)
    return learn_layout(request, attempt, params, read_model(attempt, files), tables, held, budget, reporter)


def choose(
    member: Member, errand: Errand, reporter: Reporter, request: TrainRequest, helpers: Sequence[Address]
) -> Findings:
    spread = partial(_spread_trials, list(map(member.reach, helpers)), errand, request, reporter)
    return replace(_open(member, errand, reporter, request), run_trials=spread).choose(request, reporter)


def run(
    member: Member,
    errand: Errand,
    reporter: Reporter,
    request: TrainRequest,
    params: CommonParams,
    schedule: Schedule,
    by_statistics: Features,
) -> LastRun:
    def on_round(done: int, _history: History) -> None:
        reporter.advance(done)

    return _open(member, errand, reporter, request).run(params, schedule, on_round, None, by_statistics)


def _open(member: Member, errand: Errand, reporter: Reporter, request: TrainRequest) -> LocalSite:
    files, readers = errand.files(member), team_for(parse_params(request.params), member.threads)
    tables = open_tables(request, files, reporter.pulse)
    return open_site(request, errand.attempt, files, tables, errand.megabytes(member), readers, reporter)


def _spread_trials(
    idle: list[Line],
    errand: Errand,
    request: TrainRequest,
    reporter: Reporter,
    proposals: Iterator[Proposal],
    _splits: Sequence[Split],
    _runner: Runner,
) -> Iterator[Trial]:
    """Each helper makes the same splits for itself. A lost one's trial goes to another."""
    running: dict[Future[Trial], tuple[Line, Proposal]] = {}
    orphans: list[Proposal] = []
    pulses = {line: Pulse(line) for line in idle}
    reporter.report.progress.stage = "search"
    while True:
        while idle and (proposal := orphans.pop() if orphans else next(proposals, None)):
            line = idle.pop()
            running[line.call(_try_proposal, errand, request, proposal)] = line, proposal
        if not running:
            if not idle:
                raise WorkerLostError
            return
        reporter.pulse()
        done = wait(running, PATIENCE_SECONDS, FIRST_COMPLETED).done
        for call in [call for call, (line, _) in running.items() if call not in done and pulses[line].has_stopped()]:
            orphans.append(running.pop(call)[1])
        for call in done:
            line, proposal = running.pop(call)
            if isinstance(call.exception(), WorkerLostError):
                orphans.append(proposal)
            else:
                idle.append(line)
                yield call.result()


def _try_proposal(member: Member, errand: Errand, request: TrainRequest, proposal: Proposal) -> Trial:
    if member.kept is None:
        member.kept = _open(member, errand, Reporter(errand.attempt, Noticeboard(member)), request).task.splits()
    return run_trial(proposal, member.kept, Runner(threads=member.threads, listener=lambda *_: member.check()))
