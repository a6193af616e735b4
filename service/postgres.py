"""What is particular to PostgreSQL: it is on another machine, which may restart, vanish or keep another time."""

from errno import ENOSPC
from typing import Any

from sqlalchemy import Double, Engine, cast, create_engine, event, extract, func
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DataError, OperationalError

from service.errors import InvalidInputError, StoreUnavailableError

NOW = cast(extract("epoch", func.clock_timestamp()), Double)

_CONNECTION = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_DISK_FULL = "53100"


def connect_postgres(url: str, **options: Any) -> Engine:
    try:
        database = create_engine(
            url, isolation_level="READ COMMITTED", pool_pre_ping=True, connect_args=_CONNECTION, **options
        )
    except ModuleNotFoundError:
        raise StoreUnavailableError("PostgreSQL needs its driver. Install the extra: boostyard[postgres].") from None
    event.listen(database, "handle_error", _explain)
    return database


def _explain(context: ExceptionContext) -> Exception | None:
    if context.is_pre_ping:  # the pool connects anew
        return None
    if getattr(context.original_exception, "sqlstate", None) == _DISK_FULL:
        return OSError(ENOSPC, "The database's disk is full")
    if isinstance(context.sqlalchemy_exception, OperationalError):
        return StoreUnavailableError(
            "The database cannot be used just now. Check that it is running, and check BOOSTYARD_DATABASE_URL."
        )
    if isinstance(context.sqlalchemy_exception, DataError) and "NUL" in str(context.original_exception):
        return InvalidInputError("A name or an id cannot contain the character NUL. Remove it.")
    return None
