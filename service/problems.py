"""Every failure, as an RFC 9457 problem document."""

import reprlib
import sqlite3
from collections.abc import Mapping, Sequence
from errno import EDQUOT, ENOSPC
from typing import Any, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError

from engine.errors import EngineError
from service.errors import InvalidInputError, ServiceError, StoreUnavailableError
from service.monitoring.logs import log

Schema = TypeVar("Schema", bound=BaseModel)


class Problem(BaseModel):
    title: str = Field(examples=["Invalid input"])
    status: int = Field(examples=[422])
    code: str = Field(description="Stable, for programs.", examples=["invalid_parameter"])
    detail: str = Field(
        description="The cause and the remedy.",
        examples=["The parameter `max_dept` is not supported. Did you mean `max_depth`?"],
    )

    @classmethod
    def of(cls, failure: Exception) -> Self:
        """A failure that nobody foresaw is logged, and its text is kept from the client."""
        if is_disk_full(failure):
            detail = "The server's disk is full. Delete datasets or models, or give it more space."
            return cls(title="Disk full", status=507, code="disk_full", detail=detail)
        if isinstance(failure, ServiceError):
            return cls(title=failure.title, status=failure.status, code=failure.code, detail=failure.detail)
        if isinstance(failure, EngineError):
            return cls(title=InvalidInputError.title, status=422, code=failure.code, detail=str(failure))
        if isinstance(failure, MemoryError):
            detail = "The server has too little memory for this. Use fewer rows or columns, or give it more."
            return cls(title="Out of memory", status=507, code="out_of_memory", detail=detail)
        if getattr(failure.__cause__, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            return cls.of(StoreUnavailableError("Another program keeps the database locked. End it, and try again."))
        log.error("Unexpected failure", exc_info=failure)
        return cls.of(ServiceError("Something went wrong in the server. Its log has the cause."))


def is_disk_full(failure: BaseException | None) -> bool:
    """Whether a file system or SQLite says so, here or in what caused this."""
    return failure is not None and (
        getattr(failure, "errno", None) in (ENOSPC, EDQUOT)
        or getattr(failure, "sqlite_errorcode", None) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
        or is_disk_full(failure.__cause__)
    )


def validated(schema: type[Schema], fields: Mapping[str, Any]) -> Schema:
    try:
        return schema.model_validate(fields)
    except ValidationError as failure:
        raise invalid_fields(failure.errors()) from None


def invalid_fields(errors: Sequence[Mapping[str, Any]]) -> InvalidInputError:
    """Pydantic's complaints, as sentences."""
    return InvalidInputError(" ".join(_sentence(error) for error in errors[:5]))


def _sentence(error: Mapping[str, Any]) -> str:
    steps = [str(step) for step in error["loc"]]
    if steps[:1] in (["body"], ["query"], ["path"], ["header"]):
        del steps[0]
    # A union's members are tagged "kind=train" and the like, which is no part of the path that the client wrote.
    name = ".".join(step for step in steps if not step.startswith("kind="))
    subject = f"`{name}`" if name else "The body"
    match error["type"]:
        case "missing":
            return f"{subject} is required."
        case "extra_forbidden":
            return f"{subject} is not known here. Remove it, or look up its spelling at /docs."
        case "value_error":
            return f"{subject}: {error['ctx']['error']}" if name else str(error["ctx"]["error"])
        case "job_kind":
            return str(error["msg"])
    return f"{subject} cannot be {reprlib.repr(error['input'])}. {error['msg']}."
