"""Work that one Dask worker does for a job, and reports on as the job's own process would."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from engine.cluster.connection import Squad
from engine.cluster.member import Member
from service.cluster.access import Errand
from service.jobs.attempt import Reporter, Update
from service.jobs.schemas import Report

Result = TypeVar("Result")


def delegate(squad: Squad, errand: Errand, reporter: Reporter, work: Callable[..., Result], *arguments: Any) -> Result:
    """Run `work(member, errand, reporter, *arguments)` on the squad's first member, and pass its reports on."""
    line, errand = squad.lines[0], errand._replace(attempt=replace(errand.attempt, report=reporter.report))
    call = line.call(_work_and_report, work, errand, *arguments)
    while not squad.next_done([call]):
        if news := squad.results([line.read_news()])[0]:
            _adopt(pickle.loads(news), reporter)
    result: Result
    result, report = call.result()
    _adopt(report, reporter)
    return result


def _adopt(report: Report, reporter: Reporter) -> None:
    """The job's process keeps its own time."""
    for name, value in report:
        if name != "seconds":
            setattr(reporter.report, name, value)


class Noticeboard:
    """Stands in for the supervisor on a Dask worker."""

    def __init__(self, member: Member) -> None:
        self._member = member

    def send(self, update: Update) -> None:
        self._member.news = pickle.dumps(update.report)  # the work goes on changing it

    def poll(self) -> bool:
        return self._member.is_dismissed


def _work_and_report(member: Member, work: Callable[..., Any], errand: Errand, *arguments: Any) -> tuple[Any, Report]:
    reporter = Reporter(errand.attempt, Noticeboard(member))
    return work(member, errand, reporter, *arguments), reporter.report
