"""The queue: a table of jobs with leases.

Whoever claims a job holds it until the lease ends. Every write names its attempt, so a holder that was given up for
dead, or whose job was cancelled, changes nothing.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, Engine, Row, Update, case, func, insert, select, update
from sqlalchemy.exc import IntegrityError, OperationalError

from service.database import new_id, shared_clock
from service.datasets.store import DatasetStore
from service.errors import ConflictError, NotFoundError, QueueFullError, StoreUnavailableError
from service.files import FileStore
from service.idempotency import Receipt
from service.jobs.attempt import Attempt
from service.jobs.schemas import UNFINISHED, Job, JobRequest, Progress, Report, Status
from service.loose_files import give_up_files, keep_file, note_file, sweep
from service.models.schemas import ModelSummary
from service.models.store import ModelStore
from service.paging import Page, PageQuery, fetch_page
from service.problems import Problem
from service.records import jobs
from service.settings import Settings
from service.tables.labels import Class

_REQUEST: TypeAdapter[JobRequest] = TypeAdapter(JobRequest)
_RELEASED = {"lease_ends": None, "needs_dataset": None, "needs_validation": None, "needs_model": None}


@dataclass(frozen=True)
class Plan:
    """A request that has passed every check that needs no worker."""

    request: JobRequest
    report: Report
    validation_dataset: str | None = None
    model_file: str | None = None
    classes: list[Class] | None = None


class JobQueue:
    def __init__(self, database: Engine, datasets: DatasetStore, models: ModelStore, settings: Settings) -> None:
        self._database, self._datasets, self._models, self._settings = database, datasets, models, settings
        self.listeners: list[Callable[[str, Status], None]] = []
        """Told a job's id and status after each change that this process makes."""

    def add(self, plan: Plan, receipt: Receipt | None = None) -> Job:
        if self.count("queued") >= (limit := self._settings.max_queued_jobs):
            raise QueueFullError(f"{limit:,} jobs are waiting. Try again later, or raise BOOSTYARD_MAX_QUEUED_JOBS.")
        row = insert(jobs).values(
            id=new_id("job"),
            status="queued",
            created_at=time.time(),
            request=plan.request.model_dump(mode="json"),
            classes=plan.classes,
            report=plan.report.model_dump(),
            attempt=0,
            crashes=0,
            checkpoint_round=0,
            needs_dataset=plan.request.dataset,
            needs_validation=plan.validation_dataset,
            needs_model=plan.model_file,
        )
        try:
            with self._database.begin() as connection:
                job = _as_job(connection.execute(row.returning(jobs)).one())
                if receipt:
                    receipt.save(connection, job)
        except IntegrityError:
            raise ConflictError("A dataset or model that the job needs has just been deleted.") from None
        self._announce(job.id, job.status)
        return job

    def get(self, job_id: str) -> Job:
        return _as_job(self._row(job_id))

    def count(self, status: Status) -> int:
        with self._database.connect() as connection:
            return connection.execute(select(func.count()).where(jobs.c.status == status)).scalar_one()

    def page(self, query: PageQuery, status: Status | None) -> Page[Job]:
        rows = select(jobs).where(jobs.c.status == status) if status else select(jobs)
        with self._database.connect() as connection:
            return fetch_page(connection, rows, query, _as_job)

    def result_file(self, job_id: str) -> str:
        row = self._row(job_id)
        if row.request["kind"] != "predict":
            raise NotFoundError(f"{job_id} is not a `predict` job, so it has no file. See its `model`.")
        if row.status != "succeeded":
            raise ConflictError(f"{job_id} has the status {row.status!r}. Only a job that succeeded has a result.")
        if row.result_file is None:
            raise NotFoundError(f"The result of {job_id} has been deleted. Submit the job again.")
        return str(row.result_file)

    def delete_result(self, job_id: str, files: FileStore) -> None:
        key = self.result_file(job_id)
        with self._database.begin() as connection:
            connection.execute(update(jobs).where(jobs.c.id == job_id).values(result_file=None))
            note_file(connection, key)
        sweep(self._database, files)

    def cancel(self, job_id: str) -> Job:
        unfinished = update(jobs).where(jobs.c.id == job_id, jobs.c.status.in_(UNFINISHED))
        self._write(unfinished.values(status="cancelled", **_RELEASED))
        job = self.get(job_id)
        if job.status != "cancelled":
            raise ConflictError(f"{job_id} has already {job.status}, so it cannot be cancelled.")
        return job

    def claim(self, holder: str = "") -> Attempt | None:
        """Take the job that has waited longest."""
        oldest = select(jobs.c.position).where(jobs.c.status == "queued").order_by(jobs.c.position).limit(1)
        claiming = update(jobs).where(jobs.c.position == oldest.with_for_update(skip_locked=True).scalar_subquery())
        claiming = claiming.values(
            status="running", attempt=jobs.c.attempt + 1, lease_ends=self._lease_end(), holder=holder
        )
        with self._database.begin() as connection:
            if not (row := _first(connection, claiming)):
                return None
            attempt = self._as_attempt(row)
            _note_files(connection, attempt, holder)
        self._announce(row.id, row.status)
        return attempt

    def disown(self, attempt: Attempt) -> None:
        """For an attempt that published nothing. It may have stored files after its job ended and was swept."""
        with self._database.begin() as connection:
            _note_files(connection, attempt, None)

    def expired(self) -> list[Attempt]:
        """Attempts whose holders have gone silent."""
        silent = select(jobs).where(jobs.c.status == "running", jobs.c.lease_ends < shared_clock(self._database))
        with self._database.connect() as connection:
            rows = connection.execute(silent).all()
        return [self._as_attempt(row) for row in rows]

    def renew(self, attempt: Attempt, report: Report, checkpoint: str | None = None) -> bool:
        """Extend the lease and record progress. False means that the job is no longer this attempt's."""
        renewing = _held_by(attempt).values(lease_ends=self._lease_end(), report=report.model_dump())
        if checkpoint:
            crashes = case((jobs.c.checkpoint_round < report.progress.round, 0), else_=jobs.c.crashes)
            renewing = renewing.values(checkpoint=checkpoint, checkpoint_round=report.progress.round, crashes=crashes)
        return bool(self._write(renewing))

    def succeed(self, attempt: Attempt, report: Report, summary: ModelSummary | None) -> bool:
        """End the job. The model that it made, if any, appears in the same transaction."""
        with self._models.changing() as connection:
            if not _first(connection, _held_by(attempt).values(status="succeeded", **_RELEASED)):
                return False
            this_job = update(jobs).where(jobs.c.id == attempt.job_id)
            if summary:
                version = self._models.add(connection, attempt.request.model, attempt.output_file, summary)
                report = report.model_copy(update={"model": version.model})
            else:
                keep_file(connection, attempt.output_file)
                this_job = this_job.values(result_file=attempt.output_file)
            connection.execute(this_job.values(report=report.model_dump()))
        self._announce(attempt.job_id, "succeeded")
        return True

    def fail(self, attempt: Attempt, report: Report) -> bool:
        return bool(self._write(_held_by(attempt).values(status="failed", report=report.model_dump(), **_RELEASED)))

    def put_back(self, attempt: Attempt, crashes: int = 0) -> bool:
        waiting = _held_by(attempt).values(status="queued", lease_ends=None)
        return bool(self._write(waiting.values(crashes=jobs.c.crashes + crashes)))

    def crashed(self, attempt: Attempt, cause: str) -> bool:
        """Let the job run again, unless it has been cut short too often since it last made progress."""
        if (crashes := self._row(attempt.job_id).crashes + 1) < self._settings.max_job_crashes:
            return self.put_back(attempt, crashes=1)
        detail = (
            f"The job was cut short {crashes} times in a row, last because {cause}. "
            "The usual reason is too little memory: use fewer rows or columns, or give the server more."
        )
        error = Problem(title="Worker died", status=500, code="worker_died", detail=detail)
        return self.fail(attempt, attempt.report.model_copy(update={"error": error}))

    def _row(self, job_id: str) -> Row[Any]:
        with self._database.connect() as connection:
            row = connection.execute(select(jobs).where(jobs.c.id == job_id)).first()
        if row is None:
            raise NotFoundError(f"There is no job {job_id!r}. GET /v1/jobs lists them.")
        return row

    def _as_attempt(self, row: Row[Any]) -> Attempt:
        request = _REQUEST.validate_python(row.request)
        dataset = self._datasets.get(request.dataset)
        report = Report(
            progress=Progress(round=row.checkpoint_round, total=row.report["progress"]["total"]),
            model=row.report["model"],
            seconds={"queued": round(time.time() - row.created_at, 4)},
            warnings=row.report["warnings"],
        )
        return Attempt(row.id, row.attempt, request, dataset, row.needs_model, row.classes, report, row.checkpoint)

    def _write(self, change: Update) -> Row[Any] | None:
        with self._database.begin() as connection:
            row = _first(connection, change)
        if row:
            self._announce(row.id, row.status)
        return row

    def _announce(self, job_id: str, status: Status) -> None:
        for listener in self.listeners:
            listener(job_id, status)

    def _lease_end(self) -> float | ColumnElement[float]:
        return shared_clock(self._database) + self._settings.lease_seconds


def outlive(database: Engine, holder: str) -> None:
    """Take what a process held, without waiting for its leases to end: it is known to be dead."""
    with suppress(OperationalError, StoreUnavailableError), database.begin() as connection:  # leases also end unaided
        connection.execute(update(jobs).where(jobs.c.status == "running", jobs.c.holder == holder).values(lease_ends=0))
        give_up_files(connection, holder)


def _note_files(connection: Connection, attempt: Attempt, holder: str | None) -> None:
    note_file(connection, attempt.output_file, holder, attempt.job_id)
    note_file(connection, attempt.checkpoint_folder, None, attempt.job_id)


def _held_by(attempt: Attempt) -> Update:
    return update(jobs).where(jobs.c.id == attempt.job_id, jobs.c.attempt == attempt.number, jobs.c.status == "running")


def _first(connection: Connection, change: Update) -> Row[Any] | None:
    return connection.execute(change.returning(jobs)).first()


def _as_job(row: Row[Any]) -> Job:
    return Job(id=row.id, status=row.status, created_at=row.created_at, request=row.request, **row.report)
