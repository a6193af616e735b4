import numpy as np
import pytest

from service.errors import InvalidInputError, TooLargeError
from service.tables.encode import encode_table
from service.tables.options import Limits, ReadOptions
from service.tables.rows import encode_rows
from service.tables.schema import fit_schema
from service.tables.scoring import read_for_schema


def entries(matrix):
    pairs = list(zip(matrix.features.tolist(), matrix.values.tolist(), strict=True))
    return [dict(pairs[start:end]) for start, end in zip(matrix.row_starts, matrix.row_starts[1:], strict=False)]


def test_libsvm_round_trips_and_stays_sparse(upload, rng, small_blocks):
    rows = [{int(i): float(np.float32(rng.normal())) for i in rng.permutation(62_000)[:n]} for n in range(30)]
    rows[0] = {0: 0.0, 61_999: 1.0}
    lines = [f"{n} qid:{n // 4} " + " ".join(f"{i}:{v}" for i, v in row.items()) for n, row in enumerate(rows)]
    summary, table = upload("# note\n" + " # why\r\n\n".join(lines), format="libsvm")
    assert [column.name for column in summary.columns] == ["label", "qid"]
    assert (table["label"].to_pylist(), table["qid"].to_pylist()) == (list(range(30)), [n // 4 for n in range(30)])
    matrix, _ = encode_table(fit_schema(table, summary, None), table)
    assert matrix.shape == (30, 62_000)
    assert [list(row.items()) for row in entries(matrix)] == [sorted(row.items()) for row in rows]


def test_indices_from_one_have_no_phantom_feature_and_zero_is_a_value(fit):
    schema = fit("1 1:1 3:2\n0 2:5\n", format="libsvm")
    assert schema.names == ["f1", "f2", "f3"]
    matrix, warnings = read_for_schema(b"1:7 3:0\n0 1:7 9:1\n", schema, ReadOptions(format="libsvm"), Limits())
    assert entries(matrix) == [{0: 7, 2: 0}, {0: 7}]
    assert "ignored: 1" in warnings[0]
    assert encode_rows(schema, [[7, 8, 0]])[0].tolist() == [[7, 8, 0]]
    assert entries(encode_rows(schema, [{"f1": 7, "f3": 0}, {"f1": "7"}], True)[0]) == entries(matrix)


def test_libffm_keeps_its_fields(upload):
    summary, table = upload("1 0:4:1 2:4:0.5 1:0:2\n", format="libffm")
    assert table["fields"].to_pylist() == [[0, 2, 1]]
    assert entries(encode_table(fit_schema(table, summary, None), table)[0]) == [{0: 2, 4: 1.5}]
    summary, table = upload("1 0:4:1\n0 user:é:1 item:x:y:2\n", format="libffm")
    assert table["fields"].to_pylist() == [["0"], ["user", "item"]]
    schema = fit_schema(table, summary, None)
    assert schema.names == ["0:4", "item:x:y", "user:é"]
    assert entries(read_for_schema(b"item:x:y:3 u:v:1", schema, ReadOptions(format="libffm"), Limits())[0]) == [{1: 3}]


@pytest.mark.parametrize("line", ["1 2:x", "1 2:inf", "1 2:1e39", "1,2 3:1", "1 -2:1", "1 2", "1 1:2:3", "1 2:1 2:3"])
def test_faults_name_their_line(upload, line):
    with pytest.raises(InvalidInputError, match="line 2"):
        upload(f"0 1:1\n{line}\n", format="libsvm")


def test_a_huge_index_is_refused(upload):
    with pytest.raises(TooLargeError, match="MAX_FEATURE_INDEX"):
        upload("1 4000000000:1\n", format="libsvm")
