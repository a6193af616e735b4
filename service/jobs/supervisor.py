"""A thread that keeps one worker process alive and fed.

The supervisor does all the database work. So a worker can be killed at any moment, and one that is starved of
processor time neither holds a lock nor loses its lease.
"""

import math
import multiprocessing
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import TemporaryDirectory

from service.errors import ServiceError
from service.files import FileStore
from service.jobs.attempt import Attempt, Update
from service.jobs.queue import JobQueue
from service.jobs.schemas import Status
from service.jobs.worker import work
from service.monitoring.logs import log
from service.problems import Problem, is_disk_full
from service.settings import Settings

_POLL_SECONDS = 1.0  # only for what other processes do; changes made in this one ring the bell
_GRACE_SECONDS = 1.0  # for a worker to stop by itself, which keeps it warm
_DRAIN_SECONDS = 5.0  # for a worker to finish its round and save a checkpoint


class _WorkerGoneError(Exception):
    pass


class Supervisor(threading.Thread):
    def __init__(self, queue: JobQueue, files: FileStore, settings: Settings, sweep: Callable[[], None]) -> None:
        super().__init__(name="supervisor", daemon=True)
        self._queue, self._files, self._settings, self._sweep = queue, files, settings, sweep
        self._bell, self._clapper = socket.socketpair()
        self._clapper.setblocking(False)
        self._stopping = threading.Event()
        self.first_start: Future[None] = Future()
        queue.listeners.append(self._hear)

    def stop(self) -> None:
        """End the worker. A job that it was running saves a checkpoint, and goes back into the queue."""
        self._stopping.set()
        self._ring()
        self.join()

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._sweep()
                with TemporaryDirectory(dir=self._files.scratch) as scratch:  # a killed worker cannot tidy up
                    self._keep_worker(Path(scratch))
            except Exception:
                log.exception("The supervisor failed, and starts again")
                self._stopping.wait(_POLL_SECONDS)

    def _keep_worker(self, scratch: Path) -> None:
        spawn = multiprocessing.get_context("spawn")  # a fork would inherit this process's threads and locks
        self._pipe, far_end = spawn.Pipe()
        self._process = spawn.Process(target=work, args=(self._settings, scratch, far_end), daemon=True)
        self._process.start()
        far_end.close()
        warm = False
        try:
            while not (warm or self._stopping.is_set()):
                warm = self._listen(_POLL_SECONDS) is not None
            if warm and not self.first_start.done():
                self.first_start.set_result(None)
            while not self._stopping.is_set():
                self._take_turn()
        except _WorkerGoneError:
            cause = self._end_worker()
            log.warning("Replacing a worker, because %s", cause)
            if not self.first_start.done() and (self._process.exitcode or 0) > 0:  # a fault of its own, not a kill
                self.first_start.set_exception(RuntimeError(f"A worker could not start: {cause}."))
            self._stopping.wait(0 if warm else _POLL_SECONDS)
        finally:
            self._end_worker()
            self._pipe.close()

    def _take_turn(self) -> None:
        for silent in self._queue.expired():
            self._queue.crashed(silent, "the server that ran it stopped")
        self._sweep()
        if not (attempt := self._queue.claim(self._files.holder)):
            self._listen(_POLL_SECONDS)
            return
        try:
            if not self._follow(attempt):
                self._queue.disown(attempt)
        except _WorkerGoneError:
            cause = self._end_worker()
            self._queue.disown(attempt)
            if self._stopping.is_set():
                self._queue.put_back(attempt)
                return
            self._queue.crashed(attempt, cause)
            raise
        except Exception as failure:
            if is_disk_full(failure):
                self._end_worker()
                self._queue.fail(attempt, attempt.report.model_copy(update={"error": Problem.of(failure)}))
            raise

    def _follow(self, attempt: Attempt) -> bool:
        """See an attempt to its end. Returns whether its output was published."""
        self._send(attempt)
        report, checkpoint, deadline = attempt.report, attempt.checkpoint, math.inf
        while time.monotonic() < deadline:
            update = self._listen(min(_POLL_SECONDS, self._settings.lease_seconds / 3)) or Update("running", report)
            report = update.report
            if update.status == "succeeded":
                return self._queue.succeed(attempt, report, update.summary)
            if update.status == "failed":
                self._queue.fail(attempt, report)
                return False
            if not self._queue.renew(attempt, report, update.checkpoint):
                self._abandon()
                return False
            if update.checkpoint:
                if checkpoint:
                    with suppress(ServiceError):  # it goes with the job, at the latest
                        self._files.delete(checkpoint)
                checkpoint = update.checkpoint
            if self._stopping.is_set() and deadline == math.inf:
                self._process.terminate()
                deadline = time.monotonic() + _DRAIN_SECONDS
        raise _WorkerGoneError

    def _abandon(self) -> None:
        self._send(None)
        deadline = time.monotonic() + _GRACE_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            if (update := self._listen(left)) and update.status != "running":
                return
        raise _WorkerGoneError

    def _send(self, message: Attempt | None) -> None:
        try:
            self._pipe.send(message)
        except OSError:
            raise _WorkerGoneError from None

    def _listen(self, seconds: float) -> Update | None:
        """The worker's next message, or None if the bell rings or the time runs out first."""
        ready = wait([self._pipe, self._bell], seconds)
        if self._pipe in ready:
            try:
                update: Update = self._pipe.recv()
            except (EOFError, OSError):
                raise _WorkerGoneError from None
            return update
        if ready:
            self._bell.recv(4096)
        return None

    def _end_worker(self) -> str:
        self._process.kill()
        self._process.join()
        code = self._process.exitcode or 0
        return f"its process was ended by signal {-code}" if code < 0 else f"its process exited with status {code}"

    def _hear(self, _job_id: str, status: Status) -> None:
        if status in ("queued", "cancelled"):
            self._ring()

    def _ring(self) -> None:
        with suppress(BlockingIOError):  # it is ringing already
            self._clapper.send(b"!")
