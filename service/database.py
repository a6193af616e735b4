"""The connection to the database, SQLite or PostgreSQL.

Both are used as "read committed": a write that depends on a read repeats the condition, or leans on a foreign key.
"""

import secrets
import sqlite3
import time
from pathlib import Path
from typing import Any

import orjson
from alembic import command
from alembic.config import Config
from sqlalchemy import ColumnElement, Connection, Engine, Table, create_engine, event
from sqlalchemy.dialects import postgresql, sqlite

from service.postgres import NOW, connect_postgres

_SQLITE_PRAGMAS = "busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"
_MIGRATION_LOCKS = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "SELECT pg_advisory_xact_lock(8000)"}


def open_database(url: str) -> Engine:
    """Connect, and bring the tables up to date in one transaction."""
    connect = connect_postgres if url.startswith("postgresql") else create_engine
    database = connect(url, json_serializer=lambda value: orjson.dumps(value).decode(), json_deserializer=orjson.loads)
    if database.dialect.name == "sqlite":
        event.listen(database, "connect", _configure_sqlite)
    with database.begin() as connection:
        connection.exec_driver_sql(_MIGRATION_LOCKS[database.dialect.name])
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        command.upgrade(config, "head")
    return database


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
