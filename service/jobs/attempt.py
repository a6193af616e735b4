"""What passes between a supervisor and its worker process."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from engine.learning import History
from service.jobs.schemas import JobRequest, Report, Status
from service.models.schemas import ModelSummary
from service.tables.labels import Class
from service.tables.summary import TableSummary

_SECONDS_BETWEEN_UPDATES = 0.2
_SECONDS_PER_ROUND_SENT = 1e-4  # a long history costs more to send and store, so it is sent less often


@dataclass(frozen=True)
class Attempt:
    """One run of a job."""

    job_id: str
    number: int
    request: JobRequest
    dataset: TableSummary
    model_file: str | None  # of the model to score with or to start from
    classes: list[Class] | None  # of the classifier to train
    report: Report  # as it stands before any work
    checkpoint: str | None = None  # the file to go on from

    @property
    def output_file(self) -> str:
        """Each attempt has its own, so a late one cannot overwrite what another published."""
        return f"{'results' if self.request.kind == 'predict' else 'models'}/{self.job_id}-{self.number}"

    @property
    def checkpoint_folder(self) -> str:
        return f"checkpoints/{self.job_id}/"

    def checkpoint_file(self, rounds_run: int) -> str:
        return f"{self.checkpoint_folder}{self.number}-{rounds_run}"


@dataclass(frozen=True)
class Update:
    status: Status
    report: Report
    summary: ModelSummary | None = None  # of the model that the job made
    checkpoint: str | None = None  # a file just stored, of the round that the report has reached


class AbandonedError(Exception):
    """The supervisor wants the work stopped."""


class Uplink(Protocol):
    """The way to the supervisor."""

    def send(self, update: Update, /) -> None: ...

    def poll(self) -> bool:
        """Whether it has asked for the work to stop."""


class Reporter:
    """The worker's running account of a job."""

    def __init__(self, attempt: Attempt, supervisor: Uplink) -> None:
        self.report = attempt.report
        self._supervisor = supervisor
        self._turn = threading.Lock()
        self._lap_start = time.monotonic()
        self._next_update = self._lap_start + _SECONDS_BETWEEN_UPDATES

    def warn(self, warnings: Iterable[str]) -> None:
        """Each is kept once, though an earlier attempt may have given it too."""
        self.report.warnings = list(dict.fromkeys([*self.report.warnings, *warnings]))

    def lap(self, phase: str) -> None:
        """Note that a phase has just ended."""
        now = time.monotonic()
        self.report.seconds[phase] = round(self.report.seconds.get(phase, 0) + now - self._lap_start, 4)
        self._lap_start = now

    def saved(self, checkpoint: str) -> None:
        with self._turn:
            self._supervisor.send(Update("running", self.report, checkpoint=checkpoint))

    def pulse(self) -> None:
        """Like `advance`, for work between rounds, and for any thread."""
        with self._turn:
            self.advance(self.report.progress.round)

    def follow(self, stage: str | None, done: int, total: int, history: History | None) -> None:
        """Like `advance`, after a round of one of the job's runs. Without a history, the earlier one stands."""
        self.report.progress.stage, self.report.progress.total = stage, total
        if history is not None:
            self.report.history = history  # type: ignore[assignment]
        self.advance(done)

    def advance(self, done: int) -> None:
        """Cheap enough to call after every round. Raises AbandonedError if the job is no longer wanted."""
        self.report.progress.round = done
        if (now := time.monotonic()) < self._next_update:
            return
        if self._supervisor.poll():
            raise AbandonedError
        self._supervisor.send(Update("running", self.report))
        rounds_sent = done if self.report.history else 0
        self._next_update = now + max(_SECONDS_BETWEEN_UPDATES, rounds_sent * _SECONDS_PER_ROUND_SENT)
