"""The records of model versions and aliases."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_uint64
from typing import Any

from sqlalchemy import ColumnElement, Connection, Engine, Row, delete, insert, select
from sqlalchemy.exc import IntegrityError

from service.database import new_id, upsert
from service.errors import InUseError, InvalidInputError, NotFoundError
from service.files import FileStore
from service.idempotency import Receipt
from service.loose_files import keep_file, note_file, storing, sweep
from service.models.references import PRODUCTION, Reference
from service.models.schemas import ModelSummary, ModelVersion
from service.paging import Page, PageQuery, fetch_page
from service.records import aliases, jobs, model_names, versions


class ModelStore:
    def __init__(self, database: Engine, files: FileStore, revision: c_uint64 | None = None) -> None:
        self._database, self._files = database, files
        self.revision = c_uint64() if revision is None else revision
        """Changes whenever a process of this server may have changed what a reference means."""

    @contextmanager
    def changing(self) -> Iterator[Connection]:
        """A transaction that may add or remove versions, or move an alias."""
        with self._database.begin() as connection:
            yield connection
        self.revision.value = secrets.randbits(64)  # unlike adding one, this needs no lock

    def add(self, connection: Connection, name: str, file: str, summary: ModelSummary) -> ModelVersion:
        """Give a stored file the name's next number."""
        keep_file(connection, file)
        counting = upsert(connection, model_names).values(name=name, last_version=1)
        counting = counting.on_conflict_do_update(
            index_elements=["name"], set_={"last_version": model_names.c.last_version + 1}
        )
        version = connection.execute(counting.returning(model_names.c.last_version)).scalar_one()
        row = insert(versions).values(
            name=name, version=version, file=file, created_at=time.time(), summary=summary.model_dump()
        )
        return _as_version(connection, connection.execute(row.returning(versions)).one())

    def add_imported(
        self, name: str, content: bytes, summary: ModelSummary, receipt: Receipt | None = None
    ) -> ModelVersion:
        file = f"models/{new_id('import')}"
        with storing(self._database, self._files, file, content), self.changing() as connection:
            version = self.add(connection, name, file, summary)
            if receipt:
                receipt.save(connection, version)
            return version

    def get(self, reference: str) -> ModelVersion:
        with self._database.connect() as connection:
            return _as_version(connection, _find(connection, Reference.parse(reference)))

    def numbers(self, name: str) -> list[int]:
        numbers = select(versions.c.version).where(versions.c.name == name).order_by(versions.c.version)
        with self._database.connect() as connection:
            return list(connection.scalars(numbers))

    def page(self, query: PageQuery, name: str | None) -> Page[ModelVersion]:
        rows = select(versions).where(versions.c.name == name) if name else select(versions)
        with self._database.connect() as connection:
            return fetch_page(connection, rows, query, lambda row: _as_version(connection, row))

    def set_alias(self, name: str, alias: str, version: int) -> ModelVersion:
        try:
            with self.changing() as connection:
                row = _find(connection, Reference(name, version))
                pointing = upsert(connection, aliases).values(name=name, alias=alias, file=row.file)
                moving = pointing.on_conflict_do_update(index_elements=["name", "alias"], set_={"file": row.file})
                connection.execute(moving)
                return _as_version(connection, row)
        except IntegrityError:
            raise NotFoundError(f"{name}@{version} has just been deleted.") from None

    def delete_alias(self, name: str, alias: str) -> None:
        with self.changing() as connection:
            _find(connection, Reference(name, alias=alias))
            connection.execute(delete(aliases).where(aliases.c.name == name, aliases.c.alias == alias))

    def delete(self, text: str, every_version: bool) -> None:
        """Delete one version, or a name's every version together with its aliases."""
        reference = Reference.parse(text)
        name = reference.name
        if reference.alias or every_version == (reference.version is not None):
            raise InvalidInputError(f"Delete one version by number, as in {name}@1, or all with {name}?all=true.")
        doomed = versions.c.name == name
        try:
            with self.changing() as connection:
                row = _find(connection, reference)
                if every_version:
                    connection.execute(delete(aliases).where(aliases.c.name == name))
                else:
                    doomed = versions.c.file == row.file
                _refuse_if_needed(connection, text, doomed)
                for file in connection.scalars(delete(versions).where(doomed).returning(versions.c.file)).all():
                    note_file(connection, file)
        except IntegrityError:
            raise InUseError(f"A job or an alias has just begun to use {text}.") from None
        sweep(self._database, self._files)


def _find(connection: Connection, reference: Reference) -> Row[Any]:
    name, version, alias = reference
    named = select(versions).where(versions.c.name == name)
    if version is not None:
        row = connection.execute(named.where(versions.c.version == version)).first()
    else:
        row = connection.execute(named.join(aliases).where(aliases.c.alias == (alias or PRODUCTION))).first()
    if row:
        return row
    newest = connection.execute(named.order_by(versions.c.version.desc()).limit(1)).first()
    if newest is None:
        raise NotFoundError(f"There is no model {name!r}. GET /v1/models lists them.")
    if version is None and alias is None:
        return newest
    raise NotFoundError(f"There is no {name}@{alias or version}. GET /v1/models?name={name} lists what there is.")


def _refuse_if_needed(connection: Connection, text: str, doomed: ColumnElement[bool]) -> None:
    if alias := connection.scalar(select(aliases.c.alias).join(versions).where(doomed)):
        raise InUseError(f"The alias {alias!r} points at {text}. Move or delete the alias first.")
    if job_id := connection.scalar(select(jobs.c.id).join(versions).where(doomed)):
        raise InUseError(f"{job_id} needs {text}. Wait for the job to end, or cancel it.")


def _as_version(connection: Connection, row: Row[Any]) -> ModelVersion:
    pointing = connection.scalars(select(aliases.c.alias).where(aliases.c.file == row.file))
    return ModelVersion(
        model=f"{row.name}@{row.version}",
        name=row.name,
        version=row.version,
        aliases=sorted(pointing),  # the database's order would depend on its locale
        created_at=row.created_at,
        file=row.file,
        **row.summary,
    )
