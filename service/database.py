"""The connection to the database, SQLite or PostgreSQL.

Both are used as "read committed": a write that depends on a read repeats the condition, or leans on a foreign key.
"""

import secrets
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import ColumnElement, Connection, Engine, Table, create_engine, event
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext

from service.errors import StoreUnavailableError
from service.postgres import NOW, connect_postgres
from service.problems import is_disk_full

_SQLITE_PRAGMAS = "busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"
_RESERVE_BYTES = 2 << 20
_MIGRATION_LOCKS = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "SELECT pg_advisory_xact_lock(8000)"}


def open_database(url: str) -> Engine:
    """Connect, and bring the tables up to date in one transaction."""
    connect = connect_postgres if url.startswith("postgresql") else create_engine
    database = connect(url, json_serializer=lambda value: orjson.dumps(value).decode(), json_deserializer=orjson.loads)
    if database.dialect.name == "sqlite":
        event.listen(database, "connect", _configure_sqlite)
    try:
        with database.begin() as connection:
            _migrate(connection)
    except Exception:
        database.dispose()
        raise
    if database.dialect.name == "sqlite":
        _keep_reserve(database)
    return database


def _migrate(connection: Connection) -> None:
    """The latest migration's number is the format version of the whole store, files included."""
    connection.exec_driver_sql(_MIGRATION_LOCKS[connection.dialect.name])
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    found = MigrationContext.configure(connection).get_current_revision()
    known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    if found and found not in known:
        raise StoreUnavailableError(
            f"The store has format version {found}, and this release reads versions up to {known[0]}. "
            "Nothing was changed. Open it with the release that wrote it, or a later one."
        )
    command.upgrade(config, "head")


def _keep_reserve(database: Engine) -> None:
    """Space that is handed to SQLite when the disk fills: even deleting a dataset takes a write."""
    reserve = Path(f"{database.url.database}-reserve")
    with suppress(OSError):
        if not reserve.exists():
            reserve.write_bytes(bytes(_RESERVE_BYTES))

    @event.listens_for(database, "handle_error")
    def release(context: ExceptionContext) -> None:
        if is_disk_full(context.original_exception):
            reserve.unlink(missing_ok=True)


def _configure_sqlite(connection: sqlite3.Connection, _record: Any) -> None:
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that takes `on_conflict_do_update`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def shared_clock(database: Engine) -> float | ColumnElement[float]:
    """The time, as every server on this database sees it."""
    return time.time() if database.dialect.name == "sqlite" else NOW


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"
