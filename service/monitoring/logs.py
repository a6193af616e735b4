"""The log: one JSON object a line, on standard error.

An exception's message often quotes the value that caused it, and so may whatever a library logs or warns. So the log
has where an exception arose but not what it said, and a library's message without its arguments.
"""

import errno
import logging
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

log = logging.getLogger("boostyard")

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
job_id: ContextVar[str | None] = ContextVar("job_id", default=None)

_TRUSTED_LOGGERS = "boostyard", "uvicorn.error"


class JsonFormatter(logging.Formatter):
    """`extra={"fields": {...}}` adds to a line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage() if record.name in _TRUSTED_LOGGERS else str(record.msg).partition("\n")[0],
            "logger": record.name,
            "pid": record.process,
            "request_id": request_id.get(),
            "job": job_id.get(),
            **getattr(record, "fields", {}),
            "exceptions": list(_chain(record.exc_info[1])) if record.exc_info else None,
        }
        return orjson.dumps({name: value for name, value in line.items() if value is not None}).decode()


def _chain(failure: BaseException | None) -> Iterator[dict[str, Any]]:
    """An exception, then those that led to it."""
    pending = [failure] if failure else []
    for each in pending:
        frames = traceback.walk_tb(each.__traceback__)
        described = {
            "type": type(each).__qualname__,
            "stack": [f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in frames],
        }
        if isinstance(each, OSError) and (name := errno.errorcode.get(each.errno or 0)):
            described["errno"] = name
        yield described
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        causes = *members, each.__cause__ or each.__context__
        pending += [cause for cause in causes if cause is not None and cause not in pending]


def configure_logs() -> None:
    """Also takes over what Python itself would print."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.raiseExceptions = False  # the report of a line that cannot be written would quote its arguments
    for name in _TRUSTED_LOGGERS:
        logging.getLogger(name).setLevel(logging.INFO)
    threading.excepthook = sys.unraisablehook = _log_uncaught
    warnings.showwarning = _log_warning  # type: ignore[assignment]


def _log_uncaught(event: Any) -> None:
    log.error("Uncaught failure", exc_info=event.exc_value)


def _log_warning(_message: object, category: type[Warning], filename: str, line: int, *_: object) -> None:
    log.warning("%s at %s:%d", category.__name__, filename, line)
