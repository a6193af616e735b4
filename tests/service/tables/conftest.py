from itertools import count

import pytest

from service.tables import source
from service.tables.ingest import ingest
from service.tables.options import Limits, ReadOptions
from service.tables.schema import fit_schema
from service.tables.stored import open_table


@pytest.fixture
def upload(tmp_path):
    """Ingest text or bytes, and return the summary and the stored table."""
    numbers = count()

    def run(content, limits=None, **options):
        file, stored = tmp_path / "upload", tmp_path / f"stored-{next(numbers)}"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        summary = ingest(file, stored, ReadOptions(**options), Limits(**limits or {}))
        return summary, open_table(stored)

    return run


@pytest.fixture
def read(upload):
    return lambda content, **options: upload(content, **options)[1].to_pydict()


@pytest.fixture
def fit(upload):
    """The schema of a model trained on all of a file's columns."""

    def run(content, categorical=(), **options):
        summary, table = upload(content, **options)
        return fit_schema(table, summary, None if summary.sparse else table.column_names, categorical)

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 64)
