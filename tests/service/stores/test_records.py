"""Many hands on the records at once, in SQLite and in PostgreSQL."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest
from sqlalchemy import func, make_url, select

from service.database import open_database
from service.datasets.store import DatasetStore
from service.errors import ConflictError, InUseError, InvalidInputError, NotFoundError, StoreUnavailableError
from service.files import FileStore
from service.jobs.queue import JobQueue, Plan
from service.jobs.schemas import Progress, Report, TrainRequest
from service.models.schemas import ModelSummary
from service.models.store import ModelStore
from service.records import jobs
from service.settings import Settings
from service.tables.summary import TableSummary, Understood
from tests.service.backends import administer, outage

SUMMARY = ModelSummary(classes=None, params={}, rounds=1, metrics={})
ROUNDS = range(8)
only_postgres = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


class Store:
    def __init__(self, database, folder):
        settings, self.folder = Settings(data_dir=folder, lease_seconds=600), folder
        self.database, files = database, FileStore(settings, folder)
        self.datasets, self.models = DatasetStore(database, files), ModelStore(database, files)
        self.queue = JobQueue(database, self.datasets, self.models, settings)

    def dataset(self, name=None):
        (table := self.folder / "table").touch()
        return self.datasets.add(name, table, TableSummary(rows=1, columns=[], understood=Understood(format="csv"))).id

    def job(self, dataset, **needs):
        return self.queue.add(
            Plan(TrainRequest(dataset=dataset, model="m"), Report(progress=Progress(total=1)), **needs)
        )

    def version(self):
        return self.models.add_imported("m", b"model", SUMMARY)


@pytest.fixture
def store(database_url, tmp_path):
    store = Store(open_database(database_url), tmp_path)
    yield store
    store.database.dispose()


def race(*calls, may_raise=()):
    """What each returned, or raised, when all started together."""
    start = Barrier(len(calls))

    def run(call):
        start.wait()
        try:
            return call()
        except may_raise as failure:
            return failure

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def winners(outcomes):
    return sum(not isinstance(outcome, Exception) for outcome in outcomes)


def test_each_job_is_claimed_once_and_each_version_number_given_once(store):
    dataset = store.dataset()
    queued = [store.job(dataset).id for _ in range(40)]

    def work():
        done = []
        while attempt := store.queue.claim():
            assert store.queue.succeed(attempt, attempt.report, SUMMARY)
            done.append(attempt.job_id)
        return done

    shares = race(*[work] * 6)
    assert sorted(job for share in shares for job in share) == sorted(queued)
    assert all(share == sorted(share, key=queued.index) for share in shares)
    assert store.models.numbers("m") == list(range(1, 41))
    assert {store.queue.get(job).model for job in queued} == {f"m@{number}" for number in range(1, 41)}


def test_a_job_that_is_cancelled_as_it_ends_does_one_or_the_other(store):
    dataset, published = store.dataset(), 0
    for _ in ROUNDS:
        job, attempt = store.job(dataset), store.queue.claim()
        ending = partial(store.queue.succeed, attempt, attempt.report, SUMMARY)
        succeeded, cancelled = race(ending, partial(store.queue.cancel, job.id), may_raise=ConflictError)
        assert succeeded == isinstance(cancelled, ConflictError)
        published += succeeded
    assert len(store.models.numbers("m")) == published


def test_a_crash_that_many_notice_counts_once(store):
    store.job(store.dataset())
    assert sum(race(*[partial(store.queue.crashed, store.queue.claim(), "it went silent")] * 6)) == 1
    with store.database.connect() as connection:
        assert connection.execute(select(jobs.c.status, jobs.c.crashes)).one() == ("queued", 1)


def test_nothing_is_both_deleted_and_needed(store):
    kept, refusals = store.dataset(), (ConflictError, NotFoundError)
    for _ in ROUNDS:
        trained_on, judged_on, base, promoted = store.dataset(), store.dataset(), store.version(), store.version()
        for use, delete in [
            (partial(store.job, trained_on), partial(store.datasets.delete, trained_on)),
            (partial(store.job, kept, validation_dataset=judged_on), partial(store.datasets.delete, judged_on)),
            (partial(store.job, kept, model_file=base.file), partial(store.models.delete, base.model, False)),
            (
                partial(store.models.set_alias, "m", "production", promoted.version),
                partial(store.models.delete, promoted.model, False),
            ),
        ]:
            assert winners(race(use, delete, may_raise=refusals)) == 1


def test_a_running_job_holds_its_dataset_until_it_ends(store):
    store.job(dataset := store.dataset())
    attempt = store.queue.claim()
    with pytest.raises(InUseError, match=attempt.job_id):
        store.datasets.delete(dataset)
    store.queue.fail(attempt, attempt.report)
    store.datasets.delete(dataset)


def test_a_number_is_not_given_again_though_its_model_is_deleted_meanwhile(store):
    numbers = [store.version().version]
    for _ in ROUNDS:
        *added, _ = race(store.version, store.version, partial(store.models.delete, "m", True), may_raise=NotFoundError)
        numbers += [version.version for version in added]
    assert sorted(numbers) == list(range(1, len(numbers) + 1))


@only_postgres
def test_servers_that_start_together_migrate_once_whatever_the_default_isolation(database_url):
    administer(f"ALTER DATABASE {make_url(database_url).database} SET default_transaction_isolation = serializable")
    for database in race(*[partial(open_database, database_url)] * 4):
        with database.connect() as connection:
            assert connection.scalar(select(func.count()).select_from(jobs)) == 0
        database.dispose()


@only_postgres
def test_a_machine_whose_clock_is_ahead_ends_no_lease(store, monkeypatch):
    store.job(store.dataset())
    store.queue.claim()
    monkeypatch.setattr(time, "time", partial(float, time.time() + 3600))
    assert store.queue.expired() == []


@only_postgres
def test_an_outage_is_explained_and_then_forgotten(store):
    dataset = store.dataset()
    with outage(store.database.url):
        pass  # the pool is left with a dead connection
    assert store.datasets.get(dataset).id == dataset
    with outage(store.database.url), pytest.raises(StoreUnavailableError, match="BOOSTYARD_DATABASE_URL"):
        store.datasets.get(dataset)
    assert store.datasets.get(dataset).id == dataset


@only_postgres
def test_text_that_postgres_cannot_hold_is_bad_input(store):
    for call in store.dataset, store.datasets.get, store.queue.cancel:
        with pytest.raises(InvalidInputError, match="NUL"):
            call("a\0b")
