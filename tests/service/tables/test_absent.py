import pytest

from service.tables import encode, source
from service.tables.errors import LimitError
from service.tables.options import Limits, ReadOptions
from service.tables.schema import Feature, FeatureSchema
from service.tables.scoring import read_for_schema


def test_the_limit_on_absent_values_counts_the_whole_file(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 200)
    monkeypatch.setattr(encode, "_MAX_ABSENT_CELLS", 2000)
    schema = FeatureSchema(features=[Feature(name=name, type="numeric") for name in "abc"])

    def read(n_rows):
        return read_for_schema(b"a\n" + b"1\n" * n_rows, schema, ReadOptions(), Limits(), absent_is_missing=True)

    assert read(1000)[0].shape == (1000, 3)
    with pytest.raises(LimitError, match="absent"):
        read(1001)
