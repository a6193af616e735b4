"""When a training job saves its progress, and where."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from engine.checkpoint import Checkpoint
from engine.errors import ModelFileError
from engine.formats.checkpoint import read_checkpoint, write_checkpoint
from engine.params import CommonParams
from service.errors import ServiceError
from service.files import FileStore
from service.jobs.attempt import Attempt, Reporter
from service.problems import Problem

_LARGEST_SHARE = 0.02  # of the time, for saving
_UNREADABLE = "The job's checkpoint could not be read, so it started over."

Notes = TypeVar("Notes", bound=BaseModel)


def read_notes(attempt: Attempt, kind: type[Notes], files: FileStore, reporter: Reporter) -> Notes | None:
    """What was saved beside the checkpoint that this attempt goes on from."""
    if not attempt.checkpoint:
        return None
    try:
        return kind.model_validate_json(files.read(_notes_file(attempt.checkpoint)))
    except (FileNotFoundError, ServiceError, ValidationError):
        reporter.warn([_UNREADABLE])
        return None


def _notes_file(checkpoint: str) -> str:
    """One for all the checkpoints of an attempt, which are all of one run."""
    return f"{checkpoint.rpartition('-')[0]}-notes"


class JobCheckpoints:
    """A checkpoint only saves time, so one that cannot be written or read never fails the job."""

    def __init__(
        self,
        attempt: Attempt,
        params: CommonParams,
        files: FileStore,
        reporter: Reporter,
        interval: float,
        notes: BaseModel | None = None,
    ) -> None:
        """`notes` tell a later attempt which run this is."""
        self._attempt, self._params, self._files, self._reporter = attempt, params, files, reporter
        self._interval, self._due = interval, time.monotonic() + interval
        self._must_exit, self._unsaved_notes = False, notes

    @contextmanager
    def before_exit(self) -> Iterator[None]:
        """Within the block, SIGTERM ends the process only once the round is done and saved."""
        usual = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_must_exit", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, usual)

    def load(self) -> Checkpoint | None:
        if not self._attempt.checkpoint:
            return None
        try:
            with self._files.local(self._attempt.checkpoint) as path:
                checkpoint = read_checkpoint(path, self._params)
        except (FileNotFoundError, ModelFileError, ServiceError):
            self._reporter.warn([_UNREADABLE])
            return None
        report, standing = self._reporter.report, checkpoint.standing
        report.resumed_from, report.seconds["train"] = standing.rounds_run, standing.seconds
        return checkpoint

    def is_due(self) -> bool:
        return self._must_exit or time.monotonic() >= self._due

    def save(self, checkpoint: Checkpoint) -> None:
        began, key = time.monotonic(), self._attempt.checkpoint_file(checkpoint.standing.rounds_run)
        is_last = self._must_exit
        try:
            if self._unsaved_notes:
                self._files.put(_notes_file(key), self._unsaved_notes.model_dump_json().encode())
                self._unsaved_notes = None
            with self._files.scratch_file() as path:
                write_checkpoint(checkpoint, path)
                self._files.put(key, path)
        except (OSError, ServiceError) as failure:
            self._reporter.warn([f"A checkpoint could not be saved. {Problem.of(failure).detail}"])
        else:
            self._reporter.saved(key)
        if is_last:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        now = time.monotonic()
        self._due = now + max(self._interval, (now - began) / _LARGEST_SHARE)
