"""Stored files that no record names: not yet, or no longer.

A file is noted before it is stored, and the note goes in the transaction that gives it a record. Deleting the record
brings the note back. So a kill at any moment leaves no file unaccounted for, and a sweep never has to guess: it deletes
nothing but what this database noted, and nothing that another server may yet commit.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, Engine, delete, exists, insert, or_, select, update

from service.database import upsert
from service.errors import ConflictError
from service.files import FileStore
from service.jobs.schemas import UNFINISHED
from service.monitoring.logs import log
from service.records import jobs, loose_files

_LONGEST_PUT_SECONDS = 86_400


@contextmanager
def storing(database: Engine, files: FileStore, key: str, content: Path | bytes) -> Iterator[None]:
    """Store a file. The block must `keep_file` as it commits the record."""
    with database.begin() as connection:
        expires = time.time() + _LONGEST_PUT_SECONDS
        connection.execute(insert(loose_files).values(key=key, holder=files.holder, expires=expires))
    try:
        files.put(key, content)
        yield
    except Exception:
        # The note alone knows whether a commit that seemed to fail went through.
        with suppress(Exception), database.begin() as connection:
            connection.execute(update(loose_files).where(loose_files.c.key == key).values(holder=None))
        sweep(database, files)
        raise


def note_file(connection: Connection, key: str, holder: str | None = None, job_id: str | None = None) -> None:
    """Have a file deleted: at the next sweep, or once the job has ended. Only one with a holder can still be kept."""
    note = upsert(connection, loose_files).values(key=key, holder=holder, job_id=job_id, expires=0)
    connection.execute(note.on_conflict_do_nothing())


def keep_file(connection: Connection, key: str) -> None:
    still_held = delete(loose_files).where(loose_files.c.key == key, loose_files.c.holder.is_not(None))
    if not connection.execute(still_held).rowcount:
        raise ConflictError("Storing the file took so long that it was given up. Send it again.")


def give_up_files(connection: Connection, holder: str) -> None:
    connection.execute(update(loose_files).where(loose_files.c.holder == holder).values(holder=None))


def sweep(database: Engine, files: FileStore) -> None:
    """Delete the files that will never have a record. What fails now is left to a later sweep."""
    is_due = (
        or_(loose_files.c.holder.is_(None), loose_files.c.expires < time.time()),
        ~exists().where(jobs.c.id == loose_files.c.job_id, jobs.c.status.in_(UNFINISHED)),
    )
    try:
        with database.begin() as connection:
            if not connection.scalar(select(loose_files.c.key).where(*is_due).limit(1)):
                return
            due = select(loose_files.c.key).where(*is_due).with_for_update(skip_locked=True)  # sweeps never deadlock
            taking = update(loose_files).where(loose_files.c.key.in_(due)).values(holder=None)  # now none can be kept
            keys = connection.scalars(taking.returning(loose_files.c.key)).all()
        for key in keys:
            files.delete(key)
            with database.begin() as connection:
                connection.execute(delete(loose_files).where(loose_files.c.key == key))
    except Exception:
        log.exception("Files that are no longer needed could not be deleted yet")
