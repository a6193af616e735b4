"""A worker process: warm up, then run the attempts that the supervisor sends."""

import os
from multiprocessing.connection import Connection
from pathlib import Path

import pyarrow as pa

from engine.warmup import warm_training
from service.files import FileStore
from service.jobs.attempt import AbandonedError, Attempt, Reporter, Update
from service.jobs.schemas import Progress, Report, TrainRequest
from service.jobs.scoring import score_dataset
from service.jobs.training import train_model
from service.memory import finish_loading, release_unused
from service.monitoring.logs import job_id
from service.problems import Problem
from service.processes import become_child
from service.settings import Settings
from service.tables.scoring import warm_readers

_NICENESS = 10


def work(settings: Settings, scratch: Path, supervisor: Connection) -> None:
    become_child()
    warm_training()  # at full priority, or a busy machine would take minutes to be ready
    warm_readers()  # what Arrow loads lazily would count against the first job's memory
    os.nice(_NICENESS)  # before any pool of threads starts, as each inherits its creator's priority
    pa.set_cpu_count(settings.threads_per_job)
    files = FileStore(settings, scratch)
    finish_loading()
    release_unused()
    supervisor.send(Update("queued", Report(progress=Progress(total=0))))
    while True:
        # None asks to stop, and may come when the work has just ended.
        if attempt := supervisor.recv():
            supervisor.send(_run(attempt, files, settings, Reporter(attempt, supervisor)))
            release_unused()


def _run(attempt: Attempt, files: FileStore, settings: Settings, reporter: Reporter) -> Update:
    job_id.set(attempt.job_id)
    try:
        if isinstance(attempt.request, TrainRequest):
            summary = train_model(attempt.request, attempt, files, settings, reporter)
            return Update("succeeded", reporter.report, summary)
        score_dataset(attempt.request, attempt, files, settings, reporter)
        return Update("succeeded", reporter.report)
    except AbandonedError:
        return Update("cancelled", reporter.report)
    except Exception as failure:
        reporter.report.error = Problem.of(failure)
        return Update("failed", reporter.report)
