"""What HTTP cannot stage: two holders of one job."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from service.database import open_database
from service.datasets.store import DatasetStore
from service.files import FileStore
from service.jobs.queue import JobQueue, Plan
from service.jobs.schemas import Progress, Report, TrainRequest
from service.models.schemas import ModelSummary
from service.models.store import ModelStore
from service.records import metadata
from service.settings import Settings
from service.tables.summary import TableSummary, Understood

SUMMARY = ModelSummary(classes=None, params={}, rounds=1, metrics={})


@pytest.fixture
def database(database_url):
    database = open_database(database_url)
    yield database
    database.dispose()


@pytest.fixture
def queue(database, tmp_path):
    """With one job in it, and leases that end at once."""
    settings = Settings(data_dir=tmp_path, lease_seconds=1e-9)
    files = FileStore(settings, tmp_path)
    datasets = DatasetStore(database, files)
    (table := tmp_path / "table").touch()
    dataset = datasets.add(None, table, TableSummary(rows=1, columns=[], understood=Understood(format="csv")))
    queue = JobQueue(database, datasets, ModelStore(database, files), settings)
    queue.add(Plan(TrainRequest(dataset=dataset.id, model="m"), Report(progress=Progress(total=1))))
    return queue


def test_the_migrations_build_the_declared_tables(database):
    with database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_an_attempt_given_up_for_dead_changes_nothing(queue):
    first = queue.claim()
    assert queue.claim() is None
    [silent] = queue.expired()
    assert queue.crashed(silent, "it went silent")
    second = queue.claim()
    assert first.output_file != second.output_file
    assert not queue.renew(first, first.report)
    assert not queue.fail(first, first.report)
    assert not queue.succeed(first, first.report, SUMMARY)
    assert queue.succeed(second, second.report, SUMMARY)
    assert not queue.succeed(second, second.report, SUMMARY)
    assert queue.get(second.job_id).model == "m@1"


def test_a_cancelled_job_is_not_published(queue):
    attempt = queue.claim()
    queue.cancel(attempt.job_id)
    assert not queue.succeed(attempt, attempt.report, SUMMARY)
    assert queue.get(attempt.job_id).status == "cancelled"
