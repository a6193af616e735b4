"""Lists, newest first, a page at a time."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field
from sqlalchemy import Connection, Row, Select

Item = TypeVar("Item")


class PageQuery(BaseModel, extra="forbid"):
    limit: int = Field(100, ge=1, le=1000, description="Most items on a page.")
    cursor: int | None = Field(None, ge=0, lt=2**31, description="`next` of the page before.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Pass it as `cursor` for the next page. Null on the last.")


def fetch_page(
    connection: Connection, rows: Select[Any], query: PageQuery, make_item: Callable[[Row[Any]], Item]
) -> Page[Item]:
    position = rows.selected_columns.position
    if query.cursor is not None:
        rows = rows.where(position <= query.cursor)
    found = connection.execute(rows.order_by(position.desc()).limit(query.limit + 1)).all()
    following = str(found[-1].position) if len(found) > query.limit else None
    return Page(items=[make_item(row) for row in found[: query.limit]], next=following)
