"""`Idempotency-Key`: a POST that is sent again gets its first reply, and does nothing more.

The reply is saved in the transaction that does the work, so no crash can leave one without the other.
"""

import hashlib
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from anyio import to_thread
from fastapi import Header
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from sqlalchemy import Connection, Engine, delete, select

from service.database import upsert
from service.errors import ConflictError, KeyReusedError, ServiceError
from service.records import replies

Reply = TypeVar("Reply", bound=BaseModel)

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        pattern=r"^[ -~]{1,255}$",
        description="Any text of your own, such as a UUID. The same request with the same key gets the first reply.",
    ),
]


@dataclass(frozen=True)
class Receipt:
    key: str
    fingerprint: str  # of the request
    lifetime: float

    def save(self, connection: Connection, reply: BaseModel) -> None:
        """Of requests that race with one key, all but the first fail here, which undoes their work."""
        connection.execute(delete(replies).where(replies.c.expires <= (now := time.time())))
        row = upsert(connection, replies).values(
            key=self.key,
            fingerprint=self.fingerprint,
            reply=to_jsonable_python(dict(reply)),  # with the fields that clients are not shown
            expires=now + self.lifetime,
        )
        if not connection.scalar(row.on_conflict_do_nothing().returning(replies.c.key)):
            raise ConflictError("Another request had this `Idempotency-Key` a moment ago. Send it again.")


class Replies:
    def __init__(self, database: Engine, lifetime: float) -> None:
        self._database, self._lifetime = database, lifetime

    async def once(
        self,
        key: str | None,
        request: list[Any],
        schema: type[Reply],
        work: Callable[[Receipt | None], Awaitable[Reply]],
    ) -> Reply:
        """Do `work`, unless it was done under this key. In `request`, a path stands for the file's content."""
        if key is None:
            return await work(None)
        receipt = Receipt(key, await to_thread.run_sync(_fingerprint, [schema.__name__, *request]), self._lifetime)
        if (first := await to_thread.run_sync(self._find, receipt)) is None:
            try:
                return await work(receipt)
            except ServiceError:
                if (first := await to_thread.run_sync(self._find, receipt)) is None:
                    raise
        return schema.model_validate(first)

    def _find(self, receipt: Receipt) -> Any:
        with self._database.connect() as connection:
            saved = select(replies).where(replies.c.key == receipt.key, replies.c.expires > time.time())
            row = connection.execute(saved).first()
        if row and row.fingerprint != receipt.fingerprint:
            raise KeyReusedError("This `Idempotency-Key` was used for a different request. Give each its own.")
        return row and row.reply


def _fingerprint(request: list[Any]) -> str:
    parts = [_digest(part) if isinstance(part, Path) else part for part in request]
    return hashlib.sha256(json.dumps(to_jsonable_python(parts), sort_keys=True).encode()).hexdigest()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
