"""Datasets: a record and a file each."""

import time
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, Row, delete, insert, or_, select
from sqlalchemy.exc import IntegrityError

from service.database import new_id
from service.datasets.schemas import Dataset
from service.errors import InUseError, NotFoundError
from service.files import FileStore, dataset_file
from service.idempotency import Receipt
from service.loose_files import keep_file, note_file, storing, sweep
from service.paging import Page, PageQuery, fetch_page
from service.records import datasets, jobs
from service.tables.errors import quote
from service.tables.summary import TableSummary


class DatasetStore:
    def __init__(self, database: Engine, files: FileStore) -> None:
        self._database, self._files = database, files

    def add(self, name: str | None, table: Path, summary: TableSummary, receipt: Receipt | None = None) -> Dataset:
        dataset_id = new_id("ds")
        file = dataset_file(dataset_id)
        identity: dict[str, Any] = {"id": dataset_id, "name": name, "created_at": time.time()}
        dataset = Dataset(**identity, **dict(summary))
        row = insert(datasets).values(**identity, summary=summary.model_dump(mode="json"))
        with storing(self._database, self._files, file, table), self._database.begin() as connection:
            keep_file(connection, file)
            connection.execute(row)
            if receipt:
                receipt.save(connection, dataset)
            return dataset

    def get(self, dataset_id: str) -> Dataset:
        with self._database.connect() as connection:
            row = connection.execute(select(datasets).where(datasets.c.id == dataset_id)).first()
        if row is None:
            raise _not_found(dataset_id)
        return _as_dataset(row)

    def page(self, query: PageQuery) -> Page[Dataset]:
        with self._database.connect() as connection:
            return fetch_page(connection, select(datasets), query, _as_dataset)

    def delete(self, dataset_id: str) -> None:
        needing = select(jobs.c.id).where(
            or_(jobs.c.needs_dataset == dataset_id, jobs.c.needs_validation == dataset_id)
        )
        try:
            with self._database.begin() as connection:
                if job_id := connection.scalar(needing):
                    raise InUseError(f"{job_id} needs {dataset_id}. Wait for the job to end, or cancel it.")
                if not connection.execute(delete(datasets).where(datasets.c.id == dataset_id)).rowcount:
                    raise _not_found(dataset_id)
                note_file(connection, dataset_file(dataset_id))
        except IntegrityError:
            raise InUseError(f"A job has just begun to use {dataset_id}.") from None
        sweep(self._database, self._files)


def _not_found(dataset_id: str) -> NotFoundError:
    return NotFoundError(f"There is no dataset {quote(dataset_id)}. Use an `id` from GET /v1/datasets.")


def _as_dataset(row: Row[Any]) -> Dataset:
    return Dataset(id=row.id, name=row.name, created_at=row.created_at, **row.summary)
