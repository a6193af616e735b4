"""What a client says of a dataset, and is told."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from service.tables.options import ReadOptions
from service.tables.summary import TableSummary


class UploadOptions(ReadOptions, extra="forbid"):
    name: str | None = Field(None, max_length=255, description="For people. Default: the name of a form's file.")


class _Identity(BaseModel):
    id: str
    name: str | None
    created_at: datetime


class Dataset(TableSummary, _Identity):
    """An uploaded table. It never changes."""


class Preview(BaseModel):
    rows: list[dict[str, Any]]
