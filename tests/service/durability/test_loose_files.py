"""What a process leaves when it dies at each step, and what a sweep by another then does."""

from contextlib import ExitStack, suppress

import pytest
from sqlalchemy import select

from service import loose_files
from service.database import open_database
from service.datasets import store as dataset_store
from service.datasets.store import DatasetStore
from service.errors import ConflictError, MissingFileError
from service.files import FileStore, scratch_folder
from service.jobs.queue import JobQueue, Plan, outlive
from service.jobs.schemas import Progress, Report, TrainRequest
from service.loose_files import keep_file, storing, sweep
from service.models.schemas import ModelSummary
from service.models.store import ModelStore
from service.records import loose_files as notes
from service.settings import Settings
from service.tables.summary import TableSummary, Understood
from tests.service.backends import new_bucket

SUMMARY = ModelSummary(classes=None, params={}, rounds=1, metrics={})


class Killed(BaseException):
    """No handler runs for it."""


class Store:
    def __init__(self, database, settings):
        self.database, self.files = database, FileStore(settings, settings.data_dir)
        self.datasets = DatasetStore(database, self.files)
        self.queue = JobQueue(database, self.datasets, ModelStore(database, self.files), settings)

    def dataset(self):
        (table := self.files.scratch / "table").touch()
        return self.datasets.add(None, table, TableSummary(rows=1, columns=[], understood=Understood(format="csv"))).id

    def attempt(self):
        self.queue.add(Plan(TrainRequest(dataset=self.dataset(), model="m"), Report(progress=Progress(total=99))))
        return self.queue.claim("holder")

    def after_a_sweep(self, *keys):
        """Those of the files that are left."""
        sweep(self.database, self.files)
        left = []
        for key in keys:
            with suppress(MissingFileError):
                self.files.read(key)
                left.append(key)
        return left


@pytest.fixture
def store(database_url, tmp_path, monkeypatch):
    bucket = new_bucket(monkeypatch) if database_url.startswith("postgresql") else None
    settings = Settings(data_dir=tmp_path, storage_url=bucket, lease_seconds=600, max_job_crashes=2)
    store = Store(open_database(database_url), settings)
    yield store
    store.database.dispose()


def test_a_file_is_swept_only_once_its_holder_is_known_dead(store):
    store.files.put("models/a-stranger's", b"model")
    with suppress(Killed), storing(store.database, store.files, "models/x", b"model"):
        raise Killed
    outlive(store.database, "another")
    assert store.after_a_sweep("models/x") == ["models/x"]
    outlive(store.database, store.files.holder)
    assert store.after_a_sweep("models/x", "models/a-stranger's") == ["models/a-stranger's"]
    with store.database.connect() as connection:
        assert not connection.execute(select(notes)).all()


def test_a_holder_that_was_only_slow_cannot_commit_a_swept_file(store, monkeypatch):
    monkeypatch.setattr(loose_files, "_LONGEST_PUT_SECONDS", -1)
    with storing(store.database, store.files, "models/x", b"model"):
        assert not store.after_a_sweep("models/x")
        with pytest.raises(ConflictError), store.database.begin() as connection:
            keep_file(connection, "models/x")


def test_a_commit_that_only_seemed_to_fail_keeps_its_file(store):
    with suppress(ConnectionError), storing(store.database, store.files, "models/x", b"model"):
        with store.database.begin() as connection:
            keep_file(connection, "models/x")
        raise ConnectionError
    assert store.after_a_sweep("models/x") == ["models/x"]


def test_a_deletion_is_finished_by_another(store, monkeypatch):
    monkeypatch.setattr(dataset_store, "sweep", lambda *_: None)
    kept, deleted = store.dataset(), store.dataset()
    store.datasets.delete(deleted)
    assert store.after_a_sweep(f"datasets/{kept}", f"datasets/{deleted}") == [f"datasets/{kept}"]


def test_a_job_keeps_its_files_until_it_ends_and_then_only_what_it_published(store):
    first = store.attempt()
    assert not store.queue.expired()
    outlive(store.database, "holder")
    assert store.queue.crashed(*store.queue.expired(), "its server died")
    second = store.queue.claim()
    keys = [second.output_file, first.output_file, first.checkpoint_file(1), second.checkpoint_file(2)]
    for key in keys:
        store.files.put(key, b"content")
    assert store.after_a_sweep(*keys) == keys
    assert store.queue.succeed(second, second.report, SUMMARY)
    assert store.after_a_sweep(*keys) == [second.output_file]


def test_what_a_cancelled_job_stores_late_is_swept_too(store):
    attempt = store.attempt()
    store.queue.cancel(attempt.job_id)
    store.after_a_sweep()
    for key in (keys := [attempt.output_file, attempt.checkpoint_file(1)]):
        store.files.put(key, b"content")
    store.queue.disown(attempt)
    assert not store.after_a_sweep(*keys)


def test_only_crashes_with_no_progress_between_fail_a_job(store):
    attempt = store.attempt()
    for done in 10, 20, 30, 30:
        assert store.queue.get(attempt.job_id).status == "running"
        store.queue.renew(attempt, Report(progress=Progress(round=done, total=99)), attempt.checkpoint_file(done))
        store.queue.crashed(attempt, "it ran out of memory")
        if following := store.queue.claim():
            assert (following.checkpoint, following.report.progress.round) == (attempt.checkpoint_file(done), done)
            attempt = following
    assert store.queue.get(attempt.job_id).error.code == "worker_died"


def test_a_process_that_lives_is_not_taken_for_dead(tmp_path):
    dead = []
    (tmp_path / "scratch" / "killed").mkdir(parents=True)
    with ExitStack() as processes:
        for _ in range(2):
            processes.enter_context(scratch_folder(tmp_path, dead.append))
    assert dead == ["killed"]
